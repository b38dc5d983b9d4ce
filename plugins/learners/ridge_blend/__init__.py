"""The default learner of continuous outcomes: ridge on all features, blended with a few of them."""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from auditkit.sdk import BlockWeights, Floats, JointLearner, LinearFits, Training

from .blending import blend_weights
from .dense import tuned_ridge
from .patients import Outcomes

INNER_FOLDS = 5


class RidgeBlend(JointLearner):
    """Ridge regression on each block, blended with forward selection."""

    collapses: ClassVar[bool] = True

    def describe(self) -> str:
        return (
            "a blend of ridge regression on each block with forward selection of a few features, "
            "whose penalties, steps and weights were chosen by leaving out whole groups of the "
            "training rows"
        )

    def fit_all(self, training: Training) -> LinearFits:
        from .sparse import forward_selection  # it compiles a kernel

        x = training.x
        outcomes = Outcomes.of(training)
        edges = [*np.flatnonzero(np.diff(training.blocks, prepend=-1)).tolist(), x.shape[1]]
        runs = [slice(*pair) for pair in pairwise(edges)]
        ridges = [tuned_ridge(x[:, run], outcomes) for run in runs]
        selection = forward_selection(x, outcomes, INNER_FOLDS)
        shares = blend_weights(outcomes, [one.left_out for one in (*ridges, selection)])
        shares *= outcomes.scales[:, None]
        blocks = [
            _in_smaller_form(run, ridge.duals * share[:, None], x[:, run])
            for run, ridge, share in zip(runs, ridges, shares.T, strict=False)
        ]
        offsets = np.column_stack([one.intercepts for one in (*ridges, selection)])
        return LinearFits(
            outcomes.means + (offsets * shares).sum(axis=1),
            blocks,
            selection.coefficients.multiply(shares[:, -1:]).tocsr(),
        )


def _in_smaller_form(columns: slice, duals: Floats, x: Floats) -> BlockWeights:
    if duals.size + x.size < len(duals) * x.shape[1]:
        return BlockWeights(columns, duals, x)
    return BlockWeights(columns, duals @ x)
