"""The statistics of a synthesis: every matrix is cohorts by targets, with NaN for a gap."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from auditkit.sdk import Floats, Interval, Ints, Layer, derive_seed, kernel, rounding

from ..ranks import centred_ranks

Z_95 = 1.959963984540054
_BATCH_CELLS = 2_000_000
_MOST_FOR_EXACT_P = 8


@dataclass(frozen=True)
class Pooled:
    """Pooled correlations, one for each target, with 95% limits and a two-sided p-value."""

    estimate: Floats
    low: Floats
    high: Floats
    p: Floats


def fisher_z(correlation: Floats) -> Floats:
    """Fisher's z of a correlation, kept finite for the perfect one that a resample can give."""
    return np.arctanh(np.clip(correlation, -0.999999, 0.999999))


def z_errors(low: Floats, high: Floats) -> Floats:
    """Standard errors on the z scale from 95% limits; NaN where the interval has no width."""
    errors = (fisher_z(high) - fisher_z(low)) / (2 * Z_95)
    return np.where(errors > 0, errors, np.nan)


def pool(correlations: Floats, errors: Floats) -> tuple[Pooled, Pooled, Floats]:
    """Pool each target over cohorts: fixed effect, DerSimonian-Laird random effects and I².

    A target that fewer than two cohorts can score gets NaN.
    """
    usable = np.isfinite(correlations + errors)
    cohorts = usable.sum(axis=0)
    z = np.where(usable, fisher_z(correlations), 0.0)
    variances = np.where(usable, errors**2, np.inf)
    variances[:, cohorts < 2] = np.nan
    weights = 1 / variances
    total = weights.sum(axis=0)
    q = (weights * (z - (weights * z).sum(axis=0) / total) ** 2).sum(axis=0)
    excess = np.maximum(q - (cohorts - 1), 0)
    between = excess / (total - (weights**2).sum(axis=0) / total)
    i_squared = excess / np.maximum(q, 1)
    return _weighted(z, weights), _weighted(z, 1 / (variances + between)), i_squared


def _weighted(z: Floats, weights: Floats) -> Pooled:
    from scipy.special import ndtr

    total = weights.sum(axis=0)
    mean, error = (weights * z).sum(axis=0) / total, total**-0.5
    limits = np.tanh(mean - Z_95 * error), np.tanh(mean + Z_95 * error)
    return Pooled(np.tanh(mean), *limits, 2 * ndtr(-np.abs(mean) / error))


def sign_test(positive: int, targets: int, chance: float) -> float:
    """The one-sided exact binomial p-value of at least `positive` successes."""
    from scipy.special import bdtrc

    return float(bdtrc(positive - 1, targets, chance))


def agreement(first: Floats, second: Floats) -> tuple[int, float, float]:
    """The number of pairs, Spearman's correlation between two vectors and its two-sided p."""
    from scipy.special import betainc

    both = np.isfinite(first + second)
    first, second = rounding.tied(first[both]), rounding.tied(second[both])
    if len(first) < 3 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return len(first), np.nan, np.nan
    own, other = centred_ranks(first), centred_ranks(second)
    correlation = np.clip(own @ other / np.sqrt((own @ own) * (other @ other)), -1, 1)
    p = betainc((len(first) - 2) / 2, 0.5, 1 - correlation**2)  # the tails of Student's t
    if len(first) <= _MOST_FOR_EXACT_P:  # Student's t would give three pairs in order a p of 0
        p = np.mean(np.abs(np.array(list(permutations(other))) @ own) >= abs(other @ own))
    return len(first), float(correlation), float(p)


def target_resamples(layers: Sequence[Layer], resamples: int) -> int | None:
    """`resamples` if every layer asks for percentile intervals, and otherwise None."""
    return resamples if all(one.resampling.intervals == "percentile" for one in layers) else None


