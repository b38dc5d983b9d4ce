"""Parsed features, kept as Arrow files under the digest of their source and mapped on reuse."""

import hashlib
import os
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.atomic import written_whole
from auditkit.data.layouts import Parsed
from auditkit.data.readers.inputs import InputFile
from auditkit.resources import home

READER_VERSION = 5
"""Raise it whenever the same bytes could parse differently."""
LIMIT_BYTES = 8 * 2**30
_DRAFT_SECONDS = 24 * 3600


def prune() -> None:
    """Delete the entries used longest ago until the rest fit, and drafts that a crash left."""
    entries = []
    for path in (home() / "cache").glob("*"):
        with suppress(OSError):  # another run may be pruning, or on Windows using it
            status = path.stat()
            if path.suffix == ".arrow":
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif time.time() - status.st_mtime > _DRAFT_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += size
        if kept > LIMIT_BYTES:
            with suppress(OSError):
                path.unlink()


class Cache:
    """The cache's entries for one layout and sheet."""

    def __init__(self, *reading: object) -> None:
        self._folder = home() / "cache"
        self._reading = hashlib.sha256(repr((READER_VERSION, reading)).encode()).hexdigest()[:16]

    def _path(self, file: InputFile) -> Path:
        return self._folder / f"{self._reading}-{file.size}-{file.sha256}.arrow"

    def may_hold(self, size: int) -> bool:
        """Whether an entry has this size. If none has, a new file need not be hashed twice."""
        return any(self._folder.glob(f"{self._reading}-{size}-*.arrow"))

    def load(self, file: InputFile) -> Parsed | None:
        """The file as it was parsed, or None if its entry is absent or damaged."""
        import pyarrow as pa

        try:
            with pa.memory_map(str(self._path(file))) as mapped:
                table = pa.ipc.open_file(mapped).read_all()
            stored = table.schema.metadata
            values = np.frombuffer(table["values"].chunk(0).buffers()[1], np.float64, len(table))
            if stored[b"check"] != _checksum(stored, values):
                return None
        except (OSError, ValueError, LookupError, TypeError, pa.ArrowException):
            return None
        records, features = pl.read_ipc(stored[b"records"]), pl.read_ipc(stored[b"features"])
        values = values.reshape(records.height, features.height)
        with suppress(OSError):
            os.utime(self._path(file))
        corner, note = stored[b"corner"].decode(), stored[b"note"].decode()
        return Parsed(records, features, values, corner, note, bool(stored[b"oriented"]))

    def store(self, file: InputFile, parsed: Parsed) -> None:
        """Keep a parsed file. A full disk or a read-only folder costs only the next run's time."""
        import pyarrow as pa

        names = {
            b"records": parsed.records.write_ipc(None).getvalue(),
            b"features": parsed.features.write_ipc(None).getvalue(),
            b"corner": parsed.corner.encode(),
            b"note": parsed.note.encode(),
            b"oriented": b"yes" if parsed.oriented else b"",
        }
        values = parsed.values.ravel()
        column = pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(values)])
        schema = pa.schema({"values": pa.float64()}, names | {b"check": _checksum(names, values)})
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (
                written_whole(self._path(file), sync=False) as draft,
                pa.ipc.new_file(str(draft), schema) as writer,
            ):
                writer.write_batch(pa.RecordBatch.from_arrays([column], schema=schema))


def _checksum(names: dict[bytes, bytes], values: np.ndarray) -> bytes:
    text = b"".join(
        names[key] for key in (b"records", b"features", b"corner", b"note", b"oriented")
    )
    return str(zlib.crc32(values.data, zlib.crc32(text))).encode()
