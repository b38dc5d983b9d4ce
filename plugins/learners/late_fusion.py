"""Late fusion: a ridge for each block, and a weighted mean of their predictions.

Inner folds cut from the training rows would flatter a block of noise, because its columns were
screened on all of those rows. So the weights and penalties form the grid, which the engine tunes
on patient-grouped folds that it screens afresh.
"""

import itertools
import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from auditkit.sdk import InputError, Learner, LinearFit, Setting, Training

from .grid import Penalties, check_size, descending, spell
from .means import outcome_mean
from .ridge import solve_ridge


class LateFusion(Learner):
    """Late fusion of one ridge regression for each block."""

    collapses: ClassVar[bool] = True

    alpha: Penalties = Field(default=[10.0, 100.0, 1000.0, 10_000.0])
    """The ridge penalties from which each block gets its own."""
    steps: int = Field(default=4, ge=1, le=100)
    """Block weights are multiples of one over this number, and add up to 1."""
    blocks: list[str] = Field(default=[])
    """The model's blocks, in order; filled in from the model."""

    def for_blocks(self, blocks: Sequence[str]) -> Self:
        return self.model_copy(update={"blocks": list(blocks)})

    def describe(self) -> str:
        return (
            f"{super().describe()} ({spell('alpha', self.alpha)} for each block; "
            f"block weights tuned in steps of 1/{self.steps})"
        )

    def settings(self) -> list[Setting]:
        if not self.blocks:
            raise InputError('Give the learner "late-fusion" the same `blocks` as its model.')
        alphas = descending(self.alpha)
        counts = range(1, min(len(self.blocks), self.steps) + 1)
        check_size(
            sum(
                math.comb(len(self.blocks), k) * math.comb(self.steps - 1, k - 1) * len(alphas) ** k
                for k in counts
            ),
            "Lower steps, or list fewer values of alpha.",
        )
        # Fewer blocks come first, so that a block must earn its place.
        return [
            self._setting(used, np.diff([0, *cuts, self.steps]).tolist(), penalties)
            for count in counts
            for used in itertools.combinations(self.blocks, count)
            for cuts in itertools.combinations(range(1, self.steps), count - 1)
            for penalties in itertools.product(alphas, repeat=count)
        ]

    def _setting(
        self, used: Sequence[str], parts: Sequence[int], alphas: Sequence[float]
    ) -> Setting:
        setting = {f"weight.{block}": 0.0 for block in self.blocks}
        for block, part, alpha in zip(used, parts, alphas, strict=True):
            setting |= {f"weight.{block}": part / self.steps, f"alpha.{block}": alpha}
        return setting

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        if (training.blocks >= len(self.blocks)).any():
            raise InputError('Give the learner "late-fusion" the same `blocks` as its model.')
        mean = outcome_mean(training)
        coefficients = np.zeros((len(settings), training.x.shape[1]))
        for position, block in enumerate(self.blocks):
            columns = np.flatnonzero(training.blocks == position)
            weights = np.array([setting[f"weight.{block}"] for setting in settings])
            rows = np.flatnonzero(weights)
            wanted = [settings[row][f"alpha.{block}"] for row in rows]
            alphas, which = np.unique(wanted, return_inverse=True)
            ridges = solve_ridge(
                training.x[:, columns], training.y - mean, training.weights, alphas
            )
            coefficients[np.ix_(rows, columns)] = weights[rows, None] * ridges[which]
        return [LinearFit(row, mean) for row in coefficients]
