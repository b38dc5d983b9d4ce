"""The key `where`: which rows of a table of samples belong to a cohort."""

from collections.abc import Mapping, Sequence

import polars as pl

from auditkit.sdk import InputError, as_flag, suggest

Value = str | bool | int | float


def matching_rows(
    table: pl.DataFrame, where: Mapping[str, Sequence[Value]], key: str = "where"
) -> pl.Series:
    """True for each row that has one of the values listed for every column."""
    kind = "sample" if key == "where" else "row"
    kept = pl.repeat(True, len(table), eager=True)
    for name, values in where.items():
        found = pl.repeat(False, len(table), eager=True)
        for value in values:
            if not (rows := _holds(table[name], value)).any():
                hint = suggest(str(value), table[name].drop_nulls().unique())
                raise InputError(f'`{key}` finds no {kind} with "{value}" under "{name}". {hint}')
            found |= rows
        kept &= found
    return kept


def _holds(column: pl.Series, value: Value) -> pl.Series:
    """Text matches whatever its case and spacing, and a number however it is written."""
    if isinstance(value, bool):
        return as_flag(column).eq_missing(value)
    if isinstance(value, str):
        return _plain(column.fill_null("")) == _plain(pl.Series([value])).item()
    return column.str.replace(",", ".").cast(pl.Float64, strict=False).eq_missing(value)


def _plain(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s|\.\s*$", "")
