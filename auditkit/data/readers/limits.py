"""The sizes past which an input is refused."""

from auditkit.errors import InputError

FILE_BYTES = 8 * 2**30
"""On disk, and again once unpacked."""
WORKBOOK_BYTES = 2 * 2**30
"""Unpacked."""
WORKBOOK_CELLS = 50_000_000
LINE_CHARACTERS = 32 * 2**20
MATRIX_CELLS = 500_000_000


def refuse_past(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(
            f"It has more than {limit:,} {what}, which is the limit. "
            "Keep only the samples and features that the study needs."
        )
