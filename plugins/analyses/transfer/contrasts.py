"""Statistics that compare two sets of rows, column by column."""

import math

import numpy as np

from auditkit.sdk import Floats, Ints, rounding

from ..ranks import centred_ranks

UNPAIRED: Ints = np.empty((0, 2), np.intp)
_TARGETS_AT_ONCE = 500


def mann_whitney(cases: Floats, controls: Floats, pairs: Ints = UNPAIRED) -> tuple[Floats, Floats]:
    """Each column's two-sided Mann-Whitney p and Cliff's delta (positive if cases are lower).

    Each of the `pairs` is a row of `cases` and a row of `controls` from one donor.
    """
    from scipy.stats import mannwhitneyu

    values = rounding.tied(np.vstack([cases, controls]))
    result = mannwhitneyu(*np.split(values, [len(cases)]), axis=0)
    p = _paired_p(centred_ranks(values), len(cases), pairs) if len(pairs) else result.pvalue
    return p, 1 - 2 * result.statistic / (len(cases) * len(controls))


def _paired_p(ranks: Floats, cases: int, pairs: Ints) -> Floats:
    """Of the cases' rank sum, if labels are swapped within pairs and shuffled among other rows."""
    from scipy.special import ndtr

    rows = pairs + np.array([0, cases])
    halves = (ranks[rows[:, 0]] - ranks[rows[:, 1]]) / 2
    excess, variance = halves.sum(axis=0), np.square(halves).sum(axis=0)
    others, own = np.delete(ranks, rows.ravel(), axis=0), cases - len(pairs)
    if 0 < own < len(others):
        excess += (others[:own] - others.mean(axis=0)).sum(axis=0)
        variance += others.var(axis=0, ddof=1) * own * (1 - own / len(others))
    beyond = np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(np.where(variance > 0, variance, 1))
    # No arrangement of the labels is rarer than one in all of them.
    arrangements = len(pairs) * math.log(2) + math.log(math.comb(len(others), own))
    return np.maximum(2 * ndtr(-beyond), 2 * math.exp(-arrangements))


def median_difference(
    cases: Floats, controls: Floats, resamples: int, seed: int, pairs: Ints = UNPAIRED
) -> tuple[Floats, Floats, Floats]:
    """Cases' medians minus controls', with 95% limits from resampling within each set.

    Drawing positions in a sorted column is the same as drawing its rows, and the middle
    positions of a draw then serve every column. With `pairs`, the limits allow for the correlation
    of the two medians.
    """
    rng = np.random.default_rng(seed)
    sides = []
    for values in (cases, controls):
        size = len(values)
        drawn = np.sort(rng.integers(size, size=(resamples, size)), axis=1)
        sides.append((np.sort(values.T, axis=1), drawn[:, (size - 1) // 2], drawn[:, size // 2]))
    limits, spreads = [], []
    for start in range(0, cases.shape[1], _TARGETS_AT_ONCE):
        part = slice(start, start + _TARGETS_AT_ONCE)
        first, second = ((by[part, lower] + by[part, upper]) / 2 for by, lower, upper in sides)
        limits.append(np.percentile(first - second, [2.5, 97.5], axis=1))
        if len(pairs):
            spreads.append([first.std(axis=1), second.std(axis=1)])
    estimate, bounds = np.median(cases, axis=0) - np.median(controls, axis=0), np.hstack(limits)
    if len(pairs):
        own, other = np.hstack(spreads)
        shared = 2 * _median_correlation(cases, controls, pairs) * own * other
        variance = own**2 + other**2
        factor = np.sqrt(1 - shared / np.where(variance > 0, variance, 1))
        bounds = estimate + factor * (bounds - estimate)
    return estimate, bounds[0], bounds[1]


def _median_correlation(cases: Floats, controls: Floats, pairs: Ints) -> Floats:
    """Two medians correlate as far as donors fall on the same side of both.

    A standard error is taken off, so that pairs which agree by luck narrow no interval.
    """
    own, other = (
        np.sign(rounding.gap(values[rows], np.median(values, axis=0)))
        for values, rows in zip((cases, controls), pairs.T, strict=True)
    )
    agreeing = np.maximum((own * other).sum(axis=0) - math.sqrt(len(pairs)), -len(pairs))
    return agreeing / math.sqrt(len(cases) * len(controls))


def standardised_differences(first: Floats, second: Floats) -> Floats:
    """Each column's difference of means, divided by the root of its mean variance.

    A column needs two values on each side. One that is constant on both sides gives NaN.
    """
    varies = np.zeros(first.shape[1], dtype=bool)
    for values in (first, second):
        varies |= rounding.gap(np.nanmax(values, axis=0), np.nanmin(values, axis=0)) > 0
    variance = (np.nanvar(first, axis=0, ddof=1) + np.nanvar(second, axis=0, ddof=1)) / 2
    shift = np.nanmean(first, axis=0) - np.nanmean(second, axis=0)
    return shift / np.sqrt(np.where(varies, variance, np.nan))


def principal_components(values: Floats) -> tuple[Floats, Floats]:
    """Scores on the first two components of the standardised columns, and their variance shares."""
    from scipy.linalg import eigh

    scales = np.nanstd(values, axis=0)
    values = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.where(scales > 0, scales, 1))
    gram = values @ values.T
    roots, vectors = eigh(gram, subset_by_index=(len(gram) - 2, len(gram) - 1))
    roots, vectors = np.maximum(roots[::-1], 0), vectors[:, ::-1]
    # An eigenvector's sign is arbitrary; fixing it lets a replay compare the scores.
    leading = [rounding.order(-np.abs(vector))[0] for vector in vectors.T]
    vectors = vectors * np.sign(vectors[leading, [0, 1]])
    return vectors * np.sqrt(roots), roots / np.trace(gram)
