"""Outcome types: what kind of thing is predicted, and what may be done with its values.

Every type keeps **one float for each sample and target**, with NaN where nothing was measured. So
matrices, sealed tables, custodians' releases, resampling and permutation need not know the type.
A type whose outcome has two parts packs them into that float, and alone knows how: survival can be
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
    """The learner of a model that names none."""
    baseline: ClassVar[str]
    """The learner of the reference that every study has, which sees no feature."""

    @abstractmethod
    def valid(self, values: Floats) -> Bools:
        """Which cells hold a value that this type allows. A gap (NaN) is allowed."""

    @abstractmethod
    def information(self, values: Floats) -> Ints:
        """For each target, the count that must reach `min_outcomes` for it to be evaluable."""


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


CONTINUOUS = Continuous()
CONTINUOUS_ONLY = frozenset({CONTINUOUS.name})
"""The `outcome_types` of a plugin that states none."""
