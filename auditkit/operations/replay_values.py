"""Compares values rather than bytes, which vary with the writer's version."""

import math
from collections.abc import Iterator
from typing import Any

import polars as pl
import polars.selectors as cs

TOLERANCE = 1e-6


def frame_differences(sealed: pl.DataFrame, fresh: pl.DataFrame) -> Iterator[str]:
    """A sentence for each column that differs, naming the first row that does."""
    if sealed.columns != fresh.columns or len(sealed) != len(fresh):
        old_shape, new_shape = (f"{len(f):,} rows of {f.columns}" for f in (sealed, fresh))
        yield f"{old_shape} are sealed, but {new_shape} were computed"
        return
    for old, new in zip(sealed, fresh, strict=True):
        if old.dtype.is_numeric() and new.dtype.is_numeric():
            near = old.is_close(new, abs_tol=TOLERANCE * 1e-3, rel_tol=TOLERANCE)
            same = near.fill_null(old.is_null() & new.is_null())
        else:
            same = old.cast(pl.String).eq_missing(new.cast(pl.String))
        if len(rows := (~same).arg_true()):
            keys = sealed.select(~cs.numeric() & ~cs.boolean())[rows[0]].rows()
            where = ", ".join(str(key) for row in keys for key in row if key is not None)[:200]
            yield (
                f"{len(rows):,} of {len(old):,} values of {old.name} differ; the first is sealed "
                f"as {old[rows[0]]} but computed as {new[rows[0]]} ({where})"
            )


def value_differences(sealed: Any, fresh: Any, place: str = "") -> Iterator[str]:
    """The same for JSON values."""
    if isinstance(sealed, dict) and isinstance(fresh, dict):
        for key in dict.fromkeys([*sealed, *fresh]):
            yield from value_differences(sealed.get(key), fresh.get(key), f"{place}/{key}")
    elif isinstance(sealed, list) and isinstance(fresh, list) and len(sealed) == len(fresh):
        for index, pair in enumerate(zip(sealed, fresh, strict=True)):
            yield from value_differences(*pair, f"{place}/{index}")
    elif not (sealed == fresh or _close(sealed, fresh)):
        yield f"{place} is sealed as {str(sealed)[:200]} but computed as {str(fresh)[:200]}"


def _close(a: Any, b: Any) -> bool:
    numbers = isinstance(a, int | float) and isinstance(b, int | float)
    return numbers and math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE * 1e-3)
