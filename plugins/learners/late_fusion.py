"""Late fusion: a ridge for each block, and a weighted mean of their predictions.

Inner folds cut from the training rows would flatter a block of noise, because its columns were
screened on all of those rows. So the weights and penalties form the grid, which the engine tunes
on patient-grouped folds that it screens afresh.

The predictions are first brought to a common spread, the weighted mean of their own. Otherwise a
block that its penalty has silenced could hold a large weight, unnoticed by a rank metric.
"""

import itertools
import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from auditkit.sdk import Floats, InputError, Learner, LinearFit, Setting, Training

from .grid import Penalties, check_size, descending, spell
from .means import outcome_mean
from .ridge import solve_ridge, weighted

_SAME_BLOCKS = 'Give the learner "late-fusion" the same `blocks` as its model.'


class LateFusion(Learner):
    """Late fusion of one ridge regression for each block."""

    collapses: ClassVar[bool] = True
    is_linear: ClassVar[bool] = True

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
            raise InputError(_SAME_BLOCKS)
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
            raise InputError(_SAME_BLOCKS)
        mean = outcome_mean(training)
        directions = np.zeros((len(settings), training.x.shape[1]))
        weights = np.array([[s[f"weight.{block}"] for block in self.blocks] for s in settings])
        spreads = np.zeros_like(weights)
        for position, block in enumerate(self.blocks):
            columns = np.flatnonzero(training.blocks == position)
            x, rows = training.x[:, columns], np.flatnonzero(weights[:, position])
            wanted = [settings[row][f"alpha.{block}"] for row in rows.tolist()]
            alphas, which = np.unique(wanted, return_inverse=True)
            ridges = solve_ridge(x, training.y - mean, training.weights, alphas)
            fitted, _ = weighted(x @ ridges.T, training.y, training.weights)
            spread = np.linalg.norm(fitted, axis=0)
            spreads[rows, position] = spread[which]
            directions[np.ix_(rows, columns)] = _divided(ridges, spread[:, None])[which]
        # A block that predicts a constant, as when the screen left it empty, gives up its weight.
        weights *= spreads > 0
        weights = _divided(weights, weights.sum(axis=1, keepdims=True))
        common = (weights * spreads).sum(axis=1, keepdims=True)
        return [LinearFit(w, mean) for w in common * weights[:, training.blocks] * directions]


def _divided(values: Floats, by: Floats) -> Floats:
    return np.divide(values, by, out=np.zeros_like(values), where=by > 0)
