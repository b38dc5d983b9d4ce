"""A panel's data in the one form that is drawn and described."""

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
    data = panel.data.with_columns(
        pl.Series(name, [None] * panel.data.height)
        for name in optional
        if name not in panel.data.columns
    )
    data = data.select(map(_cleaned, (value, *needed, *optional))).rename({value: "value"})
    positions = [name for name in needed if name not in _NAMES]
    placed = pl.all_horizontal(pl.col("value", *positions).is_not_null())
    return data.with_columns(pl.when(placed).then(pl.col("value")))


def _cleaned(name: str) -> pl.Expr:
    if name in _NAMES:
        return pl.col(name).cast(pl.String).fill_null("")
    number = pl.col(name).cast(pl.Float64)
    return pl.when(number.is_finite()).then(number)


def distinct(data: pl.DataFrame, column: str) -> list[str]:
    """The column's names in order of first appearance; none if there is no such column."""
    return data[column].unique(maintain_order=True).to_list() if column in data.columns else []


def letter(position: int) -> str:
    """a, b, ... z, aa, ab, ..."""
    rounds, rest = divmod(position, len(ascii_lowercase))
    return (letter(rounds - 1) if rounds else "") + ascii_lowercase[rest]
