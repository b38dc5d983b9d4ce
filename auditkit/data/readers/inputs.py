"""An input's bytes, hashed as they are read, so that the digest covers what was parsed."""

import csv
import gzip
import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, cast

from auditkit.data.readers import limits
from auditkit.data.readers.packed import BUFFER_BYTES, Content
from auditkit.errors import InputError

Tally: TypeAlias = Callable[[int], None]
"""Told how many of a file's bytes have been read."""


@dataclass(frozen=True)
class InputFile:
    """The name, size and digest under which an input is sealed."""

    name: str
    """Relative to the source's folder; never a path of this machine."""
    path: Path | None
    """None for data in memory."""
    sha256: str
    size: int


class HashedFile(io.RawIOBase):
    """A file that is hashed as it is read. It can be read once, from its start."""

    def __init__(self, file: io.FileIO, name: str, path: Path, tally: Tally | None = None) -> None:
        self._file, self._name, self._path, self._tally = file, name, path, tally
        self._hash = hashlib.sha256()
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        self._hash.update(memoryview(buffer)[:count])
        self._size += count
        if self._tally:
            self._tally(self._size)
        return count

    def finish(self) -> InputFile:
        """Hash whatever is still unread."""
        buffer = bytearray(BUFFER_BYTES)
        while self.readinto(buffer):
            pass
        return InputFile(self._name, self._path, self._hash.hexdigest(), self._size)

    def close(self) -> None:
        """A reader that is done with this stream leaves it open for `finish`."""

    def tell(self) -> int:
        return self._size

    def content(self) -> Content:
        return Content(
            cast(BinaryIO, self), self._path.stat().st_size, lambda: self._path.open("rb")
        )


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile):
        raise InputError(
            f"{name}: The zip or gzip data is cut short or damaged. Download the file again."
        ) from None
    except UnicodeDecodeError:
        raise InputError(
            f'{name}: Its encoding is not UTF-8. Save it again as "CSV UTF-8".'
        ) from None
    except csv.Error:
        raise InputError(
            f"{name}: It has a cell of over {csv.field_size_limit():,} characters. "
            "Close any open quotation mark, and separate cells with commas or tabs."
        ) from None
    except OSError as error:
        raise InputError(f"{name}: It cannot be read ({error.strerror}).") from None


@contextmanager
def open_hashed(path: Path, name: str, tally: Tally | None = None) -> Iterator[HashedFile]:
    limits.refuse_past(path.stat().st_size, limits.FILE_BYTES, "bytes")
    with io.FileIO(path) as file:
        yield HashedFile(file, name, path, tally)


def fingerprint(path: Path, name: str) -> InputFile:
    with open_hashed(path, name) as file:
        return file.finish()
