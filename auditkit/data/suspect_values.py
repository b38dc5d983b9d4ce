"""Finds numbers that are no measurements: codes for "missing" such as -999, and overflows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from auditkit.contracts.base import Bools, Floats
from auditkit.errors import InputError, listing

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_EITHER_SIGN = [*_NINES, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_EITHER_SIGN += [777, 888, 997, 998, 7777, 8888, 9997, 9998, 2**31 - 1]
_NEGATIVE = [9, 77, 88, 97, 98, 666, 1000, 10_000, 2**15, 2**31]
_CODES = np.array([*_EITHER_SIGN, *(-code for code in _EITHER_SIGN + _NEGATIVE)], dtype=float)
_AMID = (999, 9999, 99999, -99, -999, -9999)
_FEWEST_AMID, _BESIDE, _TIMES_BESIDE = 5, 10, 3
"""Within the range of the other values, one of these is a code if it occurs so often, and so many
times as often as all the values within `_BESIDE` of it."""
_FAR = 2
"""A code lies this many times the range of the other values beyond them."""
_OVERFLOW = 1e18
"""The square of anything larger is past single precision."""
_RUNAWAY, _TIMES_TYPICAL = 1e9, 1e6
"""An outcome past the first, and so many times its target's median, is a fit that ran away."""
_WIDE = 500
_CELLS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Suspect:
    """One cell that holds a code or an overflow."""

    sample: str
    label: str
    value: float
    is_code: bool

    def __str__(self) -> str:
        return f'{self.value:.12g} for "{self.label}" in "{self.sample}"'


@dataclass
class Inspection:
    """Searches a matrix before its replicates are merged, which would hide a code in a mean."""

    name: str
    """A block's name, or "outcomes"."""
    real: Sequence[float] = ()
    samples: frozenset[str] | None = None
    """The only samples to look at, so that locked rows play no part. None means all."""
    labels: frozenset[str] | None = None
    found: list[Suspect] = field(default_factory=list)

    def mended(
        self, values: Floats, samples: Sequence[str | None], labels: Sequence[str | None]
    ) -> Floats:
        """`values` with each code a gap, and each overflow at its column's furthest other value."""
        rows, columns = _among(samples, self.samples), _among(labels, self.labels)
        self.found = []
        if not len(rows) or not len(columns):
            return values
        low, high = _extremes(values, rows)[:, columns]
        largest = _RUNAWAY if self.name == "outcomes" else _OVERFLOW
        odd = np.isin(low, _CODES) | np.isin(high, _CODES) | (np.fmax(-low, high) > largest)
        spanned = (low < -99) | (high > 999)
        odd[spanned] |= _has_heap(values, rows, columns[spanned])
        if not odd.any():
            return values
        ordinary = np.fmin.reduce(low[~odd], initial=np.inf), np.fmax.reduce(high[~odd], initial=0)
        wide, columns = len(columns) > _WIDE, columns[odd]
        cells = values[np.ix_(rows, columns)]
        unexplained = ~np.isin(cells, self.real)
        huge = self._overflows(cells) & unexplained
        coded = _codes(np.where(huge, np.nan, cells), ordinary if wide else None) | _heaps(cells)
        coded &= unexplained
        self.found = [
            Suspect(str(samples[rows[i]]), str(labels[columns[j]]), cells[i, j], coded[i, j])
            for i, j in np.argwhere(coded | huge).tolist()
        ]
        if not self.found:
            return values
        rest = np.where(coded | huge, np.nan, cells)
        limit = np.where(cells > 0, np.fmax.reduce(rest), np.fmin.reduce(rest))
        values = values.copy()
        values[np.ix_(rows, columns)] = np.where(huge, limit, rest)
        return values

    def _overflows(self, cells: Floats) -> Bools:
        size = np.abs(cells)
        if self.name != "outcomes":
            return size > _OVERFLOW
        typical = np.ma.median(np.ma.masked_where(~(size > 0), size), axis=0).filled(0)
        return (size > _OVERFLOW) | ((size > _RUNAWAY) & (size / _TIMES_TYPICAL > typical))

    def refuse(self) -> None:
        """Raise an InputError if anything was found."""
        codes = [one for one in self.found if one.is_code]
        if not (found := codes or self.found):
            return
        held = f"It holds {listing(map(str, found), 3)}"
        numbers = ", ".join(f"{value:.12g}" for value in sorted({one.value for one in codes}))
        if codes:
            raise InputError(
                f'{held}: apart from the other values, like a code for "missing". If so, add '
                f"`missing_codes = {{ {self.name} = [{numbers}] }}` to the cohort's keys, or empty "
                f"the cells. If they are measured, add `real_values = {{ {self.name} = "
                f"[{numbers}] }}`."
            )
        raise InputError(
            f"{held}: too large to compute with, as when a fitted curve never reaches its IC50. "
            'Write the limit of the assay there, as in ">10", and add `censored_values = "bound"` '
            "to the cohort's keys; or give logarithms. If such a number stands for "
            f'"missing", list it under `missing_codes = {{ {self.name} = [...] }}`.'
        )


