"""Applies metrics to matrices of outcomes and predictions, as they are or resampled."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.metrics import Lanes, NamedMetric, Resamples
from auditkit.errors import plugin_at_work
from auditkit.stats.lookup import installed_metric

ROUNDING = 1e-12
"""Numbers that differ by less than this share of their size count as equal."""


def score(metric: str | NamedMetric, observed: Floats, predicted: Floats) -> Floats:
    """`metric` for each column, over its complete pairs; NaN with fewer than two.

    Give an installed metric's name, or what `metric_of` returns. A single column is paired with
    every column of the other side. A constant side scores a correlation of 0.
    """
    metric = installed_metric(metric) if isinstance(metric, str) else metric
    y, x = np.broadcast_arrays(np.atleast_2d(observed.T), np.atleast_2d(predicted.T))
    scores = weighted_scores([metric], y, x, unweighted(y.shape[1]))[metric.name][:, 0]
    return np.where(complete(y, x).sum(axis=1) < 2, np.nan, scores)


def unweighted(rows: int) -> Lanes:
    """The one resample that takes each row once."""
    return np.ones((1, rows, 1), np.uint8)


def complete(observed: Floats, predicted: Floats) -> Bools:
    """Which cells have both values."""
    return np.isfinite(observed) & np.isfinite(predicted)


def constant(values: Floats, kept: Bools, axis: int | None) -> Bools:
    """Whether the kept values along `axis` are equal to within rounding; True if none is kept."""
    high = np.max(values, axis=axis, where=kept, initial=-np.inf)
    low = np.min(values, axis=axis, where=kept, initial=np.inf)
    return np.asarray(high - low <= ROUNDING * np.maximum(np.abs(high), np.abs(low)))


def weighted_scores(
    metrics: Sequence[NamedMetric],
    observed: Floats,
    predicted: Floats,
    counts: Lanes,
    flat: Bools | bool = False,
    rows: Ints | None = None,
) -> dict[str, Floats]:
    """Each metric's scores, as targets by resamples, under any `counts` of the rows.

    The inputs are targets by cells. `flat` marks targets whose prediction is to be treated as
    constant. `rows` gives each cell's row of `counts`, where cells are not rows.
    """
    flat = flat | constant(predicted, complete(observed, predicted), axis=1)
    resamples = Resamples(observed, predicted, counts, rows, flat)
    scores = {}
    for metric in metrics:
        with blamed_on(metric):
            values = metric.plugin.score_resamples(resamples)
            values = checked_scores(values, len(observed), resamples.size)
        if (fixed := metric.plugin.constant_score()) is not None:
            values[flat] = fixed
        scores[metric.name] = values
    return scores


def checked_scores(scores: Floats, targets: int, resamples: int) -> Floats:
    """A plugin's scores as floats, or a ValueError if they have another shape."""
    if np.shape(scores) != (targets, resamples):
        raise ValueError(f"it gave scores of shape {np.shape(scores)}, not {targets, resamples}")
    return np.asarray(scores, np.float64)


def blamed_on(metric: NamedMetric) -> AbstractContextManager[None]:
    return plugin_at_work(f'The metric "{metric.name}"')
