"""Minimises a logistic or Cox loss plus `l1 |w|₁ + l2 |w|² / 2`.

Each Newton step is a least-squares problem, for the Elastic Net's solver or the ridge's. It weighs
only the features that are in use or ask to be, and its Gram matrix is kept while the scores stay
near those at which it was made.
"""

from dataclasses import dataclass

import numpy as np

from auditkit.sdk import Floats, InputError, Ints, kernel

from .elastic_net import MOST_FEATURES
from .likelihoods import Likelihood, Loss
from .net_solver import solve_path
from .ridge import solve_penalised

DRIFT = 0.15
"""A Gram matrix is made anew once the scores have moved by this much, as a root mean square."""
TILE = 2**16
"""A tall matrix is weighted in tiles of about this many cells, which stay in the cache."""


@dataclass(frozen=True)
class Point:
    """Some coefficients, with their scores and the loss there."""

    w: Floats
    scores: Floats
    loss: Loss

    def objective(self, l1: float, l2: float) -> float:
        return self.loss.value + penalty(self.w, l1, l2)


def penalty(w: Floats, l1: float, l2: float) -> float:
    return float(l1 * np.abs(w).sum() + l2 / 2 * (w @ w))


@kernel
def _deviations(
    x: Floats, chosen: Ints, shares: Floats, factors: Floats, mean: Floats, out: Floats
) -> None:
    """Each row's distance from the running mean of those before it, times its factor.

    By Welford's update, the outer products of these add up to a scatter matrix.
    """
    for i in range(len(x)):
        row, line, share, factor = x[i], out[i], shares[i], factors[i]
        for j in range(len(chosen)):
            line[j] = row[np.uintp(chosen[j])]
        for j in range(len(chosen)):
            distance = line[j] - mean[j]
            mean[j] += share * distance
            line[j] = factor * distance


