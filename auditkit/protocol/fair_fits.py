"""Adds fair fits of a baseline to whose features a candidate adds more.

A win there is read as the worth of the added features. Yet genes of pure noise can steady a model
that overfits age and stage, or come with a learner that follows a curve. So the win must also hold
against the baseline's features as they are fitted here.
"""

from collections.abc import Iterator, Mapping, Sequence

from auditkit.contracts.names import COVARIATE_BLOCK, fair_fits, measured_blocks
from auditkit.contracts.outcomes import DEFAULT_MODEL
from auditkit.protocol.choosing import Chooser, ChosenModel
from auditkit.protocol.feature_keys import SHARED

_BOOSTED = ("none", "gradient-boosting")


def added_references(
    chooser: Chooser, candidates: Mapping[str, ChosenModel], references: Mapping[str, ChosenModel]
) -> dict[str, ChosenModel]:
    baselines = [
        *(references[name] for name in chooser.keys.references),
        *(one for one in candidates.values() if measured_blocks(one.blocks) == [COVARIATE_BLOCK]),
    ]
    sealed = {*chooser.then.at("candidates").sealed, *chooser.then.at("references").sealed}
    added = {}
    for baseline in baselines:
        rivals = [one for one in candidates.values() if _extends(one, baseline)]
        for name, parts in _fits_needed(baseline, rivals):
            # A study that is under way gains no model unasked.
            is_due = name in sealed or not sealed.issuperset(m.name for m in (baseline, *rivals))
            if is_due and (model := chooser.with_parts(baseline, name, *parts)):
                added[name] = model
    return added


def _extends(rival: ChosenModel, baseline: ChosenModel) -> bool:
    """Whether the rival may read all that the baseline does, and more."""
    if not measured_blocks(baseline.blocks) or not set(baseline.blocks) <= set(rival.blocks):
        return False
    is_narrower = baseline.features not in (None, SHARED, rival.features)
    return is_narrower or len(baseline.blocks) < len(rival.blocks)


def _fits_needed(
    baseline: ChosenModel, rivals: Sequence[ChosenModel]
) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each one's name, with its screen and learner."""
    default, boosted = fair_fits(baseline.name)
    is_default = (baseline.screen.offer.name, baseline.learner.offer.name) == DEFAULT_MODEL
    # Any line through one marker puts the samples in the same order.
    is_marker = [type(one) for one in baseline.features or ()] == [str]
    if rivals and not is_default and not (is_marker and baseline.learner.plugin.is_linear):
        yield default, DEFAULT_MODEL
    if not all(one.learner.plugin.is_linear for one in rivals):
        yield boosted, _BOOSTED
