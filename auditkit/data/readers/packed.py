"""Unpacks as a file is read, and refuses early one that would unpack past a limit.

Parsing as far as a limit takes a minute and gigabytes. So the rest of a file is estimated from what
has just been read, and one that seems too large is first measured, without being parsed or kept.
"""

import gzip
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from auditkit.data.readers import limits

BUFFER_BYTES = 2**20
GZIP_SIGNATURE = b"\x1f\x8b"
_BEST_COMPRESSION = 1032
_BYTES_BETWEEN_ESTIMATES = 2**23
_SEPARATORS = [b"\t", b",", b";", b"|", b" "]


@dataclass(frozen=True)
class Content:
    """The bytes of a file, on disk or in an archive."""

    stream: BinaryIO
    size: int
    reopen: Callable[[], BinaryIO]
    """Gives a second stream, from the start."""


def unpacked(content: Content, *, matrix: bool) -> io.BufferedReader:
    """The content, with gzip undone. In a `matrix`, each cell counts as a value."""
    return io.BufferedReader(_Watched(content, matrix), BUFFER_BYTES)


def _without_gzip(stream: io.BufferedReader) -> Any:
    return gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(GZIP_SIGNATURE) else stream


class _Watched(io.RawIOBase):
    def __init__(self, content: Content, matrix: bool) -> None:
        self._content, self._matrix = content, matrix
        self._packed = io.BufferedReader(cast(Any, content.stream))
        self._stream = _without_gzip(self._packed)
        self._read = self._read_then = self._packed_then = 0
        self._measured = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        self._read += count
        limits.refuse_past(self._read, limits.FILE_BYTES, "bytes once unpacked")
        if not self._measured and self._read - self._read_then >= _BYTES_BETWEEN_ESTIMATES:
            self._estimate(memoryview(buffer)[:count])
        return count

    def _estimate(self, latest: memoryview) -> None:
        position = self._packed.tell()
        ratio = (self._read - self._read_then) / max(position - self._packed_then, 1)
        self._read_then, self._packed_then = self._read, position
        size = self._read + (self._content.size - position) * min(ratio, _BEST_COMPRESSION)
        separator, values = b"", 0.0
        if self._matrix and size > limits.MATRIX_CELLS:
            sample = bytes(latest[: 2**14])
            separator = max(_SEPARATORS, key=sample.count)
            values = size * sample.count(separator) / len(sample)
        if size > limits.FILE_BYTES or values > limits.MATRIX_CELLS:
            self._measure(separator)

    def _measure(self, separator: bytes) -> None:
        size = values = 0
        with io.BufferedReader(cast(Any, self._content.reopen())) as again:
            stream = _without_gzip(again)
            while piece := stream.read(BUFFER_BYTES):
                size += len(piece)
                values += piece.count(separator) if separator else 0
                limits.refuse_past(size, limits.FILE_BYTES, "bytes once unpacked")
                limits.refuse_past(values, limits.MATRIX_CELLS, "values")
        self._measured = True


def read_all(stream: BinaryIO) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(BUFFER_BYTES):
        content.write(piece)
    return content.getvalue()
