"""Forward selection of the few features that may carry a target, cross-validated by patient.

Each inner fold shortlists features by correlation and takes forward steps, on its own training
rows, so its error on the others is honest. The model is the mean of the folds' models.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from auditkit.sdk import Floats, Ints, kernel

from .patients import Outcomes

SHORTLIST = 100
MOST_STEPS = 20
PATIENCE = 2
"""Steps end once so many in a row have not improved the left-out predictions."""
LEAST_VARIANCE = 0.04
"""The share of a feature's variance that the rows of a target with gaps must hold. A slope from
rows in which it hardly varies would give wild predictions in all the others."""
_TARGETS_AT_ONCE = 256


@dataclass(frozen=True)
class Selection:
    coefficients: csr_array
    intercepts: Floats
    left_out: Floats
    """Targets by rows: the prediction of the fold that left the row out, less that fold's mean."""


def forward_selection(x: Floats, outcomes: Outcomes, most_folds: int) -> Selection:
    count = len(outcomes.values)
    folds = min(most_folds, len(outcomes.patients.sizes))
    fold, by_feature = outcomes.patients.codes % folds, np.empty(x.shape[::-1])
    for start in range(0, x.shape[1], 64):  # in strips, which stay in the processor's cache
        by_feature[start : start + 64] = x[:, start : start + 64].T
    trains = fold != np.arange(folds)[:, None]
    chosen = np.zeros((count, folds, MOST_STEPS), np.intp)
    weights, intercepts = np.zeros(chosen.shape), np.zeros((count, folds))
    left_out = np.zeros_like(outcomes.values)
    least_variances = no_limit = np.zeros(x.shape[1])
    if not outcomes.measured.all():
        least_variances = LEAST_VARIANCE * by_feature.var(axis=1)
    for at, listed in _shortlists(x, outcomes, fold, folds) if x.size else ():
        y, counts = outcomes.values[at], outcomes.counts[at]
        least = no_limit if outcomes.measured[at].all() else least_variances
        _step_forward(
            by_feature, least, y, counts, trains * counts, fold, listed,
            chosen[at], weights[at], intercepts[at], left_out[at],
        )  # fmt: skip
    taken = np.nonzero(weights)
    coefficients = csr_array(
        (weights[taken] / folds, (taken[0], chosen[taken])), (count, x.shape[1])
    )
    return Selection(coefficients, intercepts.mean(axis=1), left_out)


def _shortlists(
    x: Floats, outcomes: Outcomes, fold: Ints, folds: int
) -> Iterator[tuple[int, Ints]]:
    """Each target, with the features that are most correlated with it outside each fold.

    Sums over folds add up, so one pass over the rows serves them all.
    """
    width, learnable = x.shape[1], outcomes.learnable
    if width <= SHORTLIST:
        yield from ((at, np.tile(np.arange(width), (folds, 1))) for at in learnable.tolist())
        return
    roots, tested = np.sqrt(outcomes.weights), [fold == one for one in range(folds)]
    factors = roots[:, None] / np.sqrt(outcomes.weights.sum())
    features = [_whole_numbers(x[rows], factors[rows]) for rows in tested]
    sums = np.empty((folds, min(_TARGETS_AT_ONCE, len(learnable)), width), np.float32)
    for start in range(0, len(learnable), _TARGETS_AT_ONCE):
        targets = learnable[start : start + _TARGETS_AT_ONCE]
        y = outcomes.values[targets] * roots
        y = _whole_numbers(y, 1 / np.linalg.norm(y, axis=1, keepdims=True))
        for one, rows in enumerate(tested):
            np.matmul(y[:, rows], features[one], out=sums[one, : len(y)])
        listed = np.empty((len(targets), folds, SHORTLIST), np.intp)
        _list_highest(sums, listed, np.empty((4, width), np.int32))
        yield from zip(targets.tolist(), listed, strict=True)


def _whole_numbers(values: Floats, factors: Floats) -> Floats:
    """Vectors that `factors` bring to length 1, rounded so that single precision is exact.

    No sum of products can pass 2**24. So it is twice as quick as double precision, and yet the
    same on every processor and in every order of adding.
    """
    values *= 3500 * factors
    return np.rint(values, out=values).astype(np.float32)


@kernel
def _list_highest(sums: np.ndarray, listed: Ints, scratch: np.ndarray) -> None:
    """For each target and fold, the features with the largest sums over the other folds.

    They are in rising order, and a tie goes to the earlier.
    """
    totals, scores, peaks, places = scratch[0], scratch[1], scratch[2], scratch[3]
    width, lanes = len(totals), min(len(totals), 4 * SHORTLIST)
    for target in range(len(listed)):
        for j in range(width):
            totals[j] = 0
        for fold in range(len(sums)):
            own = sums[fold, target]
            for j in range(width):
                totals[j] += np.int32(own[j])
        for fold in range(len(sums)):
            own = sums[fold, target]
            for j in range(width):
                scores[j], peaks[j] = abs(np.int32(totals[j] - np.int32(own[j]))), 0
            # The peaks of a few hundred lanes give a bound that rules nearly all features out.
            for start in range(0, width, lanes):
                run = scores[start : start + lanes]
                for j in range(len(run)):
                    peaks[j] = max(peaks[j], run[j])
            bound, count = _last_listed(peaks[:lanes]), 0
            for j in range(width):
                if scores[j] >= bound:
                    peaks[count], places[count] = scores[j], j
                    count += 1
            cut, ties, filled = _last_listed(peaks[:count]), SHORTLIST, 0
            for j in range(count):
                ties -= peaks[j] > cut
            for j in range(count):
                ties -= peaks[j] == cut
                if peaks[j] > cut or (peaks[j] == cut and ties >= 0):
                    listed[target, fold, filled] = places[j]
                    filled += 1


