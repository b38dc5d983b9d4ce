"""How close predicted probabilities, or risks by the horizon, come to what happened."""

import math
from typing import ClassVar

import numpy as np

from auditkit.sdk import Floats, apply_link, stats

from .weighted import EventMetric, Scorer


class FromShares(EventMetric):
    """A metric of the observed risk, the mean predicted risk and the mean squared error."""

    def scorer(self, observed: Floats, predicted: Floats) -> Scorer:
        follow_up = stats.FollowUp(self._outcome_type, observed)
        events = follow_up.events.astype(np.float64)

        def scores(weights: Floats) -> Floats:
            shares = follow_up.known_weights(weights)
            expected = predicted @ weights / weights.sum(axis=0)
            return self.of(events @ shares, expected, (events - predicted) ** 2 @ shares)

        return scores

    def of(self, risk: Floats, expected: Floats, brier: Floats) -> Floats:
        """The score of each weighting. `risk` is the share of events, or Kaplan-Meier's."""
        return brier


class Brier(FromShares):
    """The mean squared error of the risks; for survival, weighted for censoring."""

    title = "Brier score"
    better = -1
    value_range: ClassVar[tuple[float, float]] = (0.0, 1.0)


class ScaledBrier(FromShares):
    """One minus the Brier score over that of giving everyone the observed risk."""

    title = "scaled Brier score"
    better = 1
    value_range: ClassVar[tuple[float, float]] = (-math.inf, 1.0)

    def of(self, risk: Floats, expected: Floats, brier: Floats) -> Floats:
        variance = risk * (1 - risk)
        return 1 - brier / np.where(variance > stats.ROUNDING, variance, np.nan)


class ObservedExpected(FromShares):
    """The observed risk over the mean predicted risk; ideally 1."""

    title = "observed/expected ratio"
    better = 0
    value_range: ClassVar[tuple[float, float]] = (0.0, math.inf)

    def of(self, risk: Floats, expected: Floats, brier: Floats) -> Floats:
        return risk / expected


class RiskIntercept(EventMetric):
    """The logistic intercept, with the slope on the predicted log odds fixed at 1; ideally 0."""

    title = "calibration intercept"
    better = 0

    def scorer(self, observed: Floats, predicted: Floats) -> Scorer:
        log_odds = apply_link("logit", predicted)
        once = np.ones((len(observed), 1))
        start = np.nan_to_num(stats.offset_intercept(observed, log_odds, once)[0])
        return lambda weights: start + stats.offset_intercept(observed, log_odds + start, weights)


class RiskSlope(EventMetric):
    """The logistic slope on the log odds, or Cox's on log(−log(1 − risk)); ideally 1."""

    title = "calibration slope"
    better = 0

    def constant_score(self) -> float:
        return math.nan

    def scorer(self, observed: Floats, predicted: Floats) -> Scorer:
        rows = self._outcome_type, observed, apply_link(self._outcome_type.link, predicted)[:, None]
        start = stats.regress(*rows)
        return lambda weights: stats.regress(*rows, weights, start=start).values[:, 0]
