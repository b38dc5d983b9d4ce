"""The rows and targets on each side of a fold of nested cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditkit.contracts.layer import Fold
from auditkit.modelling.dataset import Part


@dataclass(frozen=True)
class OuterFold:
    """An outer fold, with the test parts of its inner folds."""

    fold: Fold
    inner: Sequence[Part]

    @property
    def train(self) -> Part:
        return Part(np.flatnonzero(self.fold.train_rows), self.fold.train_targets)

    @property
    def test(self) -> Part:
        return Part(np.flatnonzero(self.fold.test_rows), self.fold.test_targets)
