"""Estimates and paired differences, with cluster bootstrap intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import Lanes, NamedMetric
from auditkit.errors import PluginError
from auditkit.stats.lookup import metric_of, metrics_of
from auditkit.stats.metrics import complete, unweighted, weighted_scores
from auditkit.stats.resampling import (
    can_resample,
    compact_counts,
    in_lanes,
    over_chunks,
    percentile_interval,
)
from auditkit.stats.subsets import (
    defined_mean,
    evaluable,
    flat_in_folds,
    fold_layer,
    only_cells,
    outcomes,
    per_layer,
)

Family: TypeAlias = tuple[str, ...]
"""The names of metrics that are computed together, because they share most of the work."""


@dataclass(frozen=True)
class Estimate:
    """A metric, or a difference in one, over all targets and for each."""

    overall: float
    """The mean over evaluable targets, or the score of all rows in a pooled task; for seeded
    repeats, the mean of the folds' values. NaN if nothing is evaluable."""
    targets: Floats
    """NaN where a target is not evaluable."""
    draws: Floats | None = None
    """`overall` in each resample. All models of a layer share the resamples."""
    target_bounds: Callable[[], Floats] | None = None
    """Gives each target's lower and upper limits, which may cost a bootstrap of their own."""

    @property
    def low(self) -> float | None:
        return self._limit(0)

    @property
    def high(self) -> float | None:
        return self._limit(1)

    @property
    def standard_error(self) -> float | None:
        defined = self._defined_draws()
        return float(defined.std(ddof=1)) if len(defined) > 1 else None

    @property
    def target_low(self) -> Floats:
        return self._target_limit(0)

    @property
    def target_high(self) -> Floats:
        return self._target_limit(1)

    def _defined_draws(self) -> Floats:
        return np.empty(0) if self.draws is None else self.draws[~np.isnan(self.draws)]

    def _limit(self, side: int) -> float | None:
        defined = self._defined_draws()
        return float(percentile_interval(defined)[side]) if len(defined) > 1 else None

    def _target_limit(self, side: int) -> Floats:
        if self.target_bounds is None:
            return np.full_like(self.targets, np.nan)
        return self.target_bounds()[side]


def estimate(layer: Layer, model: str, metric: str, *, intervals: bool = True) -> Estimate:
    """How well `model` predicts the layer. Repeats and very few groups get no interval."""
    facts = metric_of(layer, metric)
    if layer.rank_only and not facts.scale_free:
        raise PluginError(
            f'"{layer.cohort}" is on another scale than the training outcomes, so its '
            f"{facts.title} has no meaning. Use a rank metric."
        )
    if layer.repeated:
        return within_folds(layer, lambda part: estimate(part, model, metric, intervals=False))
    family = _family(layer, metric)
    overall, targets = _points(layer, model, family)[metric]
    if not intervals or np.isnan(overall) or not can_resample(layer):
        return Estimate(overall, targets)
    draws, bounds = _bootstrap(layer, model, family)[metric]
    return Estimate(overall, targets, draws, partial(np.asarray, bounds))


def difference(
    layer: Layer, model: str, other: str, metric: str, *, intervals: bool = True
) -> Estimate:
    """`model` minus `other`, on the cells that both predict and on the same resamples."""
    if layer.repeated:
        return within_folds(
            layer, lambda part: difference(part, model, other, metric, intervals=False)
        )
    shared = _shared_cells(layer, model, other) or layer
    first, second = (estimate(shared, name, metric, intervals=intervals) for name in (model, other))
    # A metric with a chance level lies near it, where its own size says nothing of its noise.
    minus = partial(rounding.gap, scale=0.0 if metric_of(layer, metric).chance is None else 1.0)
    overall = float(minus(first.overall, second.overall))
    targets = minus(first.targets, second.targets)
    if first.draws is None or second.draws is None:
        return Estimate(overall, targets)

    @cache
    def target_bounds() -> Floats:
        minuend, subtrahend = (_target_draws(shared, name, (metric,)) for name in (model, other))
        bounds = np.full((2, len(targets)), np.nan)
        for columns, limits in over_chunks(
            lambda chunk: percentile_interval(
                minus(minuend(chunk)[metric], subtrahend(chunk)[metric])
            ),
            np.flatnonzero(~np.isnan(targets)),
        ):
            bounds[:, columns] = limits
        return bounds

    return Estimate(overall, targets, minus(first.draws, second.draws), target_bounds)


def _family(layer: Layer, metric: str) -> Family:
    """`metric` and those of the layer's metrics that name the same `family`."""
    metrics, family = metrics_of(layer), metric_of(layer, metric).plugin.family
    if family is None or metric not in metrics:
        return (metric,)
    return tuple(name for name, other in metrics.items() if other.plugin.family == family)


