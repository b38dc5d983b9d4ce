"""Odds and hazard ratios of a prediction that is judged against an endpoint."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.interval import Interval
from auditkit.contracts.metrics import Metric
from auditkit.contracts.outcomes import BINARY, OutcomeType
from auditkit.stats.regression import regress

_Z = NormalDist().inv_cdf(0.975)
_MOST_REFITS = 50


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
            return Interval(math.exp(self.coefficient))
        limits = self.coefficient + np.array([0, -_Z, _Z]) * self.error
        return Interval(*np.exp(limits.clip(-700, 700)).tolist())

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
