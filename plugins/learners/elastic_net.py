"""The Elastic Net, under scikit-learn's objective and stopping rule."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from auditkit.sdk import Bools, Earlier, Floats, InputError, Learner, LinearFit, Setting, Training

from .grid import Penalties, Shares, combinations, descending, spell
from .means import outcome_mean, row_count
from .ridge import solve_ridge, weighted

MOST_FEATURES = 10_000
"""The side of the largest Gram matrix, which takes 0.8 GB."""
ORDINARY = (0.025, 5.0)
"""The standard deviations of outcomes that are always fitted in their own unit."""
_SUITED = 0.3
"""The standard deviation that the default grid suits."""


def _fitting_unit(spread: float) -> float:
    """What an outcome with this standard deviation is divided by.

    It changes gradually beyond the ordinary range, so that the folds of one outcome never fall on
    two sides of a step.
    """
    low, high = ORDINARY
    if not spread or low <= spread <= high:
        return 1.0
    given, fitted = np.log([[0.01, low, high, 10], [_SUITED, low, high, _SUITED]])
    return float(spread / np.exp(np.interp(np.log(spread), given, fitted)))


class ElasticNet(Learner):
    """Elastic Net regression."""

    collapses: ClassVar[bool] = True
    is_linear: ClassVar[bool] = True

    l1_ratio: Shares = Field(default=[0.1, 0.5, 0.9])
    """The lasso's share of the penalty, from 0 (ridge) to 1 (lasso); a list is tuned."""
    alpha: Penalties = Field(default=[0.001, 0.01, 0.1])
    """The strength of the penalty, as in scikit-learn; a list is tuned."""
    rescale: Annotated[bool, Earlier(False)] = True
    """Fit a tiny or a huge outcome in a unit that suits `alpha`. It is off if you write `alpha`."""
    tol: float = Field(default=1e-4, gt=0, lt=1)
    """A fit has converged when its duality gap is at most this share of the outcome's scatter."""
    max_iter: int = Field(default=20_000, ge=1, le=10**9)
    """The most passes over the features for one fit."""

    @model_validator(mode="before")
    @classmethod
    def _written_grid_stands(cls, keys: Any) -> Any:
        return {"rescale": False} | keys if isinstance(keys, dict) and "alpha" in keys else keys

    def describe(self) -> str:
        low, high = ORDINARY
        unit = f"; an outcome with a standard deviation under {low:g} or over {high:g} is rescaled"
        return (
            f"Elastic Net regression ({spell('l1_ratio', self.l1_ratio)}, "
            f"{spell('alpha', self.alpha)}, tolerance {self.tol:g}, "
            f"at most {self.max_iter:,} iterations{unit if self.rescale else ''})"
        )

    def selects_features(self) -> bool:
        return any(self.l1_ratio)

    def settings(self) -> list[Setting]:
        return combinations(
            {"alpha": descending(self.alpha), "l1_ratio": sorted(set(self.l1_ratio))}
        )

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        mean, rows = outcome_mean(training), row_count(training)
        x, y = weighted(training.x, training.y - mean, training.weights)
        yty = float((y * y).sum()) + training.y_scatter
        # Fitting y / unit and scaling back is the same as multiplying the lasso's part by the unit.
        unit = _fitting_unit(np.sqrt(yty / rows)) if self.rescale else 1.0
        l1 = unit * np.array([rows * s["alpha"] * s["l1_ratio"] for s in settings])
        l2 = np.array([rows * s["alpha"] * (1 - s["l1_ratio"]) for s in settings])
        solutions = np.zeros((len(settings), x.shape[1]))
        converged = np.ones(len(settings), dtype=bool)
        if not l1.all():
            solutions[l1 == 0] = solve_ridge(x, y, None, l2[l1 == 0])
        # From the sparsest model to the densest, each starting at the one before.
        path = np.argsort(-l1, kind="stable")[: np.count_nonzero(l1)]
        if path.size and x.size:
            solutions[path], converged[path] = self._solve(x, y, yty, l1[path], l2[path])
        return [LinearFit(w, mean, ok) for w, ok in zip(solutions, converged.tolist(), strict=True)]

    def _solve(
        self, x: Floats, y: Floats, yty: float, l1: Floats, l2: Floats
    ) -> tuple[Floats, Bools]:
        from .net_solver import solve_path

        rows, columns = x.shape
        solutions, converged = np.zeros((len(l1), columns)), np.zeros(len(l1), dtype=bool)
        if columns <= min(6 * rows + 200, MOST_FEATURES):
            solve_path(
                x.T @ x, y @ x, yty, rows, l1, l2, self.tol, self.max_iter, solutions, converged
            )
        else:
            w, by_feature = np.zeros(columns), np.ascontiguousarray(x.T)
            for k in range(len(l1)):
                converged[k] = self._solve_wide(by_feature, y, yty, l1[k : k + 1], l2[k : k + 1], w)
                solutions[k] = w
        return solutions, converged

    def _solve_wide(
        self, by_feature: Floats, y: Floats, yty: float, l1: Floats, l2: Floats, w: Floats
    ) -> bool:
        """Move `w` to one setting's optimum, through Gram matrices of the likeliest features."""
        from .net_solver import assess, solve_path

        xty, left, solved = by_feature @ y, self.max_iter, np.ones(1, dtype=bool)
        while True:
            support = np.flatnonzero(w)
            slope = by_feature @ (y - w[support] @ by_feature[support])
            if assess(xty, yty, w, slope, l1[0], l2[0])[1] <= self.tol * yty:
                return True
            if left <= 0 or not solved[0]:
                return False
            merit = np.abs(slope)
            merit[support] = np.inf
            count = min(len(w), len(support) + max(len(support), 100))
            if count > MOST_FEATURES:
                raise InputError(
                    f"The Elastic Net would weigh more than {MOST_FEATURES:,} features at once. "
                    'Screen the features, raise alpha or l1_ratio, or use the learner "ridge".'
                )
            chosen = np.sort(np.argpartition(merit, -count)[-count:])
            part, start = by_feature[chosen], w[None, chosen]
            left -= solve_path(
                part @ part.T, xty[chosen], yty, len(y), l1, l2, self.tol, left, start, solved
            )
            w[chosen] = start[0]
