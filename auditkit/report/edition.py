"""The edition of a report: a digest of the code and the words that it is set with."""

import hashlib
from functools import cache
from pathlib import Path

from auditkit.record.study import Record
from auditkit.record.wording import sealed_form
from auditkit.resources import REGISTRIES, TEMPLATES


def edition(record: Record) -> str:
    """Two reports on one record with the same edition and templates have the same text."""
    sentences = repr([sealed_form(sealed.finding)[0] for sealed in record.findings])
    return hashlib.sha256(code_digest() + sentences.encode()).hexdigest()


@cache
def code_digest() -> bytes:
    """A digest of the code, wording and templates that reports are set with."""
    package = Path(__file__).parents[1]
    files = [
        *(
            path
            for part in ("report", "record", "contracts")
            for path in (package / part).rglob("*.py")
        ),
        *REGISTRIES.rglob("*.toml"),
        *(path for path in (TEMPLATES / "report").iterdir() if path.is_file()),
    ]
    # Line ends differ between checkouts of the same code.
    contents = sorted(path.read_bytes().replace(b"\r\n", b"\n") for path in files)
    return hashlib.sha256(b"\0".join(contents)).digest()
