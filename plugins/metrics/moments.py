"""Pearson's correlation, the errors and the calibration line, which follow from the same sums."""

import math
from typing import ClassVar, Self, cast

import numpy as np

from auditkit.sdk import (
    EVERY_OUTCOME_TYPE,
    Continuous,
    Floats,
    Metric,
    OutcomeType,
    Resamples,
    stats,
)

from .risks import RiskIntercept, RiskSlope


def _statistics(resamples: Resamples) -> dict[str, Floats]:
    """Each statistic by target and resample, from eight sums that one matrix product gives."""
    kept = resamples.complete
    terms = np.zeros((8, *kept.shape))
    ones, x, y, xx, yy, xy, absolute, squared = terms
    ones[:] = kept
    sizes = np.maximum(ones.sum(axis=1, keepdims=True), 1)
    np.copyto(x, resamples.predicted, where=kept)
    np.copyto(y, resamples.observed, where=kept)
    np.abs(x - y, out=absolute)
    np.square(absolute, out=squared)
    # Centring first keeps the variances below from cancelling.
    x_centre, y_centre = (side.sum(axis=1, keepdims=True) / sizes for side in (x, y))
    x -= x_centre * ones
    y -= y_centre * ones
    np.square(x, out=xx)
    np.square(y, out=yy)
    np.multiply(x, y, out=xy)

    sums = resamples.sums(terms)
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y, xx, yy, xy, absolute, squared = sums[1:] / sums[0]
        x_variance, y_variance = (
            np.where(square - mean**2 > stats.ROUNDING * square, square - mean**2, np.nan)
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
            "intercept": y + y_centre - slope * (x + x_centre),
            "slope": slope,
        }


class FromMoments(Metric):
    """A metric that is one of the statistics above."""

    family = "moments"
    smooth = True
    statistic: ClassVar[str]

    def score(self, observed: Floats, predicted: Floats, weights: Floats) -> float:
        one = Resamples(observed[None], predicted[None], weights[None, :, None])
        return float(self.score_resamples(one)[0, 0])

    def score_resamples(self, resamples: Resamples) -> Floats:
        return resamples.once(_statistics)[self.statistic]


class Pearson(FromMoments):
    """Pearson's linear correlation."""

    title = "Pearson correlation"
    better = 1
    chance = 0.0
    value_range = (-1.0, 1.0)
    statistic = "pearson"


class MeanAbsoluteError(FromMoments):
    """The mean absolute error."""

    title = "MAE"
    better = -1
    value_range = (0.0, math.inf)
    statistic = "mae"


class RootMeanSquaredError(FromMoments):
    """The root of the mean squared error."""

    title = "RMSE"
    better = -1
    value_range = (0.0, math.inf)
    statistic = "rmse"


class RSquared(FromMoments):
    """One minus the mean squared error over the variance of the scored outcomes."""

    title = "R²"
    better = 1
    value_range = (-math.inf, 1.0)
    statistic = "r2"


class CalibrationLine(FromMoments):
    """A coefficient of the least-squares line, which a constant prediction does not have."""

    better = 0
    of_risks: ClassVar[type[Metric]]
    """The metric that takes its place for a binary or survival outcome."""

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        if isinstance(outcome_type, Continuous):
            return self
        return cast(Self, self.of_risks().for_outcomes(outcome_type))

    def constant_score(self) -> float:
        return math.nan


class CalibrationIntercept(CalibrationLine):
    """The intercept of the least-squares line of observed on predicted values; ideally 0."""

    title = "calibration intercept"
    statistic = "intercept"
    outcome_types = frozenset({"continuous", "binary"})
    of_risks = RiskIntercept


class CalibrationSlope(CalibrationLine):
    """The slope of the least-squares line of observed on predicted values; ideally 1."""

    title = "calibration slope"
    statistic = "slope"
    outcome_types = EVERY_OUTCOME_TYPE
    of_risks = RiskSlope
