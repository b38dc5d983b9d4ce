"""Outcome types: what kind of thing is predicted, and what may be done with its values.

Every type keeps **one float for each sample and target**, with NaN where nothing was measured. So
matrices, sealed tables, custodians' releases, resampling and permutation need not know the type.
A type whose outcome has two parts packs them into that float, and alone knows how: survival is
a signed time, positive for an event and negative where follow-up was censored. A prediction is
one float too: a value, a probability, or the risk by a horizon.

A type is an object, so it can hold settings such as that horizon. A layer of evidence has one
type, because a mean over targets of different types has no meaning. A study with endpoints of
several types therefore has a layer for each cohort and type. The type describes the layer's
`observed` values alone: the predictions that they judge may come from a model of another type.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.links import Link
from auditkit.contracts.names import MEAN


@dataclass(frozen=True)
class OutcomeType(ABC):
    """The rules for one kind of outcome. Matrices are rows by targets."""

    name: ClassVar[str]
    """What learners, screens, analyses and metrics list in their `outcome_types`."""
    valid_values: ClassVar[str]
    """Ends the sentence "An outcome must be …" in a refusal."""
    can_average: ClassVar[bool]
    """Whether the mean of several outcomes is itself an outcome of this type."""
    metrics: ClassVar[tuple[str, ...]]
    """The metrics that every new study reports. The first is the default primary metric."""
    learner: ClassVar[str]
    """The learner of a model that names a screen and no learner."""
    baseline: ClassVar[str]
    """The learner of the reference that every study has, which sees no feature."""
    link: ClassVar[Link] = "identity"
    """The scale on which a linear model of this outcome is linear."""
    scored_metrics: ClassVar[tuple[str, ...]] = ()
    """The metrics of an endpoint against which another target's prediction is judged."""
    has_events: ClassVar[bool] = False
    """Whether an outcome is an event that occurs or not, so that a prediction is a risk."""

    @abstractmethod
    def valid(self, values: Floats) -> Bools:
        """Which cells hold a value that this type allows. A gap (NaN) is allowed."""

    @abstractmethod
    def information(self, values: Floats) -> Ints:
        """For each target, the count that must reach `min_outcomes` for it to be evaluable."""

    def censored(self, values: Floats) -> Floats:
        """The outcomes as they are fitted and scored: with follow-up cut at the horizon, if any."""
        return values

    def events(self, values: Floats) -> Bools:
        """Which cells hold an event. A type without `has_events` has none."""
        return np.zeros(values.shape, dtype=bool)

    def as_numbers(self, values: Floats) -> Floats:
        """What predictions should rise with: the value, or 1 for an event, else 0. Gaps stay."""
        if not self.has_events:
            return values
        return np.where(np.isnan(values), np.nan, self.events(values))


@dataclass(frozen=True)
class Continuous(OutcomeType):
    """A measurement on a scale, such as a gene effect or the area under a dose-response curve."""

    name = "continuous"
    valid_values = "a finite number"
    can_average = True
    metrics = (
        "spearman",
        "pearson",
        "mae",
        "rmse",
        "r2",
        "calibration_intercept",
        "calibration_slope",
    )
    learner = "elastic-net"
    baseline = MEAN

    def valid(self, values: Floats) -> Bools:
        return ~np.isinf(values)

    def information(self, values: Floats) -> Ints:
        return np.isfinite(values).sum(axis=0)


@dataclass(frozen=True)
class Binary(OutcomeType):
    """Whether an event happened, such as a response: 1 if it did, and 0 if not."""

    name = "binary"
    valid_values = "0 or 1"
    can_average = False
    metrics = (
        "auroc",
        "brier",
        "scaled_brier",
        "observed_expected",
        "calibration_intercept",
        "calibration_slope",
    )
    scored_metrics = ("auroc", "odds_ratio", "adjusted_odds_ratio")
    learner = "logistic"
    baseline = "prevalence"
    link = "logit"
    has_events = True

    def valid(self, values: Floats) -> Bools:
        return np.isnan(values) | (values == 0) | (values == 1)

    def events(self, values: Floats) -> Bools:
        """Which cells hold an event."""
        return values == 1

    def information(self, values: Floats) -> Ints:
        """The size of the rarer class."""
        return np.minimum((values == 1).sum(axis=0), (values == 0).sum(axis=0))


