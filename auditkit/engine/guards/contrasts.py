"""Weighted sums of samples that are far nearer zero than chance allows, as centring leaves them.

Matrices here have a row for each patient and NaN in their gaps. Contrasts are orthonormal columns.
"""

from collections.abc import Sequence

import numpy as np

from auditkit.contracts.base import Bools, Floats
from auditkit.data.likeness import z_scores
from auditkit.stats.comparison import LIFT

VANISHES = 1e-3  # of the usual variance
_QUIET, _CHANCE = 0.6, 0.01  # centring on medians leaves 0.4 to 0.57 of the variance
_SHUFFLES = 200
_MANY, _STANDS = 8, 2.0  # contrasts that surely leak, and standard errors that must then be left
_FEWEST_LEFT = 3  # degrees of freedom

Test = tuple[Bools, Floats]
"""The rows that one fitted model was tested on, and its predictions for them."""


def are_quiet(values: Floats, contrasts: Floats, below: float = _QUIET) -> bool:
    from scipy.special import chdtr

    scaled = z_scores(values)
    counted = np.isfinite(values) & scaled.any(axis=0)
    if (expected := np.square(contrasts).sum(axis=1) @ counted.sum(axis=1)) < VANISHES:
        return False
    share = np.square(contrasts.T @ scaled).sum() / expected
    freedom = contrasts.shape[1] * _independent_columns(scaled)
    return bool(share < below and chdtr(freedom, share * freedom) < _CHANCE)


def were_centred(outcomes: Floats, contrasts: Floats) -> bool:
    """Centring on medians shows best in the signs, since each batch then has as many of each."""
    forms = outcomes, np.sign(outcomes)
    return any(
        are_quiet(one, contrasts) and _quieter_than_shuffled(one, contrasts) for one in forms
    )


def _quieter_than_shuffled(outcomes: Floats, contrasts: Floats) -> bool:
    """A few extreme IC50s hold most of the variance, so any contrast that misses them is quiet."""
    known = np.isfinite(outcomes).any(axis=1)
    scaled, along, random = z_scores(outcomes)[known], contrasts[known].T, np.random.default_rng(0)
    own = np.square(along @ scaled).sum()
    shuffled = (np.square(along @ random.permutation(scaled)).sum() for _ in range(_SHUFFLES))
    return sum(one <= own for one in shuffled) < _CHANCE * _SHUFFLES


def are_given_away(outcomes: Floats, contrasts: Floats, tested: Bools) -> bool:
    """Whether the tested outcomes run against their batches' other outcomes, as centred features
    do. Plates that differ in their outcomes do that once one cohort's sign is changed."""
    from scipy.special import ndtr

    others, own = z_scores(outcomes[~tested]), z_scores(outcomes[tested])
    mates = contrasts[tested] @ (contrasts[~tested].T @ others)
    if np.square(mates - mates.mean(axis=0)).mean() < VANISHES:  # no batch is on both sides
        return False
    cells = len(own) * _independent_columns(own)
    return bool(ndtr(np.mean(z_scores(mates) * own) * np.sqrt(cells)) < _CHANCE)


def lift_the_score(contrasts: Floats, outcomes: Floats, tests: Sequence[Test]) -> bool:
    """Whether the correlation falls once the contrasts are taken out of the tested rows or, if
    they are so many that a fall is hard to measure, whether too little of it is left."""
    lift, rest, left, straddled = 0.0, 0.0, 0, False
    for rows, predicted in tests:
        pair = [z_scores(one) for one in (predicted, outcomes[rows])]
        basis = basis_of(contrasts[rows] - contrasts[rows].mean(axis=0))
        within = [z_scores(one - basis @ (basis.T @ one)) for one in pair]
        lift += np.mean(pair[0] * pair[1] - within[0] * within[1]) * len(predicted)
        left += (freedom := len(predicted) - 1 - basis.shape[1])
        # Batches that are tested whole still add up to zero there, and leak nothing.
        straddled = straddled or not were_centred(outcomes[rows], basis)
        rest += np.mean(within[0] * within[1]) * freedom
    if not tests or left < _FEWEST_LEFT * len(tests):  # as in leave-one-out, which leaks the most
        return bool(tests)
    tested = np.array([rows for rows, _ in tests])
    columns = _independent_columns(z_scores(outcomes))
    if straddled and contrasts.shape[1] >= _MANY and rest * np.sqrt(columns / left) < _STANDS:
        return True
    return bool(lift / tested.sum() * np.sqrt(tested.any(axis=0).sum() * columns) > LIFT)


def rests_on(cause: Floats, predicted: Floats, outcomes: Floats) -> bool:
    """Whether the columns' mean correlation falls, and is lost, with `cause` held fixed."""
    cause = z_scores(np.where(known := np.isfinite(predicted + outcomes), cause, np.nan))
    pair = [z_scores(np.where(known, one, np.nan)) for one in (predicted, outcomes)]
    counts = known.sum(axis=0).clip(1)
    slopes = ((one * cause).sum(axis=0) / counts for one in pair)
    rest = [
        z_scores(np.where(known, one - by * cause, np.nan))
        for one, by in zip(pair, slopes, strict=True)
    ]
    errors = np.sqrt(_independent_columns(pair[1]) * counts.mean())
    whole, left = (errors * (x * y).sum() / counts.sum() for x, y in (pair, rest))
    return bool(whole - left > LIFT and left < _STANDS)


def basis_of(columns: Floats) -> Floats:
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > 0.05]


def _independent_columns(scaled: Floats) -> float:
    """How many unrelated columns would tell as much."""
    products, rows = scaled.T @ scaled, max(scaled.any(axis=1).sum(), 1)
    total, own = np.trace(products) ** 2, np.square(np.diag(products)).sum()
    beyond_chance = np.square(products).sum() - (total - own) / rows
    return float(max(total / max(beyond_chance, own, 1e-12), 1))
