"""A panel's data in the one form that is drawn and described."""

from functools import cache
from string import ascii_lowercase

import polars as pl

from auditkit.contracts.findings import Panel
from auditkit.errors import PluginError, listing

WIDTH = 170 / 25.4 * 72
"""Of every printed figure, in points."""
PHONE_WIDTH = 235.0
"""At this width, a figure's text is about 11 px on a phone of 390 px."""

# By kind: the column of values, the other columns that it needs, and those that it may have.
_COLUMNS = {
    "forest": ("estimate", ("label",), ("low", "high", "series")),
    "bars": ("value", ("label",), ("low", "high", "series")),
    "scatter": ("y", ("x",), ("label", "series")),
    "lines": ("y", ("x",), ("series",)),
    "curves": ("y", ("x",), ("series", "shape", "low", "high", "at_risk")),
    "histogram": ("count", ("start", "end"), ("series",)),
    "heatmap": ("value", ("row", "column"), ()),
}
_NAMES = {"label", "series", "shape", "row", "column"}


def plotted(panel: Panel) -> pl.DataFrame:
    """Every column of the panel's kind, the values as `value`; undefined numbers are null."""
    value, needed, optional = _COLUMNS[panel.kind]
    if absent := [name for name in (value, *needed) if name not in panel.data.columns]:
        raise PluginError(
            f'The {panel.kind} panel "{panel.title}" lacks the columns {listing(absent)}. '
            "Correct the analysis that made it."
        )
    lacking = tuple(name for name in optional if name not in panel.data.columns)
    return panel.data.select(_selection(panel.kind, lacking))


@cache
def _selection(kind: str, lacking: tuple[str, ...]) -> list[pl.Expr]:
    value, needed, optional = _COLUMNS[kind]
    positions = [pl.col(name).cast(pl.Float64) for name in needed if name not in _NAMES]
    number = _cleaned(value, pl.col(value))
    if positions:
        number = pl.when(*(position.is_finite() for position in positions)).then(number)
    others = (
        _cleaned(name, pl.lit(None) if name in lacking else pl.col(name)).alias(name)
        for name in (*needed, *optional)
    )
    return [number.alias("value"), *others]


def _cleaned(name: str, column: pl.Expr) -> pl.Expr:
    if name in _NAMES:
        return column.cast(pl.String).fill_null("")
    number = column.cast(pl.Float64)
    return pl.when(number.is_finite()).then(number)


def distinct(data: pl.DataFrame, column: str) -> list[str]:
    """The column's names in order of first appearance; none if there is no such column."""
    return list(dict.fromkeys(data[column].to_list())) if column in data.columns else []


def letter(position: int) -> str:
    """a, b, ... z, aa, ab, ..."""
    rounds, rest = divmod(position, len(ascii_lowercase))
    return (letter(rounds - 1) if rounds else "") + ascii_lowercase[rest]