_INSTANT = 2.0**-100
"""Stands for a time of 0, because the sign of a zero survives neither files nor arithmetic."""


@dataclass(frozen=True)
class Survival(OutcomeType):
    """The time to an event: positive if it was seen, and negative if follow-up was censored.

    An event at the horizon itself counts. Everyone else who reaches the horizon is event-free.
    """

    horizon: float | None = None
    """The time by which risk is predicted. With None, all follow-up is used."""

    name = "survival"
    valid_values = "a time of 0 or more, with a status of 0 or 1"
    can_average = False
    metrics = (
        "c_index",
        "uno_c",
        "auroc",
        "brier",
        "scaled_brier",
        "observed_expected",
        "calibration_slope",
    )
    scored_metrics = ("c_index", "hazard_ratio", "adjusted_hazard_ratio")
    learner = "cox"
    baseline = "kaplan-meier"
    link = "cloglog"
    has_events = True

    @staticmethod
    def pack(times: Floats, status: Floats | Bools) -> Floats:
        """Signed times from times and a status of 1 (event) or 0. A gap in either is a gap.

        A negative or infinite time, or another status, gives a value that is not `valid`.
        """
        times, status = np.asarray(times, dtype=float), np.asarray(status, dtype=float)
        signed = np.where(status == 1, 1.0, -1.0) * np.maximum(times, _INSTANT)
        signed = np.where((times < 0) | ((status != 0) & (status != 1)), np.inf, signed)
        return np.where(np.isnan(times) | np.isnan(status), np.nan, signed)

    @staticmethod
    def unpack(values: Floats) -> tuple[Floats, Bools]:
        """The times, with NaN for a gap, and whether each ended in an event."""
        times = np.abs(values)
        return np.where(times <= _INSTANT, 0.0, times), values > 0

    def censored(self, values: Floats) -> Floats:
        if self.horizon is None:
            return values
        return np.where(np.abs(values) > self.horizon, -self.horizon, values)

    def valid(self, values: Floats) -> Bools:
        return ~np.isinf(values) & (values != 0)

    def events(self, values: Floats) -> Bools:
        """Which cells hold an event by the horizon."""
        return self.censored(values) > 0

    def event_free(self, values: Floats) -> Bools:
        """Which cells are known to have reached the horizon without an event."""
        return self.censored(values) == -(np.inf if self.horizon is None else self.horizon)

    def information(self, values: Floats) -> Ints:
        """The number of events by the horizon."""
        return self.events(values).sum(axis=0)

    def event_table(self, values: Floats) -> tuple[Floats, Ints, Ints]:
        """For outcomes without gaps: each distinct time, its events and the number at risk."""
        times, events = self.unpack(self.censored(values))
        distinct, which, leaving = np.unique(times, return_inverse=True, return_counts=True)
        at_risk = np.cumsum(leaving[::-1])[::-1]
        return distinct, np.bincount(which[events], minlength=len(distinct)), at_risk

    def martingale_residuals(self, values: Floats) -> Floats:
        """Each event (1 or 0) less the Nelson-Aalen hazard up to its time: the log-rank scores.

        Each depends on all of `values`, so give only rows that may be learned from. Gaps stay.
        """
        known, residuals = ~np.isnan(values), np.full(values.shape, np.nan)
        distinct, deaths, at_risk = self.event_table(values[known])
        times, events = self.unpack(self.censored(values[known]))
        residuals[known] = events - np.cumsum(deaths / at_risk)[np.searchsorted(distinct, times)]
        return residuals


MIXED_LEARNER, MIXED_BASELINE = "logistic-or-cox", "overall-risk"
"""The learner and the baseline of a study that learns both binary and survival endpoints."""
DEFAULT_MODEL = ("none", "ridge-blend")
"""The screen and the learner of a model that names neither, for every type of outcome."""

CONTINUOUS = Continuous()
BINARY = Binary()
EVERY_OUTCOME_TYPE = frozenset({Continuous.name, Binary.name, Survival.name})
CONTINUOUS_ONLY = frozenset({CONTINUOUS.name})
"""The `outcome_types` of a plugin that states none."""
