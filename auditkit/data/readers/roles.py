"""Tells from a matrix's first rows which column holds its ids, and which only number its rows."""

import re
from collections.abc import Collection, Sequence

from auditkit.data.readers.numbers import DECIMAL, MISSING, NUMBER
from auditkit.data.readers.sheet import Sheet

_UNNAMED = re.compile(r"|Unnamed: [\d.]+|\.\.\.\d+")
"""A blank header, and what pandas and R make of one."""
_PERHAPS_UNNAMED = {"V1", "X", "index"}
"""What they also make of one, but a feature could be called."""


def id_column(sheet: Sheet, annotations: Collection[int]) -> int:
    """The ids' column: the first, unless it holds no ids and exactly one other column can."""
    first = sheet.first_cells(0)
    if 0 not in annotations and (
        any(map(_is_text, first)) or (_could_be_ids(first) and not _has_no_name(sheet.header[0]))
    ):
        return 0
    texts = [
        at
        for at in range(1, len(sheet.header))
        if at not in annotations and all(map(_is_text, sheet.first_cells(at)))
    ]
    return texts[0] if len(texts) == 1 and _could_be_ids(sheet.first_cells(texts[0])) else 0


def row_counters(sheet: Sheet) -> list[int]:
    """The columns that pandas or R added on saving. The first may also hold their row names."""
    return [
        at
        for at, name in enumerate(sheet.header)
        if _has_no_name(name)
        and (
            _UNNAMED.fullmatch(name) or _could_be_ids(sheet.first_cells(at))
            if at == 0
            else counts_rows(sheet.first_cells(at))
        )
    ]


def counts_rows(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(
        all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1)
    )


def _has_no_name(name: str) -> bool:
    return name in _PERHAPS_UNNAMED or bool(_UNNAMED.fullmatch(name))


def _is_text(cell: str) -> bool:
    return cell not in MISSING and not NUMBER.fullmatch(cell)


def _could_be_ids(cells: Sequence[str]) -> bool:
    return all(cells) and len(set(cells)) == len(cells) and not any(map(DECIMAL.fullmatch, cells))
