"""Adds the default model's fit of a baseline that a candidate extends.

A win there is read as the worth of the added features. Yet genes of pure noise beat a baseline
that overfits age and stage, and can even improve a forest. So the win must hold against both fits.
"""

from collections.abc import Mapping

from auditkit.contracts.names import COVARIATE_BLOCK, default_fit, measured_blocks
from auditkit.contracts.outcomes import DEFAULT_MODEL
from auditkit.protocol.choosing import Chooser, ChosenModel
from auditkit.protocol.feature_keys import SHARED


def default_fits(
    chooser: Chooser, candidates: Mapping[str, ChosenModel], references: Mapping[str, ChosenModel]
) -> dict[str, ChosenModel]:
    """By name, a reference for each baseline that may be fitted worse than its rival."""
    baselines = [
        *(references[name] for name in chooser.keys.references),
        *(one for one in candidates.values() if measured_blocks(one.blocks) == [COVARIATE_BLOCK]),
    ]
    return {
        default_fit(one.name): chooser.with_default_parts(one, default_fit(one.name))
        for one in baselines
        if any(_extends(rival, one) and _is_in_doubt(one, rival) for rival in candidates.values())
        if not _was_sealed_without(chooser, one.name)
    }


def _extends(rival: ChosenModel, baseline: ChosenModel) -> bool:
    """Whether the rival may read all that the baseline does, and more."""
    if not measured_blocks(baseline.blocks) or not set(baseline.blocks) <= set(rival.blocks):
        return False
    is_narrower = baseline.features not in (None, SHARED, rival.features)
    return is_narrower or len(baseline.blocks) < len(rival.blocks)


def _is_in_doubt(baseline: ChosenModel, rival: ChosenModel) -> bool:
    if (baseline.screen.offer.name, baseline.learner.offer.name) == DEFAULT_MODEL:
        return False
    own, theirs = ([one.screen.identity(), one.learner.identity()] for one in (baseline, rival))
    return own != theirs or not baseline.learner.plugin.is_linear


def _was_sealed_without(chooser: Chooser, baseline: str) -> bool:
    """A study that is under way gains no model unasked."""
    sealed = {*chooser.then.at("candidates").sealed, *chooser.then.at("references").sealed}
    return baseline in sealed and default_fit(baseline) not in sealed
