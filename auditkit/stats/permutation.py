"""Permutation tests of the macro Spearman correlation, and false discovery rates."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.stats.estimates import estimate
from auditkit.stats.kernels import permuted_spearman
from auditkit.stats.metrics import ROUNDING, constant, score, sort_cells
from auditkit.stats.resampling import generator, in_lanes, members, over_chunks, strata_codes
from auditkit.stats.subsets import defined_mean, flat_in_folds, group_means, outcomes, per_layer


@dataclass(frozen=True)
class PermutationTest:
    """A test of all targets together, and of each. NaN marks what is not evaluable."""

    statistic: float
    """The macro Spearman correlation of the group means."""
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
    """Permutations by rows: whose outcomes each row takes. None leaves its stratum or fold."""
    blocks = strata_codes(layer) if within_strata else np.zeros(len(layer.samples), np.intp)
    for fold in layer.folds:
        blocks = np.unique(2 * blocks + fold.test_rows, return_inverse=True)[1]
    random = generator(layer, "permutation")
    sources = np.empty((count, len(blocks)), np.uint32)
    for rows in members(blocks):
        sources[:, rows] = random.permuted(np.tile(rows, (count, 1)), axis=1)
    return sources


@per_layer
def permutation_test(
    layer: Layer,
    model: str,
    *,
    permutations: int | None = None,
    alternative: Literal["two-sided", "greater"] | None = None,
    within_strata: bool = True,
) -> PermutationTest:
    """Move whole outcome vectors among groups, with the predictions fixed.

    Samples are first averaged within groups. The two-sided test compares absolute values, and
    every p-value follows the plus-one rule. The defaults are the layer's.
    """
    count = permutations or layer.resampling.permutations
    size = np.abs if (alternative or layer.resampling.alternative) == "two-sided" else np.asarray
    means = group_means(layer)
    observed, predicted = outcomes(means), means.predicted[model]
    targets = estimate(means, model, "spearman", intervals=False).targets
    flat = flat_in_folds(means, model, False) | constant(predicted, np.isfinite(predicted), axis=0)
    sources = permutation_sources(means, count, within_strata)
    lanes = in_lanes(sources, len(observed))

    def p_value(null: Floats, statistic: Floats) -> Floats:
        return (1 + np.sum(size(null) >= size(statistic) - ROUNDING, axis=-1)) / (1 + count)

    def test(columns: Ints) -> tuple[Floats, Floats]:
        y, x = observed[:, columns].T, predicted[:, columns].T
        measured, known = np.isfinite(y), np.isfinite(x)
        (x, x_order), (y, y_order) = sort_cells(x, known), sort_cells(y, measured)
        null = np.empty((len(columns), lanes.shape[0] * lanes.shape[2]))
        permuted_spearman(x, y, x_order, y_order, measured.sum(axis=1), lanes, null)
        null = null[:, :count]
        # With gaps on both sides, neither side's ranks can be reused.
        for gappy in np.flatnonzero(~known.all(axis=1)):
            null[gappy] = np.nan_to_num(score("spearman", y[gappy][sources.T], x[gappy]))
        null[flat[columns]] = 0.0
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