def target_mean(values: Floats, resamples: int | None, seed: int) -> Interval:
    """The mean over targets, with Student's 95% limits or, given `resamples`, percentiles."""
    from scipy.special import stdtrit

    values = values[np.isfinite(values)]
    if len(values) < 2:
        return Interval(float(values[0]))
    if resamples is None:
        reach = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
        return Interval(*(values.mean() + np.array([0, -reach, reach])).tolist())
    rng = np.random.default_rng(derive_seed(seed, "targets"))
    means = [
        values[rng.integers(len(values), size=(size, len(values)), dtype=np.int32)].mean(axis=1)
        for size in _batches(resamples, len(values))
    ]
    low, high = np.percentile(np.concatenate(means), [2.5, 97.5])
    return Interval(float(values.mean()), float(low), float(high))


def block_permutation(
    ranks: Sequence[tuple[Floats, Floats]], permutations: int, seed: int
) -> tuple[int, float]:
    """How many targets are positive in every cohort, and the plus-one p-value of that count.

    Each cohort gives its centred outcome and prediction ranks, donors by targets, 0 in a gap.
    A donor's outcomes move as one block, which keeps the dependence between targets.
    """
    rng = np.random.default_rng(seed)
    pairs = [(np.ascontiguousarray(y), np.ascontiguousarray(x)) for y, x in ranks]
    count = int(np.all([(y * x).sum(axis=0) > 0 for y, x in pairs], axis=0).sum())
    as_many = 0
    for size in _batches(permutations, max(max(y.shape) for y, _ in pairs)):
        positive = np.ones((size, pairs[0][0].shape[1]), dtype=bool)
        for y, x in pairs:
            positive &= _permuted_products(y, x, _orders(rng, len(y), size)) > 0
        as_many += int((positive.sum(axis=1) >= count).sum())
    return count, (1 + as_many) / (1 + permutations)


def agreement_permutation(
    ranks: Sequence[tuple[Floats, Floats]], correlation: float, permutations: int, seed: int
) -> float:
    """The two-sided plus-one p-value of two cohorts' agreement, from ranks as in the test above.

    Related targets are lucky or unlucky together, so a few such families can agree by chance.
    """
    rng, as_large = np.random.default_rng(seed), 0
    pairs = [(np.ascontiguousarray(y), np.ascontiguousarray(x)) for y, x in ranks]
    sizes = [np.sqrt((y * y).sum(axis=0) * (x * x).sum(axis=0)).clip(1) for y, x in pairs]
    for count in _batches(permutations, max(max(y.shape) for y, _ in pairs)):
        first, second = (
            centred_ranks((_permuted_products(y, x, _orders(rng, len(y), count)) / size).T)
            for (y, x), size in zip(pairs, sizes, strict=True)
        )
        spread = np.sqrt((first * first).sum(axis=0) * (second * second).sum(axis=0))
        lead = np.abs((first * second).sum(axis=0)) - abs(correlation) * spread
        as_large += int((lead >= -rounding.NOISE * spread).sum())
    return (1 + as_large) / (1 + permutations)


def _orders(rng: np.random.Generator, rows: int, count: int) -> Ints:
    return rng.permuted(np.tile(np.arange(rows), (count, 1)), axis=1)


@kernel
def _permuted_products(y: Floats, x: Floats, orders: Ints) -> Floats:
    sums = np.zeros((len(orders), y.shape[1]))
    for draw in range(len(orders)):
        for row in range(len(y)):
            moved = orders[draw, row]
            for target in range(y.shape[1]):
                sums[draw, target] += y[moved, target] * x[row, target]
    return sums


def _batches(total: int, width: int) -> list[int]:
    step = max(1, _BATCH_CELLS // width)
    return [min(step, total - start) for start in range(0, total, step)]


def tiers(correlations: Floats, pooled_q: Floats, cohort_q: Floats, fdr: float) -> list[str]:
    """Each target's tier of evidence.

    Tiers A and B are positive in every cohort that scores them, and tier C is the rest. Tier A
    also has a q-value under `fdr`, both when pooled and in at least one cohort.
    """
    positive = ~(correlations <= 0).any(axis=0)
    supported = (pooled_q < fdr) & (cohort_q < fdr).any(axis=0)
    return np.where(positive, np.where(supported, "A", "B"), "C").tolist()
