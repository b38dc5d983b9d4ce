"""Permutation tests of a metric's mean over targets, and adjustments for many tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import Lanes, MetricFacts, NamedMetric
from auditkit.memo import remembered
from auditkit.stats.confounding import named_batches
from auditkit.stats.estimates import estimate
from auditkit.stats.lookup import metric_of, rank_metric
from auditkit.stats.metrics import ROUNDING, blamed_on, checked_scores, constant, score
from auditkit.stats.pooling import centred, centres_folds
from auditkit.stats.resampling import LANES, generator, in_lanes, members, over_chunks, strata_codes
from auditkit.stats.subsets import defined_mean, flat_in_folds, group_means, outcomes

MOST_SOURCES = 2**25
"""Permutations times rows that are held at once. Beyond it, they come in smaller batches."""
_LONG_ROW = 1000


@dataclass(frozen=True)
class PermutationTest:
    """A test of all targets together, and of each. NaN marks what is not evaluable."""

    statistic: float
    """The metric's mean over the targets, with one row for each group."""
    p: float
    null: Floats
    target_p: Floats
    target_q: Floats


def benjamini_hochberg(p: Floats) -> Floats:
    """False discovery rates. A NaN stays one, and is not counted among the tests."""
    # scipy's refuses NaN, and importing scipy.stats would add most of a second to a small run.
    p = np.asarray(p, dtype=np.float64)
    order = np.argsort(p)[: np.sum(~np.isnan(p))]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    q = np.full_like(p, np.nan)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q


def permutation_sources(layer: Layer, count: int, within_strata: bool = True) -> NDArray[np.uint32]:
    """For each shuffle, the row whose outcomes each row takes, within stratum, batch and fold."""
    return np.concatenate([*_batches(layer, count, within_strata)])


def _batches(layer: Layer, count: int, within_strata: bool) -> Iterator[NDArray[np.uint32]]:
    blocks = strata_codes(layer) if within_strata else np.zeros(len(layer.samples), np.intp)
    if within_strata:
        blocks = blocks * (len(blocks) + 1) + named_batches(layer).rank("dense").to_numpy()
    for fold in layer.folds:
        blocks = np.unique(2 * blocks + fold.test_rows, return_inverse=True)[1]
    random, exchangeable = generator(layer, "permutation"), members(blocks)
    size = count if count * len(blocks) <= MOST_SOURCES else MOST_SOURCES // 8 // len(blocks) + 1
    for done in range(0, count, size):
        sources = np.empty((min(size, count - done), len(blocks)), np.uint32)
        for rows in exchangeable:
            if len(rows) > _LONG_ROW:  # the same draws, without leaving the processor's cache
                for one in sources:
                    one[rows] = random.permutation(rows)
                continue
            for start in range(0, len(sources), LANES):  # a few at a time, to bound the memory
                some = sources[start : start + LANES]
                some[:, rows] = random.permuted(np.tile(rows, (len(some), 1)), axis=1)
        yield sources


def permutation_test(
    layer: Layer,
    model: str,
    metric: str | None = None,
    *,
    permutations: int | None = None,
    alternative: Literal["two-sided", "greater"] | None = None,
    within_strata: bool = True,
) -> PermutationTest:
    """Move whole outcome vectors among groups, with the predictions fixed.

    Samples are first averaged within groups. The metric is `rank_metric(layer)` unless one is
    named, and the other defaults are the layer's. "greater" asks whether the score is better than
    its null, which for an error means lower.
    """
    count = permutations or layer.resampling.permutations
    two_sided = (alternative or layer.resampling.alternative) == "two-sided"
    return _test(layer, model, metric or rank_metric(layer), count, two_sided, within_strata)


@remembered
def _test(
    layer: Layer, model: str, metric: str, count: int, two_sided: bool, within_strata: bool
) -> PermutationTest:
    used = metric_of(layer, metric)
    p_value = partial(_p_value, used, two_sided)
    means = group_means(layer)
    observed = outcomes(means)
    predicted = centred(means, model) if centres_folds(means, used) else means.predicted[model]
    targets = estimate(means, model, used.name, intervals=False).targets
    flat = flat_in_folds(means, model, False) | constant(predicted, np.isfinite(predicted), axis=0)

    def batches() -> Iterator[tuple[NDArray[np.uint32], Lanes]]:
        for sources in _batches(means, count, within_strata):
            yield sources, in_lanes(sources, len(observed))

    # Those too many to hold are drawn again, alike, for each chunk of targets.
    held = [*batches()] if count * len(observed) <= MOST_SOURCES else None

    def test(columns: Ints) -> tuple[Floats, Floats]:
        y, x = observed[:, columns].T, predicted[:, columns].T
        null = np.hstack([_null(used, y, x, *batch) for batch in held or batches()])
        if (fixed := used.plugin.constant_score()) is not None:
            null[flat[columns]] = fixed
        return null.sum(axis=0), p_value(null, targets[columns, None])

    tested = np.flatnonzero(~np.isnan(targets))
    total, target_p = np.zeros(count), np.full(len(targets), np.nan)
    for columns, (summed, p) in over_chunks(test, tested):
        total += summed
        target_p[columns] = p
    if not len(tested):
        return PermutationTest(np.nan, np.nan, total + np.nan, target_p, target_p)
    statistic, null = defined_mean(targets), total / len(tested)
    return PermutationTest(
        float(statistic),
        float(p_value(null, statistic)),
        null,
        target_p,
        benjamini_hochberg(target_p),
    )


def _null(
    metric: NamedMetric, y: Floats, x: Floats, sources: NDArray[np.uint32], lanes: Lanes
) -> Floats:
    """Targets by permutations. Where a score is undefined it counts as chance, if there is one."""
    null = np.empty((len(y), len(sources)))
    # A fast path may assume that predictions have no gaps.
    slow = np.asarray(~np.isfinite(x).all(axis=1))
    with blamed_on(metric):
        fast = metric.plugin.score_permutations(y[~slow], x[~slow], lanes)
        if fast is None:
            slow[:] = True
        else:
            width = lanes.shape[0] * lanes.shape[2]
            null[~slow] = checked_scores(fast, int(np.sum(~slow)), width)[:, : len(sources)]
    for target in np.flatnonzero(slow):
        for start in range(0, len(sources), LANES):
            some = slice(start, start + LANES)
            null[target, some] = score(metric, y[target][sources[some].T], x[target])
    if metric.chance is not None:
        null[np.isnan(null)] = metric.chance
    return null


def _p_value(metric: MetricFacts, two_sided: bool, null: Floats, statistic: Floats) -> Floats:
    """By the plus-one rule, along the last axis. An undefined null value counts as extreme."""

    def tail(values: Floats, mark: Floats) -> Floats:
        noise = ROUNDING * (1 if metric.scale_free else np.abs(mark))
        return (1 + np.sum(~(values < mark - noise), axis=-1)) / (1 + null.shape[-1])

    if metric.better and not two_sided:
        return tail(metric.better * null, metric.better * statistic)
    if metric.chance is not None:
        return tail(np.abs(null - metric.chance), np.abs(statistic - metric.chance))
    # With no chance level to measure distances from, the smaller tail is doubled.
    return np.minimum(1.0, 2 * np.minimum(tail(null, statistic), tail(-null, -statistic)))
