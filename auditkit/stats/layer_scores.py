"""Scores a model on a layer, as it is and resampled, a chunk of targets at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean
from typing import TypeAlias

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import Lanes, NamedMetric
from auditkit.memo import remembered
from auditkit.stats import pooling, sparse
from auditkit.stats.jackknife import blocks_with, row_counts, uncertainty
from auditkit.stats.lookup import metric_of, metrics_of
from auditkit.stats.metrics import complete, unweighted, weighted_scores
from auditkit.stats.resampling import in_lanes, over_chunks
from auditkit.stats.subsets import (
    defined_mean,
    each_repeat,
    evaluable,
    flat_in_folds,
    outcomes,
)
from auditkit.stats.training_variance import least_error, training_shares
from auditkit.stats.uncertainty import Jackknife, Uncertainty

Family: TypeAlias = tuple[str, ...]
"""The names of metrics that are computed together, because they share most of the work."""
Scorer: TypeAlias = Callable[[Ints], dict[str, Floats]]
"""From some targets to each metric's scores, as targets by resamples."""


def family_of(layer: Layer, metric: str) -> Family:
    """`metric` and those of the layer's metrics that share its `family` and its predictions."""
    metrics, own = metrics_of(layer), metric_of(layer, metric)
    if own.plugin.family is None or metric not in metrics:
        return (metric,)

    def kind(one: NamedMetric) -> tuple[str | None, bool, bool]:
        centres = pooling.centres_folds(layer, one)
        return one.plugin.family, centres, centres and one.scale_free

    return tuple(name for name, other in metrics.items() if kind(other) == kind(own))


def _members(layer: Layer, family: Family) -> list[NamedMetric]:
    return [metric_of(layer, name) for name in family]


def _averaged(repeats: list[dict[str, Floats]]) -> dict[str, Floats]:
    """Each metric's mean over repeats. They share their resamples, so a group leaves them all at
    once, and no repeat is taken for new data."""
    if len(repeats) == 1:
        return repeats[0]
    return {name: defined_mean(np.array([one[name] for one in repeats])) for name in repeats[0]}


def _scorer(layer: Layer, model: str, family: Family, *, resampled: bool) -> Scorer:
    scorers = [_repeat_scorer(one, model, family, resampled) for one in each_repeat(layer)]
    return lambda columns: _averaged([scores(columns) for scores in scorers])


def _repeat_scorer(layer: Layer, model: str, family: Family, resampled: bool) -> Scorer:
    observed, flat = outcomes(layer), flat_in_folds(layer, model, False)
    metrics = _members(layer, family)
    centres = pooling.centres_folds(layer, metrics[0])
    standardises = centres and resampled and layer.resampling.intervals != "percentile"
    counts, width = _counts(layer, len(observed), resampled=resampled)

    def scores(columns: Ints) -> dict[str, Floats]:
        y, plain = observed[:, columns], layer.predicted[model][:, columns]
        x = plain
        if centres:
            x = pooling.comparable(layer, model, metrics[0], columns, resampled=standardises)
        sides = (np.ascontiguousarray(side.T) for side in (y, x))
        found = weighted_scores(metrics, next(sides), next(sides), counts, flat[columns])
        if standardises:
            # A fold whose model is constant was left out just now. It scores chance.
            share = (complete(y, x).sum(axis=0) / complete(y, plain).sum(axis=0))[:, None]
            for metric in metrics:
                if metric.chance is not None and (share < 1).any():
                    lead = np.nan_to_num(found[metric.name] - metric.chance)
                    found[metric.name] = metric.chance + share * lead
        if centres and (apart := pooling.scored_within_folds(layer, model)[columns]).any():
            within = _mean_of_folds(layer, metrics, y[:, apart], plain[:, apart], counts)
            for name, values in within.items():
                found[name][apart] = values
        return {name: values[:, :width] for name, values in found.items()}

    return scores


def _mean_of_folds(
    layer: Layer, metrics: list[NamedMetric], observed: Floats, predicted: Floats, counts: Lanes
) -> dict[str, Floats]:
    """Each metric's mean over the folds that have a score, weighted by their outcomes."""
    totals: dict[str, Floats | float] = {metric.name: 0.0 for metric in metrics}
    weights = totals.copy()
    for fold in layer.folds:
        rows = np.flatnonzero(fold.test_rows)
        y, x = (np.ascontiguousarray(side[rows].T) for side in (observed, predicted))
        size = complete(y, x).sum(axis=1, keepdims=True)
        for name, values in weighted_scores(metrics, y, x, counts, rows=rows).items():
            counted = np.isfinite(values) & (size > 1)
            totals[name] += np.where(counted, size * values, 0.0)
            weights[name] += counted * size
    with np.errstate(invalid="ignore"):
        return {name: np.divide(totals[name], weights[name]) for name in totals}


