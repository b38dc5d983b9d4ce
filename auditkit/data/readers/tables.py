"""Opens a table of any supported format, which is told from its first bytes and its header."""

import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import polars as pl

from auditkit.data.readers import archive, cbioportal, featurecounts, gct, geo, h5ad, salmon
from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.frames import FrameSheet, read_columnar
from auditkit.data.readers.inputs import HashedFile, blaming, open_hashed
from auditkit.data.readers.packed import Content, read_all, unpacked
from auditkit.data.readers.sheet import Expected, SeveralTablesError, Sheet, as_text
from auditkit.data.readers.text import TextSheet
from auditkit.data.readers.unread import refuse_unread
from auditkit.data.readers.workbook import sheet_as_csv
from auditkit.errors import InputError

_COLUMNAR = (b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_TOLD_BY_HEADER = (cbioportal, featurecounts, salmon)
_START = 4096


def open_sheet(file: HashedFile, expected: Expected) -> Sheet:
    return _open(file.content(), expected, in_archive=False)


def _open(content: Content, expected: Expected, *, in_archive: bool) -> Sheet:
    stream = unpacked(content, matrix=expected.matrix)
    start = stream.peek(_START)[:_START]
    if start.startswith(_COLUMNAR):
        return FrameSheet(read_columnar(read_all(stream)), expected)
    if start.startswith(h5ad.SIGNATURE):
        return h5ad.open_h5ad(read_all(stream), expected)
    if start.startswith((*archive.SIGNATURE, _OLD_WORKBOOK)):
        whole = read_all(stream)
        if start.startswith(_OLD_WORKBOOK) or archive.is_workbook(whole):
            text = sheet_as_csv(whole, expected.sheet)
            return _open_text(io.StringIO(text), text[:_START], expected, ",")
        if in_archive:
            raise InputError("It is a zip archive within another. Unpack the outer one.")
        name, _, sheet = (expected.sheet or "").partition("#")
        name, inner = archive.table_in_zip(whole, name or None)
        try:
            return _open(inner, replace(expected, sheet=sheet or None), in_archive=True)
        except SeveralTablesError as several:
            sheets = [f"{name}#{sheet}" for sheet in several.names]
            raise SeveralTablesError(sheets, "sheets", "data.zip") from None
    refuse_unread(start)
    text = start.decode("utf-8-sig", "replace")
    # Submitters' prose in a GEO file is often not UTF-8, and cannot be mended in a download.
    errors = "backslashreplace" if geo.is_series_matrix(_first_lines(text)) else "strict"
    return _open_text(io.TextIOWrapper(stream, "utf-8-sig", errors), text, expected)


def _open_text(
    stream: TextIO, start: str, expected: Expected, separator: str | None = None
) -> Sheet:
    lines = _first_lines(start)
    if gct.is_gct(lines):
        return gct.open_gct(stream, expected)
    if geo.is_series_matrix(lines):
        return geo.open_series_matrix(stream, expected)
    return TextSheet(stream, expected, separator)


def _first_lines(start: str) -> list[str]:
    return [line for line in start.splitlines() if any(map(str.isalnum, line))][:8]


def convention_of(sheet: Sheet) -> Convention | None:
    """What the sheet's format says of its columns, if it is a known one."""
    recognised = (reader.recognise(sheet) for reader in _TOLD_BY_HEADER)
    return sheet.convention or next(filter(None, recognised), None)


def select_text(
    sheet: Sheet, required: Mapping[str, str | int], optional: Mapping[str, str]
) -> pl.DataFrame:
    """Columns under new names; with none asked for, all of them."""
    positions = {new: sheet.require(old) for new, old in required.items()}
    positions |= {n: at for n, old in optional.items() if (at := sheet.locate(old)) is not None}
    if not required and not optional:
        positions = {name or f"column_{at + 1}": at for at, name in enumerate(sheet.header)}
        if len(positions) < len(sheet.header):
            sheet.locate(next(n for n in sheet.header if n and sheet.header.count(n) > 1))
    # The first column gives the table its height even when no other is found.
    columns = sheet.columns(list(positions.values()) or [0])
    frame = pl.DataFrame(
        {new: as_text(c) for new, c in zip(positions or [""], columns, strict=True)}
    )
    if len(positions) > 1:  # files that were joined end to end repeat their header
        names = (
            pl.nth(n).fill_null("") == sheet.header[at] for n, at in enumerate(positions.values())
        )
        frame = frame.remove(pl.all_horizontal(names))
    absent = [pl.lit(None, pl.String).alias(new) for new in optional if new not in positions]
    return frame.with_columns(absent).select(
        pl.selectors.by_name({**required, **optional} or positions)
    )


def read_table(path: Path | str) -> pl.DataFrame:
    """Every column as trimmed text, with null for a blank."""
    with blaming(str(path)), open_hashed(Path(path), Path(path).name) as file:
        return select_text(open_sheet(file, Expected()), {}, {})
