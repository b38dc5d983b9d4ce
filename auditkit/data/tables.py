"""Opens a table of any supported format, which is told from its first bytes."""

import io
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from auditkit.data.frames import FrameSheet, read_columnar
from auditkit.data.inputs import HashedFile, blaming, open_hashed, read_all
from auditkit.data.sheet import Expected, Sheet, as_text
from auditkit.data.text import TextSheet
from auditkit.data.workbook import sheet_as_csv
from auditkit.errors import InputError

_COLUMNAR = (b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WEB_PAGE = (b"<!doctype", b"<html", b"<head", b"<body", b"<?xml", b"<!--", b"<script", b"<meta")


def open_sheet(file: HashedFile, expected: Expected) -> Sheet:
    stream = file.unpacked()
    start = stream.peek(512)[:512]
    if start.startswith(_COLUMNAR):
        return FrameSheet(read_columnar(read_all(stream)), expected)
    if start.startswith(_WORKBOOK):
        return TextSheet(io.StringIO(sheet_as_csv(read_all(stream), expected.sheet)), expected, ",")
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(_WEB_PAGE):
        raise InputError(
            "It is a web page, not a table: the site may have answered with a sign-in or "
            "verification page. Download the file by hand, in a browser."
        )
    if start.startswith(b"version https://git-lfs"):
        raise InputError('It is a Git LFS pointer, not the data. Run "git lfs pull".')
    return TextSheet(io.TextIOWrapper(stream, encoding="utf-8-sig"), expected)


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
    absent = [pl.lit(None, pl.String).alias(new) for new in optional if new not in positions]
    return frame.with_columns(absent).select(
        pl.selectors.by_name({**required, **optional} or positions)
    )


def read_table(path: Path | str) -> pl.DataFrame:
    """Every column as trimmed text, with null for a blank."""
    with blaming(str(path)), open_hashed(Path(path), Path(path).name) as file:
        return select_text(open_sheet(file, Expected()), {}, {})