def _counts(layer: Layer, cells: int, *, resampled: bool) -> tuple[Lanes, int]:
    if not resampled:
        return unweighted(len(layer.samples)), 1
    return in_lanes(row_counts(layer), cells), len(row_counts(layer))


def _pooled_scores(
    layer: Layer, model: str, family: Family, *, resampled: bool
) -> dict[str, Floats]:
    """The scores of all cells together, in each resample or once."""
    if len(repeats := each_repeat(layer)) > 1:
        return _averaged(
            [_pooled_scores(one, model, family, resampled=resampled) for one in repeats]
        )
    observed, predicted, metrics = outcomes(layer), layer.predicted[model], _members(layer, family)
    if pooling.centres_folds(layer, metrics[0]):
        predicted = pooling.centred_together(layer, model)
    kept = complete(observed, predicted)
    rows = np.ascontiguousarray(np.nonzero(kept)[0])
    counts, width = _counts(layer, len(rows), resampled=resampled)
    if len(rows) < 2:
        return {name: np.full(width, np.nan) for name in family}
    y, x, flat = observed[kept][None], predicted[kept][None], flat_in_folds(layer, model, True)
    scores = weighted_scores(metrics, y, x, counts, flat, rows)
    return {name: values[0, :width] for name, values in scores.items()}


@remembered
def point_scores(layer: Layer, model: str, family: Family) -> dict[str, tuple[float, Floats]]:
    """For each metric, the overall score and each target's."""
    targets = {name: np.full(len(layer.targets), np.nan) for name in family}
    work = _scorer(layer, model, family, resampled=False)
    for columns, scores in over_chunks(work, np.flatnonzero(evaluable(layer, model))):
        for name, values in scores.items():
            targets[name][columns] = values[:, 0]
    if layer.pooled:
        pooled = _pooled_scores(layer, model, family, resampled=False)
        return {name: (float(pooled[name][0]), values) for name, values in targets.items()}
    return {name: (float(defined_mean(values)), values) for name, values in targets.items()}


def _units(layer: Layer, cells: Bools, *, together: bool = False) -> Ints:
    """The blocks that inform each target, or all `together`; the events, where they are fewer."""
    information = sparse.information_in(layer, cells)
    if together:
        cells = np.asarray(cells.any(axis=1, keepdims=True))
        information = information.sum(keepdims=True)
    return np.minimum(blocks_with(layer, cells), information)


@remembered
def _design(layer: Layer, model: str) -> tuple[Ints, int, Floats, float]:
    """The units, and the share that training adds to a variance: by target, and then overall."""
    cells = complete(outcomes(layer), layer.predicted[model])
    scored = evaluable(layer, model)
    units = _units(layer, cells)
    overall = int(_units(layer, cells if layer.pooled else cells & scored, together=True)[0])
    unsound = np.zeros(len(units), dtype=bool)
    if layer.outcome_type.has_events:
        unsound |= sparse.marks_too_few(layer, model, cells)
    if layer.folds and layer.resampling.intervals != "percentile":
        unsound |= (drifts := pooling.drifts_with_its_folds(layer, model))
        overall = 0 if 2 * drifts[scored].sum() > scored.sum() else overall
    units = np.where(unsound, 0, units)
    if unsound.any() and unsound[scored].all():
        overall = 0
    if not layer.folds or not scored.any():
        return units, overall, np.zeros(len(units)), float(bool(layer.folds))
    repeats = each_repeat(layer)
    found = [training_shares(one, model, np.flatnonzero(scored), len(repeats)) for one in repeats]
    shares = np.zeros(len(units))
    shares[scored] = np.mean([by_target for by_target, _ in found], axis=0)
    return units, overall, shares, fmean(of_mean for _, of_mean in found)


