"""References that predict a mean."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from auditkit.sdk import Floats, InputError, Ints, Learner, LinearFit, Setting, Training

from .event_rates import overall_risk


def outcome_mean(training: Training) -> float:
    """The weighted mean; exact for a constant outcome, which then centres to exact zeros."""
    y, weights = training.y, training.weights
    shifted = y - y[0]
    if weights is None:
        return float(y[0] + shifted.sum() / len(y))
    return float(y[0] + (shifted * weights).sum() / weights.sum())


def row_count(training: Training) -> float:
    """How many rows there were before any collapsing."""
    return float(len(training.y) if training.weights is None else training.weights.sum())


def mean_fit(training: Training) -> LinearFit:
    """The fit that uses no feature: the mean outcome, or the overall risk of an event."""
    if training.outcome_type.link != "identity":
        return overall_risk(training)
    return LinearFit(np.zeros(training.x.shape[1]), outcome_mean(training))


def uninformative(training: Training) -> bool:
    """True if there is no feature or the outcome is constant, so that the mean is the model."""
    return not training.x.shape[1] or not np.ptp(training.y)


class Mean(Learner):
    """The mean outcome of the training rows."""

    collapses: ClassVar[bool] = True

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        return [mean_fit(training)] * len(settings)


class StratumMean(Learner):
    """The mean outcome of the sample's stratum, each patient counting once."""

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        values = training.x * training.scales + training.centres
        member = values > 0.5
        if not np.allclose(values, member, atol=1e-6) or (member.sum(axis=1) > 1).any():
            raise InputError(
                'The learner "stratum-mean" needs one indicator column for each stratum. '
                'Give its model blocks = ["stratum"], or choose another learner.'
            )
        y, patients = training.y - training.y[0], training.groups
        overall = np.average(y, weights=_shares(patients))
        rows, strata = np.nonzero(member)
        width = member.shape[1]
        shares = _shares(patients[rows] * width + strata)
        # A stratum without training rows has no effect, so it gets the overall mean.
        totals = np.bincount(strata, shares * (y[rows] - overall), width)
        effects = totals / np.maximum(np.bincount(strata, shares, width), 1)
        intercept = training.y[0] + overall + (effects * training.centres).sum()
        return [LinearFit(effects * training.scales, float(intercept))] * len(settings)


def _shares(codes: Ints) -> Floats:
    """Weights that add up to 1 over the rows of each code."""
    _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return 1.0 / counts[inverse]
