"""Computes the metrics, for plain and for resampled rows."""

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.metrics import METRICS
from auditkit.stats.kernels import Lanes, weighted_spearman

ROUNDING = 1e-12
"""Values whose range is within this share of their size count as constant."""


def score(metric: str, observed: Floats, predicted: Floats) -> Floats:
    """`metric` for each column, over its complete pairs; NaN with fewer than two.

    A single column is paired with every column of the other side. A constant side scores a
    correlation of 0. Calibration regresses observed on predicted values.
    """
    y, x = np.broadcast_arrays(np.atleast_2d(observed.T), np.atleast_2d(predicted.T))
    scores = weighted_scores(metric, y, x, unweighted(y.shape[1]))[metric][:, 0]
    return np.where(complete(y, x).sum(axis=1) < 2, np.nan, scores)


def unweighted(rows: int) -> Lanes:
    """The one resample that takes each row once."""
    return np.ones((1, rows, 1), np.uint8)


def complete(observed: Floats, predicted: Floats) -> Bools:
    """Which cells have both values."""
    return np.isfinite(observed) & np.isfinite(predicted)


def constant(values: Floats, kept: Bools, axis: int | None) -> Bools:
    """Whether the kept values are equal along `axis`, to within rounding. None are, too."""
    high = np.max(values, axis=axis, where=kept, initial=-np.inf)
    low = np.min(values, axis=axis, where=kept, initial=np.inf)
    return np.asarray(high - low <= ROUNDING * np.maximum(np.abs(high), np.abs(low)))


def sort_cells(values: Floats, kept: Bools) -> tuple[Floats, Ints]:
    """Each row's values with the others put last, and the order that sorts them."""
    values = np.ascontiguousarray(np.where(kept, values, np.inf), dtype=np.float64)
    return values, np.argsort(values, axis=1)


def weighted_scores(
    metric: str,
    observed: Floats,
    predicted: Floats,
    counts: Lanes,
    flat: Bools | bool = False,
    rows: Ints | None = None,
) -> dict[str, Floats]:
    """Targets by resamples, for `metric` and for the metrics that come from the same sums.

    The inputs are targets by cells. `flat` targets score as constants do: no correlation, and no
    calibration. `rows` gives each cell's row of `counts`, if not its own.
    """
    kept = complete(observed, predicted)
    flat = flat | constant(predicted, kept, axis=1)
    if not METRICS[metric].rank:
        scores = _from_moments(observed, predicted, kept, counts, rows)
        scores["pearson"][flat] = 0.0
        scores["calibration_intercept"][flat] = scores["calibration_slope"][flat] = np.nan
        return scores
    (x, x_order), (y, y_order) = sort_cells(predicted, kept), sort_cells(observed, kept)
    out = np.empty((len(x), counts.shape[0] * counts.shape[2]))
    sizes = np.where(flat, 0, kept.sum(axis=1))  # no pairs score 0, at no cost
    cells = np.arange(x.shape[1]) if rows is None else rows
    weighted_spearman(x, y, x_order, y_order, sizes, cells, counts, out)
    return {metric: out}


def _from_moments(
    observed: Floats, predicted: Floats, kept: Bools, counts: Lanes, rows: Ints | None
) -> dict[str, Floats]:
    """Every metric but Spearman's is a function of eight sums, which one product gives."""
    terms = np.zeros((8, *kept.shape))
    ones, x, y, xx, yy, xy, absolute, squared = terms
    ones[:] = kept
    sizes = np.maximum(ones.sum(axis=1, keepdims=True), 1)
    np.copyto(x, predicted, where=kept)
    np.copyto(y, observed, where=kept)
    np.abs(x - y, out=absolute)
    np.square(absolute, out=squared)
    # Centring first keeps the variances below from cancelling.
    x_centre, y_centre = (side.sum(axis=1, keepdims=True) / sizes for side in (x, y))
    x -= x_centre * ones
    y -= y_centre * ones
    np.square(x, out=xx)
    np.square(y, out=yy)
    np.multiply(x, y, out=xy)

    stacked = terms.reshape(8 * len(kept), kept.shape[1])
    if rows is not None:
        stacked = np.stack([np.bincount(rows, term, counts.shape[1]) for term in stacked])
    sums = np.hstack([stacked @ block.astype(np.float64) for block in counts])
    sums = sums.reshape(8, len(kept), sums.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y, xx, yy, xy, absolute, squared = sums[1:] / sums[0]
        x_variance, y_variance = (
            np.where(square - mean**2 > ROUNDING * square, square - mean**2, np.nan)
            for mean, square in ((x, xx), (y, yy))
        )
        covariance = xy - x * y
        slope = covariance / x_variance
        pearson = covariance / np.sqrt(x_variance * y_variance)
        return {
            "pearson": np.where(np.isnan(pearson), 0.0, pearson.clip(-1.0, 1.0)),
            "mae": absolute,
            "rmse": np.sqrt(squared),
            "r2": 1.0 - squared / y_variance,
            "calibration_intercept": y + y_centre - slope * (x + x_centre),
            "calibration_slope": slope,
        }