def _uncertainty(
    layer: Layer, model: str, metric: str, columns: Ints | None, values: Floats
) -> Uncertainty:
    """That of these targets' scores or, without `columns`, of the overall one."""
    facts, scored = metric_of(layer, metric), evaluable(layer, model)
    overall, by_target = point_scores(layer, model, family_of(layer, metric))[metric]
    units, overall_units, shares, overall_share = _design(layer, model)
    if (lacking := sparse.too_few_at_horizon(layer, metric)).any():
        units = np.where(lacking, 0, units)
        overall_units = 0 if lacking[scored].all() else overall_units
    trained = pooling.trained_directions(layer, model, facts)
    if columns is None:
        estimate, share = np.array(overall), np.array(overall_share)
        units, trained = np.array(overall_units), pooling.usual_direction(trained[scored])
    else:
        estimate, share = by_target[columns], shares[columns]
        units, trained = units[columns], trained[columns]
    with_units = partial(
        uncertainty,
        layer,
        estimate,
        values,
        training_share=share,
        value_range=facts.plugin.value_range,
        chance=facts.chance,
        skewed=columns is not None or bool(evaluable(layer).sum() == 1),
    )
    found = with_units(units)
    if facts.chance is None or not trained.any():
        return found
    leads = facts.better * (np.array(found.limits()) - facts.chance)
    return with_units(np.where((trained * leads < 0).all(axis=0), 0, units))


def _by_target(
    layer: Layer, model: str, family: Family
) -> Callable[[Ints], Iterator[tuple[str, Floats, Uncertainty, Floats]]]:
    """Yields each metric's resampled scores, their uncertainty, and the sums over these targets of
    the variance that the jackknife saw and of that which it could not see."""
    scores, points = (
        _scorer(layer, model, family, resampled=True),
        point_scores(layer, model, family),
    )

    def each_metric(columns: Ints) -> Iterator[tuple[str, Floats, Uncertainty, Floats]]:
        for name, values in scores(columns).items():
            own, sums = points[name][1][columns], np.zeros(2)
            found = _uncertainty(layer, model, name, columns, values)
            if isinstance(found, Jackknife):
                seen, facts = found.sampling_variance, metric_of(layer, name)
                unseen = sparse.unseen_variance(layer, model, facts, columns, own, seen)
                found, sums = found.widened(unseen), np.nansum([seen, unseen], axis=1)
            yield name, values, found, sums

    return each_metric


def target_uncertainty(layer: Layer, model: str, metric: str) -> Callable[[Ints], Uncertainty]:
    """A function from some targets to the uncertainty of their scores."""
    each_metric = _by_target(layer, model, family_of(layer, metric))
    return lambda columns: next(one[2] for one in each_metric(columns) if one[0] == metric)


@remembered
def uncertainties(
    layer: Layer, model: str, family: Family
) -> dict[str, tuple[Uncertainty, Floats]]:
    """For each metric, the uncertainty of the overall score, and each target's limits.

    Targets are summarised a chunk at a time, so memory does not grow with their number.
    """
    each_metric = _by_target(layer, model, family)
    percentiles = layer.resampling.intervals == "percentile"

    def summarise(columns: Ints) -> dict[str, tuple[Floats, Floats, Floats]]:
        summaries = {}
        for name, values, found, variances in each_metric(columns):
            if not percentiles and len(layer.targets) > 1:
                # A target that loses its score with one block must not leave that block's mean.
                values = np.where(np.isfinite(values), values, values[:, :1])
            defined = np.isfinite(values)
            totals = np.array([np.sum(values, axis=0, where=defined), defined.sum(axis=0)])
            limits = np.array(found.limits())
            limits = np.where(np.isfinite(limits).all(axis=0), limits, np.nan)
            summaries[name] = totals, limits, variances
        return summaries

    totals = {name: np.zeros((2, len(row_counts(layer)))) for name in family}
    bounds = {name: np.full((2, len(layer.targets)), np.nan) for name in family}
    variances = {name: np.zeros(2) for name in family}
    for columns, summaries in over_chunks(summarise, np.flatnonzero(evaluable(layer, model))):
        for name, (total, limits, own) in summaries.items():
            variances[name] += own
            totals[name] += total
            bounds[name][:, columns] = limits
    if layer.pooled:
        values = _pooled_scores(layer, model, family, resampled=True)
    else:
        with np.errstate(invalid="ignore"):
            values = {name: total / count for name, (total, count) in totals.items()}

    def overall(name: str) -> Uncertainty:
        seen, unseen = variances[name]
        found = _uncertainty(layer, model, name, None, values[name])
        if not isinstance(found, Jackknife):
            return found
        if unseen and not layer.pooled:
            found = found.widened(found.sampling_variance * unseen / seen)
        least = least_error(layer, model, metric_of(layer, name), _design(layer, model)[3])
        error = found.standard_error
        return found.widened(least**2 - error**2) if 0 < error < least else found

    return {name: (overall(name), bounds[name]) for name in family}
