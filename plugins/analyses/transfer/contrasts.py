"""Statistics that compare two sets of rows, column by column."""

import numpy as np

from auditkit.sdk import Floats, rounding

_TARGETS_AT_ONCE = 500


def mann_whitney(cases: Floats, controls: Floats) -> tuple[Floats, Floats]:
    """Each column's two-sided Mann-Whitney p and Cliff's delta (positive if cases are lower)."""
    from scipy.stats import mannwhitneyu

    result = mannwhitneyu(
        *np.split(rounding.tied(np.vstack([cases, controls])), [len(cases)]), axis=0
    )
    return result.pvalue, 1 - 2 * result.statistic / (len(cases) * len(controls))


def median_difference(
    cases: Floats, controls: Floats, resamples: int, seed: int
) -> tuple[Floats, Floats, Floats]:
    """Cases' medians minus controls', with 95% limits from resampling within each set.

    Drawing positions in a sorted column is the same as drawing its rows, and the middle
    positions of a draw then serve every column.
    """
    rng = np.random.default_rng(seed)
    sides = []
    for values in (cases, controls):
        size = len(values)
        drawn = np.sort(rng.integers(size, size=(resamples, size)), axis=1)
        sides.append((np.sort(values.T, axis=1), drawn[:, (size - 1) // 2], drawn[:, size // 2]))
    limits = []
    for start in range(0, cases.shape[1], _TARGETS_AT_ONCE):
        part = slice(start, start + _TARGETS_AT_ONCE)
        first, second = ((by[part, lower] + by[part, upper]) / 2 for by, lower, upper in sides)
        limits.append(np.percentile(first - second, [2.5, 97.5], axis=1))
    low, high = np.hstack(limits)
    return np.median(cases, axis=0) - np.median(controls, axis=0), low, high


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
