"""Sets a frame as a printed table: headings, merged intervals, rounding and a limit on rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from statistics import median
from typing import Any

import polars as pl
import polars.selectors as cs

from auditkit.contracts import words

MOST_ROWS = 40
MOST_COLUMNS = 10
MOST_CHARACTERS = 1200
_IDENTIFIERS = {"fold", "inner_fold", "seed", "seq", "year"}


@dataclass(frozen=True)
class Cell:
    """`aside` is an interval or a second line; `value` is what the page sorts by."""

    text: str
    aside: str = ""
    value: float | None = None


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[Cell]
    numeric: bool = False


@dataclass(frozen=True)
class Grid:
    """The columns that are printed, and what was left out of them."""

    columns: Sequence[Column]
    rows_left_out: int = 0
    columns_left_out: Sequence[str] = ()

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    @cached_property
    def naming_column(self) -> int:
        """The column that stays in view as the table scrolls: of the leading columns of text, the
        first that tells most rows apart."""
        leading = takewhile(lambda column: not column.numeric, self.columns[:3])
        kinds = [len({cell.text for cell in column.cells}) for column in leading]
        return kinds.index(max(kinds)) if kinds else 0

    @staticmethod
    def belongs_above(row: Sequence[Cell]) -> bool:
        """True for a row, such as one fold's, that a dash sets under the last row without one."""
        return row[0].text.startswith("– ")


def set_table(frame: pl.DataFrame, headings: Mapping[str, str], *, whole: bool = False) -> Grid:
    """The columns that hold anything, cut to their first rows unless wanted `whole`."""
    shown = frame if whole else frame.head(MOST_ROWS)
    bounds = {name: pair for name in frame.columns if (pair := _bounds(name, frame.columns))}
    merged = {bound for pair in bounds.values() for bound in pair}
    if shown.schema.get("metric") == pl.String:  # a heading can also give the title of a metric
        titles = {name: str(headings[name]) for name in shown["metric"] if name in headings}
        shown = shown.with_columns(pl.col("metric").replace(titles))
    fine = _has_close_numbers(shown.drop(merged))
    columns = [
        _column(shown, name, headings.get(name) or words.heading(name), bounds.get(name), fine)
        for name in frame.columns
        if name not in merged and frame[name].null_count() < frame.height
    ]
    return Grid(
        columns[:MOST_COLUMNS],
        rows_left_out=frame.height - shown.height,
        columns_left_out=[column.heading for column in columns[MOST_COLUMNS:]],
    )


def _bounds(name: str, names: Sequence[str]) -> tuple[str, str] | None:
    pair = ("low", "high") if name == "estimate" else (f"{name}_low", f"{name}_high")
    return pair if set(pair) <= set(names) else None


def _column(
    frame: pl.DataFrame, name: str, heading: str, bounds: tuple[str, str] | None, fine: bool
) -> Column:
    values, dtype = frame[name].to_list(), frame[name].dtype
    if not dtype.is_numeric() or name in _IDENTIFIERS:
        return Column(heading, [Cell(_text(name, value)) for value in values])
    if bounds or (dtype.is_float() and not words.is_p_value(name)):
        places = _places(values, fine)
        limits = frame.select(bounds).rows() if bounds else [(None, None)] * len(values)
        cells = [
            _number(value, low, high, places)
            for value, (low, high) in zip(values, limits, strict=True)
        ]
    else:
        write = words.p_value if dtype.is_float() else "{:,}".format
        cells = [
            Cell(write(value), value=value) if words.defined(value) else Cell(words.UNDEFINED)
            for value in values
        ]
    return Column(heading, cells, numeric=True)


def _number(value: float | None, low: float | None, high: float | None, places: int) -> Cell:
    """An estimate in a small unit gets more decimals than the correlations in its column."""
    if not words.defined(value):
        return Cell(words.UNDEFINED)
    if words.defined(low) and words.defined(high) and (size := max(-low, high)) < 0.001:
        places = max(places, words.places_for(size))
    elif value == 0:
        places = min(places, 4)
    return Cell(words.decimal(value, places), words.interval(low, high, places), value)


def _text(name: str, value: Any) -> str:
    if value is None or value == "":
        return words.UNDEFINED
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    if name in ("model", "reference"):
        text = words.model_label(text)
    return words.metric(text) if name == "metric" else words.shorten(text, MOST_CHARACTERS)


def _has_close_numbers(frame: pl.DataFrame) -> bool:
    """True if three decimals would merge half of the different numbers in a row or a column, or
    hide the differences that the table gives."""
    if frame.schema.get("difference") == pl.Float64:
        sizes = frame["difference"].drop_nulls().abs().to_list()
        if sizes and median(sizes) < 0.001:
            return True
    numbers = frame.select(cs.float() - cs.by_name(*filter(words.is_p_value, frame.columns)))
    for line in (*numbers.rows(), *numbers.get_columns()):
        distinct = {round(value, 4) for value in line if words.defined(value) and abs(value) > 0.01}
        if distinct and 2 * len({round(value, 3) for value in distinct}) <= len(distinct):
            return True
    return False


def _places(values: Sequence[float | None], fine: bool) -> int:
    """Three decimals; fewer for large numbers, and more to tell small or close ones apart."""
    sizes = [abs(value) for value in values if words.defined(value) and value] or [1.0]
    if all(float(size).is_integer() for size in sizes) and max(sizes) > 1:
        return 0
    if median(sizes) >= 10:
        return 1
    if max(sizes) < 0.001:
        return words.places_for(max(sizes))
    return 4 if fine or median(sizes) < 0.01 else 3
