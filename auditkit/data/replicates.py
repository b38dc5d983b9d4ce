"""Finds the clusters that several samples of one patient make, from the profiles alone.

Among points that are scattered in d dimensions, the log of the distance to neighbour k + 1 over
that to neighbour k is exponential, with mean 1 / (k d). After a patient's last other sample comes
a far wider gap, however many samples there are. Enough such gaps show how far apart one patient's
samples lie, and all samples that are so near are then linked.
"""

from collections.abc import Iterator
from itertools import compress, count

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.data.copies import copied_calls
from auditkit.data.likeness import (
    FEWEST_FEATURES,
    SURPRISE,
    are_calls,
    divergence,
    some_rows,
    weighted_calls,
    z_scores,
)
from auditkit.data.neighbours import LEAST_FEATURES

_FEWEST_ROWS, _PROBES, _MOST_REPLICATES = 12, 200, 128
_GAPS = (3, 5, 8)  # as multiples of the gap that scattered points leave
_MOST_DIMENSIONS, _BITS, _LEAST_SHARE = 60, 16, 0.1
_MORE_THAN_SUBTYPES = 8  # fewer clusters than this, if they are large, are taken for subtypes
_TIGHTER_THAN_SUBTYPES = 0.8  # unless many features correlate so well within them
_LARGE, _MOST_TIED, _AGREEMENT = 16, 0.25, 0.8
_BLUR = 0.3  # added to squared distances between calls, of which some agree exactly by chance
_CELLS_AT_ONCE, _ALL_PAIRS, _LEAF, _TREES = 2**22, 4096, 512, 24
_FEWEST_RUNS, _WINDOW, _UNEVEN, _SHARE_IN_RUNS = 5, 10, 5, 0.4
_NEARLY_ALL = 0.9


def replicates(values: Floats, lineage: Ints, fewest: int = FEWEST_FEATURES) -> Ints | None:
    """For each row, the first row of its cluster; None if the rows look unrelated.

    `lineage` is 0 where none is named. `fewest` is the least number of features to judge by.
    """
    if (first := _replicates(values, lineage, fewest)) is None:
        return copied_calls(values, lineage)
    # A patient may have several biopsies, each of which was measured several times.
    heads, place = np.unique(first, return_inverse=True)
    above = _replicates(values[heads], lineage[heads], fewest)
    return first if above is None else heads[above[place]]


def _replicates(values: Floats, lineage: Ints, fewest: int) -> Ints | None:
    if len(values) < _FEWEST_ROWS:
        return None
    for points, dimensions, least_shared, least_share in _views(values, fewest):
        rows = np.flatnonzero(points.any(axis=1))
        if len(rows) < _FEWEST_ROWS:
            continue
        points = points if len(rows) == len(points) else points[rows]
        lengths = np.linalg.norm(points, axis=1)
        if dimensions >= LEAST_FEATURES:
            points = (points / lengths[:, None]).astype(np.float32, copy=False)
        if found := _clusters(points, lineage[rows], dimensions, lengths, least_shared):
            first = np.arange(len(values))
            first[rows] = rows[_linked(points, *found)]
            if (np.bincount(first)[first] > 2).mean() >= least_share:
                return first
    return None


def _views(values: Floats, fewest: int) -> Iterator[tuple[Floats, int, float, float]]:
    """Points, their most dimensions, the dot product that two of one patient must reach, and the
    share of rows that must lie in clusters of three or more."""
    some = some_rows(values)
    calls = are_calls(some)
    if (~calls).sum() >= LEAST_FEATURES:
        points = values[:, ~calls].astype(np.float32)
        known = np.ma.masked_invalid(some[:, ~calls])
        points -= known.mean(axis=0).filled(0)
        points /= known.std(axis=0).filled(1)
        points[~np.isfinite(points)] = 0
        yield points.clip(-3, 3), points.shape[1], -np.inf, 0
    elif (
        len(few := [one for one in map(_unrounded, values.T[~calls], count()) if len(one)])
        >= fewest
    ):
        yield np.arcsinh(z_scores(np.column_stack(few))), len(few), -np.inf, 0
    if calls.sum() >= LEAST_FEATURES:
        strangers = 2 * np.log2(len(values))
        each = weighted_calls(values[:, calls])
        yield each, LEAST_FEATURES, strangers + SURPRISE, 0
        # Among few patients, one's own calls repeat each other as those of a deleted arm do.
        every = weighted_calls(values[:, calls], redundant=np.inf)
        if every.shape[1] > 1.5 * each.shape[1]:
            yield every, LEAST_FEATURES, strangers + SURPRISE, _NEARLY_ALL


