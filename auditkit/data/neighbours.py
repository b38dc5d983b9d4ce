"""Finds the rows that correlate closely, in memory that grows only with the number of rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats, Ints

LEAST_FEATURES = 20
SIMILARITY = 0.95
EXACT = 1 - 1e-9
MOST_PAIRS = 10**8
"""Up to this many pairs, every one is compared. Beyond it, rows are sorted into neighbourhoods."""
_NEIGHBOUR = 4
"""The neighbour to compare with. Nearer ones may be further copies."""
_NEARER = 0.2
_MOST_PARTNERS = 8
_SINGLE_PRECISION = 1e-3
_CELLS_AT_ONCE = 2**21
_SORTINGS, _PLANES, _WINDOW = 32, 32, 4
_PAIRS = pl.Schema({"row": pl.Int64, "other": pl.Int64, "similarity": pl.Float64})
_PLACE = pl.int_range(pl.len()) - pl.col("row").search_sorted(pl.col("row"), "left")
"""A pair's place among its row's, in pairs that are sorted by row."""


class Profiles:
    """Centred rows, correlated over the features that both have; 0 if those are too few."""

    def __init__(self, values: Floats, *, overwrite: bool = False) -> None:
        finite = np.isfinite(values)
        self.present = None if finite.all() else finite
        self.values = values = values if overwrite else values.copy()
        if self.present is not None:
            values[~finite] = 0
        length = np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
        values /= np.where(length > 0, length, 1)

    def __len__(self) -> int:
        return len(self.values)

    def against(self, rows: Ints, others: slice) -> Iterator[tuple[Ints, Floats]]:
        """A few of `rows` at a time, with their correlations with all of `others`."""
        v = self.values[others]
        if self.present is not None:
            squares, (v_has, v_kind) = v**2, _patterns(self.present[others])
        step = max(_CELLS_AT_ONCE // len(v), 16)
        for some in np.split(rows, range(step, len(rows), step)):
            u = self.values[some]
            alike = u @ v.T
            if self.present is not None:
                u_has, u_kind = _patterns(self.present[some])
                u_squares, v_squares = (u**2 @ v_has.T)[:, v_kind], (u_has @ squares.T)[u_kind]
                alike = _rescaled(alike, u_squares, v_squares, (u_has @ v_has.T)[u_kind][:, v_kind])
            yield some, alike

    def paired(self, rows: Ints, others: Ints) -> Floats:
        """The correlation of each of `rows` with the one of `others` in its place."""
        parts, step = [], max(_CELLS_AT_ONCE // self.values.shape[1], 1)
        for start in range(0, len(rows), step):
            i, j = rows[start : start + step], others[start : start + step]
            u, v = self.values[i], self.values[j]
            alike = _dots(u, v)
            if self.present is not None:
                both = (self.present[i] & self.present[j]).astype(float)
                alike = _rescaled(alike, _dots(u**2, both), _dots(v**2, both), both.sum(axis=1))
            parts.append(alike)
        return np.concatenate([np.empty(0), *parts])


def _patterns(present: Bools) -> tuple[Floats, Ints]:
    """The distinct patterns of gaps, which are mostly few, and the pattern of each row."""
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    as_one = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, kind = np.unique(as_one, return_index=True, return_inverse=True)
    return present[first].astype(float), kind


def _dots(u: np.ndarray, v: np.ndarray) -> Floats:
    return np.einsum("ij,ij->i", u, v)


def _rescaled(products: Floats, u_squares: Floats, v_squares: Floats, shared: Floats) -> Floats:
    return np.nan_to_num(products / np.sqrt(u_squares * v_squares)) * (shared >= LEAST_FEATURES)


def close_pairs(profiles: Profiles, rows: Ints, first_other: int) -> pl.DataFrame:
    """Pairs of one of `rows` and an `other` from `first_other` on, which correlate closely.

    A pair is identical, or else far nearer than the neighbours of either.
    """
    if len(rows) * (len(profiles) - first_other) <= MOST_PAIRS:
        pairs = _among_all(profiles, rows, first_other)
    else:
        pairs = _among_neighbours(profiles, first_other).filter(pl.col("row").is_in(rows))
    inexact = pairs.filter(pl.col("similarity") <= EXACT)
    reach = np.zeros(len(profiles))
    if len(unsure := np.union1d(inexact["row"], inexact["other"])):
        for some, alike in profiles.against(unsure, slice(None)):
            # The nearest of all is the profile itself.
            alike.partition(-1 - _NEIGHBOUR, axis=1)
            reach[some] = 1 - alike[:, -1 - _NEIGHBOUR]
    return _standing_out(pairs, reach)


def _standing_out(pairs: pl.DataFrame, reach: Floats) -> pl.DataFrame:
    """`reach` is each row's distance to the neighbour that it is compared with."""
    i, j, alike = (column.to_numpy() for column in pairs)
    return pairs.filter((alike > EXACT) | (1 - alike < _NEARER * np.minimum(reach[i], reach[j])))


