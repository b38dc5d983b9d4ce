"""Knows a feature under another name and scale, by the spacing of its values.

Over a few neighbouring values any smooth rescaling is nearly linear, so it keeps the ratios of
their gaps. A *stretch* is six neighbours, and its key is made of those ratios. Many stretches stay
whole when some samples come or go. A finely recorded value is a stretch by itself, which outlasts
any choice of samples but no rescaling. A match is only a suggestion, which `linking` then tests.
"""

from collections.abc import Iterator
from zlib import crc32

import numpy as np

from auditkit.contracts.base import Floats, Ints
from auditkit.engine.exposure.private import Array

STRETCH = np.dtype([("key", "<u4"), ("start", "<u4"), ("feature", "<u2"), ("length", "<u2")])
"""With a length of 0, the key is that of the feature's ties, from end to end."""
_LENGTH = 6
_STEP = 0.15  # of the log of a ratio
_KEPT, _VOTES, _FEWEST_TIES, _COARSE_DECIMALS = 64, 4, 4, 3
_MIXERS = np.array([2654435761, 2246822519, 3266489917, 668265263])


def stretches(values: Floats, *, all_of_them: bool) -> Array:
    """Those of each row of `values`, sorted by key. A note keeps some for each feature."""
    found = [np.zeros(0, STRETCH)]
    for feature, row in enumerate(values):
        levels, counts = np.unique(row[np.isfinite(row)], return_counts=True)
        for keys, starts, length in _keys(levels, counts) if len(levels) >= 2 * _LENGTH else ():
            some = np.argsort(keys)[: None if all_of_them else _KEPT]
            found.append(own := np.empty(len(some), STRETCH))
            own["key"], own["start"] = keys[some], starts[some]
            own["feature"], own["length"] = feature, length
    every = np.concatenate(found)
    _, first, count = np.unique(every["key"], return_index=True, return_counts=True)
    return every[first[count == 1]]


def _keys(levels: Floats, counts: Ints) -> Iterator[tuple[Ints, Ints, int]]:
    """The keys, starts and length of each kind of stretch."""
    ratios = np.rint(np.diff(np.log(np.diff(levels))) / _STEP).astype(np.int64)
    windows = np.lib.stride_tricks.sliding_window_view(ratios, _LENGTH - 2)
    # Evenly spaced values, such as counts or ranks, look alike in every feature.
    starts = np.flatnonzero((windows == 0).sum(axis=1) < 2)
    yield (windows[starts] @ _MIXERS) % 2**32, starts, _LENGTH
    single = levels.astype(np.float32)
    starts = np.flatnonzero(single != levels.round(_COARSE_DECIMALS).astype(np.float32))
    yield single[starts].view(np.uint32) * _MIXERS[0] % 2**32, starts, 1
    if (counts > 1).sum() >= _FEWEST_TIES:
        yield np.array([crc32(counts.tobytes())]), np.zeros(1, int), 0


def matches(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """The stretches that two lists share, in pairs."""
    if not len(ours):
        return ours, ours
    at = np.searchsorted(ours["key"], theirs["key"]).clip(max=len(ours) - 1)
    same = (ours["key"][at] == theirs["key"]) & (ours["length"][at] == theirs["length"])
    return ours[at[same]], theirs[same]


def features_alike(ours: Array, theirs: Array) -> tuple[Ints, Ints]:
    """The features that several `matches` agree on, in pairs."""
    pairs, of_pair = np.unique(
        ours["feature"].astype(np.int64) << 16 | theirs["feature"], return_inverse=True
    )
    votes = np.bincount(of_pair, np.where(ours["length"], 1, _VOTES))
    pairs = pairs[votes >= max(_VOTES, votes.max(initial=0) / 4)]
    return pairs >> 16, pairs & 0xFFFF


def samples_in(ranks: Array, own: Array) -> Ints:
    """The samples of a feature's `own` stretches, with -1 where several share a value."""
    levels, first, count = np.unique(ranks, return_index=True, return_counts=True)
    alone = np.r_[np.where(count == 1, first, -1)[levels > 0], -1]
    steps = np.arange(_LENGTH)
    places = (own["start"][:, None] + steps)[steps < own["length"][:, None]]
    return alone[places.clip(max=len(alone) - 1)]
