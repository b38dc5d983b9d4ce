"""Keeps the cut fonts and compiled templates of a report, which no result or outcome enters."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from auditkit.atomic import written_whole
from auditkit.report.edition import code_digest
from auditkit.resources import home

LIMIT_BYTES = 32 * 2**20
_CHECK_BYTES = hashlib.sha256().digest_size


class ReportCache:
    """Bytes under a key that names all they were made from; auditkit's own code is added to it.

    One that is not `in_use` holds nothing and keeps nothing.
    """

    def __init__(self, *, in_use: bool = True) -> None:
        self._in_use = in_use
        self._folder = home() / "report-cache"

    def load(self, *key: object) -> bytes | None:
        """What was stored, or None if its entry is absent or damaged."""
        if self._in_use:
            with suppress(OSError):
                path = self._path(key)
                stored = path.read_bytes()
                if stored[:_CHECK_BYTES] == _check(path, content := stored[_CHECK_BYTES:]):
                    os.utime(path)
                    return content
        return None

    def store(self, content: bytes, *key: object) -> None:
        """A full disk or a read-only folder costs only the next report's time."""
        if self._in_use:
            with suppress(OSError):
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with written_whole(path := self._path(key), sync=False) as draft:
                    draft.write_bytes(_check(path, content) + content)
                self._prune()

    def _path(self, key: object) -> Path:
        return self._folder / hashlib.sha256(code_digest() + repr(key).encode()).hexdigest()

    def _prune(self) -> None:
        """Delete the entries used longest ago until the rest fit."""
        entries = [(path.stat(), path) for path in self._folder.iterdir() if path.is_file()]
        kept = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            kept += status.st_size
            if kept > LIMIT_BYTES:
                path.unlink()


def _check(path: Path, content: bytes) -> bytes:
    """It covers the name too, so that an entry cannot pass for another."""
    return hashlib.sha256(path.name.encode() + content).digest()
