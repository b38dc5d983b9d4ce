"""Minimises `|y - Xw|² / 2 + l1 |w|₁ + l2 |w|² / 2` from the Gram matrix.

Coordinate descent finds most of the support in a few sweeps, but then crawls on correlated
features. Newton steps on the support finish the job, with one sweep between them to let
features in. `slope` is always `X'(y - Xw)`.

The kernels use plain loops: numba compiles them far faster than array expressions. Its
cache watches only a kernel's own file, so touch this one after editing a kernel that it calls.
"""

import numpy as np

from auditkit.sdk import Bools, Floats, Ints, kernel

from .lapack import solve_cholesky
from .support import VACANT, follow, vacate

DAMPING = 1e-10
"""The least shift of the factor's diagonal, as a share of the Gram matrix's largest entry."""
ROUNDING = 1e-14
"""A change in the objective that is only rounding, as a share of the outcome's scatter."""
MOST_STALLS = 8
"""After this many rounds without progress, the tolerance is beyond reach."""


@kernel
def sweep(gram: Floats, w: Floats, slope: Floats, l1: float, l2: float) -> int:
    """One pass of coordinate descent; returns the size of the support."""
    used = 0
    for j in range(len(w)):
        pull = slope[j] + gram[j, j] * w[j]
        new = 0.0
        if abs(pull) > l1:
            new = (pull - l1 if pull > 0.0 else pull + l1) / (gram[j, j] + l2)
            used += 1
        step = new - w[j]
        if step != 0.0:
            w[j] = new
            for k in range(len(w)):
                slope[k] -= step * gram[j, k]
    return used


@kernel
def refresh(gram: Floats, xty: Floats, w: Floats, slope: Floats) -> None:
    """Recompute `slope` from the coefficients, which clears accumulated rounding."""
    for k in range(len(w)):
        slope[k] = xty[k]
    for j in range(len(w)):
        step = w[j]
        if step != 0.0:
            for k in range(len(w)):
                slope[k] -= step * gram[j, k]


@kernel
def assess(
    xty: Floats, yty: float, w: Floats, slope: Floats, l1: float, l2: float
) -> tuple[float, float]:
    """The objective, and scikit-learn's duality gap."""
    explained = overlap = length = squares = steepest = 0.0
    for j in range(len(w)):
        explained += xty[j] * w[j]
        overlap += slope[j] * w[j]
        length += abs(w[j])
        squares += w[j] * w[j]
        if abs(slope[j] - l2 * w[j]) > steepest:
            steepest = abs(slope[j] - l2 * w[j])
    smooth = 0.5 * (yty - explained - overlap + l2 * squares)
    scale = l1 / steepest if steepest > l1 else 1.0
    objective = smooth + l1 * length
    return objective, objective + scale * scale * smooth - scale * (yty - explained)


@kernel
def newton(upper: Floats, members: Ints, size: int, pull: Floats, w: Floats, leap: float) -> None:
    """Move `w` to the optimum on its support with signs held, dropping features that cross zero.

    Each step goes to the first crossing, which is always downhill, and then the share `leap` of
    the rest of the way, which drops more features at once but may go uphill.
    """
    goal = np.empty(size)
    while True:
        for i in range(size):
            goal[i] = 0.0 if members[i] == VACANT else pull[members[i]]
        solve_cholesky(upper, size, goal)
        reach, first = 1.0, VACANT
        for i in range(size):
            j = members[i]
            if j != VACANT and goal[i] * w[j] <= 0.0 and w[j] / (w[j] - goal[i]) <= reach:
                reach, first = w[j] / (w[j] - goal[i]), i
        reach += leap * (1.0 - reach)
        for i in range(size - 1, -1, -1):
            j = members[i]
            if j != VACANT:
                new = w[j] + reach * (goal[i] - w[j])
                if i == first or new * w[j] <= 0.0:
                    new = 0.0
                    vacate(upper, members, size, i)
                w[j] = new
        if first == VACANT:
            return


@kernel
def solve_path(
    gram: Floats,
    xty: Floats,
    yty: float,
    rows: int,
    l1s: Floats,
    l2s: Floats,
    tol: float,
    max_iter: int,
    solutions: Floats,
    converged: Bools,
) -> int:
    """Fill `solutions` and `converged`; returns the last fit's number of sweeps.

    Row 0 of `solutions` holds the start, and each fit starts the next.
    """
    p = len(xty)
    room = p + p // 4 + 8
    upper, members = np.empty((room, room)), np.empty(room, np.intp)
    w, slope, pull, trial, tilt = np.empty(p), np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    floor = 0.0
    for j in range(p):
        w[j] = solutions[0, j]
        if DAMPING * gram[j, j] > floor:
            floor = DAMPING * gram[j, j]
    refresh(gram, xty, w, slope)
    for k in range(len(l1s)):
        l1, l2 = l1s[k], l2s[k]
        # Where l2 is too small to mend a singular support, the rest pulls towards the last point.
        shift = l2 if l2 > floor else floor
        # A literal 0 would have numba compile the callees twice.
        size: int = np.intp(0)  # type: ignore[assignment]
        trust, best, stalls = 1.0, np.inf, 0
        for sweeps in range(1, max_iter + 1):
            used = sweep(gram, w, slope, l1, l2)
            objective, gap = assess(xty, yty, w, slope, l1, l2)
            stalls, best = (0, objective) if objective < best else (stalls + 1, best)
            if gap <= tol * yty or stalls > MOST_STALLS:
                break
            # Sweeps get a budget in step with the cost of factoring. A support that nears the
            # number of rows is close to singular: it gets more sweeps, and shorter leaps.
            crowding = used / rows if used < rows else 1.0
            if not stalls and sweeps < (3 + used * used / (40 * p)) * (1 + crowding * crowding):
                continue
            size = follow(upper, members, size, gram, shift, w)
            if size == 0:
                continue
            for j in range(p):
                trial[j] = w[j]
                pull[j] = xty[j] - (l1 if w[j] > 0.0 else -l1) + (shift - l2) * w[j]
            leap = 1 - 1.2 * crowding * crowding if crowding < 0.88 else 0.07
            newton(upper, members, size, pull, trial, trust * leap)
            refresh(gram, xty, trial, tilt)
            reached, trial_gap = assess(xty, yty, trial, tilt, l1, l2)
            if reached <= objective + ROUNDING * yty:
                w, trial, slope, tilt, gap = trial, w, tilt, slope, trial_gap
                if gap <= tol * yty:
                    break
            else:
                trust *= 0.1
        converged[k] = gap <= tol * yty
        for j in range(p):
            solutions[k, j] = w[j]
    return sweeps
