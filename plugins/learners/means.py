"""References that predict a mean."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from auditkit.sdk import (
    Floats,
    InputError,
    Ints,
    JointLearner,
    LinearFit,
    LinearFits,
    Setting,
    Training,
    stats,
)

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


_WORTH_SHARING = 100
"""A mean is so quick to fit that only this many targets gain by being fitted together."""


class Mean(JointLearner):
    """The mean outcome of the training rows."""

    is_linear: ClassVar[bool] = True
    collapses: ClassVar[bool] = True
    always_fits: ClassVar[bool] = True
    fewest_targets: ClassVar[int] = _WORTH_SHARING

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        return [mean_fit(training)] * len(settings)

    def fit_all(self, training: Training) -> LinearFits:
        from scipy.sparse import csr_array

        least = np.fmin.reduce(training.y)
        means = least + stats.defined_mean(training.y - least)
        return LinearFits(means, [], csr_array((len(means), training.x.shape[1])))


class StratumMean(JointLearner):
    """The mean outcome of the sample's stratum, each patient counting once."""

    is_linear: ClassVar[bool] = True
    discloses_outcomes: ClassVar[bool] = True
    always_fits: ClassVar[bool] = True
    fewest_targets: ClassVar[int] = _WORTH_SHARING

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        [intercept], [coefficients] = _stratum_means(training, training.y[:, None])
        return [LinearFit(coefficients, float(intercept))] * len(settings)

    def fit_all(self, training: Training) -> LinearFits:
        from scipy.sparse import csr_array

        intercepts, coefficients = _stratum_means(training, training.y)
        return LinearFits(intercepts, [], csr_array(coefficients))


def _stratum_means(training: Training, y: Floats) -> tuple[Floats, Floats]:
    """An intercept and a row of coefficients for each column of `y`."""
    values = training.x * training.scales + training.centres
    member, width = values > 0.5, values.shape[1]
    if not (np.abs(values - member) <= 1e-6).all() or (member.sum(axis=1) > 1).any():
        raise InputError(
            'The learner "stratum-mean" needs one indicator column for each stratum. '
            'Give its model blocks = ["stratum"], or choose another learner.'
        )
    least, (rows, strata) = np.fmin.reduce(y), np.nonzero(member)
    y = y - least  # so that the mean of a constant outcome is exact
    overall = stats.defined_mean(_means_by(training.groups, y)[1])
    pairs, by_patient = _means_by(training.groups[rows] * width + strata, y[rows])
    present, means = _means_by(pairs % max(width, 1), by_patient)
    # A stratum without training rows has no effect, so it gets the overall mean.
    effects = np.zeros((y.shape[1], width))
    effects[:, present] = np.nan_to_num(means - overall).T
    return least + overall + effects @ training.centres, effects * training.scales


def _means_by(codes: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The distinct codes, and the mean of each one's rows without their gaps; NaN if all are."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    ordered = values[order]
    counts = np.add.reduceat(~np.isnan(ordered), starts, dtype=np.intp)
    return distinct, np.add.reduceat(np.nan_to_num(ordered), starts) / np.where(
        counts, counts, np.nan
    )
