"""Compares tables row by row. Rows are matched by what they name, wherever they stand."""

from collections.abc import Iterator, Sequence

import polars as pl
import polars.selectors as cs

from auditkit import rounding
from auditkit.errors import listing
from auditkit.operations.replay.values import bounded_size, near

_ROW, _REPEAT = "_row", "_repeat"


def table_differences(
    sealed: pl.DataFrame, fresh: pl.DataFrame, *, ordered: bool = False
) -> Iterator[str]:
    """A sentence for each way in which they differ. `ordered` is for a table read by position."""
    if extra := [name for name in sealed.columns if name not in fresh.columns]:
        yield f"the columns {listing(extra)} are sealed, but were not computed"
    if extra := [name for name in fresh.columns if name not in sealed.columns]:
        yield f"the columns {listing(extra)} were computed, but are not sealed"
    shared = [name for name in sealed.columns if name in fresh.columns]
    if len(sealed) == len(fresh) and all(_same(sealed, fresh, name).all() for name in shared):
        return
    old_rows, new_rows = matched_rows(sealed, fresh)
    if ordered and not old_rows.equals(new_rows):
        yield "its rows are sealed in another order"
    keys = key_columns(sealed, fresh)
    for frame, rows, fate in (
        (sealed, old_rows, "sealed, but not computed"),
        (fresh, new_rows, "computed, but not sealed"),
    ):
        if len(alone := frame.filter(~pl.int_range(pl.len()).is_in(rows.to_list()))):
            yield f"{len(alone):,} of {len(frame):,} rows are {fate}{_name_of(alone, keys, 0)}"
    old, new = sealed[old_rows], fresh[new_rows]
    for name in shared:
        if len(rows := (~_same(old, new, name)).arg_true()):
            first = rows[0]
            yield (
                f"{len(rows):,} of {len(old):,} values of {name} differ; the first is sealed as "
                f"{old[name][first]} but computed as {new[name][first]}{_name_of(old, keys, first)}"
            )


def key_columns(sealed: pl.DataFrame, fresh: pl.DataFrame) -> list[str]:
    """The columns of text that both have, which say what a row is about."""
    text = cs.string() | cs.enum() | cs.categorical()
    names, others = (frame.select(text).columns for frame in (sealed, fresh))
    return [name for name in names if name in others and name != "evidence"]


def matched_rows(sealed: pl.DataFrame, fresh: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """The positions, in each table, of the rows that have a partner in the other."""
    keys = key_columns(sealed, fresh)
    numbers = [
        name
        for name in sealed.select(cs.numeric()).columns
        if name in fresh.select(cs.numeric()).columns
    ]
    old, new = (_keyed(frame, keys, numbers) for frame in (sealed, fresh))
    pairs = old.join(new, on=[*keys, _REPEAT], nulls_equal=True).sort(_ROW)
    return pairs[_ROW], pairs[f"{_ROW}_right"].alias(_ROW)


def _keyed(frame: pl.DataFrame, keys: Sequence[str], numbers: Sequence[str]) -> pl.DataFrame:
    """Rows that name the same thing, as a histogram's do, are told apart by their numbers."""
    frame = frame.with_columns(pl.col(keys).cast(pl.String)).with_row_index(_ROW)
    if numbers and (not keys or frame.select(keys).is_duplicated().any()):
        frame = rounding.sorted_by(frame, *numbers)
    repeat = pl.int_range(pl.len())
    return frame.select(_ROW, *keys, (repeat.over(keys) if keys else repeat).alias(_REPEAT))


def _same(sealed: pl.DataFrame, fresh: pl.DataFrame, column: str) -> pl.Series:
    old, new = sealed[column], fresh[column]
    if old.dtype.is_numeric() and new.dtype.is_numeric():
        before, now = (one.cast(pl.Float64).to_numpy() for one in (old, new))
        if (strictly := near(before, now, bounded_size(0.0))).all():
            return pl.Series(strictly)
        # Each metric and each target may have a unit of its own.
        largest = pl.col(column).cast(pl.Float64).fill_nan(None).abs().max()
        kinds = [name for name in ("metric", "target") if name in fresh.columns]
        sizes = fresh.select(largest.over(kinds) if kinds else largest).to_series().to_numpy()
        return pl.Series(near(before, now, bounded_size(sizes)))
    if old.dtype.is_nested() or old.dtype == pl.Binary:
        return pl.Series(
            [a == b for a, b in zip(old.to_list(), new.to_list(), strict=True)], dtype=pl.Boolean
        )
    return old.cast(pl.String).eq_missing(new.cast(pl.String))


def _name_of(frame: pl.DataFrame, keys: Sequence[str], row: int) -> str:
    names = [str(frame[key][row]) for key in keys if frame[key][row] is not None]
    return f" ({', '.join(names)[:200]})" if names else ""
