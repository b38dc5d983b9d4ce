"""One table inside a zip archive. Nothing is unpacked to disk."""

import io
import re
import zipfile
from typing import BinaryIO, cast

from auditkit.data.readers import limits
from auditkit.data.readers.packed import Content
from auditkit.data.readers.sheet import SeveralTablesError
from auditkit.errors import InputError, listing

SIGNATURE = (b"PK\x03\x04", b"PK\x05\x06")
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.[^/]*$|Thumbs\.db$|desktop\.ini$)|/$")
_NOTES = re.compile(r"(?i)(^|/)(readme|licen[cs]e|manifest)[^/]*$|\.(md|pdf|html?|docx?|json)$")
_CANNOT_UNPACK = (
    "It is a zip archive with a password, or with a rare kind of compression. "
    "Unpack it, and name the file inside."
)
_DOCUMENTS = {
    "mimetype": "It is an OpenDocument file. Save the table as .xlsx or as CSV.",
    "word/document.xml": "It is a Word document. Get the table as CSV or as a workbook.",
}


def _opened(content: bytes) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(io.BytesIO(content))
    except (ValueError, NotImplementedError):  # what some damaged headers raise
        raise zipfile.BadZipFile from None


def is_workbook(content: bytes) -> bool:
    """Excel's files are zip archives too."""
    if b"[Content_Types].xml" in content[:200] and not zipfile.is_zipfile(io.BytesIO(content)):
        return True  # cut short, which the workbook's reader will say
    with _opened(content) as archive:
        return any(name.startswith("xl/") for name in archive.namelist())


def table_in_zip(content: bytes, name: str | None) -> tuple[str, Content]:
    """The file of that name, with or without its folders; with no name, the only table."""
    archive = _opened(content)
    files = [file for file in archive.namelist() if not _LITTER.search(file)]
    if document := next((file for file in files if file in _DOCUMENTS), None):
        raise InputError(_DOCUMENTS[document])
    if name is None:
        found = [file for file in files if not _NOTES.search(file)]
    else:
        found = [f for f in files if f == name] or [f for f in files if f.endswith(f"/{name}")]
    if len(found) > 1:
        raise SeveralTablesError(found, "files", "data.zip")
    if not found:
        wanted = f'"{name}"' if name else "table"
        raise InputError(f"It is a zip archive with no {wanted}. It holds: {listing(files, 20)}.")
    member = archive.getinfo(found[0])
    limits.refuse_past(member.file_size, limits.FILE_BYTES, "bytes once unpacked")
    # The library unpacks other kinds without a bound on each read.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(_CANNOT_UNPACK)

    def reopen() -> BinaryIO:
        try:
            return cast(BinaryIO, archive.open(found[0]))
        except (RuntimeError, NotImplementedError):
            raise InputError(_CANNOT_UNPACK) from None
        except ValueError:
            raise zipfile.BadZipFile from None

    return found[0], Content(reopen(), member.file_size, reopen)
