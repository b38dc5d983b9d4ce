"""Whether two columns put samples in the same order, as a column and any rescaling of it do.

Percentages, logs, ranks, rounding and a cut into classes may tie two samples, but never swap them.
A second measurement swaps some. Matrices here are columns by samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Bools, Floats, Ints

Ranks = NDArray[Any]
"""1 for the lowest value of a column, 2 for the next, and so on; 0 for a gap."""

_CHUNK_CELLS = 1 << 20
_MOST_CLASSES = 10


@dataclass(frozen=True)
class Agreement:
    """For each pair of columns, on the samples that both measure."""

    correlation: Floats
    """Of the ranks. Its sign gives the direction in which the order is compared."""
    breaks: Ints
    """How often the second column steps against the order of the first."""
    bits: Floats
    """Shuffled values would agree so well once in 2**bits times, ties allowed for."""
    fewer_levels: Ints
    """The number of distinct values in the column that has fewer."""
    same_ties: Bools
    """True if both columns sort the samples into the same classes."""


def chunks(columns: int, length: int) -> Iterator[slice]:
    """Slices of `columns` that keep the working memory small."""
    step = _CHUNK_CELLS // max(length, 1) + 1
    return (slice(start, start + step) for start in range(0, columns, step))


def ranks_of(values: Floats) -> Ranks:
    ranks = np.empty(values.shape, np.int32)
    for part in chunks(*values.shape):
        chunk = np.ascontiguousarray(values[part])
        order = chunk.argsort(axis=1)
        ordered = np.take_along_axis(chunk, order, axis=1)
        dense = _starts_a_run(ordered).cumsum(axis=1, dtype=np.int32)
        np.put_along_axis(ranks[part], order, np.where(np.isnan(ordered), 0, dense), axis=1)
    return ranks


def without_fill(ranks: Ranks) -> Ranks:
    """With gaps in place of each column's commonest value, where it may stand for "missing".

    A column of a few classes is left as it is.
    """
    ranks = ranks.copy()
    for part in chunks(*ranks.shape):
        chunk, width = ranks[part], ranks.shape[1] + 1
        cells = chunk + width * np.arange(len(chunk))[:, None]
        counts = np.bincount(cells.ravel(), minlength=width * len(chunk)).reshape(-1, width)[:, 1:]
        filled = (counts.max(axis=1) > 1) & (chunk.max(axis=1) > _MOST_CLASSES)
        chunk[filled[:, None] & (chunk == counts.argmax(axis=1)[:, None] + 1)] = 0
    return ranks


def agreement(first: Ranks, second: Ranks) -> Agreement:
    """Compares each column of `first` with the one at the same place in `second`."""
    parts = [_agreement(first[part], second[part]) for part in chunks(*first.shape)]
    return Agreement(*map(np.concatenate, zip(*parts or [_agreement(first, second)], strict=True)))


def nearest(columns: Ranks, among: Ranks) -> Ints:
    """For each of `columns`, the one of `among` that correlates most with it, in either sign."""
    ours, theirs = unit_length(columns), unit_length(among).T
    found = np.zeros(len(ours), dtype=np.intp)
    for part in chunks(len(ours), len(among) // 4):
        product = ours[part] @ theirs
        found[part] = np.abs(product, out=product).argmax(axis=1)
    return found


def _agreement(first: Ranks, second: Ranks) -> tuple[Any, ...]:
    both = (first > 0) & (second > 0)
    first, second = (np.where(both, one, 0).astype(np.int64) for one in (first, second))
    correlation = (unit_length(first) * unit_length(second)).sum(axis=1)
    top = second.max(initial=0) + 1
    second = np.where(both & (correlation < 0)[:, None], top - second, second)
    pairs = np.sort(first * top + second, axis=1)
    measured = pairs > 0
    breaks = (np.diff(pairs % top, axis=1) < 0).sum(axis=1)
    # One table of counts has no break, and its chance is hypergeometric.
    (in_first, levels), (in_second, other_levels), (in_pairs, cells), (in_all, _) = (
        _ties(one, measured) for one in (pairs // top, np.sort(second, axis=1), pairs, measured)
    )
    bits = in_all + in_pairs - in_first - in_second - 2 * breaks * np.log2(first.shape[1] + 1)
    fewer = np.minimum(levels, other_levels)
    return correlation, breaks, bits, fewer, cells == fewer


def _ties(ordered: Ranks, measured: Bools) -> tuple[Floats, Ints]:
    """The log2 of the number of ways to reorder tied values, and the number of distinct values."""
    starts, place = _starts_a_run(ordered), np.arange(ordered.shape[1])
    within_run = place - np.maximum.accumulate(np.where(starts, place, 0), axis=1)
    logs = np.log2(place + 1.0)[within_run]
    return logs.sum(axis=1, where=measured), (starts & measured).sum(axis=1)


def _starts_a_run(ordered: NDArray[Any]) -> Bools:
    starts = np.ones(ordered.shape, dtype=bool)
    starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    return starts


def unit_length(ranks: Ranks) -> NDArray[np.float32]:
    """Centred and scaled, with 0 in each gap, so that a dot product is a correlation."""
    measured, values = ranks > 0, ranks.astype(np.float32)
    values -= values.sum(axis=1, keepdims=True) / measured.sum(axis=1, keepdims=True).clip(1)
    values *= measured
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-9)
