"""Learners that fit many targets at once, and the linear fits that they return."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.learner import Learner, LinearFit, Setting, Training

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class BlockWeights:
    """Every target's coefficients on a run of columns: `loadings`, or `loadings @ basis`.

    With the training rows as its `basis` this is the dual form, which is the smaller one when
    there are many more targets than rows.
    """

    columns: slice
    loadings: Floats
    basis: Floats | None = None


@dataclass(frozen=True)
class LinearFits:
    """A linear fit for each target. Its coefficients are the sum of `blocks` and `sparse`."""

    intercepts: Floats
    blocks: Sequence[BlockWeights]
    sparse: "csr_array"
    """Targets by features."""

    def predict(self, x: Floats) -> Floats:
        """Rows by targets."""
        used = np.unique(self.sparse.indices)
        predicted = (self.sparse[:, used] @ x.T[used]).T + self.intercepts
        for block in self.blocks:
            own = x[:, block.columns]
            predicted += (own if block.basis is None else own @ block.basis.T) @ block.loadings.T
        return predicted

    def coefficients(self, targets: slice = slice(None)) -> Floats:
        """Targets by features."""
        weights = self.sparse[targets].toarray()
        for block in self.blocks:
            own = block.loadings[targets]
            weights[:, block.columns] += own if block.basis is None else own @ block.basis
        return weights

    def on_columns(self, columns: Ints) -> "LinearFits":
        """The fits with only these features, which are in rising order."""
        blocks = []
        for block in self.blocks:
            run = slice(*np.searchsorted(columns, [block.columns.start, block.columns.stop]))
            own = columns[run] - block.columns.start
            if block.basis is None:
                blocks.append(BlockWeights(run, block.loadings[:, own]))
            else:
                blocks.append(BlockWeights(run, block.loadings, block.basis[:, own]))
        return LinearFits(self.intercepts, blocks, self.sparse[:, columns])


class JointLearner(Learner):
    """A linear learner that tunes itself, and shares its work between targets.

    If no screen or list gives targets features of their own, the host calls `fit_all` with
    thousands of targets. Otherwise, and for binary and survival endpoints,
    it calls `fit` for each.
    """

    fewest_targets: ClassVar[int] = 1
    """With fewer targets than this, the host calls `fit` for each."""
    fits_blocks_apart: ClassVar[bool] = False
    """True if, in a pooled task, the host may fit the samples' features first and the targets'
    features to what is left. It then never holds every feature for every outcome."""

    @abstractmethod
    def fit_all(self, training: Training) -> LinearFits:
        """A fit for each column of `training.y`, which is rows by targets with NaN for a gap.

        No fit may depend on another target's outcomes. A `basis` depends on the features alone.
        """

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        fits = self.fit_all(replace(training, y=training.y[:, None]))
        return [LinearFit(fits.coefficients()[0], float(fits.intercepts[0])) for _ in settings]


class StrataLearner(Learner):
    """A linear learner that can fit a model of the stratum alone from each stratum's totals.

    The host then cross-validates such a model for many targets at once.
    """

    @abstractmethod
    def fit_strata(self, counts: Floats, totals: Floats, setting: Setting) -> Floats:
        """What `fit` would predict for each stratum, given its number of outcomes and their sum.

        All three are strata by targets. The last stratum is that of the rows that are in none.
        """
