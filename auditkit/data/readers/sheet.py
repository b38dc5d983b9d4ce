"""What every file format is reduced to: a header, and a body that is read once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from auditkit.contracts.base import Floats
from auditkit.data.readers.numbers import NumberReader
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError, suggest

_ONE_COLUMN = "Each line is one cell: separate cells with commas or tabs."


@dataclass(frozen=True)
class Expected:
    """What the caller knows of a file, which helps to find its header under a title."""

    columns: Sequence[str] = ()
    stacked: Sequence[str] = ()
    sheet: str | None = None
    secret: bool = False
    """It holds outcomes, so no message may quote a value."""


class Sheet(ABC):
    header: list[str]
    """Trimmed names, "" for a blank; of stacked header rows, the last."""
    stacked: list[list[str]]
    """The header rows above `header`."""

    def __init__(self, expected: Expected) -> None:
        self.number_reader = NumberReader(expected.secret)
        self.stacked = []
        self.comments: list[str] = []

    @abstractmethod
    def columns(self, positions: Sequence[int]) -> list[pl.Series]:
        """These columns, less empty rows. Text is trimmed, with null for a blank."""

    @abstractmethod
    def matrix(self, text_positions: Sequence[int]) -> tuple[list[pl.Series], Floats]:
        """These columns as text, and all others as numbers."""

    @abstractmethod
    def first_cells(self, position: int) -> list[str]:
        """The top of a column as trimmed text, "" for a blank. It leaves the body unread."""

    def locate(self, name: str) -> int | None:
        """The position of a column, whatever its case and spacing."""
        found = [at for at, cell in enumerate(self.header) if cell == name] or [
            at for at, cell in enumerate(self.header) if column_key(cell) == column_key(name)
        ]
        if len(found) > 1:
            raise InputError(f'It has {len(found)} columns named "{name}". Keep one.')
        return found[0] if found else None

    def require(self, name: str | int) -> int:
        if isinstance(name, int):
            if name >= len(self.header):
                raise InputError(f"It has no column {name + 1}.")
            return name
        if (position := self.locate(name)) is None:
            advice = suggest(name, self.header) if len(self.header) > 1 else _ONE_COLUMN
            raise InputError(f'It has no column "{name}". {advice}')
        return position

    def place(self, row: object, column: int) -> str:
        """Where a cell is, given the id of its row."""
        name = (self.stacked[0][column] if self.stacked else "") or self.header[column]
        return f'Row "{row}", column ' + (f'"{name}"' if name else str(column + 1))


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed text with null for a blank. A whole number has no `.0`, since it may be an id."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().replace("", None)


def without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()))
