"""The default learner: ridge on all features, blended with a few of them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from auditkit.sdk import (
    EVERY_OUTCOME_TYPE,
    BlockWeights,
    Floats,
    JointLearner,
    LinearFit,
    LinearFits,
    OutcomeType,
    Setting,
    Training,
)

from .blending import blend_weights
from .dense import tuned_ridge
from .patients import Outcomes
from .risks import EVENTS_FOR_EACH_FEATURE, FEW_FEATURES, fit_risks

INNER_FOLDS = 5


class RidgeBlend(JointLearner):
    """Ridge regression on each block, blended with forward selection."""

    outcome_types: ClassVar[frozenset[str]] = EVERY_OUTCOME_TYPE
    collapses: ClassVar[bool] = True
    is_linear: ClassVar[bool] = True
    always_fits: ClassVar[bool] = True
    fits_blocks_apart: ClassVar[bool] = True
    _of_events: bool = PrivateAttr(False)

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        learner = self.model_copy()
        learner._of_events = outcome_type.has_events
        return learner

    def selects_features(self) -> bool:
        return False  # on noise, the ridge outweighs its few selected features

    def describe(self) -> str:
        if self._of_events:
            return (
                "ridge regression (logistic for a binary endpoint, and Cox with Efron's ties for "
                "survival), tuned on five folds of whole groups of the training rows. With more "
                f"than {FEW_FEATURES} features and fewer than {EVENTS_FOR_EACH_FEATURE} events for "
                "each, a ridge for each block was blended with forward selection of a few "
                "features, and the blend was calibrated on those folds"
            )
        return (
            "a blend of ridge regression on each block with forward selection of a few features, "
            "whose penalties, steps and weights were chosen by leaving out whole groups of the "
            "training rows"
        )

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        if not training.outcome_type.has_events:
            return super().fit(training, settings)
        return [fit_risks(training, _block_runs(training), INNER_FOLDS)] * len(settings)

    def fit_all(self, training: Training) -> LinearFits:
        from .sparse import forward_selection  # it compiles a kernel

        x = training.x
        outcomes = Outcomes.of(training)
        runs = _block_runs(training)
        ridges = [tuned_ridge(x[:, run], outcomes) for run in runs]
        selection = forward_selection(x, outcomes, INNER_FOLDS)
        shares = blend_weights(outcomes, [*(one.left_out for one in ridges), selection.left_out])
        shares *= outcomes.scales[:, None]
        blocks = [
            _in_smaller_form(run, ridge.duals * share[:, None], x[:, run])
            for run, ridge, share in zip(runs, ridges, shares.T, strict=False)
        ]
        offsets = np.column_stack([*(one.intercepts for one in ridges), selection.intercepts])
        return LinearFits(
            outcomes.means + (offsets * shares).sum(axis=1),
            blocks,
            selection.coefficients.multiply(shares[:, -1:]).tocsr(),
        )


def _block_runs(training: Training) -> list[slice]:
    starts = np.flatnonzero(np.diff(training.blocks, prepend=-1)).tolist()
    return [slice(*pair) for pair in pairwise([*starts, training.x.shape[1]])]


def _in_smaller_form(columns: slice, duals: Floats, x: Floats) -> BlockWeights:
    if duals.size + x.size < len(duals) * x.shape[1]:
        return BlockWeights(columns, duals, x)
    return BlockWeights(columns, duals @ x)
