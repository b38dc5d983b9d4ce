"""Minimises a logistic or Cox loss plus `l1 |w|₁ + l2 |w|² / 2`, by Newton steps.

A step weighs only the features that are in use or ask to be, and the curvature is kept while the
scores stay near those at which it was measured.
"""

import numpy as np

from auditkit.sdk import Bools, Floats, InputError, kernel

from .curvature import Curvature
from .elastic_net import MOST_FEATURES
from .likelihoods import Likelihood, Loss
from .ridge import solve_penalised

DRIFT = 0.15
"""The curvature is measured again once the scores have moved this far, as a root mean square."""
LONGEST_STEP = 1000.0
"""No step moves a score by more than this."""
SINGLE_PRECISION = 2e-5
"""A ridge penalty of this much for each row outweighs the rounding of single precision."""


class Point:
    """Some coefficients, with their scores and the loss there."""

    def __init__(self, w: Floats, scores: Floats, loss: Loss) -> None:
        self.w, self.scores, self.loss = w, scores, loss
        self.length, self.squares = _norms(w)

    def objective(self, l1: float, l2: float) -> float:
        return self.loss.value + l1 * self.length + l2 / 2 * self.squares


class Solver:
    """Fits one design under one penalty after another, each from the best earlier solution."""

    def __init__(self, x: Floats, likelihood: Likelihood, tol: float, max_iter: int) -> None:
        self.by_feature, self.likelihood = _transposed(x), likelihood
        self.tol, self.max_iter = tol, max_iter
        self.rows, self.width = x.shape
        scores = np.zeros(self.rows)
        self.null = Point(np.zeros(self.width), scores, likelihood.at(scores))
        self.solved = [self.null]
        self.curvature: Curvature | None = None
        self.held, self.measured_at = np.zeros(self.width, dtype=bool), scores

    def penalised(self, l1: float, l2: float) -> tuple[Point, bool]:
        """The optimum, and whether it was reached."""
        point = self._stretched(min(self.solved, key=lambda p: p.objective(l1, l2)), l1, l2)
        last_gain, settled = 0.0, False
        if self.curvature and self.curvature.single and l2 < SINGLE_PRECISION * self.rows:
            self.curvature = None
        for _ in range(self.max_iter):
            slope, objective = self.by_feature @ point.loss.residuals, point.objective(l1, l2)
            used, wanting, unheld, excess = _census(point.w, slope, l1, self.held)
            enough = self.tol * objective
            # What the unused features could gain, had each only a little curvature of its own.
            if not used + wanting or (settled and excess <= enough * (l2 + 1e-3)):
                self.solved = [*self.solved[-7:], point]
                return point, True
            drift = point.scores - self.measured_at
            if self.curvature is None or unheld or drift @ drift > DRIFT**2 * self.rows:
                self.curvature = self._measure(point, slope, l1, l2, used, wanting)
            chosen, goal = self.curvature.chosen, point.w.copy()
            # Early steps need not be exact, because the next will correct them.
            gap = last_gain * min(3e-3, last_gain / objective) if last_gain else 3e-3 * objective
            gap = gap if gap > 100 * enough else enough
            change, fall = self.curvature.step(goal[chosen], slope[chosen], l1, l2, gap)
            goal[chosen] += change
            length, squares = _norms(goal)
            gain = fall + l1 * (point.length - length) + l2 / 2 * (point.squares - squares)
            if not gain >= -enough:
                break  # rounding has ruined the step, so nothing says that this is the optimum
            moved = self._search(point, goal - point.w, gain, l1, l2)
            # The next gain is foretold by how this one shrank, if the step kept its promise.
            kept = objective - moved.objective(l1, l2) > 0.7 * gain
            shrinkage = max(gain / last_gain, 1e-3) if kept and last_gain > gain else 1.0
            settled = gain * shrinkage <= enough == gap
            if moved is point and gap == enough < gain:
                break
            point, last_gain = moved, max(gain, enough)
        return point, False

    def unpenalised(self) -> tuple[Point, bool] | None:
        """The shortest maximum-likelihood solution, or None if it lies at infinity."""
        point, every = self.null, np.arange(self.width)
        gram = Curvature(self.by_feature, every, point.loss, single=False).gram
        spreads, axes = np.linalg.eigh(gram)
        # Collinear features leave directions without curvature, along which no step is taken.
        flat = axes[:, spreads <= 1e-11 * max(spreads[-1], 1.0)]
        stiffening = self.rows * flat @ flat.T
        for _ in range(self.max_iter):
            slope = self.by_feature @ point.loss.residuals
            (step,) = solve_penalised(gram + stiffening, np.full((1, self.width), 1e-12), slope)
            gain, reach = float(slope @ step) / 2, np.ptp(step @ self.by_feature)
            if gain < 1e-6 and reach > 0.1:
                return None  # the likelihood no longer rises, yet the scores still move apart
            point = self._search(point, step, gain, 0.0, 0.0)
            if reach < 1e-6:
                return point, True
            gram = Curvature(self.by_feature, every, point.loss, single=False).gram
        return point, False

    def _at(self, w: Floats, scores: Floats, near: Point) -> Point:
        return Point(w, scores, self.likelihood.at(scores, near.loss))

    def _stretched(self, point: Point, l1: float, l2: float) -> Point:
        """A weaker penalty mostly enlarges the same coefficients, which is cheap to try."""
        while point.length and self.rows < 20 * self.width:
            longer = self._at(1.25 * point.w, 1.25 * point.scores, point)
            if not longer.objective(l1, l2) < point.objective(l1, l2):
                break
            point = longer
        return point

    def _measure(
        self, point: Point, slope: Floats, l1: float, l2: float, used: int, wanting: int
    ) -> Curvature:
        """The curvature in the features that are in use, and in the likeliest of the others."""
        count = min(int(1.05 * (used + wanting)) + 10, used + max(used, 50, self.rows // 2))
        if not l1 or count >= self.width or self.width * self.rows < 10_000:
            chosen = np.arange(self.width)
        else:
            merit = np.where(point.w != 0, np.inf, np.abs(slope))
            chosen = np.sort(np.argpartition(merit, -count)[-count:])
        if len(chosen) > MOST_FEATURES:
            raise InputError(
                f"The model would weigh more than {MOST_FEATURES:,} features at once. "
                "Screen the features, or raise alpha or l1_ratio."
            )
        self.held[:], self.measured_at = False, point.scores
        self.held[chosen] = True
        single = l1 > 0 and l2 >= SINGLE_PRECISION * self.rows
        return Curvature(self.by_feature, chosen, point.loss, single=single)

    def _search(self, point: Point, step: Floats, gain: float, l1: float, l2: float) -> Point:
        """The step, halved until it gives a fair share of its promise; `point` if it never does."""
        before = point.objective(l1, l2) + 1e-13 * self.null.loss.value
        shift = _combined(self.by_feature, step)
        # Where the loss is nearly flat, Newton's step can be absurdly long.
        if (reach := np.abs(shift).max() / LONGEST_STEP) > 1:
            step, shift, gain = step / reach, shift / reach, gain / reach
        for _ in range(30):
            trial = self._at(point.w + step, point.scores + shift, point)
            if trial.objective(l1, l2) <= before - 0.1 * gain:
                return trial
            step, shift, gain = step / 2, shift / 2, gain / 2
        return point


def _transposed(x: Floats) -> Floats:
    """In tiles, so that the transposition stays within the processor's cache."""
    out, height = np.empty(x.shape[::-1]), max(64, 30_000 // x.shape[1])
    for start in range(0, len(x), height):
        out[:, start : start + height] = x[start : start + height].T
    return out


@kernel
def _norms(w: Floats) -> tuple[float, float]:
    length = squares = 0.0
    for j in range(len(w)):
        length += abs(w[j])
        squares += w[j] * w[j]
    return length, squares


@kernel
def _census(w: Floats, slope: Floats, l1: float, held: Bools) -> tuple[int, int, int, float]:
    """How many features are in use, how many more ask to be, how many of either kind are not
    `held`, and the sum of squares by which the askers' slopes exceed the penalty."""
    used, wanting, unheld, excess = 0, 0, 0, 0.0
    for j in range(len(w)):
        if w[j] != 0.0:
            used += 1
        elif abs(slope[j]) > l1:
            wanting += 1
            excess += (abs(slope[j]) - l1) * (abs(slope[j]) - l1)
        else:
            continue
        unheld += not held[j]
    return used, wanting, unheld, excess


@kernel
def _combined(by_feature: Floats, w: Floats) -> Floats:
    """`w @ by_feature`, skipping the features of weight 0."""
    scores = np.zeros(by_feature.shape[1])
    for j in range(len(w)):
        if w[j] != 0.0:
            values, weight = by_feature[j], w[j]
            for i in range(len(scores)):
                scores[i] += weight * values[i]
    return scores
