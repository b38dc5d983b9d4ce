"""Final fits that share their features and scaling, so that one pass over a cohort serves all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, repeat

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.joint import LinearFits
from auditkit.contracts.learner import LinearFit
from auditkit.modelling.coverage import covered_share
from auditkit.modelling.dataset import POOLED, Cells, Profiles
from auditkit.modelling.joint_fits import (
    JointFit,
    coefficient_slabs,
    leading_coefficients,
    squared_sizes,
    stacked,
)
from auditkit.modelling.preprocessing import Scaling, predict
from auditkit.modelling.tuning import FittedModel

MOST_TABULATED = 500_000
"""Up to this many coefficients, a joint model is written out in the table `models`."""


@dataclass(frozen=True)
class FitGroup:
    """Linear fits of one model with the same scaling, or any one fit."""

    members: Sequence[FittedModel]

    @property
    def scaling(self) -> Scaling:
        return self.members[0].scaling

    @property
    def joint(self) -> LinearFits | None:
        fit = self.members[0].fit
        return fit.fits if isinstance(fit, JointFit) else None

    @property
    def is_linear(self) -> bool:
        return type(self.members[0].fit) in (LinearFit, JointFit)

    @cached_property
    def _tabulated(self) -> Floats:
        linear = (one.fit for one in self.members if isinstance(one.fit, LinearFit))
        return np.array([fit.coefficients for fit in linear], dtype=float)

    def leading(self, most: int) -> Iterator[tuple[Ints, Floats]]:
        """`leading_coefficients` for each member of a linear group."""
        if self.joint:
            return leading_coefficients(self.joint, most)
        return zip(repeat(np.arange(len(self.scaling.features))), self._tabulated)

    def predict(self, data: Profiles, cells: Cells, medians: Floats) -> Floats:
        """Cells by members, with these `medians` in the gaps."""
        scaling = replace(self.scaling, medians=medians)
        if self.joint:  # BLAS may round equal rows differently
            return rounding.tied(self.joint.predict(scaling.apply(data, cells).x))
        return predict(data, scaling, [one.fit for one in self.members], cells)

    def covered_shares(self, gaps: Bools, measurable: Bools) -> Floats:
        """`covered_share`, as rows of `gaps` by members."""
        if not gaps.any():
            return np.ones((len(gaps), len(self.members)))
        if len(self.members) == 1 and not self.joint:
            return covered_share(self.members[0].fit, gaps, measurable)[:, None]
        whole, empty = self._sizes(measurable), (gaps == measurable).all(axis=1)
        lacking = gaps[~empty].any(axis=0)
        lost, marks = np.empty((len(gaps), len(whole))), gaps[:, lacking].astype(float)
        for run, squares in self._squares(lacking):
            lost[:, run] = marks @ squares.T
        lost[empty] = whole
        return np.clip(1 - lost / np.where(whole > 0, whole, np.inf), 0, 1)

    def reliance(self, features: Bools) -> Floats:
        """For each of these features, its share of a member's squared weights, summed over them."""
        if not self.is_linear:
            return np.ones(features.sum())
        sizes = self._sizes(np.ones_like(features))
        shares = 1 / np.where(sizes > 0, sizes, np.inf)
        return np.sum([shares[run] @ squares for run, squares in self._squares(features)], axis=0)

    def _squares(self, features: Bools) -> Iterator[tuple[slice, Floats]]:
        if not self.joint:
            yield slice(None), np.square(self._tabulated[:, features])
            return
        for run, slab in coefficient_slabs(self.joint.on_columns(np.flatnonzero(features))):
            yield run, np.square(slab)

    def _sizes(self, features: Bools) -> Floats:
        if not self.joint:
            return np.square(self._tabulated[:, features]).sum(axis=1)
        own = self.joint if features.all() else self.joint.on_columns(np.flatnonzero(features))
        return squared_sizes(own)


def grouped(fitted: Sequence[FittedModel]) -> list[FitGroup]:
    """One model's fits, in their order."""
    runs: list[list[FittedModel]] = []
    for one in fitted:
        if runs and _belong_together(runs[-1][-1], one):
            runs[-1].append(one)
        else:
            runs.append([one])
    return [FitGroup(run) for run in runs]


def _belong_together(first: FittedModel, second: FittedModel) -> bool:
    if isinstance(first.fit, JointFit):
        return isinstance(second.fit, JointFit) and first.fit.fits is second.fit.fits
    if {type(first.fit), type(second.fit)} != {LinearFit} or POOLED in (
        first.target,
        second.target,
    ):
        return False
    pairs = zip(vars(first.scaling).values(), vars(second.scaling).values(), strict=True)
    return all(a is b or np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in pairs)


def for_freezing(fitted: Sequence[FittedModel]) -> Iterator[FittedModel]:
    """The fits, with each joint model's tasks joined, and written out if that is small enough."""
    for _, run in groupby(fitted, lambda one: one.model):
        own = list(run)
        if not isinstance(own[0].fit, JointFit):
            yield from own
            continue
        # A cluster may send each fit its own copy, so a task's are known by their first place.
        joint = (one.fit for one in own if isinstance(one.fit, JointFit))
        fits, scaling = stacked([fit.fits for fit in joint if fit.place == 0]), own[0].scaling
        if len(own) * len(scaling.features) <= MOST_TABULATED:
            each = map(LinearFit, fits.coefficients(), fits.intercepts.tolist())
            yield from (replace(a, scaling=scaling, fit=b) for a, b in zip(own, each, strict=True))
        else:
            for place, one in enumerate(own):
                yield replace(one, scaling=scaling, fit=JointFit(fits, place))
