"""The jackknife over a layer's groups, and the interval of any statistic of weighted rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.contracts.outcomes import CONTINUOUS
from auditkit.contracts.patients import by_patient
from auditkit.memo import remembered
from auditkit.stats.pooling import has_large_folds
from auditkit.stats.resampling import (
    can_resample,
    compact_counts,
    generator,
    members,
    pools,
    strata_codes,
)
from auditkit.stats.subsets import defined_mean, evaluable, group_codes
from auditkit.stats.uncertainty import ANY_VALUE, Jackknife, Percentiles, Range, Uncertainty

MIN_GROUPS = 10
"""The fewest groups (and events, for outcomes that have them) that give an interval."""
MAX_BLOCKS = 500
"""More groups than this are dealt into blocks, which are left out in turn."""
_MIN_BLOCKS = 50
_GROUPS_TIMES_BLOCKS = 2_500_000
_SKILL: Range = (-np.inf, 1.0)
"""The range of a score such as R², which compares errors with those of the scored rows' mean."""


def most_blocks(layer: Layer) -> int:
    """Each block costs a pass over all rows, so a large cohort has fewer of them."""
    groups = len(group_codes(layer)[0])
    return min(MAX_BLOCKS, max(_MIN_BLOCKS, _GROUPS_TIMES_BLOCKS // max(groups, 1)))


def _rests_on_lineages(layer: Layer) -> bool:
    """Whether a score compares samples of different held-out lineages. If the lineages differ in
    their outcomes, it then turns on which few they are, however many samples each has."""
    if layer.by != "stratum" or not layer.folds:
        return False
    return not has_large_folds(layer) or layer.samples["stratum"].n_unique() > len(layer.folds)


@remembered
def _design(layer: Layer) -> tuple[Ints, list[Ints]]:
    """Each row's block, and the sets of blocks within which the variance is taken."""
    first, codes = group_codes(layer)
    strata = pools(layer)
    if _rests_on_lineages(layer):
        lineages = np.unique(strata_codes(layer)[first], return_inverse=True)[1]
        blocks = lineages % most_blocks(layer)
        return blocks[codes], [np.arange(blocks.max() + 1)]
    if len(first) > (count := most_blocks(layer)):
        # Dealing stratum by stratum gives each block its share of every stratum.
        random = generator(layer, "jackknife")
        dealt = np.concatenate([random.permutation(groups) for groups in strata])
        return (np.argsort(dealt) % count)[codes], [np.arange(count)]
    labels = np.zeros(len(first), np.intp)
    for label, groups in enumerate(strata, 1):
        if len(groups) > 1:  # a stratum of one group shows no variance, so all such count as one
            labels[groups] = label
    if np.sum(labels == 0) == 1:
        labels[labels == 0] = np.bincount(labels)[1:].argmax() + 1 if labels.any() else 0
    return codes, members(labels)


@remembered
def with_bootstrap(layer: Layer) -> Layer:
    """The layer for a metric that is not smooth. The jackknife fails for a median."""
    if layer.resampling.intervals != "jackknife":
        return layer
    return replace(layer, resampling=replace(layer.resampling, intervals="bootstrap"))


def rests_on_targets(layer: Layer) -> bool:
    """Whether the split holds out targets. Its score then turns on which few those are, and no
    resampling of samples shows that. The papers' percentiles, asked for by name, are still given.
    """
    return layer.by in ("target", "class") and layer.resampling.intervals != "percentile"


def has_interval(layer: Layer) -> bool:
    """Whether the layer's split, and its number of groups, allow its kind of interval."""
    if rests_on_targets(layer):
        return False
    if layer.resampling.intervals == "percentile":
        return can_resample(layer)
    return sum(len(blocks) - 1 for blocks in _design(layer)[1]) >= MIN_GROUPS - 1


@remembered
def row_counts(layer: Layer) -> NDArray[np.uint8]:
    """Resamples by rows. The jackknife's first takes every row, and each other omits a block."""
    if layer.resampling.intervals == "percentile":
        return compact_counts(layer, layer.resampling.resamples)
    if layer.resampling.intervals == "bootstrap":
        return np.pad(compact_counts(layer, MAX_BLOCKS), ((1, 0), (0, 0)), constant_values=1)
    blocks = _design(layer)[0]
    return (np.arange(-1, blocks.max() + 1)[:, None] != blocks).astype(np.uint8)


def blocks_with(layer: Layer, cells: Bools) -> Ints:
    """For each column, how many blocks hold some of its `cells`."""
    return by_patient(cells, _design(layer)[0]).sum(axis=0)


def uncertainty(
    layer: Layer,
    estimate: Floats,
    values: Floats,
    units: Ints | int = MAX_BLOCKS,
    *,
    training_share: Floats | float = 0.0,
    value_range: Range = ANY_VALUE,
    chance: float | None = None,
    skewed: bool = False,
) -> Uncertainty:
    """From a statistic's `values` under `row_counts`. `units` counts the blocks that inform it."""
    if layer.resampling.intervals == "percentile":
        return Percentiles(estimate, values)
    with np.errstate(invalid="ignore"):
        score, changes = values[..., 0], values[..., 1:] - values[..., :1]
    changes[np.isinf(changes)] = np.nan
    strata = _design(layer)[1]
    if layer.resampling.intervals == "bootstrap":
        # The bias of such a metric is itself noisy, so it stays in the deviations.
        bias = defined_mean(changes.T).T
        defined = np.sum(~np.isnan(changes), axis=-1, keepdims=True)
        deviations = np.nan_to_num(changes) / np.sqrt(np.maximum(defined - 1, 1))
    else:
        bias, deviations = _bias_and_deviations(changes, strata)
    freedom = np.minimum(units - 1, sum(len(blocks) - 1 for blocks in strata))
    freedom = np.where(freedom >= MIN_GROUPS - 1, freedom, np.nan)
    added = training_share * np.square(deviations).sum(axis=-1)
    if layer.folds and value_range == _SKILL:
        added = added + _level_variance(layer, units, overall=np.ndim(estimate) == 0)
    return Jackknife(
        estimate,
        score,
        bias,
        deviations,
        freedom,
        added,
        value_range,
        chance,
        skewed,
        training_share=training_share,
    )


def _level_variance(layer: Layer, units: Ints | int, *, overall: bool) -> Floats:
    """What a cross-validated R² cannot see: the error that all folds' training means share.

    Its square lowers the true R² by about 1/n, which is all that matters to a near-constant model.
    The factor 2 allows for its skew.
    """
    groups = len(group_codes(layer)[0])
    size = units * max(1, groups / most_blocks(layer))
    if layer.outcome_type != CONTINUOUS:  # their units are events
        size = np.full(np.shape(units), groups)
    targets = max(1, evaluable(layer).sum()) if overall else 1
    return np.square(2 / np.maximum(size, 1)) / targets


def _bias_and_deviations(changes: Floats, strata: list[Ints]) -> tuple[Floats, Floats]:
    """From the changes that leaving out each block makes."""
    bias, deviations = np.zeros(changes.shape[:-1]), np.empty_like(changes)
    for blocks in strata:
        size, mean = len(blocks), changes[..., blocks].mean(axis=-1)
        bias = bias + (size - 1) * mean
        deviations[..., blocks] = (changes[..., blocks] - mean[..., None]) * np.sqrt(1 - 1 / size)
    return bias, deviations


def resampled(
    layer: Layer, statistic: Callable[[NDArray[np.uint8]], Floats], value_range: Range = ANY_VALUE
) -> Uncertainty | None:
    """The uncertainty of any smooth statistic, by the layer's method; None with too few groups.

    `statistic` is given the rows' weights, as resamples by rows, and returns its values with the
    resamples along the last axis. The result has `limits()`, `standard_error` and `p_value(x)`.
    """
    if not has_interval(layer):
        return None
    estimate = statistic(np.ones((1, len(layer.samples)), np.uint8))[..., 0]
    return uncertainty(layer, estimate, statistic(row_counts(layer)), value_range=value_range)
