"""Finds, from the features alone, the contrasts along which they were centred.

Matrices and contrasts are as in `contrasts`.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.data.likeness import z_scores
from auditkit.engine.guards.contrasts import VANISHES, are_quiet, basis_of
from auditkit.stats.subsets import defined_mean

WIDE = 1.25  # features for each sample
_HUSHED = 0.85  # many features show even the centring of plates that are partly elsewhere
_FAINT = 0.7  # of the usual power of a wave
_NEAR, _FIRST_LOOK = 0.01, 32
_SUNKEN, _FEWEST_TO_RANK = 0.6, 8  # of the variance along the contrasts at the lower quartile
_CLUSTERED = 0.4  # contrasts for each sample that they involve
_CANCELS, _MISSES = 0.05, 5  # a share of the variance; samples that are tried for each batch found
_FEWEST_TO_CANCEL, _FEWEST_IN_A_RUN = 10, 5  # features


def between_batches(features: Floats, batch: Ints) -> Floats | None:
    """The contrasts between batches, if the features are quiet along them."""
    scaled, sizes = z_scores(features), np.bincount(batch)
    sums = np.array([np.bincount(batch, one) for one in scaled.T])
    by_chance = np.square(scaled).sum() * (len(sizes) - 1) / len(batch)
    if np.sum(np.square(sums) / sizes) > _HUSHED * by_chance:  # the usual case, settled cheaply
        return None
    contrasts = _contrasts_of(batch[:, None] == np.arange(len(sizes)))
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
    scaled = z_scores(features)
    own = scaled[present := scaled.any(axis=1)].astype(np.float32)
    products = (own @ own.T).astype(float)
    if not (total := np.trace(products)):
        return None
    # The last term fills the one contrast that z-scores always lose: the sum of all samples.
    products = products * len(own) / total + 1 / len(own)
    least, by_chance = VANISHES, 0
    if features.shape[1] < WIDE * len(own):  # so few features lose some contrasts in any case
        distinct = np.unique(own[:, own.any(axis=0)], axis=1).shape[1]
        least, by_chance = VANISHES / 100, max(len(own) - distinct, 0) + 2
    try:
        np.linalg.cholesky(products - least * np.eye(len(own)))
    except np.linalg.LinAlgError:
        variances, directions = np.linalg.eigh(products)
        if by_chance < (count := int((variances < least).sum())) <= len(own) / 2:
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
    scaled = z_scores(features).astype(np.float32)
    if (half := len(own := scaled[present := scaled.any(axis=1)]) // 2) < _FEWEST_TO_RANK:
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
    # A plate gives one contrast for all its samples. A tight cluster, such as a cohort on another
    # platform, gives nearly one for each, and so does a pair of sister lines.
    shares = np.square(contrasts).sum(axis=1)
    return contrasts if np.average(shares, weights=shares) < _CLUSTERED else None


def sets_that_cancel(features: Floats) -> Floats | None:
    """The contrasts of small sets of samples that add up to zero, among too few features for
    `vanishing`. Least squares without negative weights finds the rest of a sample's plate."""
    from scipy.optimize import nnls

    if (rows := _whitened(features)).shape[1] < _FEWEST_TO_CANCEL:
        return None
    plates, misses, left = list[Bools](), 0, np.isfinite(features).sum(axis=1) > 0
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
    return _between(plates)


def runs_that_cancel(features: Floats, orders: Sequence[Ints]) -> Iterator[Floats | None]:
    """For each order of the rows, the contrasts of batches that follow each other in it, however
    large. The running sum of the features comes back to zero at the end of each."""
    if (rows := _whitened(features)).shape[1] < _FEWEST_IN_A_RUN:
        return
    least = _CANCELS * np.square(rows).sum(axis=1).mean()
    for order in orders:
        ends = np.square(rows[order].cumsum(axis=0)).sum(axis=1) < least
        run = np.empty(len(order), np.intp)
        run[order] = ends.cumsum() - ends
        yield _between([run == one for one in np.flatnonzero(np.bincount(run) > 1)])


def slow_waves(features: Floats, order: Ints) -> Floats | None:
    """The slowest waves along the rows in this order, if the features lack them, as they do once a
    running median or a fitted drift was subtracted.

    They are set against the middle frequencies, since cases and controls that alternate fill the
    fastest.
    """
    from scipy.fft import dct, idct

    scaled, half = z_scores(features)[order], len(order) // 2
    power = np.square(dct(scaled, axis=0, norm="ortho")).sum(axis=1)
    if half < _FEWEST_TO_RANK or not (usual := np.median(power[half // 2 : half + half // 2])):
        return None
    if not (count := int(np.argmax(np.r_[0, np.cumsum(_FAINT * usual - power[1:half])]))):
        return None
    waves = np.empty((len(order), count))
    waves[order] = idct(np.eye(len(order), count, k=-1), axis=0, norm="ortho")
    return waves if are_quiet(features, waves) else None


def _whitened(features: Floats) -> Floats:
    """Uncorrelated columns, so that genes that go together cancel no more easily than one does."""
    directions, sizes, _ = np.linalg.svd(z_scores(features), full_matrices=False)
    return directions[:, : min(int((sizes > _NEAR * sizes[0]).sum()), len(features) // 2)]


def _between(plates: Sequence[Bools]) -> Floats | None:
    return _contrasts_of(np.array(plates).T) if len(plates) > 2 else None


def _contrasts_of(members: Bools) -> Floats:
    """From a column for each batch, which marks its samples."""
    return basis_of(members - members.mean(axis=0))
