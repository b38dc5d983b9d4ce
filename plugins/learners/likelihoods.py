"""The logistic and Cox losses, as functions of each row's linear score.

Neither changes when a constant is added to all scores: Cox's never does, and the logistic one is
taken at its best intercept. So one solver, which knows no intercept, serves both.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from auditkit.sdk import Floats, Ints, Survival

_WIDEST = 300.0
"""Scores are cut this far from their reference, so that their exponentials can be multiplied."""


@dataclass(frozen=True)
class Loss:
    """A negative log-likelihood at some scores, with what its derivatives need."""

    value: float
    residuals: Floats
    """Observed less expected events: the loss's slope downhill, by row."""
    weights: Floats
    hazards: Floats | float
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

    def at(self, scores: Floats, near: Loss | None = None) -> Loss:
        start = near.intercept if near else math.log(self.events / (len(self.y) - self.events))
        log_odds = scores + start
        odds, shift = np.exp(log_odds.clip(-_WIDEST, _WIDEST)), 0.0
        for _ in range(200):
            spared = 1 / (1 + odds)
            risks = odds * spared
            excess, curvature = self.events - risks.sum(), risks @ spared
            if excess * excess <= 1e-16 * curvature:
                break
            # Unlike Newton's own step, its logarithm cannot overshoot.
            step = math.copysign(min(math.log1p(abs(excess) / curvature), 10.0), excess)
            odds *= math.exp(step)
            shift += step
        beyond = np.maximum(log_odds - _WIDEST, 0).sum() if log_odds.max() > _WIDEST else 0.0
        value = beyond - np.log(spared).sum() - self.y @ log_odds - self.events * shift
        return Loss(float(value), self.y - risks, risks * spared, 1.0, start + shift)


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
        hazards = np.cumsum(jumps[:0:-1])[::-1]
        value = np.log(at_risk).sum() - self.events @ relative
        baseline = math.log(jumps.sum()) - top
        return Loss(float(value), self.events - weights * hazards, weights, hazards, baseline)