def _unrounded(column: Floats, seed: int) -> Floats:
    """Tied values spread by lot towards the next ones, so that patients who merely share rounded
    values or gaps do not coincide. It is empty if one value, or none, is too common."""
    known = np.isfinite(column)
    levels, level, counts = np.unique(column[known], return_inverse=True, return_counts=True)
    if max(counts.max(initial=0), (~known).sum()) > _MOST_TIED * len(column):
        return np.empty(0)
    random = np.random.RandomState(seed)
    places = level + (counts[level] > 1) * random.uniform(-0.5, 0.5, len(level))
    ends = np.r_[2 * levels[0] - levels[1], levels, 2 * levels[-1] - levels[-2]]
    spread = np.empty(len(column))
    spread[known] = np.interp(places + 1, np.arange(len(ends)), ends)
    spread[~known] = random.choice(spread[known], (~known).sum())
    return spread


def _squared_distances(points: Floats, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
    lengths, step = np.einsum("ij,ij->i", points, points), _CELLS_AT_ONCE // len(points) + 1
    for some in np.split(rows, range(step, len(rows), step)):
        away = -2 * points[some] @ points.T
        away += lengths
        away += lengths[some, None]
        yield some, away


def _neighbours(points: Floats, rows: Ints, most: int) -> tuple[Ints, Floats]:
    """Each of `rows` and then its `most` nearest, with the logs of their distances."""
    found, logs = [], []
    for some, away in _squared_distances(points, rows):
        away[np.arange(len(some)), some] = -1
        near = np.argpartition(away, most, axis=1)[:, : most + 1]
        least = np.take_along_axis(away, near, axis=1)
        found.append(np.take_along_axis(near, least.argsort(axis=1, kind="stable"), axis=1))
        least = np.sort(least, axis=1)[:, 1:].clip(100 * np.finfo(points.dtype).eps)
        logs.append(np.log(least) / 2)
    return np.vstack(found), np.vstack(logs)


def _clusters(
    points: Floats, lineage: Ints, dimensions: int, lengths: Floats, least_shared: float
) -> tuple[list[Ints], float] | None:
    """The clusters around some rows, and the squared distance that parts them from the rest."""
    probes = np.sort(np.random.RandomState(0).permutation(len(points))[:_PROBES])
    most = min(_MOST_REPLICATES, len(points) // 3 + 1)
    near, logs = _neighbours(points, probes, most)
    shared = (1 - np.exp(2 * logs[:, 0]) / 2) * lengths[probes] * lengths[near[:, 1]]
    blur = _BLUR if least_shared > 0 else 0
    logs, others = np.log(np.exp(2 * logs) + blur) / 2, np.arange(1, most)
    gaps = np.diff(logs, axis=1) * others
    usual = np.maximum(np.median(gaps, axis=1), np.median(gaps)) / np.log(2)
    gaps /= usual.clip(1 / min(dimensions, _MOST_DIMENSIONS))[:, None]
    gaps -= 2 * np.log(others)  # each further place is another chance
    own = lineage[probes, None]
    of_lineage = 1 + np.cumsum(lineage[near[:, 1:-1]] == own, axis=1)
    gaps[(own > 0) & (2 * of_lineage > np.bincount(lineage)[own])] = 0
    gaps[shared < least_shared] = 0
    for least in _GAPS:
        at = np.flatnonzero((gaps > least).any(axis=1))
        if len(at) < max(_LEAST_SHARE, 2 * np.exp(-least)) * len(probes):
            continue
        # The first gap that is about as clear as any: a wider one may surround a subtype.
        clear = np.maximum(least, gaps[at].max(axis=1, keepdims=True).clip(max=60) / 3)
        last = (gaps[at] >= clear).argmax(axis=1)
        clusters = [near[row, : end + 2] for row, end in zip(at, last, strict=True)]
        closed = _are_closed(points, clusters, most)
        distinct = list({one.min(): one for one in compress(clusters, closed)}.values())
        if not distinct:
            continue
        sizes = [len(one) for one in distinct]
        inside, outside = (np.median(logs[at, last + step][closed]) for step in (0, 1))
        alike = 1 - np.exp(2 * np.median(logs[at, last // 2][closed])) / 2
        tight = dimensions >= LEAST_FEATURES and alike > _TIGHTER_THAN_SUBTYPES
        few = _like_subtypes(sizes) and not tight
        if not few and _beyond_chance(sizes, closed.sum(), len(probes), least):
            return distinct, float(np.exp(max(inside + outside, 2 * outside - 2)) - blur)
    return None


def _are_closed(points: Floats, clusters: list[Ints], most: int) -> Bools:
    """Whether each cluster's furthest member has the same neighbours."""
    theirs = _neighbours(points, np.array([one[-1] for one in clusters]), most)[0]
    shares = [
        np.isin(near[: len(one)], one).mean() for near, one in zip(theirs, clusters, strict=True)
    ]
    return np.array(shares) > _AGREEMENT


def _like_subtypes(sizes: list[int]) -> bool:
    if len(sizes) < min(_MORE_THAN_SUBTYPES, np.median(sizes)):
        return True
    # A few large subtypes must not make up the numbers for a few chance pairs.
    large = sum(size >= _LARGE for size in sizes)
    return bool(large) and max(large, len(sizes) - large) < _MORE_THAN_SUBTYPES


def _beyond_chance(sizes: list[int], in_clusters: int, probes: int, least: float) -> bool:
    trials, chance = probes - in_clusters + len(sizes), np.exp(-least)
    return (
        min(in_clusters, len(sizes) * np.median(sizes)) >= _LEAST_SHARE * probes
        and trials * divergence(len(sizes) / trials, chance) >= _BITS
    )


def _linked(points: Floats, clusters: list[Ints], reach: float) -> Ints:
    """The first row that each is linked to. The reach shrinks while it chains patients together."""
    largest = max(map(len, clusters))
    for _ in range(8):
        first = np.arange(len(points))
        for rows in _neighbourhoods(points):
            for some, away in _squared_distances(points[rows], np.arange(len(rows))):
                i, j = np.nonzero(away < reach)
                first = _joined(first, rows[some[i]], rows[j])
        sizes = np.bincount(first)
        if sizes.max() <= max(3 * largest, min(_MOST_REPLICATES, len(points) / 4)):
            break
        if len(points) > _ALL_PAIRS and np.sum(sizes[sizes > 3 * largest]) < len(points) / 10:
            break
        reach *= 0.8
    # Noisier patients lie beyond the reach. A cluster that already holds groups is a subtype.
    alone = np.bincount(first)[first] == 1
    for one in clusters:
        if alone[one].any() and len(np.unique(first[one][~alone[one]])) <= 1:
            first = _joined(first, one[:-1], one[1:])
    return first


def _joined(first: Ints, i: Ints, j: Ints) -> Ints:
    while (apart := first[i] != first[j]).any():
        i, j = i[apart], j[apart]
        np.minimum.at(first, np.maximum(first[i], first[j]), np.minimum(first[i], first[j]))
        while (first[first] != first).any():
            first = first[first]
    return first


def _neighbourhoods(points: Floats) -> Iterator[Ints]:
    """All the rows or, if they are very many, those on the same sides of random planes."""
    if len(points) <= _ALL_PAIRS:
        yield np.arange(len(points))
        return
    random, depth = np.random.RandomState(0), int(np.ceil(np.log2(len(points) / _LEAF)))
    for _ in range(_TREES):
        parts = [np.arange(len(points))]
        for side in (
            random.standard_normal((depth, points.shape[1])).astype(points.dtype) @ points.T
        ):
            parts = [half for one in parts for half in np.array_split(one[side[one].argsort()], 2)]
        yield from parts


def in_runs(column: Floats) -> Bools:
    """The values that recur although they are finely recorded, if many do.

    Rounded values recur too, but there the distinct ones are evenly spaced.
    """
    levels, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    steps = np.diff(np.unique(levels[np.isfinite(levels)].astype(np.float32)))
    if len(steps) < _FEWEST_RUNS or len(steps) + 1 < np.isfinite(levels).sum() * 0.99:
        return np.zeros(len(column), dtype=bool)
    windows = np.lib.stride_tricks.sliding_window_view(steps, min(_WINDOW, len(steps)))
    recurs = (counts > 1) & np.isfinite(levels)
    # Fractions such as 1/3 are spaced a little unevenly, but seldom do all of them recur.
    usual = (
        np.median(windows, axis=1) if recurs.mean() < _NEARLY_ALL else 1.25 * windows.mean(axis=1)
    )
    uneven = usual > _UNEVEN * windows.min(axis=1)
    fine = uneven[(np.arange(len(levels)) - _WINDOW // 2).clip(0, len(uneven) - 1)]
    runs = (fine & recurs).sum()
    enough = runs >= max(_FEWEST_RUNS, _SHARE_IN_RUNS * fine.sum(), recurs.sum() / 5)
    return recurs[level] & enough
