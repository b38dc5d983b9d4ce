"""Odds and hazard ratios of a prediction that is judged against an endpoint."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.interval import Interval
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import Metric
from auditkit.contracts.outcomes import BINARY, OutcomeType
from auditkit.errors import PluginError
from auditkit.memo import remembered
from auditkit.stats.association import rank_scores
from auditkit.stats.jackknife import MIN_GROUPS
from auditkit.stats.regression import regress
from auditkit.stats.subsets import group_codes, outcomes
from auditkit.stats.uncertainty import Jackknife

_Z = NormalDist().inv_cdf(0.975)
_MOST_REFITS = 50
_EVENTS_FOR_A_COLUMN = 5
"""With fewer, a coefficient is biased away from zero, and Wald's limits miss too often."""


@dataclass(frozen=True)
class Effect:
    """A coefficient of a logistic or Cox regression. NaN if it has no finite estimate."""

    coefficient: float
    error: float
    rows: int
    """The complete cases that it rests on."""
    information: int
    """The events among them or, for a binary outcome, the size of the rarer class."""

    @property
    def ratio(self) -> Interval:
        """The odds or hazard ratio, with Wald's 95% limits."""
        if math.isnan(self.error):
            return Interval(float(np.exp(np.minimum(self.coefficient, 700))))
        limits = self.coefficient + np.array([0, -_Z, _Z]) * self.error
        return Interval(*np.exp(limits.clip(-700, 700)).tolist())

    @property
    def uncertainty(self) -> Jackknife | None:
        """Wald's limits in the form of any other metric's: normal, on the log scale."""
        if math.isnan(self.error):
            return None
        ratio, zero, endless = (np.array(one) for one in (self.ratio.estimate, 0.0, np.inf))
        deviations = np.array([ratio * self.error])
        return Jackknife(ratio, ratio, zero, deviations, endless, value_range=(0.0, np.inf))

    @property
    def p(self) -> float:
        """Wald's two-sided p-value."""
        return math.erfc(abs(self.coefficient / self.error) / math.sqrt(2))


def effect(outcome_type: OutcomeType, observed: Floats, columns: Floats, groups: Ints) -> Effect:
    """The effect of the first column, adjusted for the others, on the complete cases.

    Where a group has several rows, the error is at least that of leaving out groups in turn.
    """
    kept = np.isfinite(observed) & np.isfinite(columns).all(axis=1)
    observed, columns = observed[kept], columns[kept]
    counts = len(observed), int(outcome_type.information(observed))
    if not counts[1]:
        return Effect(math.nan, math.nan, *counts)
    fit = regress(outcome_type, observed, columns)
    value, error = float(fit.values[0, 0]), float(fit.errors[0, 0])
    distinct, codes = np.unique(groups[kept], return_inverse=True)
    if len(distinct) < len(codes) and not math.isnan(value):
        parts = min(len(distinct), _MOST_REFITS)
        others = ((codes % parts != part)[:, None].astype(np.float64) for part in range(parts))
        refits = [
            regress(outcome_type, observed, columns, w, start=fit).values[0, 0] for w in others
        ]
        error = float(np.maximum(error, np.sqrt((parts - 1) * np.var(refits))))
    return Effect(value, error, *counts)


def effect_in(layer: Layer, columns: Floats) -> Effect:
    """The `effect` of the first column on a layer's one endpoint; with few events, no error."""
    found = effect(layer.outcome_type, outcomes(layer)[:, 0], columns, group_codes(layer)[1])
    least = max(MIN_GROUPS, _EVENTS_FOR_A_COLUMN * columns.shape[1])
    return found if found.information >= least else replace(found, error=math.nan)


@remembered
def scored_effect(layer: Layer, model: str, *, adjusted: bool = False) -> Effect:
    """The effect on a scored endpoint of one standard deviation more of the raw prediction."""
    marker, covariates = _marker_and_covariates(layer, model)
    if adjusted and not covariates.size:
        return Effect(math.nan, math.nan, 0, 0)
    return effect_in(layer, np.column_stack([marker, covariates] if adjusted else [marker]))


