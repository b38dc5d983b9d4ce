"""Opens a table of any supported format, which is told from its first bytes."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from auditkit.data.readers.frames import FrameSheet, read_columnar
from auditkit.data.readers.inputs import HashedFile, blaming, open_hashed, read_all
from auditkit.data.readers.sheet import Expected, Sheet, as_text
from auditkit.data.readers.text import TextSheet
from auditkit.data.readers.workbook import sheet_as_csv
from auditkit.errors import InputError

_COLUMNAR = (b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NO_TABLES = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!|\?xml|(html|head|body|script|meta|div|title|table|h1)\b)": (
        "It is a web page, not a table: the site may have answered with a sign-in or "
        "verification page. Download the file by hand, in a browser."
    ),
    rb'\s*(\[\s*)?\{\s*"': (
        "It is JSON, not a table: the site may have answered with an error. Download it again."
    ),
    rb"version https://git-lfs": 'It is a Git LFS pointer, not the data. Run "git lfs pull".',
    rb"%PDF-": "It is a PDF document. Get the table as CSV or as a workbook.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": (
        "It is an archive, or is compressed by other means than gzip. Unpack it."
    ),
}


def open_sheet(file: HashedFile, expected: Expected) -> Sheet:
    stream = file.unpacked()
    start = stream.peek(512)[:512]
    if start.startswith(_COLUMNAR):
        return FrameSheet(read_columnar(read_all(stream)), expected)
    if start.startswith(_WORKBOOK):
        return TextSheet(io.StringIO(sheet_as_csv(read_all(stream), expected.sheet)), expected, ",")
    for signature, refusal in _NO_TABLES.items():
        if re.match(signature, start):
            raise InputError(refusal)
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
