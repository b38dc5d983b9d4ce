"""Weighted sums of samples that are far nearer zero than chance allows, as centring leaves them.

Matrices here have a row for each patient and NaN in their gaps. Contrasts are orthonormal columns.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.stats.comparison import LIFT
from auditkit.stats.subsets import defined_mean

_VANISHES = 1e-3  # of the usual variance
_SUNKEN = 0.6  # of the variance along the contrasts at the lower quartile
_CANCELS, _FEWEST_TO_CANCEL, _MISSES = 0.05, 10, 5  # a share of the variance; features; samples
_NEAR, _FIRST_LOOK = 0.01, 32
_QUIET, _CHANCE = 0.6, 0.01  # centring on medians leaves 0.4 to 0.57 of the variance
_SHUFFLES = 200
_HUSHED = 0.85  # many features show even the centring of plates that are partly elsewhere
_MANY, _STANDS = 8, 2.0  # contrasts that surely leak, and standard errors that must then be left
_FEWEST_LEFT = 3  # degrees of freedom

Test = tuple[Bools, Floats]
"""The rows that one fitted model was tested on, and its predictions for them."""


def between_batches(features: Floats, batch: Ints) -> Floats | None:
    """The contrasts between batches, if the features are quiet along them."""
    scaled, sizes = _scaled(features), np.bincount(batch)
    sums = np.array([np.bincount(batch, one) for one in scaled.T])
    by_chance = np.square(scaled).sum() * (len(sizes) - 1) / len(batch)
    if np.sum(np.square(sums) / sizes) > _HUSHED * by_chance:  # the usual case, settled cheaply
        return None
    members = (batch[:, None] == np.arange(len(sizes))).astype(float)
    contrasts = _basis(members - members.mean(axis=0))
    return contrasts if are_quiet(features, contrasts, _HUSHED) else None


def as_centred(features: Floats) -> Iterator[Floats]:
    """The forms in which each batch could have the same mean: as given, as signs if it was centred
    on its median, and as ratios if they are the logs of ratios to its mean."""
    yield features
    signs = np.sign(features)
    if np.abs(defined_mean(signs)).mean() < _NEAR:
        yield signs
    for base in (2, math.e, 10):
        ratios = base ** features[:, :_FIRST_LOOK].clip(max=100)
        if np.abs(defined_mean(ratios) - 1).mean() < _NEAR:
            yield base ** features.clip(max=100)


def vanishing(features: Floats) -> Floats | None:
    """The contrasts of which nothing is left in any feature, unless they are over half of all."""
    scaled = _scaled(features)
    own = scaled[present := scaled.any(axis=1)].astype(np.float32)
    products = (own @ own.T).astype(float)
    if not (total := np.trace(products)):
        return None
    # The last term fills the one contrast that z-scores always lose: the sum of all samples.
    products = products * len(own) / total + 1 / len(own)
    try:
        np.linalg.cholesky(products - _VANISHES * np.eye(len(own)))
    except np.linalg.LinAlgError:
        variances, directions = np.linalg.eigh(products)
        if 0 < (count := int((variances < _VANISHES).sum())) <= len(own) / 2:
            contrasts = np.zeros((len(features), count))
            contrasts[present] = directions[:, :count]
            return contrasts
    return None


def sunken(features: Floats) -> Floats | None:
    """The contrasts of which far less is left than of any others, as after centring that was
    followed by blanks, clipping or the loss of some samples.

    Half the features suggest them and the other half measures them, since the smallest of many
    variances is small by chance too.
    """
    scaled = _scaled(features).astype(np.float32)
    if (half := len(own := scaled[present := scaled.any(axis=1)]) // 2) < _MANY:
        return None
    lengths = np.linalg.norm(own, axis=1)[:, None]
    first, second = (one @ one.T for one in (own[:, ::2] / lengths, own[:, 1::2] / lengths))
    whole = lengths @ lengths.T / np.square(lengths).sum()  # as in `vanishing`
    lowest = np.linalg.eigh(first + whole)[1][:, :half]
    variances = np.sum(lowest * ((second + whole) @ lowest), axis=0)
    if not (count := np.sum(variances < _SUNKEN * np.median(variances))):
        return None
    directions = np.linalg.eigh(first + second + whole)[1][:, :count]
    contrasts = np.zeros((len(features), count))
    contrasts[present] = np.linalg.qr(directions / lengths)[0]
    return contrasts


def sets_that_cancel(features: Floats) -> Floats | None:
    """The contrasts of small sets of samples that add up to zero, among too few features for
    `vanishing`. Least squares without negative weights finds the rest of a sample's plate."""
    from scipy.optimize import nnls

    scaled = _scaled(features)
    directions, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    rows = directions[:, : min(int((sizes > _NEAR * sizes[0]).sum()), len(scaled) // 2)]
    if rows.shape[1] < _FEWEST_TO_CANCEL:
        return None
    plates, misses = list[Bools](), 0
    left = scaled.any(axis=1)
    for row in np.random.default_rng(0).permutation(len(rows)):
        if not left[row] or misses >= _MISSES * (1 + len(plates)):
            continue
        left[row], plate = False, np.arange(len(rows)) == row
        if left.any():
            plate[left] = nnls(rows[left].T, -rows[row], maxiter=100 * len(rows))[0] > 0.5
        if np.square(rows[plate].sum(axis=0)).sum() < _CANCELS * np.square(rows[plate]).sum():
            plates.append(plate)
            left &= ~plate
        else:
            left[row], misses = True, misses + 1
    members = np.array(plates, float).T
    return _basis(members - members.mean(axis=0)) if len(plates) > 2 else None


def are_quiet(values: Floats, contrasts: Floats, below: float = _QUIET) -> bool:
    from scipy.special import chdtr

    scaled = _scaled(values)
    counted = np.isfinite(values) & scaled.any(axis=0)
    if (expected := np.square(contrasts).sum(axis=1) @ counted.sum(axis=1)) < _VANISHES:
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
    scaled, along, random = _scaled(outcomes)[known], contrasts[known].T, np.random.default_rng(0)
    own = np.square(along @ scaled).sum()
    shuffled = (np.square(along @ random.permutation(scaled)).sum() for _ in range(_SHUFFLES))
    return sum(one <= own for one in shuffled) < _CHANCE * _SHUFFLES


def lift_the_score(contrasts: Floats, outcomes: Floats, tests: Sequence[Test]) -> bool:
    """Whether the correlation falls once the contrasts are taken out of the tested rows or, if
    they are so many that a fall is hard to measure, whether too little of it is left."""
    lift, rest, left, straddled = 0.0, 0.0, 0, False
    for rows, predicted in tests:
        pair = [_scaled(one) for one in (predicted, outcomes[rows])]
        basis = _basis(contrasts[rows] - contrasts[rows].mean(axis=0))
        within = [_scaled(one - basis @ (basis.T @ one)) for one in pair]
        lift += np.mean(pair[0] * pair[1] - within[0] * within[1]) * len(predicted)
        left += (freedom := len(predicted) - 1 - basis.shape[1])
        # Batches that are tested whole still add up to zero there, and leak nothing.
        straddled = straddled or not were_centred(outcomes[rows], basis)
        rest += np.mean(within[0] * within[1]) * freedom
    if not tests or left < _FEWEST_LEFT * len(tests):  # as in leave-one-out, which leaks the most
        return bool(tests)
    tested = np.array([rows for rows, _ in tests])
    columns = _independent_columns(_scaled(outcomes))
    if straddled and contrasts.shape[1] >= _MANY and rest * np.sqrt(columns / left) < _STANDS:
        return True
    return bool(lift / tested.sum() * np.sqrt(tested.any(axis=0).sum() * columns) > LIFT)


def _scaled(values: Floats) -> Floats:
    """Z-scores, with 0 in each gap."""
    known = np.isfinite(values)
    count = known.sum(axis=0).clip(1)
    centred = np.where(known, values - values.sum(axis=0, where=known) / count, 0)
    spread = np.sqrt(np.square(centred).sum(axis=0) / count)
    return centred / np.where(spread > 1e-12, spread, np.inf)


def _basis(columns: Floats) -> Floats:
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > 0.05]


def _independent_columns(scaled: Floats) -> float:
    """How many unrelated columns would tell as much."""
    products, rows = scaled.T @ scaled, max(scaled.any(axis=1).sum(), 1)
    total, own = np.trace(products) ** 2, np.square(np.diag(products)).sum()
    beyond_chance = np.square(products).sum() - (total - own) / rows
    return float(max(total / max(beyond_chance, own, 1e-12), 1))
