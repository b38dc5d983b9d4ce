"""CSV files and workbooks in which text stays text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl
import polars.selectors as cs

from auditkit.record.findings import defined

MOST_SHEET_CELLS = 200_000
# What a spreadsheet would run on opening a CSV file; the last four are full-width forms.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_NUMBER = r"^-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$"


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    note: str
    frame: pl.DataFrame


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe goes before text that could pass for a formula and is no number."""
    text = cs.string()
    guarded = pl.when(text.str.contains(_NUMBER)).then(text)
    frame = _flat(frame).with_columns(guarded.otherwise(text.str.replace(_FORMULA, "'$1")))
    frame.columns = [re.sub(_FORMULA, r"'\1", name) for name in frame.columns]
    return frame


def with_headings(frame: pl.DataFrame, headings: Mapping[str, str]) -> pl.DataFrame:
    """The printed headings, where they keep the columns apart; an interval's ends follow theirs."""
    names = {}
    if frame.height:  # as in print, an empty column is left out
        frame = frame.drop(column.name for column in frame if not column.count())
    for column in frame.columns:
        stem, _, end = column.rpartition("_")
        bound = end in ("low", "high") and stem in headings
        names[column] = f"{headings[stem]}, {end}" if bound else headings.get(column)
    renamed = [name or column for column, name in names.items()]
    if len(set(renamed)) < len(renamed):
        return frame
    return frame.rename(dict(zip(names, renamed, strict=True)))


def csv_bytes(frame: pl.DataFrame) -> bytes:
    # With every text quoted, a semicolon in it cannot begin a cell either.
    return without_formulas(frame).write_csv(quote_style="non_numeric").encode()


def write_csv(path: Path, frame: pl.DataFrame) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(csv_bytes(frame))


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Only numbers, truth values and text."""
    lists = (cs.list() | cs.array()).cast(pl.List(pl.String)).list.join("; ")
    frame = defined(frame).with_columns(lists)
    return frame.with_columns((~(cs.numeric() | cs.boolean())).cast(pl.String))


def write_workbook(path: Path, sheets: Sequence[Sheet], banner: str, created: datetime) -> None:
    """A sheet of contents, and then one for each table, under its title and note."""
    import xlsxwriter

    contents = pl.DataFrame({"Sheet": [s.name for s in sheets], "Title": [s.title for s in sheets]})
    with xlsxwriter.Workbook(path, {"in_memory": True}) as workbook:
        workbook.set_properties({"created": created})
        bold = workbook.add_format({"bold": True})
        header = workbook.add_format({"bold": True, "bottom": 1})
        wrapped = workbook.add_format({"text_wrap": True, "valign": "top"})
        for sheet in (Sheet("Contents", "Contents", "", contents), *sheets):
            page = workbook.add_worksheet(sheet.name)
            frame = _flat(sheet.frame.head(MOST_SHEET_CELLS // max(sheet.frame.width, 1)))
            cut = (
                f"Only the first {frame.height:,} rows: the CSV file has all {len(sheet.frame):,}."
            )
            notes = [sheet.note, cut * (frame.height < sheet.frame.height)]
            page.write_string(0, 0, _literal(sheet.title), bold)
            page.write_string(1, 0, _literal(" ".join(filter(None, notes))))
            page.write_string(2, 0, _literal(banner))
            page.freeze_panes(5, 0)
            for column, series in enumerate(frame):
                page.write_string(4, column, _literal(series.name), header)
                is_text = series.dtype == pl.String
                longest = max(map(len, series.drop_nulls()), default=0) if is_text else 10
                page.set_column(
                    column, column, min(max(longest, len(series.name)) + 2, 70), wrapped
                )
                write = page.write_boolean if series.dtype == pl.Boolean else page.write_number
                for row, value in enumerate(series, 5):
                    if value is not None and is_text:
                        page.write_string(row, column, _literal(value))
                    elif value is not None:
                        write(row, column, value)


def _literal(text: str) -> str:
    """XlsxWriter copies a string between <r> and </r> into the file as XML, unescaped."""
    text = text[:32_766]
    return f"{text} " if text.startswith("<r>") else text
