"""Tests whether single features go with an outcome, counting each patient once.

Features are ranked, and outcomes are ranked or, for survival, given their log-rank scores. So one
score test serves every type: Spearman's, the rank-sum test, or the log-rank test for trend.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from auditkit import rounding
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.outcomes import OutcomeType, Survival
from auditkit.stats.resampling import over_chunks
from auditkit.stats.subsets import defined_mean

_CELLS_AT_ONCE = 200_000
_NO_SPREAD = 1e-16
"""A mean square of scores, which are of order 1, under which they are all equal."""


@dataclass(frozen=True)
class Associations:
    """One value for each pair of a feature and an outcome. NaN where either does not vary."""

    correlation: Floats
    p: Floats
    """Two-sided."""
    groups: Ints
    """How many patients have both."""


def outcome_scores(outcome_type: OutcomeType, observed: Floats, *, pooled: bool = False) -> Floats:
    """Rows by targets: higher for a larger value, an event, or an earlier event.

    If `pooled`, one column holds each row's mean score over its targets.
    """
    if isinstance(outcome_type, Survival):
        scores = np.column_stack([outcome_type.martingale_residuals(one) for one in observed.T])
    else:
        scores = _by_columns(lambda some: rank_scores(some).T, observed, len(observed)).T
    return defined_mean(scores.T)[:, None] if pooled else scores


def associations(
    features: Floats,
    scores: Floats,
    pairs: tuple[Ints, Ints],
    groups: pl.Series,
    strata: pl.Series | None = None,
) -> Associations:
    """For each of the `pairs`: a column of `features`, and one of `scores` from `outcome_scores`.

    A patient's rows are averaged. With `strata`, patients are compared only with others of the same
    stratum, and rows whose stratum is "" are left out.
    """
    patients = _Patients(groups, strata)
    found = np.full((3, len(pairs[0])), np.nan)
    found[2] = 0
    if len(patients.rows):
        count = len(patients.starts)
        x = _by_columns(lambda some: patients.means(rank_scores(some)), features, count)
        y = _by_columns(patients.means, scores, count)

        def test(at: Ints) -> Floats:
            return _score_test(x[pairs[0][at]], y[pairs[1][at]], patients.stratum_starts)

        for at, results in over_chunks(test, np.arange(len(pairs[0])), _columns_at_once(count)):
            found[:, at] = results
    return Associations(found[0], found[1], found[2].astype(np.intp))


def _columns_at_once(rows: int) -> int:
    return max(1, _CELLS_AT_ONCE // max(rows, 1))


def _by_columns(work: Callable[[Floats], Floats], values: Floats, length: int) -> Floats:
    """The row of that `length` which `work` makes of each column, from a few columns at a time."""
    rows, count = values.shape
    found, size = np.empty((count, length)), _columns_at_once(rows)
    for at, own in over_chunks(lambda at: work(values[:, at]), np.arange(count), size):
        found[at] = own
    return found


class _Patients:
    """Rows ordered by patient, and patients by stratum. One with several strata has their set."""

    def __init__(self, groups: pl.Series, strata: pl.Series | None) -> None:
        rows = (
            pl.DataFrame({"group": groups, "stratum": "all" if strata is None else strata})
            .with_row_index()
            .filter(pl.col("stratum") != "")
            .with_columns(pl.col("stratum").unique().sort().str.join("\n").over("group"))
            .sort("stratum", "group", "index")
        )
        first = rows["group"].is_first_distinct()
        self.rows, self.starts = rows["index"].to_numpy(), np.flatnonzero(first.to_numpy())
        self.stratum_starts = np.flatnonzero(rows["stratum"].filter(first).is_first_distinct())

    def means(self, values: Floats) -> Floats:
        """Columns by patients."""
        ordered = np.ascontiguousarray(values[self.rows].T)
        if len(self.starts) == len(self.rows):
            return ordered
        counts = np.add.reduceat(~np.isnan(ordered), self.starts, axis=1, dtype=np.intp)
        sums = np.add.reduceat(np.nan_to_num(ordered), self.starts, axis=1)
        return sums / np.where(counts, counts, np.nan)


def rank_scores(values: Floats) -> Floats:
    """Each column's midranks, spread evenly between -0.5 and 0.5. Gaps stay."""
    scores = np.full(values.shape[::-1], np.nan)
    for column, out in zip(rounding.tied(values).T, scores, strict=True):
        known = ~np.isnan(column)
        _, which, counts = np.unique(column[known], return_inverse=True, return_counts=True)
        out[known] = ((np.cumsum(counts) - counts / 2) / max(len(which), 1) - 0.5)[which]
    return scores.T


def _score_test(x: Floats, y: Floats, starts: Ints) -> Floats:
    """The correlation, p and count for each row of `x` and `y`, which hold strata side by side.

    Of two variances it takes the larger. The permutation variance fails if spreads differ between
    patients, and the empirical one if a rare mutation and a rare event happen never to meet.
    """
    from scipy.special import ndtr

    gaps, sizes = np.isnan(x + y), np.diff(starts, append=x.shape[1])
    counts = np.add.reduceat(~gaps, starts, axis=1, dtype=np.intp)
    squares = []
    for values in (x, y):
        values[gaps] = 0
        means = np.add.reduceat(values, starts, axis=1) / np.maximum(counts, 1)
        values -= np.repeat(means, sizes, axis=1)
        values[gaps] = 0
        squares.append(np.add.reduceat(values * values, starts, axis=1))
    products, patients = x * y, counts.sum(axis=1)
    total = products.sum(axis=1)
    permuted = (squares[0] * squares[1] / np.maximum(counts - 1, 1)).sum(axis=1)
    variance = np.maximum(permuted, np.einsum("ij,ij->i", products, products))
    total[permuted <= _NO_SPREAD * patients] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = np.sqrt(squares[0].sum(axis=1) * squares[1].sum(axis=1))
        correlation = rounding.gap(total / scale, 0.0, 1.0)
        return np.array([correlation, 2 * ndtr(-np.abs(total) / np.sqrt(variance)), patients])
