"""Estimates and paired differences, with their intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.errors import PluginError
from auditkit.memo import remembered
from auditkit.stats.effects import Ratio, scored_effect
from auditkit.stats.jackknife import has_interval, with_bootstrap
from auditkit.stats.layer_scores import family_of, point_scores, target_uncertainty, uncertainties
from auditkit.stats.lookup import metric_of
from auditkit.stats.metrics import complete
from auditkit.stats.resampling import over_chunks
from auditkit.stats.subsets import (
    defined_mean,
    evaluable,
    fold_layer,
    only_cells,
    outcomes,
)
from auditkit.stats.uncertainty import Percentiles, Uncertainty


@dataclass(frozen=True)
class Estimate:
    """A metric, or a difference in one, over all targets and for each."""

    overall: float
    """The mean over evaluable targets, or the score of all rows in a pooled task; for seeded
    repeats, the mean of the folds' values. NaN if nothing is evaluable."""
    targets: Floats
    """NaN where a target is not evaluable."""
    uncertainty: Uncertainty | None = None
    """How `overall` varies from sample to sample. All models of a layer share the resamples."""
    target_bounds: Callable[[], Floats] | None = None
    """Gives each target's lower and upper limits, which may cost resampling of their own."""

    @cached_property
    def _limits(self) -> tuple[float, float] | tuple[None, None]:
        if self.uncertainty is None:
            return None, None
        low, high = self.uncertainty.limits()
        return (float(low), float(high)) if np.isfinite([low, high]).all() else (None, None)

    @property
    def low(self) -> float | None:
        return self._limits[0]

    @property
    def high(self) -> float | None:
        return self._limits[1]

    @property
    def standard_error(self) -> float | None:
        if self.uncertainty is None or self.low is None:
            return None
        return float(self.uncertainty.standard_error)

    @property
    def draws(self) -> Floats | None:
        """`overall` in each bootstrap resample, where the protocol asks for percentiles."""
        return self.uncertainty.draws if isinstance(self.uncertainty, Percentiles) else None

    @property
    def target_low(self) -> Floats:
        return self._target_limit(0)

    @property
    def target_high(self) -> Floats:
        return self._target_limit(1)

    def _target_limit(self, side: int) -> Floats:
        if self.target_bounds is None:
            return np.full_like(self.targets, np.nan)
        return self.target_bounds()[side]

    def shifted(self, by: float) -> "Estimate":
        """This estimate with a constant added to `overall` and to its limits."""
        moved = self.uncertainty and self.uncertainty.shifted(by)
        return replace(self, overall=self.overall + by, uncertainty=moved)

    def minus_independent(self, other: "Estimate") -> "Estimate":
        """This estimate less one from other groups, with the same targets and kind of interval."""
        own, theirs, combined = self.uncertainty, other.uncertainty, None
        if own is not None and type(own) is type(theirs):
            combined = own.minus_independent(theirs)  # type: ignore[arg-type]
        return Estimate(self.overall - other.overall, self.targets - other.targets, combined)


def estimate(layer: Layer, model: str, metric: str, *, intervals: bool = True) -> Estimate:
    """How well `model` predicts the layer. Repeats and very few groups get no interval."""
    facts = metric_of(layer, metric)
    if isinstance(facts.plugin, Ratio):
        return _ratio(layer, model, facts.plugin, intervals)
    if layer.rank_only and not facts.scale_free:
        raise PluginError(
            f'"{layer.cohort}" is on another scale than the training outcomes, so its '
            f"{facts.title} has no meaning. Use a rank metric."
        )
    if layer.repeated:
        return within_folds(layer, lambda part: estimate(part, model, metric, intervals=False))
    family = family_of(layer, metric)
    overall, targets = point_scores(layer, model, family)[metric]
    if not intervals or not np.isfinite(overall) or not has_interval(layer):
        return Estimate(overall, targets)
    uncertainty, bounds = uncertainties(_resampled_for(layer, metric), model, family)[metric]
    return Estimate(overall, targets, uncertainty, partial(np.asarray, bounds))


def _resampled_for(layer: Layer, metric: str) -> Layer:
    return layer if metric_of(layer, metric).plugin.smooth else with_bootstrap(layer)


def _ratio(layer: Layer, model: str, metric: Ratio, intervals: bool) -> Estimate:
    effect = scored_effect(layer, model, adjusted=metric.adjusted)
    value = effect.ratio.estimate if evaluable(layer, model)[0] else np.nan
    if not intervals or np.isnan(value) or (wald := effect.uncertainty) is None:
        return Estimate(value, np.array([value]))
    return Estimate(value, np.array([value]), wald, lambda: np.array(wald.limits())[:, None])


def difference(
    layer: Layer, model: str, other: str, metric: str, *, intervals: bool = True
) -> Estimate:
    """`model` minus `other`, on the cells that both predict and on the same resamples."""
    if layer.repeated:
        return within_folds(
            layer, lambda part: difference(part, model, other, metric, intervals=False)
        )
    shared = shared_cells(layer, model, other) or layer
    first, second = (estimate(shared, name, metric, intervals=intervals) for name in (model, other))
    # A metric with a chance level lies near it, where its own size says nothing of its noise.
    scale = 0.0 if metric_of(layer, metric).chance is None else 1.0
    overall = float(rounding.gap(first.overall, second.overall, scale))
    targets = rounding.gap(first.targets, second.targets, scale)
    if first.uncertainty is None or second.uncertainty is None:
        return Estimate(overall, targets)
    if second.standard_error == 0 and not np.nansum(np.abs(second.targets - second.overall)):
        # Against a constant prediction's fixed score, the model's own interval applies.
        own, level = first, second.overall
        moved = first.uncertainty.shifted(-level)
        return Estimate(
            overall, targets, moved, lambda: np.array([own.target_low, own.target_high]) - level
        )

    def paired(one: Uncertainty, two: Uncertainty) -> Uncertainty:
        return one.minus(two, scale)  # type: ignore[arg-type]

    @cache
    def target_bounds() -> Floats:
        sides = [
            target_uncertainty(_resampled_for(shared, metric), name, metric)
            for name in (model, other)
        ]

        def limits(columns: Ints) -> tuple[Floats, Floats]:
            return paired(*(side(columns) for side in sides)).limits()

        bounds = np.full((2, len(targets)), np.nan)
        for columns, found in over_chunks(limits, np.flatnonzero(~np.isnan(targets))):
            bounds[:, columns] = found
        return bounds

    return Estimate(overall, targets, paired(first.uncertainty, second.uncertainty), target_bounds)


@remembered
def shared_cells(layer: Layer, model: str, other: str) -> Layer | None:
    """The layer without the cells that only one model predicts; None if there are none."""
    first, second = (complete(outcomes(layer), layer.predicted[name]) for name in (model, other))
    return None if np.array_equal(first, second) else only_cells(layer, first & second)


def within_folds(layer: Layer, measure: Callable[[Layer], Estimate]) -> Estimate:
    """The mean of `measure` over the folds. Unlike a pooled score, it never compares folds."""
    folds = layer.every_fold
    overall = np.empty(len(folds))
    targets = np.full((len(folds), len(layer.targets)), np.nan)
    for position, fold in enumerate(folds):
        result = measure(fold_layer(layer, fold))
        overall[position], targets[position, fold.test_targets] = result.overall, result.targets
    means = np.where(evaluable(layer), defined_mean(targets), np.nan)
    return Estimate(float(defined_mean(overall)), means)