def _among_all(profiles: Profiles, rows: Ints, first_other: int) -> pl.DataFrame:
    found = [_PAIRS.to_frame()]
    if profiles.present is None:
        rows = _with_a_partner(profiles, rows, first_other)
    for some, alike in profiles.against(rows, slice(first_other, None)):
        i, j = np.nonzero(alike >= SIMILARITY)
        pairs = pl.DataFrame([some[i], j + first_other, alike[i, j]], _PAIRS, orient="col")
        found.append(_nearest(pairs.filter(pl.col("row") != pl.col("other")), "other"))
    return pl.concat(found)


def _with_a_partner(profiles: Profiles, rows: Ints, first_other: int) -> Ints:
    """Those of `rows` that may have a close partner, by a quick product in single precision."""
    rough = profiles.values.astype(np.float32)
    step, kept = max(2 * _CELLS_AT_ONCE // (len(rough) - first_other), 16), []
    for some in np.split(rows, range(step, len(rows), step)):
        # numpy halves the work when both factors are one array.
        ours = rough if len(some) == len(rough) else rough[some]
        close = ours @ rough[first_other:].T >= SIMILARITY - _SINGLE_PRECISION
        kept.append(some[close.sum(axis=1) > (some >= first_other)])  # a row is close to itself
    return np.concatenate(kept)


def _nearest(pairs: pl.DataFrame, ties: str | pl.Expr) -> pl.DataFrame:
    """Each row's few nearest, so that a crowd of like rows does not give all its pairs."""
    ranked = pairs.sort("row", -pl.col("similarity").round(9), ties, maintain_order=True)
    return ranked.filter(_PLACE < _MOST_PARTNERS)


def _among_neighbours(profiles: Profiles, first_other: int) -> pl.DataFrame:
    """Sorts the rows by their sides of random planes, many times, and compares adjacent rows.

    Rows at a small angle lie on the same side of most planes, so they keep meeting.
    """
    count, random = len(profiles), np.random.RandomState(0)
    # Shuffled, so that a crowd of copies mixes with its copies in the other cohort.
    shuffled, places = random.permutation(count), np.arange(count, dtype=np.uint64)
    rough, found = profiles.values[shuffled].astype(np.float32), [_PAIRS.to_frame()]
    reach = np.full(count, (1 - SIMILARITY) / _NEARER)
    has_partner, ordered = np.zeros(count, dtype=bool), np.empty_like(rough)
    # Gaps lower the rough correlation, which takes them for zeros.
    slack = 1e-5 if profiles.present is None else 0.2
    same_side = (pl.col("row") < first_other) == (pl.col("other") < first_other)
    for sorting in range(1, _SORTINGS + 1):
        planes = random.standard_normal((rough.shape[1], _PLANES)).astype(np.float32)
        sides = np.packbits((rough @ planes > 0).ravel()).view(">u4").astype(np.uint64)
        order = np.sort(sides << np.uint64(32) | places).astype(np.uint32)
        rough.take(order, axis=0, out=ordered, mode="clip")
        rows = shuffled[order]
        # Only a row with a close partner needs to know its further neighbours.
        wanted = np.where(has_partner, 1 - reach, SIMILARITY)[rows]
        for gap in range(1, _WINDOW + 1):
            least = np.minimum(wanted[:-gap], wanted[gap:])
            near = np.flatnonzero(_dots(ordered[:-gap], ordered[gap:]) > least - slack)
            alike = profiles.paired(rows[near], rows[near + gap])
            near, alike = near[alike >= least[near]], alike[alike >= least[near]]
            i, j = rows[near], rows[near + gap]
            i, j, alike = np.r_[i, j], np.r_[j, i], np.r_[alike, alike]
            has_partner[i[alike >= SIMILARITY]] = True
            found.append(pl.DataFrame([i, j, alike], _PAIRS, orient="col"))
        if sorting in (1, _SORTINGS) or sum(map(len, found[1:])) > count:
            met = pl.concat(found).unique(["row", "other"], maintain_order=True)
            found = [_nearest(met, same_side)]
            far = found[0].filter(_PLACE == _NEIGHBOUR - 1)
            np.minimum.at(reach, far["row"].to_numpy(), 1 - far["similarity"].to_numpy())
    pairs = found[0].filter(pl.col("similarity") >= SIMILARITY, pl.col("other") >= first_other)
    # A missed neighbour only makes `reach` longer, so no pair that stands out is lost here.
    return _standing_out(pairs, reach * (1 + 1e-6))