@kernel
def _last_listed(scores: Ints) -> int:
    """The lowest score on the shortlist, bit by bit."""
    cut = 0
    for bit in range(24, -1, -1):
        trial, reach = cut + (1 << bit), 0
        for j in range(len(scores)):
            reach += scores[j] >= trial
        if reach >= SHORTLIST:
            cut = trial
    return cut


@kernel
def _step_forward(
    by_feature: Floats,
    least_variances: Floats,
    y: Floats,
    counts: Floats,
    training: Floats,
    fold: Ints,
    listed: Ints,
    chosen: Ints,
    weights: Floats,
    intercepts: Floats,
    left_out: Floats,
) -> None:
    """One target's steps in every fold, by Gram-Schmidt. Fills the last four arguments.

    `training` has each fold's weight for each row. `left_out` is kept from the step at which it
    correlates best with the outcomes.
    """
    (folds, width), rows = listed.shape, len(y)
    centres, scatter = np.empty((folds, width)), np.empty((folds, width))
    covariance, means, floor = np.empty((folds, width)), np.empty(folds), np.empty((folds, width))
    axes, overlaps = np.empty((folds, MOST_STEPS, rows)), np.empty((folds, MOST_STEPS, width))
    scaled, predicted, least_gain = np.empty(rows), np.empty(rows), np.empty(folds)
    for f in range(folds):
        own, total, level, spread = training[f], 1e-300, 0.0, 0.0
        for i in range(rows):
            total += own[i]
            level += own[i] * y[i]
            spread += own[i] * y[i] * y[i]
        means[f], least_gain[f] = level / total, 1e-12 * spread
        for i in range(rows):
            scaled[i], predicted[i] = own[i] * (y[i] - means[f]), 0.0
        for j in range(width):
            x, first, second, cross = by_feature[listed[f, j]], 0.0, 0.0, 0.0
            for i in range(rows):
                first += own[i] * x[i]
                second += own[i] * x[i] * x[i]
                cross += scaled[i] * x[i]
            centres[f, j], scatter[f, j] = first / total, second - first * first / total
            covariance[f, j], floor[f, j] = cross, 1e-6 * second
            if scatter[f, j] < least_variances[listed[f, j]] * total:
                floor[f, j] = np.inf
    best, steps = -np.inf, 0
    for step in range(min(MOST_STEPS, width)):
        if step - steps >= PATIENCE:
            break
        for f in range(folds):
            if step:  # take the last axis out of every candidate
                for i in range(rows):
                    scaled[i] = training[f, i] * axes[f, step - 1, i]
                for j in range(width):
                    x, overlap = by_feature[listed[f, j]], 0.0
                    for i in range(rows):
                        overlap += scaled[i] * x[i]
                    overlaps[f, step - 1, j] = overlap
                    scatter[f, j] -= overlap * overlap
                    covariance[f, j] -= overlap * weights[f, step - 1]
            pick, gain = 0, least_gain[f]
            length, slope = np.inf, 0.0  # with nothing left to gain, the axis is 0
            for j in range(width):
                squared = covariance[f, j] * covariance[f, j]
                if scatter[f, j] > floor[f, j] and squared > (1 + 1e-7) * gain * scatter[f, j]:
                    pick, gain, length = j, squared / scatter[f, j], np.sqrt(scatter[f, j])
                    slope = covariance[f, j] / length
            chosen[f, step], weights[f, step], overlaps[f, step, pick] = pick, slope, length
            axis, x = axes[f, step], by_feature[listed[f, pick]]
            for i in range(rows):
                axis[i] = (x[i] - centres[f, pick]) / length
            for earlier in range(step):
                share = overlaps[f, earlier, pick] / length
                for i in range(rows):
                    axis[i] -= share * axes[f, earlier, i]
        cross, square = 0.0, 1e-300
        for i in range(rows):
            predicted[i] += weights[fold[i], step] * axes[fold[i], step, i]
            cross += counts[i] * predicted[i] * (y[i] - means[fold[i]])
            square += counts[i] * predicted[i] * predicted[i]
        merit = cross / np.sqrt(square)
        if merit - 1e-7 * abs(merit) > best:
            best, steps = merit, step + 1
            for i in range(rows):
                left_out[i] = predicted[i]
    for f in range(folds):  # from slopes on the axes to coefficients on the features
        for step in range(MOST_STEPS - 1, -1, -1):
            pick = chosen[f, step]
            if step >= steps or weights[f, step] == 0:
                weights[f, step] = 0.0
                continue
            weights[f, step] /= overlaps[f, step, pick]
            for earlier in range(step):
                weights[f, earlier] -= overlaps[f, earlier, pick] * weights[f, step]
            chosen[f, step] = listed[f, pick]
            intercepts[f] -= weights[f, step] * centres[f, pick]