def effects_by_arm(layer: Layer, model: str) -> tuple[Effect, Effect, Effect]:
    """From one regression with any covariates: the effect in the treated arm, that in the other
    arm, and their interaction. Unless both arms have enough events, none has an error."""
    marker, covariates = _marker_and_covariates(layer, model)
    assert layer.scored is not None and layer.scored.treated is not None
    arm = layer.scored.treated
    treated, other = marker * arm, marker * (1 - arm)
    first, second, interaction = (
        effect_in(layer, np.column_stack([*pair, arm, covariates]))
        for pair in ((treated, other), (other, treated), (treated, marker))
    )
    complete = np.isfinite(marker) & np.isfinite(covariates).all(axis=1)
    in_arms = [outcomes(layer)[complete & (arm == one), 0] for one in (1, 0)]
    first, second = (
        replace(found, rows=int(np.isfinite(own).sum()))
        for found, own in zip((first, second), in_arms, strict=True)
    )
    if min(int(layer.outcome_type.information(own)) for own in in_arms) < MIN_GROUPS:
        first, second, interaction = (
            replace(found, error=math.nan) for found in (first, second, interaction)
        )
    return first, second, interaction


def interactions_allowing_for(layer: Layer, model: str) -> Iterator[tuple[str, Effect]]:
    """The interaction again: for any "shape" of the marker's effect that both arms share, and with
    a benefit that depends on the "covariates". A refit that has too few events is left out.
    """
    marker, covariates = _marker_and_covariates(layer, model)
    assert layer.scored is not None and layer.scored.treated is not None
    arm, observed = layer.scored.treated[:, None], outcomes(layer)[:, 0]
    ranks = per_deviation(rank_scores(marker[:, None])[:, 0], observed)[:, None]
    straight = np.hstack([ranks * arm, ranks, arm, covariates])
    further = [("shape", np.hstack([straight, ranks**2, ranks**3]))]
    if covariates.size:
        columns = [marker * arm[:, 0], marker, arm, covariates, covariates * arm]
        further.append(("covariates", np.column_stack(columns)))
    yield "shape", effect_in(layer, straight)
    for cause, terms in further:
        if not math.isnan((found := effect_in(layer, terms)).error):
            yield cause, found


def _marker_and_covariates(layer: Layer, model: str) -> tuple[Floats, Floats]:
    if (scored := layer.scored) is None:
        raise PluginError("An odds or hazard ratio needs an endpoint with `score`.")
    marker = per_deviation(scored.raw(layer.predicted[model][:, 0]), outcomes(layer)[:, 0])
    return marker, np.empty((len(marker), 0)) if scored.covariates is None else scored.covariates


def per_deviation(predicted: Floats, observed: Floats) -> Floats:
    """The predictions in standard deviations of those that have an outcome; 0 if constant."""
    used = predicted[np.isfinite(predicted) & np.isfinite(observed)]
    spread = used.std(ddof=1) if len(used) > 1 else 0.0
    if spread <= 1e-12 * np.abs(used).max(initial=0):
        return predicted * 0
    return (predicted - used.mean()) / spread


class Ratio(Metric):
    """An odds or hazard ratio for one standard deviation more of the prediction.

    On a scored endpoint the host fits it with its covariates and gives it Wald's limits.
    """

    better = 0
    adjusted: ClassVar[bool] = False
    """True if the endpoint's `adjust` covariates enter the regression."""
    _outcome_type: OutcomeType = PrivateAttr(BINARY)

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        metric = self.model_copy()
        metric._outcome_type = outcome_type
        return metric

    def constant_score(self) -> float:
        return math.nan

    def score(self, observed: Floats, predicted: Floats, weights: Floats) -> float:
        rows = np.repeat(np.arange(len(weights)), weights.astype(np.intp))
        column = per_deviation(predicted[rows], observed[rows])[:, None]
        return math.exp(regress(self._outcome_type, observed[rows], column).values[0, 0])
