"""Ridge regression that also sees where values were missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from auditkit.sdk import Features, Fit, Floats, Setting, Training

from .arrays import ArrayFit, ArrayLearner
from .grid import Penalties, combinations, descending, spell
from .means import outcome_mean
from .ridge import Ridge, solve_ridge


@dataclass
class IndicatorFit(ArrayFit):
    coefficients: Floats
    gap_effects: Floats
    """What each feature adds to the prediction by being missing."""
    intercept: Floats

    def predict(self, features: Features) -> Floats:
        gaps = 0.0 if features.missing is None else features.missing @ self.gap_effects
        return features.x @ self.coefficients + gaps + self.intercept


class MissingnessIndicators(ArrayLearner):
    """Ridge regression with an indicator for each pattern of missing values."""

    collapses: ClassVar[bool] = True
    is_linear: ClassVar[bool] = True
    fit_class: ClassVar[type[ArrayFit]] = IndicatorFit

    alpha: Penalties = Field(default=[1.0, 10.0, 100.0, 1000.0, 10_000.0])
    """The ridge penalty, on features and standardised indicators alike; a list is tuned."""

    def describe(self) -> str:
        return f"{super().describe()} ({spell('alpha', self.alpha)})"

    def settings(self) -> list[Setting]:
        return combinations({"alpha": descending(self.alpha)})

    def fit(self, training: Training, settings: Sequence[Setting]) -> Sequence[Fit]:
        missing, weights = training.missing, training.weights
        if missing is None or not (gappy := missing.any(axis=0) & ~missing.all(axis=0)).any():
            return Ridge().fit(training, settings)
        # Features that go missing together, such as a whole block, share one indicator.
        patterns, which, counts = np.unique(
            missing[:, gappy], axis=1, return_inverse=True, return_counts=True
        )
        shares = np.average(patterns, axis=0, weights=weights)
        scales = np.sqrt(shares * (1 - shares))
        design = np.hstack([training.x, (patterns - shares) / scales])
        mean, width = outcome_mean(training), training.x.shape[1]
        alphas = np.array([setting["alpha"] for setting in settings], dtype=float)
        fits = []
        for solution in solve_ridge(design, training.y - mean, weights, alphas):
            effects, gap_effects = solution[width:] / scales, np.zeros(width)
            gap_effects[gappy] = (effects / counts)[which]
            fits.append(IndicatorFit(solution[:width], gap_effects, mean - effects @ shares))
        return fits