def _members(layer: Layer, family: Family) -> list[NamedMetric]:
    return [metric_of(layer, name) for name in family]


@per_layer
def _shared_cells(layer: Layer, model: str, other: str) -> Layer | None:
    """The layer without the cells that only one model predicts; None if there are none."""
    first, second = (complete(outcomes(layer), layer.predicted[name]) for name in (model, other))
    return None if np.array_equal(first, second) else only_cells(layer, first & second)


def within_folds(layer: Layer, measure: Callable[[Layer], Estimate]) -> Estimate:
    """The mean of `measure` over the folds. Unlike a pooled score, it never compares folds."""
    overall = np.empty(len(layer.folds))
    targets = np.full((len(layer.folds), len(layer.targets)), np.nan)
    for position, fold in enumerate(layer.folds):
        result = measure(fold_layer(layer, fold))
        overall[position], targets[position, fold.test_targets] = result.overall, result.targets
    means = np.where(evaluable(layer), defined_mean(targets), np.nan)
    return Estimate(float(defined_mean(overall)), means)


def _target_scores(
    layer: Layer, model: str, family: Family, counts: Lanes, width: int
) -> Callable[[Ints], dict[str, Floats]]:
    """A function from some targets to their scores in the first `width` of `counts`."""
    observed, predicted = outcomes(layer), layer.predicted[model]
    flat, metrics = flat_in_folds(layer, model, False), _members(layer, family)

    def scores(columns: Ints) -> dict[str, Floats]:
        y, x = (np.ascontiguousarray(side[:, columns].T) for side in (observed, predicted))
        found = weighted_scores(metrics, y, x, counts, flat[columns])
        return {name: values[:, :width] for name, values in found.items()}

    return scores


def _target_draws(layer: Layer, model: str, family: Family) -> Callable[[Ints], dict[str, Floats]]:
    resamples = layer.resampling.resamples
    counts = in_lanes(compact_counts(layer, resamples), len(layer.samples))
    return _target_scores(layer, model, family, counts, resamples)


def _pooled_scores(layer: Layer, model: str, family: Family, resamples: int) -> dict[str, Floats]:
    """The scores of all cells together in each resample; with `resamples=0`, of the data itself."""
    observed, predicted = outcomes(layer), layer.predicted[model]
    kept = complete(observed, predicted)
    rows = np.ascontiguousarray(np.nonzero(kept)[0])
    if len(rows) < 2:
        return {name: np.full(resamples or 1, np.nan) for name in family}
    counts = (
        in_lanes(compact_counts(layer, resamples), len(rows))
        if resamples
        else unweighted(len(kept))
    )
    y, x, flat = observed[kept][None], predicted[kept][None], flat_in_folds(layer, model, True)
    scores = weighted_scores(_members(layer, family), y, x, counts, flat, rows)
    return {name: values[0, : resamples or 1] for name, values in scores.items()}


@per_layer
def _points(layer: Layer, model: str, family: Family) -> dict[str, tuple[float, Floats]]:
    targets = {name: np.full(len(layer.targets), np.nan) for name in family}
    work = _target_scores(layer, model, family, unweighted(len(layer.samples)), 1)
    for columns, scores in over_chunks(work, np.flatnonzero(evaluable(layer, model))):
        for name, values in scores.items():
            targets[name][columns] = values[:, 0]
    if layer.pooled:
        pooled = _pooled_scores(layer, model, family, 0)
        return {name: (float(pooled[name][0]), values) for name, values in targets.items()}
    return {name: (float(defined_mean(values)), values) for name, values in targets.items()}


@per_layer
def _bootstrap(layer: Layer, model: str, family: Family) -> dict[str, tuple[Floats, Floats]]:
    """For each metric, the overall score in each resample and each target's limits.

    Targets are summarised a chunk at a time, so memory does not grow with their number.
    """
    draws_of = _target_draws(layer, model, family)

    def summarise(columns: Ints) -> dict[str, tuple[Floats, Floats]]:
        return {
            name: (
                np.array([np.nansum(draws, axis=0), np.sum(~np.isnan(draws), axis=0)]),
                np.array(percentile_interval(draws)),
            )
            for name, draws in draws_of(columns).items()
        }

    resamples = layer.resampling.resamples
    totals = {name: np.zeros((2, resamples)) for name in family}
    bounds = {name: np.full((2, len(layer.targets)), np.nan) for name in family}
    for columns, summaries in over_chunks(summarise, np.flatnonzero(evaluable(layer, model))):
        for name, (total, limits) in summaries.items():
            totals[name] += total
            bounds[name][:, columns] = limits
    if layer.pooled:
        overall = _pooled_scores(layer, model, family, resamples)
    else:
        with np.errstate(invalid="ignore"):
            overall = {name: total / count for name, (total, count) in totals.items()}
    return {name: (overall[name], bounds[name]) for name in family}
