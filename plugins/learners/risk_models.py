"""Logistic and Cox regression, with the Elastic Net's penalty or none."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from auditkit.sdk import Binary, Floats, Learner, LinearFit, Setting, Survival, Training

from .event_rates import overall_risk
from .grid import PenaltiesOrNone, Shares, combinations, descending, spell
from .likelihoods import Bernoulli, Likelihood, PartialLikelihood

SEPARATED_PENALTY = 1.0
"""The ridge penalty on the summed loss where the unpenalised optimum is infinite. It amounts to a
standard normal prior on the log odds or log hazard for one standard deviation of a feature."""


class RiskModel(Learner):
    """Minimises the mean negative log-likelihood plus the Elastic Net's penalty."""

    method: ClassVar[str]
    is_linear: ClassVar[bool] = True
    if_not_converged: ClassVar[str] = (
        "With alpha = 0 this means separation: some features tell the events from the rest without "
        "error, as when a small group has no event, so their weights have no finite value. Give "
        "the learner a penalty, such as alpha = 0.01, or use fewer features. With a penalty, raise "
        "alpha or max_iter."
    )

    l1_ratio: Shares = Field(default=[0.1, 0.5, 0.9])
    """The lasso's share of the penalty, from 0 (ridge) to 1 (lasso); a list is tuned."""
    alpha: PenaltiesOrNone = Field(default=[0.001, 0.01, 0.1])
    """The strength of the penalty on the mean loss, with 0 for none; a list is tuned."""
    tol: float = Field(default=1e-9, gt=0, lt=1)
    """A penalised fit has converged when at most this share of its objective is left to gain."""
    max_iter: int = Field(default=200, ge=1, le=10**6)
    """The most Newton steps for one fit."""

    @abstractmethod
    def _likelihood(self, y: Floats) -> Likelihood: ...

    def describe(self) -> str:
        if not any(self.alpha):
            return f"Unpenalised {self.method}"
        penalty = f"{spell('l1_ratio', self.l1_ratio)}, {spell('alpha', self.alpha)}"
        return f"Penalised {self.method} (Elastic Net; {penalty})"

    def selects_features(self) -> bool:
        return any(self.alpha) and any(self.l1_ratio)

    def settings(self) -> list[Setting]:
        ratios = sorted(set(self.l1_ratio))
        grid = combinations({"alpha": descending(self.alpha), "l1_ratio": ratios})
        # Without a penalty, every ratio is the same model.
        return [setting for setting in grid if setting["alpha"] or setting["l1_ratio"] == ratios[0]]

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        from .likelihood_solver import Solver

        kind, rows = training.outcome_type, len(training.y)
        if not training.x.any() or not kind.information(training.y):
            return [overall_risk(training)] * len(settings)
        likelihood = self._likelihood(training.y)
        x = training.x[likelihood.rows]
        l1 = np.array([rows * s["alpha"] * s["l1_ratio"] for s in settings], dtype=float)
        l2 = np.array([rows * s["alpha"] * (1 - s["l1_ratio"]) for s in settings], dtype=float)
        fits = {}
        for group in (np.flatnonzero(l1), np.flatnonzero(l1 == 0)):
            if not len(group):
                continue
            design, widen = (x, np.asarray) if l1[group[0]] else _narrowed(x)
            solver = Solver(design, likelihood, self.tol, self.max_iter)
            # From the strongest penalty to the weakest.
            for k in group[np.lexsort((-l2[group], -l1[group]))]:
                found = solver.penalised(l1[k], l2[k]) if l1[k] or l2[k] else solver.unpenalised()
                point, converged = found or (solver.penalised(0.0, SEPARATED_PENALTY)[0], False)
                fits[k] = LinearFit(widen(point.w), point.loss.intercept, converged, kind.link)
        return [fits[k] for k in range(len(settings))]


def _narrowed(x: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """A wide design on an orthonormal basis of its rows' span, where a ridge's coefficients lie,
    and the way back to coefficients of the features."""
    if x.shape[1] <= len(x):
        return x, np.asarray
    spreads, axes = np.linalg.eigh(x @ x.T)
    kept = spreads >= 1e-12 * spreads[-1]
    axes, lengths = axes[:, kept], np.sqrt(np.maximum(spreads[kept], 1e-30))
    return np.ascontiguousarray(axes * lengths), lambda w: axes @ (w / lengths) @ x


class Logistic(RiskModel):
    """Logistic regression."""

    outcome_types: ClassVar[frozenset[str]] = frozenset({Binary.name})
    method: ClassVar[str] = "logistic regression"

    def _likelihood(self, y: Floats) -> Likelihood:
        return Bernoulli(y)


class Cox(RiskModel):
    """Cox's proportional hazards regression."""

    outcome_types: ClassVar[frozenset[str]] = frozenset({Survival.name})
    method: ClassVar[str] = "Cox regression with Efron's ties"

    def _likelihood(self, y: Floats) -> Likelihood:
        return PartialLikelihood(y)
