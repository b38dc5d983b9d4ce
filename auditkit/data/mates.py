"""Finds the samples that lie far closer to one other than to the rest, and says if chance would."""

from math import comb, log2

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Ints

Points = NDArray[np.floating]
"""Samples by features, without gaps."""

_CELLS_AT_ONCE = 1 << 20
_ROUNDING = 1e-6


def two_nearest(
    points: Points, among: Points, but: Ints | None = None
) -> tuple[Ints, Points, Points]:
    """Each point's nearest, the squared distance to it, and that to the next. `but` gives each
    point's own place in `among`. No distance is quite 0, so rounding cannot break a tie."""
    lengths, step = np.einsum("ij,ij->i", among, among), _CELLS_AT_ONCE // len(among) + 1
    closest, distances = np.empty(len(points), np.intp), np.empty((2, len(points)))
    for start in range(0, len(points), step):
        part = slice(start, start + step)
        away = -2 * points[part] @ among.T
        away += lengths
        each = np.arange(len(away))
        if but is not None:
            away[each, but[part]] = np.inf
        closest[part] = away.argmin(axis=1)
        distances[0, part] = away[each, closest[part]]
        away[each, closest[part]] = np.inf
        distances[1, part] = away.min(axis=1)
    own = np.einsum("ij,ij->i", points, points)
    first, second = np.maximum(distances + own, _ROUNDING * own + _ROUNDING**2)
    return closest, first, second


def mates(points: Points, others: Points, nearer: float) -> tuple[Ints, Ints]:
    """The pairs of which each is the other's nearest, at under `nearer` times the next squared
    distance."""
    closest, first, second = two_nearest(points, others)
    rows = np.flatnonzero(first < nearer * second)
    back, first, second = two_nearest(others[closest[rows]], points)
    rows = rows[(back == rows) & (first < nearer * second)]
    return rows, closest[rows]


def excess_bits(found: int, among: int, usual: int, controls: int) -> float:
    """Fisher's exact test that `found` of `among` is more than `usual` of `controls`: chance gives
    as many once in 2**bits times."""
    if found * controls <= usual * among:
        return 0.0
    total = found + usual
    ways = sum(
        comb(among, k) * comb(controls, total - k) for k in range(found, min(among, total) + 1)
    )
    return log2(comb(among + controls, total)) - log2(ways)
