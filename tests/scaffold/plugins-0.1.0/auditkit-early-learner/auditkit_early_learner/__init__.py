"""The learner early-learner."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveInt

from auditkit import sdk


class EarlyLearnerLearner(sdk.Learner):
    """Regression on the leading principal components."""

    components: list[PositiveInt] = Field([2, 5, 10], min_length=1)
    """The numbers of components to choose from."""

    def settings(self) -> list[sdk.Setting]:
        # A tie goes to the earlier setting, so the simplest comes first.
        return [{"components": count} for count in sorted(set(self.components))]

    def fit(self, training: sdk.Training, settings: Sequence[sdk.Setting]) -> list[sdk.Fit]:
        # The host has screened, imputed and standardised `x`, on the training rows alone.
        mean = float(training.y.mean())
        scores, lengths, axes = np.linalg.svd(training.x, full_matrices=False)
        effects = (training.y - mean) @ scores / np.where(lengths > 1e-8, lengths, np.inf)
        counts = [setting["components"] for setting in settings]
        # The host freezes a LinearFit itself. Any other Fit needs `dump` and `load`.
        return [sdk.LinearFit(effects[:count] @ axes[:count], mean) for count in counts]


@sdk.hookimpl
def register_learners(register: sdk.Register[sdk.Learner]) -> None:
    register("early-learner", EarlyLearnerLearner)
