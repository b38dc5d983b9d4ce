"""Logistic or Cox ridge on all features of a block, with its penalty chosen by inner folds.

The features are turned onto their principal axes once. That leaves no more columns than rows, and
makes the loss's curvature nearly diagonal, so a few quasi-Newton steps reach each optimum.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditkit.sdk import Floats, Ints

from ..likelihoods import Likelihood, Loss

PENALTIES = 4.0 ** np.arange(2, -6, -1)
"""On the summed loss, for each feature of the block. They are tried in turn, while they help."""
ALWAYS_TRIED = 2
LEAST_GAIN = 0.01
"""A weaker penalty must add this much to the log-likelihood of the left-out patients."""

_ROUGH, _EXACT = 1e-7, 1e-15
_MOST_STEPS, _REMEMBERED = 1000, 12


@dataclass(frozen=True)
class Sample:
    """Some of the training rows, in the order in which their likelihood takes them."""

    rows: Ints
    likelihood: Likelihood
    rows_per_patient: float
    """Repeated samples are no further evidence, so every penalty is multiplied by this."""

    def loss(self, scores: Floats, near: Loss | None = None) -> Loss:
        """The loss of these rows, given the scores of all training rows."""
        return self.likelihood.at(scores[self.rows], near)


@dataclass(frozen=True)
class Component:
    """One model of a blend."""

    coefficients: Floats
    left_out: Floats
    """Each row's score from the inner fold that left its patient out."""


def tuned_ridge(
    x: Floats, everyone: Sample, folds: Sequence[Sample | None], fold: Ints
) -> Component:
    """`folds` has each inner fold's training rows, or None if those cannot be learned from."""
    wide = x.shape[1] > len(x)
    spreads, axes = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    real = spreads > 1e-13 * x.size  # the rest is rounding
    spreads, axes = spreads[real], axes[:, real]
    if not real.any():
        return Component(np.zeros(x.shape[1]), np.zeros(len(x)))
    design = np.ascontiguousarray((axes * np.sqrt(spreads)).T) if wide else axes.T @ x.T
    tested = [np.flatnonzero(fold == at) for at in range(len(folds))]

    def fitted(penalty: float, starts: Floats, tolerance: float) -> tuple[Floats, Floats]:
        found, left_out = np.zeros_like(starts), np.zeros(len(x))
        for at, sample in enumerate(folds):
            if sample:
                found[at], scores = minimise(
                    design, spreads, sample, penalty, starts[at], tolerance
                )
                left_out[tested[at]] = scores[tested[at]]
        return found, left_out

    penalties = np.count_nonzero(x.any(axis=0)) * PENALTIES  # a constant feature does not count
    latest = best = np.zeros((len(folds), len(spreads)))
    least, chosen = np.inf, penalties[0]
    for tried, penalty in enumerate(penalties, 1):
        latest, left_out = fitted(penalty, latest, _ROUGH)
        if (loss := everyone.loss(left_out).value) < least - LEAST_GAIN:
            least, chosen, best = loss, penalty, latest
        elif tried >= ALWAYS_TRIED:
            break
    best, left_out = fitted(chosen, best, _EXACT)
    w, _ = minimise(design, spreads, everyone, chosen, best.mean(axis=0), _EXACT)
    return Component(axes @ (w / np.sqrt(spreads)) @ x if wide else axes @ w, left_out)


def minimise(
    design: Floats,
    spreads: Floats,
    sample: Sample,
    penalty: float,
    w: Floats,
    tolerance: float = _EXACT,
) -> tuple[Floats, Floats]:
    """The ridge coefficients and every row's score, by L-BFGS from `w`.

    `design` is features by rows, and `spreads` has each feature's sum of squares. The steps end
    once they promise less than `tolerance` as a share of the objective.
    """

    def slope_at(w: Floats, loss: Loss) -> Floats:
        residuals[sample.rows] = loss.residuals
        return design @ residuals - penalty * w

    penalty *= sample.rows_per_patient
    scores, residuals = w @ design, np.zeros(design.shape[1])
    loss = sample.loss(scores)
    slope, objective = slope_at(w, loss), loss.value + penalty / 2 * (w @ w)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_REMEMBERED)
    for _ in range(_MOST_STEPS):
        curvature = spreads * (loss.weights @ loss.hazards / len(scores)) + penalty
        step = _quasi_newton_step(slope, curvature, history)
        if (promise := step @ slope) <= tolerance * objective:
            break
        shift = step @ design
        for _ in range(60):
            trial = sample.loss(scores + shift, loss)
            reached = trial.value + penalty / 2 * ((w + step) @ (w + step))
            if reached <= objective * (1 + 1e-12) - 1e-4 * promise:
                break
            step, shift, promise = step / 2, shift / 2, promise / 2
        w, scores, loss, objective, before = w + step, scores + shift, trial, reached, slope
        slope = slope_at(w, loss)
        if not step @ (before - slope) > 0:
            break  # the loss is convex, so only rounding is left
        history.append((step, before - slope))
    return w, scores


def _quasi_newton_step(
    slope: Floats, curvature: Floats, history: Sequence[tuple[Floats, Floats]]
) -> Floats:
    """The two-loop recursion, from a diagonal `curvature` and past changes of step and slope."""
    step, shares = slope.copy(), []
    for moved, fall in reversed(history):
        shares.append(moved @ step / (moved @ fall))
        step -= shares[-1] * fall
    step /= curvature
    for (moved, fall), share in zip(history, reversed(shares), strict=True):
        step += (share - fall @ step / (moved @ fall)) * moved
    return step
