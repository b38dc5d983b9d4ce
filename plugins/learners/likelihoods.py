"""The logistic and Cox losses, as functions of each row's linear score.

Neither changes when a constant is added to all scores: Cox's never does, and the logistic one is
taken at its best intercept. So one solver, which knows no intercept, serves both.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from auditkit.sdk import Floats, Ints, Survival, kernel

_WIDEST = 300.0
"""Scores are cut this far from their reference, so that their exponentials can be multiplied."""
_FARTHEST = 100.0
"""Once the intercept has moved by more than this, the odds are worked out afresh."""


class Loss(NamedTuple):
    """A negative log-likelihood at some scores, with what its derivatives need."""

    value: float
    residuals: Floats
    """Observed less expected events: the loss's slope downhill, by row."""
    weights: Floats
    hazards: Floats
    """The second derivative in the coefficients is a sum of `weights`-weighted scatter matrices,
    each of the first so many rows. `hazards[i]` sums the multipliers of those with row i."""
    intercept: float
    """What to add to the scores for them to be on the scale of the model's link."""


class Likelihood(ABC):
    """The likelihood of one set of training outcomes."""

    rows: Ints | slice = slice(None)
    """The training rows that it concerns, in the order in which it takes their scores."""

    @abstractmethod
    def at(self, scores: Floats, near: Loss | None = None) -> Loss:
        """The loss at `scores`. The loss at scores `near` them can only save time."""


class Bernoulli(Likelihood):
    """Outcomes of 0 and 1, both of which must occur."""

    def __init__(self, y: Floats) -> None:
        self.y, self.events = y, float(y.sum())
        self.ones = np.ones(len(y))

    def at(self, scores: Floats, near: Loss | None = None) -> Loss:
        start = near.intercept if near else math.log(self.events / (len(self.y) - self.events))
        residuals, weights = np.empty(len(scores)), np.empty(len(scores))
        while True:
            odds = np.exp(np.minimum(scores + start, _WIDEST))
            value, shift = _bernoulli(self.y, scores, odds, start, residuals, weights)
            start += shift
            if not abs(shift) > _FARTHEST:
                return Loss(value, residuals, weights, self.ones, start)


@kernel
def _bernoulli(
    y: Floats, scores: Floats, odds: Floats, start: float, residuals: Floats, weights: Floats
) -> tuple[float, float]:
    """The loss at its best intercept, and how far that is from `start`, which gave `odds`."""
    shift = 0.0
    for _ in range(200):
        factor, excess, curvature = math.exp(shift), 0.0, 0.0
        for i in range(len(y)):
            spared = 1 / (1 + factor * odds[i])
            risk = factor * odds[i] * spared
            residuals[i], weights[i] = y[i] * spared - (1 - y[i]) * risk, risk * spared + 1e-200
            excess += residuals[i]
            curvature += weights[i]
        if excess * excess <= 1e-18 * curvature or abs(shift) > _FARTHEST:
            break
        # Unlike Newton's own step, its logarithm cannot overshoot.
        step = math.log1p(abs(excess) / curvature)
        shift += math.copysign(step if step < 10.0 else 10.0, excess)
    value, product = 0.0, 1.0
    for i in range(len(y)):
        product *= 1 + factor * odds[i]
        if product > 1e50:  # one logarithm serves many rows
            value, product = value + math.log(product), 1.0
        cut = scores[i] + start - _WIDEST
        value += (cut if cut > 0.0 else 0.0) - y[i] * (scores[i] + start + shift)
    return value + math.log(product), shift


class PartialLikelihood(Likelihood):
    """Cox's partial likelihood with Efron's ties, for signed times with at least one event.

    Rows go from the latest time to the earliest, with a time's events last, so every risk set is
    the first so many rows. Efron's denominators mix the set with a time's events and that without.
    """

    def __init__(self, y: Floats) -> None:
        times, events = Survival.unpack(y)
        order = np.lexsort((events, -times))
        # Whoever left before the first event is in no risk set.
        self.rows = order[times[order] >= times[events].min()]
        self.events = events[self.rows].astype(float)
        places = np.flatnonzero(self.events)
        _, first, which, ties = np.unique(
            -times[self.rows][places], return_index=True, return_inverse=True, return_counts=True
        )
        self.without = places[first][which]
        self.including = self.without + ties[which]
        self.gone = (places - self.without) / ties[which]

    def at(self, scores: Floats, near: Loss | None = None) -> Loss:
        top = scores.max()
        relative = np.maximum(scores - top, -2 * _WIDEST)
        weights, totals = np.exp(relative), np.zeros(len(scores) + 1)
        np.cumsum(weights, out=totals[1:])
        at_risk = (1 - self.gone) * totals[self.including] + self.gone * totals[self.without]
        jumps = np.bincount(self.including, (1 - self.gone) / at_risk, len(totals))
        jumps += np.bincount(self.without, self.gone / at_risk, len(totals))
        hazards = np.cumsum(jumps[:0:-1], dtype=float)[::-1]
        value = np.log(at_risk).sum() - self.events @ relative
        if self.events @ (relative == -2 * _WIDEST):
            value = np.inf  # such hazard ratios are beyond floating point, so no step may go there
        baseline = math.log(jumps.sum()) - top
        return Loss(float(value), self.events - weights * hazards, weights, hazards, baseline)