def _extremes(values: Floats, rows: np.ndarray) -> Floats:
    """Each column's least and greatest value in `rows`, without a copy of them all."""
    low, high = found = np.full((2, values.shape[1]), np.nan)
    step = _CELLS_AT_ONCE // values.shape[1] + 1
    for start in range(0, len(rows), step):
        some = values[rows[start : start + step]]
        np.fmin(low, np.fmin.reduce(some), out=low)
        np.fmax(high, np.fmax.reduce(some), out=high)
    return found


def _has_heap(values: Floats, rows: np.ndarray, columns: np.ndarray) -> Bools:
    found, step = np.zeros(len(columns), dtype=bool), _CELLS_AT_ONCE // len(rows) + 1
    for start in range(0, len(columns), step):
        some = slice(start, start + step)
        found[some] = _heaps(values[np.ix_(rows, columns[some])]).any(axis=0)
    return found


def _heaps(cells: Floats) -> Bools:
    """The cells that hold a code which is heaped up, as 9999 may be amid IC50s in nanomoles."""
    heaps = np.zeros(cells.shape, dtype=bool)
    for code in _AMID:
        counts = (equal := cells == code).sum(axis=0)
        at = np.flatnonzero(counts >= _FEWEST_AMID)
        beside = (np.abs(cells[:, at] - code) <= _BESIDE).sum(axis=0) - counts[at]
        others = (~np.isnan(cells[:, at])).sum(axis=0) - counts[at]
        heaps[:, at] |= equal[:, at] & (counts[at] >= _TIMES_BESIDE * beside) & (others >= 3)
    return heaps


def _among(names: Sequence[str | None], wanted: frozenset[str] | None) -> np.ndarray:
    return np.flatnonzero([bool(name) and (wanted is None or name in wanted) for name in names])


def _codes(cells: Floats, others: tuple[float, float] | None) -> Bools:
    """The cells that hold a usual code, far from the rest of their column.

    Among thousands of genes, some count is 99 by chance. So there a code must also lie outside
    `others`, the range of the columns that hold none, or else recur.
    """
    usual = np.isin(cells, _CODES)
    rest = np.where(usual, np.nan, cells)
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    with np.errstate(over="ignore"):
        reach = _FAR * (high - low)
        far = (cells < low - reach) | (cells > high + reach)
    far |= (cells <= -77) & (low >= 0)
    whole = ~(rest % 1 > 0).any(axis=0)
    # Among fractions, a code that recurs need only be the extreme. But 99 may be a ceiling.
    extreme = usual & (((cells < low) & (cells <= -77)) | ((cells > high) & (cells >= 999)))
    far |= extreme & ~whole & (extreme.sum(axis=0) >= 3)
    coded = usual & far & (np.count_nonzero(~np.isnan(rest), axis=0) >= 3)
    if others:
        recurs = (coded.sum(axis=0) >= 3) & (high > low)
        coded &= (cells < others[0]) | (cells > others[1]) | recurs
    else:  # so may one count in a panel of whole numbers
        short = (cells > 0) & (cells < 100) & (whole | (cells % 1 > 0))
        coded &= ~short | (coded.sum(axis=0) >= 2)
    return coded
