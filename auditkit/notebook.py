"""How results display in a notebook."""

from collections.abc import Iterable
from html import escape

import polars as pl


def page(
    title: str, tables: Iterable[pl.DataFrame], remarks: Iterable[str], lead: Iterable[str] = ()
) -> str:
    """HTML with every row and character of the tables, between the lead and the remarks."""
    with pl.Config(
        fmt_str_lengths=400,
        float_precision=4,
        tbl_rows=-1,
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
    ):
        shown = [filled_columns(table)._repr_html_() for table in tables if len(table)]
    above, said = ((f"<p>{escape(one)}</p>" for one in texts) for texts in (lead, remarks))
    return "".join([f"<p><b>{escape(title)}</b></p>", *above, *shown, *said])


def filled_columns(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(column.name for column in table if column.null_count() < len(table))
