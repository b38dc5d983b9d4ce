"""The quadratic model of a logistic or Cox loss, and its optimum under the Elastic Net's penalty.

The model only proposes steps: the loss and its slope, which decide where they end, stay in double
precision. So the model may be rounded to single precision, and be kept for several steps.
"""

import math
from functools import cached_property

import numpy as np

from auditkit.sdk import Floats, Ints, kernel

from .likelihoods import Loss
from .net_solver import solve_path
from .ridge import solve_penalised


class Curvature:
    """The loss's second derivative in some coefficients, as `root @ root.T`.

    Under Efron's ties it lacks a small term, which changes the steps but not where they end.
    """

    def __init__(self, by_feature: Floats, chosen: Ints, loss: Loss, *, single: bool) -> None:
        self.chosen, self.loss, self.single = chosen, loss, single
        self.root = np.empty((len(chosen), by_feature.shape[1]), np.float32 if single else float)
        self.diagonal = _deviations(by_feature, chosen, loss.weights, loss.hazards, self.root)
        # About as many sweeps over the rows as cost what the Gram matrix and its factor do.
        width, rows = self.root.shape
        self.sweeps = int(width / 16 + width * width / (6 * rows + 900))

    @cached_property
    def gram(self) -> Floats:
        gram = (self.root @ self.root.T).astype(float, copy=False)
        if self.single:
            gram.flat[:: len(gram) + 1] *= 1 + 1e-5  # so that rounding leaves it positive definite
        return gram

    def step(
        self, w: Floats, slope: Floats, l1: float, l2: float, gap: float
    ) -> tuple[Floats, float]:
        """The step from `w` to within `gap` of the optimum, and how far the loss should fall."""
        found = w.copy()
        if l1 and self.sweeps >= 8:
            fall = _descend(self.root, self.diagonal, found, slope, l1, l2, gap, self.sweeps)
            if not math.isnan(fall):
                return found - w, fall
            self.sweeps = 0
        gram, rows = self.gram, self.root.shape[1]
        if l1:
            xty = slope + gram @ w
            # Any scatter of the outcome gives the same optimum; this one keeps the gap valid.
            yty = float(w @ (xty + slope)) + 2 * (rows + self.loss.value)
            penalties, done = (np.array([l1]), np.array([l2])), np.zeros(1, dtype=bool)
            solve_path(gram, xty, yty, rows, *penalties, gap / yty, 1000, found[None], done)
            change = found - w
        else:
            (change,) = solve_penalised(gram, np.full((1, len(w)), l2), slope - l2 * w)
        return change, float(change @ slope - change @ gram @ change / 2)


@kernel
def _deviations(
    by_feature: Floats, chosen: Ints, weights: Floats, hazards: Floats, out: Floats
) -> Floats:
    """Each row's weighted distance from the mean of the rows before it; returns the diagonal.

    By Welford's update, their outer products add up to the scatter of the first so many rows.
    """
    rows, before = len(weights), 0.0
    factors, shrunk, sums = np.empty(rows), np.empty(rows), np.empty(rows)
    for i in range(rows):
        square = weights[i] * hazards[i] * (before / (before + weights[i]))
        # Negligible rows are dropped, because arithmetic on numbers near underflow is slow.
        factors[i] = math.sqrt(square) if square > 1e-20 else 0.0
        shrunk[i] = factors[i] / before if square > 1e-20 else 0.0
        before += weights[i]
    diagonal = np.empty(len(chosen))
    for j in range(len(chosen)):
        values, line, total, squares = by_feature[chosen[j]], out[j], 0.0, 0.0
        for i in range(rows):
            sums[i] = total
            total += weights[i] * values[i]
        for i in range(rows):
            distance = factors[i] * values[i] - shrunk[i] * sums[i]
            line[i] = distance
            squares += distance * distance
        diagonal[j] = squares
    return diagonal


@kernel
def _descend(
    root: Floats,
    diagonal: Floats,
    w: Floats,
    slope: Floats,
    l1: float,
    l2: float,
    gap: float,
    sweeps: int,
) -> float:
    """Coordinate descent without a Gram matrix, for wide or weakly correlated features.

    Moves `w` and returns the loss's fall; or NaN, as soon as `sweeps` are seen to be too few.
    """
    rows, fall, last, number = root.shape[1], 0.0, np.inf, root.dtype.type
    moved, order, state = np.empty(rows, root.dtype), np.empty(len(w), np.intp), 1
    for i in range(rows):
        moved[i] = 0
    for j in range(len(w)):
        order[j] = j
    for sweep in range(sweeps):
        gain = 0.0
        for place in range(len(w)):
            # A fixed order crawls on correlated features, so it is shuffled, the same on every run.
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
            other = place + (state * (len(w) - place) >> 32)
            j = order[other]
            order[other], order[place] = order[place], j
            line, overlap = root[j], number(0)
            for i in range(rows):
                overlap += line[i] * moved[i]
            downhill, new = slope[j] - overlap, 0.0
            pull = downhill + diagonal[j] * w[j]
            if abs(pull) > l1 and diagonal[j] + l2 > 0.0:
                new = (pull - math.copysign(l1, pull)) / (diagonal[j] + l2)
            step = new - w[j]
            if step != 0.0:
                w[j], rounded = new, number(step)
                fall += step * (downhill - diagonal[j] * step / 2)
                gain += (diagonal[j] + l2) * step * step / 2
                for i in range(rows):
                    moved[i] += rounded * line[i]
        # The gains shrink about geometrically, which foretells what is left and how long it takes.
        rate, last = gain / last, gain
        if gain == 0.0 or (sweep and gain * rate <= 0.25 * gap * (1 - rate)):
            return fall
        if (
            sweep >= 3
            and rate < 1
            and gain * rate ** float(sweeps - sweep) > 0.25 * gap * (1 - rate)
        ):
            break
    return np.nan
