"""Recognises outcomes by their values alone, whatever the samples' ids, features and order.

A target's *marks* are a seven-bit checksum of each distinct value, from the lowest to the highest.
They are tied to no sample. They are kept only if the values are recorded so finely that, between
two neighbours, there is room for a value with any checksum, so they cannot be turned into values.
The exception is a value that a formula made from a coarser one, such as years from days: someone
who has the log's key and guesses the formula has fewer values to try.
"""

from collections.abc import Callable, Iterable
from math import lgamma, log

import numpy as np

from auditkit.contracts.base import Floats

_CHECKSUMS = 127
_FEWEST, _MOST = 12, 20_000
_BITS = 30  # unrelated values share so many marks in order less than once in 2**30
# Counts, days and ranks recur in any cohort, on any scale. They repeat, or are evenly spaced.
_MOST_REPEATED, _UNEVEN = 0.05, 8
_FEWEST_IN_A_SET, _FEWEST_LEVELS = 30, 16
_REGULAR = 0.25  # random values stray from a smooth curve by about four times as much
_PATIENCE = 50_000  # marks that are compared with one note in vain before the search ends


def marks_of(values: Floats) -> bytes:
    """A change of sign only reverses them."""
    levels = np.unique(values[np.isfinite(values)].astype(np.float32))
    return (np.abs(levels).view(np.uint32) % _CHECKSUMS).astype(np.uint8).tobytes()


def are_telling(values: Floats) -> bool:
    """Whether no other cohort would have these values, and their marks would not disclose them."""
    levels, counts = np.unique(values[np.isfinite(values)].astype(np.float32), return_counts=True)
    if not _FEWEST <= len(levels) <= _MOST or (counts > 1).sum() > 1 + _MOST_REPEATED * len(levels):
        return False
    gaps = np.diff(levels.astype(float))
    usual, precision = np.median(gaps), np.spacing(np.abs(levels))
    if usual < max(_UNEVEN * gaps.min(), _CHECKSUMS * np.median(precision)):
        return False
    too_few_decimals = int(np.ceil(np.log10(_CHECKSUMS / usual))) - 1
    rounded = levels.astype(float).round(too_few_decimals)
    return bool(np.mean(np.abs(rounded - levels) <= precision / 2) < 0.9)


def irregular_set(values: Floats) -> bytes:
    """All the values in order, whichever their sign; nothing for ranks or their normal scores.

    Coarse values have no marks, but two cohorts do not have the very same irregular set of them.
    """
    from scipy.special import ndtri

    ordered = np.sort(values[np.isfinite(values)].astype(np.float32))
    count, levels = len(ordered), np.unique(ordered)
    if count < _FEWEST_IN_A_SET or len(levels) < _FEWEST_LEVELS:
        return b""
    places = (np.arange(count) + 0.5) / count
    closest = max(np.corrcoef(ordered, one)[0, 1] for one in (places, ndtri(places)))
    rounding = float(np.diff(levels).min()) ** 2 / 8 / ordered.var(dtype=float)
    if 1 - closest**2 < _REGULAR / count + rounding:
        return b""
    return min((ordered + 0).tobytes(), (0 - ordered[::-1]).tobytes())


def recognised(pairs: Iterable[tuple[int, bytes]], marks: Callable[[int], bytes]) -> dict[int, int]:
    """For each target that has the noted marks beside it in `pairs`, how many values came back."""
    found: dict[int, int] = {}
    in_vain = 0
    for target, noted in pairs:
        if target in found:
            continue
        if count := _values_in_common(marks(target), noted):
            found[target], in_vain = count, 0
        elif (in_vain := in_vain + len(noted)) > _PATIENCE:
            break
    return found


def _values_in_common(new: bytes, old: bytes) -> int:
    """0 unless they are at least half of the shorter list, and far more than chance gives."""
    if not _FEWEST <= len(new) <= _MOST:
        return 0
    count = max(_longest_common(one, old) for one in (new, new[::-1]))
    ways = sum(
        lgamma(n + 1) - lgamma(count + 1) - lgamma(n - count + 1) for n in (len(new), len(old))
    )
    beyond_chance = count * log(_CHECKSUMS) - ways >= _BITS * log(2)
    return count if beyond_chance and count >= max(_FEWEST, min(len(new), len(old)) / 2) else 0


def _longest_common(first: bytes, second: bytes) -> int:
    """The length of the longest common subsequence, with a row of its table in one integer."""
    places = [0] * _CHECKSUMS
    for at, mark in enumerate(second):
        places[mark] |= 1 << at
    row = everywhere = (1 << len(second)) - 1
    for mark in first:
        matched = row & places[mark]
        row = ((row + matched) | (row - matched)) & everywhere
    return len(second) - row.bit_count()
