"""One sheet of a workbook, as text, so that its header is found as in any other file."""

import io
import re
import zipfile

import polars as pl

from auditkit.data.readers import limits
from auditkit.data.readers.sheet import SeveralTablesError
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError, listing


def sheet_as_csv(content: bytes, name: str | None) -> str:
    import fastexcel

    try:
        if content.startswith(b"PK"):
            _check_archive(content)
        book = fastexcel.read_excel(content)
        names = book.sheet_names
        if name is not None:
            found = [sheet for sheet in names if column_key(sheet) == column_key(name)]
            if not found:
                raise InputError(f'It has no sheet "{name}". Its sheets are {listing(names, 20)}.')
        else:
            # A sheet of notes has one column.
            found = [s for s in names if len(names) == 1 or book.load_sheet(s).width > 1]
            if len(found) > 1:
                raise SeveralTablesError(found, "sheets", "book.xlsx")
        chosen = (found or names)[0]
        text = book.load_sheet(chosen, header_row=None, dtypes="string").to_polars()
        numbers = book.load_sheet(chosen, header_row=None, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InputError("It is a workbook that is cut short or damaged. Get it again.") from None
    return (
        pl.DataFrame(map(_unrounded, text, numbers)).write_csv(include_header=False)
        if text.width
        else ""
    )


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column as text, with the digits restored that the library rounds away after the ninth."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)


def _check_archive(content: bytes) -> None:
    from xlsxwriter.utility import xl_cell_to_rowcol

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        unpacked = sum(member.file_size for member in members)
        limits.refuse_past(unpacked, limits.WORKBOOK_BYTES, "bytes once unpacked")
        for member in members:
            with archive.open(member) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3}\d+)"', part.read(4096))
            if corner:
                row, column = xl_cell_to_rowcol(corner[1].decode())
                cells = (row + 1) * (column + 1)
                limits.refuse_past(cells, limits.WORKBOOK_CELLS, "cells in a sheet")
