"""Adds fair fits of a baseline to whose features a candidate adds more.

A win there is read as the worth of the added features. Yet genes of pure noise can steady a model
that overfits age and stage, or come with a learner that follows a curve. So the win must also hold
against the baseline's features as they are fitted here.
"""

from collections.abc import Iterator, Mapping, Sequence

from auditkit.contracts.metrics import NamedMetric
from auditkit.contracts.names import COVARIATE_BLOCK, TARGET_BLOCK, fair_fits, measured_blocks
from auditkit.contracts.outcomes import DEFAULT_MODEL
from auditkit.protocol.choosing import Chooser, ChosenModel
from auditkit.protocol.feature_keys import SHARED

_BOOSTED = ("none", "gradient-boosting")


def added_references(
    chooser: Chooser,
    candidates: Mapping[str, ChosenModel],
    references: Mapping[str, ChosenModel],
    metrics: Mapping[str, NamedMetric],
) -> dict[str, ChosenModel]:
    keys = chooser.keys
    named = {one.versus for one in keys.hypotheses.values()}
    baselines = [
        *(references[name] for name in keys.references),
        *(
            one
            for name, one in candidates.items()
            if name in named or measured_blocks(one.blocks) == [COVARIATE_BLOCK]
        ),
    ]
    deciding = {keys.outcome.primary_metric, *(one.metric for one in keys.hypotheses.values())}
    by_rank = all(metrics[one].scale_free for one in deciding if one and one in metrics)
    added = {}
    for baseline in baselines if keys.fair_fits else ():
        rivals = [one for one in candidates.values() if _extends(one, baseline)]
        for name, parts in _fits_needed(baseline, rivals, by_rank) if rivals else ():
            if model := chooser.with_parts(baseline, name, *parts):
                added[name] = model
    return added


def _extends(rival: ChosenModel, baseline: ChosenModel) -> bool:
    """Whether the rival may read some of what the baseline does, and more."""
    if not (set(baseline.blocks) & set(rival.blocks)) - {TARGET_BLOCK}:
        return False
    is_narrower = baseline.features not in (None, SHARED, rival.features)
    return is_narrower or not set(rival.blocks) <= set(baseline.blocks)


def _fits_needed(
    baseline: ChosenModel, rivals: Sequence[ChosenModel], by_rank: bool
) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each one's name, with its screen and learner."""
    (default, boosted), measured = fair_fits(baseline.name), measured_blocks(baseline.blocks)
    is_default = (baseline.screen.offer.name, baseline.learner.offer.name) == DEFAULT_MODEL
    # Any line through one marker, or through the lineages' means, orders the samples alike.
    is_simple = not measured or [type(one) for one in baseline.features or ()] == [str]
    if not is_default and not (by_rank and is_simple and baseline.learner.plugin.is_linear):
        yield default, DEFAULT_MODEL
    if measured and not all(one.learner.plugin.is_linear for one in rivals):
        yield boosted, _BOOSTED
