"""Standardised outcomes, and the patients by which their rows are left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditkit.sdk import Bools, Floats, Ints, Training, rounding


@dataclass(frozen=True)
class Patients:
    """Whose each row is."""

    codes: Ints
    """From 0, with none unused."""

    @classmethod
    def of(cls, groups: Ints) -> "Patients":
        return cls(np.unique(groups, return_inverse=True)[1])

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.codes)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def repeated(self) -> list[Ints]:
        """For each number of rows above one, the rows of the patients who have that many."""
        return [
            self._order[self._starts[self.sizes == size, None] + np.arange(size)]
            for size in np.unique(self.sizes[self.sizes > 1])
        ]

    def sums(self, values: Floats) -> Floats:
        """Targets by patients, from targets by rows."""
        return np.add.reduceat(values[:, self._order], self._starts, axis=1)


@dataclass(frozen=True)
class Outcomes:
    """Each target with mean 0 and variance 1, so that nothing depends on its unit."""

    values: Floats
    """Targets by rows, with 0 for a gap, and for all of a target that teaches nothing."""
    measured: Bools
    weights: Floats
    patients: Patients
    means: Floats
    scales: Floats
    learnable: Ints
    """The targets that vary, and were measured in two patients or more."""

    @classmethod
    def of(cls, training: Training) -> "Outcomes":
        y, patients = np.ascontiguousarray(training.y.T), Patients.of(training.groups)
        weights = np.ones(y.shape[1]) if training.weights is None else training.weights
        measured = ~np.isnan(y)
        counts = measured * weights
        totals = np.maximum(counts.sum(axis=1), 1)
        least = np.fmin.reduce(y, axis=1)  # so that the mean of a constant outcome is exact
        means = np.nan_to_num(least) + np.nansum((y - least[:, None]) * weights, axis=1) / totals
        values = np.where(measured, y - means[:, None], 0.0)
        scales = np.sqrt((values * values * weights).sum(axis=1) / totals)
        learnable = scales > rounding.NOISE * np.abs(means)
        learnable &= (patients.sums(counts) > 0).sum(axis=1) > 1
        values /= np.where(learnable, scales, np.inf)[:, None]
        return cls(values, measured, weights, patients, means, scales, np.flatnonzero(learnable))

    @cached_property
    def counts(self) -> Floats:
        """Each cell's weight, which is 0 for a gap."""
        return self.measured * self.weights

    @cached_property
    def surprises(self) -> Floats:
        """Each outcome less the mean of all other patients' outcomes."""
        own, counts = (
            self.patients.sums(self.values * self.weights),
            self.patients.sums(self.counts),
        )
        others = np.maximum(counts.sum(axis=1, keepdims=True) - counts, 1)
        return (self.values + (own / others)[:, self.patients.codes]) * self.measured