def curvature(x: Floats, chosen: Ints, loss: Loss) -> Floats:
    """The loss's second derivative in the chosen coefficients.

    Under Efron's ties it lacks a small term, which changes the steps but not where they end.
    """
    shares = loss.weights / np.cumsum(loss.weights)
    factors = np.sqrt(loss.weights * (1 - shares) * loss.hazards)
    height = min(len(x), max(TILE // len(chosen), 1024))
    mean, tile, gram = np.zeros(len(chosen)), np.empty((height, len(chosen))), None
    for start in range(0, len(x), height):
        rows, out = slice(start, start + height), tile[: len(x) - start]
        _deviations(x[rows], chosen, shares[rows], factors[rows], mean, out)
        gram = out.T @ out if gram is None else gram + out.T @ out
    assert gram is not None
    return gram


class Solver:
    """Fits one design under one penalty after another, each from the best earlier solution."""

    def __init__(self, x: Floats, likelihood: Likelihood, tol: float, max_iter: int) -> None:
        self.x, self.likelihood, self.max_iter = x, likelihood, max_iter
        scores = np.zeros(len(x))
        self.null = Point(np.zeros(x.shape[1]), scores, likelihood.at(scores))
        self.enough = tol * self.null.loss.value
        self.solved = [self.null]
        self.chosen, self.gram, self.made_at = np.empty(0, np.intp), np.empty((0, 0)), scores

    def penalised(self, l1: float, l2: float) -> tuple[Point, bool]:
        """The optimum, and whether it was reached."""
        point = self._stretched(min(self.solved, key=lambda p: p.objective(l1, l2)), l1, l2)
        last_gain, settled = 0.0, False
        for _ in range(self.max_iter):
            slope = point.loss.residuals @ self.x
            wanting = (np.abs(slope) > l1) & (point.w == 0)
            excess = np.abs(slope[wanting]) - l1
            # A feature's curvature is rarely far below the mean of those in use.
            if not (wanting.any() or point.w.any()) or (
                settled
                and excess @ excess
                <= self.enough * (l2 + 1e-3 * self.gram.trace() / len(self.gram))
            ):
                self.solved = [*self.solved[-7:], point]
                return point, True
            self._approximate(point, slope, l1, wanting)
            step, gain = self._step(point, slope[self.chosen], l1, l2, last_gain)
            moved = self._search(point, step, gain, l1, l2)
            # The gains shrink at least geometrically, so this overstates the next one.
            settled = gain * gain <= self.enough * max(last_gain, gain)
            if moved is point and not settled:
                break
            point, last_gain = moved, gain
        return point, False

    def unpenalised(self) -> tuple[Point, bool] | None:
        """The shortest maximum-likelihood solution, or None if it lies at infinity."""
        point, every = self.null, np.arange(self.x.shape[1])
        gram = curvature(self.x, every, point.loss)
        spreads, axes = np.linalg.eigh(gram)
        # Collinear features leave directions without curvature, along which no step is taken.
        flat = axes[:, spreads <= 1e-11 * max(spreads[-1], 1.0)]
        for _ in range(self.max_iter):
            slope = point.loss.residuals @ self.x
            held = gram + len(self.x) * flat @ flat.T
            (step,) = solve_penalised(held, np.zeros((1, len(every))), slope)
            gain, reach = float(slope @ step) / 2, np.ptp(self.x @ step)
            if gain < 1e-6 and reach > 0.1:
                return None  # the likelihood no longer rises, yet the scores still move apart
            point = self._search(point, step, gain, 0.0, 0.0)
            if reach < 1e-6:
                return point, True
            gram = curvature(self.x, every, point.loss)
        return point, False

    def _at(self, w: Floats, scores: Floats, near: Point) -> Point:
        return Point(w, scores, self.likelihood.at(scores, near.loss))

    def _stretched(self, point: Point, l1: float, l2: float) -> Point:
        """A weaker penalty mostly enlarges the same coefficients, which is cheap to try."""
        while point.w.any() and len(self.x) < 20 * len(point.w):
            longer = self._at(1.25 * point.w, 1.25 * point.scores, point)
            if not longer.objective(l1, l2) < point.objective(l1, l2):
                break
            point = longer
        return point

    def _approximate(self, point: Point, slope: Floats, l1: float, wanting: Floats) -> None:
        """Choose the features of the next step, and bring their Gram matrix up to date."""
        needed, drift = wanting | (point.w != 0), point.scores - self.made_at
        count = np.count_nonzero(needed)
        if np.count_nonzero(needed[self.chosen]) == count and drift @ drift <= DRIFT**2 * len(
            drift
        ):
            return
        used = np.count_nonzero(point.w)
        count = (
            min(count + 10 + count // 20, used + max(used, 50), len(slope)) if l1 else len(slope)
        )
        if count > MOST_FEATURES:
            raise InputError(
                f"The model would weigh more than {MOST_FEATURES:,} features at once. "
                "Screen the features, raise alpha or l1_ratio, or set l1_ratio = 0."
            )
        merit = np.where(point.w != 0, np.inf, np.abs(slope))
        self.chosen = np.sort(np.argpartition(merit, -count)[-count:])
        self.gram, self.made_at = curvature(self.x, self.chosen, point.loss), point.scores

    def _step(
        self, point: Point, slope: Floats, l1: float, l2: float, last_gain: float
    ) -> tuple[Floats, float]:
        """The step to the optimum of the loss's quadratic model, and the gain that it promises."""
        w, gram = point.w[self.chosen], self.gram
        if l1:
            xty, found = slope + gram @ w, w[None].copy()
            # Any outcome's scatter gives the same optimum; this one keeps the duality gap valid.
            yty = float(w @ (xty + slope)) + 2 * (len(self.x) + point.loss.value)
            gap = max(self.enough, 1e-2 * (last_gain or point.objective(l1, l2)))
            penalties, done = (np.array([l1]), np.array([l2])), np.zeros(1, dtype=bool)
            solve_path(gram, xty, yty, len(self.x), *penalties, gap / yty, 1000, found, done)
            change = found[0] - w
        else:
            (change,) = solve_penalised(gram, np.full((1, len(w)), l2), slope - l2 * w)
        gain = (
            change @ (slope - gram @ change / 2) + penalty(w, l1, l2) - penalty(w + change, l1, l2)
        )
        step = np.zeros(len(point.w))
        step[self.chosen] = change
        return step, max(float(gain), 0.0)

    def _search(self, point: Point, step: Floats, gain: float, l1: float, l2: float) -> Point:
        """The step, halved until it gives a fair share of its promise; `point` if it never does."""
        before, shift = point.objective(l1, l2), self.x @ step
        for share in 0.5 ** np.arange(30):
            trial = self._at(point.w + share * step, point.scores + share * shift, point)
            if (
                trial.objective(l1, l2)
                <= before - 0.1 * share * gain + 1e-13 * self.null.loss.value
            ):
                return trial
        return point
