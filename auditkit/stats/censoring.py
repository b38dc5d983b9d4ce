"""Kaplan-Meier estimates and censoring weights, under many weightings of the rows at once.

Weights are rows by weightings. Where times tie, events come before censorings.
"""

import numpy as np

from auditkit.contracts.base import Floats
from auditkit.contracts.outcomes import OutcomeType, Survival


class FollowUp:
    """One target's binary or survival outcomes, without gaps, as events in time.

    A binary outcome is follow-up that always reaches its horizon.
    """

    def __init__(self, outcome_type: OutcomeType, observed: Floats) -> None:
        if isinstance(outcome_type, Survival):
            times, self.events = outcome_type.unpack(outcome_type.censored(observed))
            self.event_free = outcome_type.event_free(observed)
        else:
            times, self.events, self.event_free = np.ones(len(observed)), observed > 0, observed < 1
        self.order = np.argsort(-times, kind="stable")
        """The rows, latest first."""
        latest_first, self.place = np.unique(-times, return_inverse=True)
        self.times = -latest_first
        """The distinct times, latest first. `place` gives each row's."""
        self.starts = np.searchsorted(self.place[self.order], np.arange(len(self.times)))
        """Where each distinct time begins in `order`."""

    def by_time(self, values: Floats) -> Floats:
        """The sum of the rows' `values` at each distinct time."""
        ordered = values[self.order]
        if len(self.starts) == len(ordered):
            return ordered
        return np.add.reduceat(ordered, self.starts, axis=0)

    def uncensored(self, weights: Floats) -> Floats:
        """For each row, the chance that follow-up lasts at least until its time."""
        if (self.events | self.event_free).all():
            return np.ones_like(weights)
        censored = self.by_time(weights * ~self.events[:, None])
        leaving = self.by_time(weights)
        later = np.cumsum(leaving, axis=0) - leaving
        staying = np.divide(later, later + censored, out=np.ones_like(later), where=later > 0)
        chance = np.ones_like(later)
        np.cumprod(staying[:0:-1], axis=0, out=chance[-2::-1])
        return chance[self.place]

    def known_weights(self, weights: Floats) -> Floats:
        """Shares that sum to 1, in which rows of known status stand in for the censored ones.

        They are NaN where the last follow-up is censored before the horizon.
        """
        known = (self.events | self.event_free)[:, None]
        shares = weights * known / self.uncensored(weights)
        with np.errstate(invalid="ignore"):
            shares /= weights.sum(axis=0)
        return np.where(shares.sum(axis=0) > 1 - 1e-9, shares, np.nan)

    def risk(self, weights: Floats) -> Floats:
        """One minus the Kaplan-Meier estimate at the last time, which for a binary outcome is the
        share of events."""
        deaths = self.by_time(weights * self.events[:, None])
        at_risk = np.cumsum(self.by_time(weights), axis=0)
        return 1 - np.prod(1 - deaths / np.maximum(at_risk, 1), axis=0)
