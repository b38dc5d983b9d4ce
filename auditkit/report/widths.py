"""Shares a printed table's width among its columns.

A printer would measure every cell twice to do this; an estimate from the letters is enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from auditkit.report.tables import Column

# Lengths are in em of the table's type.
_PAGE, _PADDING, _INDENT, _LONGEST_WORD, _SMALLEST_TYPE = 54.0, 1.1, 0.65, 33.0, 0.75


@dataclass(frozen=True)
class Fit:
    shares: Sequence[float]
    """Each column's percentage of the table."""
    stacked: bool
    """True if intervals go on a line of their own."""
    prose: bool
    """True if cells run over several lines."""
    type_size: float
    """Below 1 where even the longest words do not fit side by side."""


@lru_cache(maxsize=20_000)
def _width(text: str) -> float:
    return sum(
        0.28 if c in " .,:;()il" else 0.74 if c.isupper() or c in "mw−" else 0.5 for c in text
    )


@lru_cache(maxsize=20_000)
def longest_word(text: str) -> float:
    """Its width in em, roughly."""
    return min(max(map(_width, text.split()), default=0.0), _LONGEST_WORD)


def _needs(column: Column, lines: int) -> tuple[float, float]:
    """The least width that breaks no word or number, and the width that wraps no cell.

    An interval runs on after its estimate, or stands under it on one or two `lines`.
    """
    if column.numeric:
        parts = [(_width(c.text), _width(f" ({c.aside})") if c.aside else 0) for c in column.cells]
        least = most = max((a + b, max(a, 0.9 * b), max(a, 0.56 * b))[lines] for a, b in parts)
    else:
        least = max(longest_word(cell.text) for cell in column.cells)
        most = max(_width(cell.text) for cell in column.cells)
    least = max(least, 1.08 * longest_word(column.heading))
    return least + _PADDING, max(least, most, 0.6 * _width(column.heading)) + _PADDING


def fit_columns(columns: Sequence[Column]) -> Fit:
    stacked = sum(_needs(column, 0)[1] for column in columns) > _PAGE
    lines = 2 if sum(_needs(column, 1)[0] for column in columns) > 1.1 * _PAGE else int(stacked)
    # Text after numbers is indented, to stand clear of them.
    indents = [0, *(_INDENT * (a.numeric and not b.numeric) for a, b in pairwise(columns))]
    needs = [_needs(column, lines) for column in columns]
    least, most = (
        [need[at] + by for need, by in zip(needs, indents, strict=True)] for at in (0, 1)
    )
    # Damped, so that one column of long text does not squeeze the others to single words.
    wishes = [(b - a) ** 0.6 for a, b in zip(least, most, strict=True)]
    spare = max(_PAGE - sum(least), 0)
    widths = most
    if sum(most) > _PAGE:
        widths = [a + spare * w / (sum(wishes) or 1) for a, w in zip(least, wishes, strict=True)]
    return Fit(
        shares=[round(100 * width / sum(widths), 2) for width in widths],
        stacked=stacked,
        prose=sum(most) > 1.3 * _PAGE,
        type_size=round(max(min(_PAGE / sum(least), 1), _SMALLEST_TYPE), 3),
    )
