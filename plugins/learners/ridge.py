"""Ridge regression, in the primal or the dual, whichever is smaller."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from auditkit.sdk import Floats, LinearFit, Setting, StrataLearner, Training

from .grid import Penalties, combinations, descending, spell
from .means import outcome_mean


class Ridge(StrataLearner):
    """Ridge regression."""

    collapses: ClassVar[bool] = True
    is_linear: ClassVar[bool] = True
    always_fits: ClassVar[bool] = True

    alpha: Penalties = Field(default=[1.0])
    """The penalty on the sum of squared coefficients, as in scikit-learn; a list is tuned."""

    def describe(self) -> str:
        return f"Ridge regression ({spell('alpha', self.alpha)})"

    def selects_features(self) -> bool:
        return False

    def settings(self) -> list[Setting]:
        return combinations({"alpha": descending(self.alpha)})

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        mean = outcome_mean(training)
        alphas = np.array([setting["alpha"] for setting in settings], dtype=float)
        solutions = solve_ridge(training.x, training.y - mean, training.weights, alphas)
        return [LinearFit(coefficients, mean) for coefficients in solutions]

    def fit_strata(self, counts: Floats, totals: Floats, setting: Setting) -> Floats:
        # Each stratum's mean is drawn towards the intercept, by a penalty in step with the variance
        # of its indicator. The last stratum has none, and a constant one has no effect.
        shares = counts / counts.sum(axis=0)
        penalties = setting["alpha"] * shares * (1 - shares)
        penalties[-1] = 0
        free = penalties > 0
        sizes = np.where(free, counts + penalties, 1)
        pulled = np.where(free, penalties / sizes, 1)
        intercepts = (pulled * totals).sum(axis=0) / (pulled * counts).sum(axis=0)
        return intercepts + np.where(free, (totals - counts * intercepts) / sizes, 0)


def weighted(x: Floats, y: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Rows scaled so that plain least squares on them is weighted least squares."""
    if weights is None:
        return x, y
    roots = np.sqrt(weights)
    return x * roots[:, None], y * roots


def solve_ridge(x: Floats, y: Floats, weights: Floats | None, alphas: Floats) -> Floats:
    """A row of coefficients for each alpha, from one Gram matrix; `x` and `y` are centred."""
    rows, columns = x.shape
    if columns <= rows:
        x, y = weighted(x, y, weights)
        return solve_penalised(x.T @ x, np.outer(alphas, np.ones(columns)), y @ x)
    # In the dual a weight only divides its row's penalty, so `x` needs no copy.
    shares = np.ones(rows) if weights is None else 1 / weights
    return solve_penalised(x @ x.T, np.outer(alphas, shares), y) @ x


def solve_penalised(gram: Floats, penalties: Floats, vector: Floats) -> Floats:
    """Solve `(gram + diag(row)) w = vector` for each row of `penalties`."""
    from .lapack import solve_shifted

    solutions = np.tile(vector, (len(penalties), 1))
    # A penalty that rounding would swallow leaves a singular matrix singular.
    floor = 1e-14 * gram.trace()
    if solutions.size and not solve_shifted(gram, np.maximum(penalties, floor), solutions):
        raise np.linalg.LinAlgError("The penalised Gram matrix is not positive definite.")
    return solutions
