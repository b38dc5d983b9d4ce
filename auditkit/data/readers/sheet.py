"""What every file format is reduced to: a header, and a body that is read once."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from auditkit.contracts.base import Floats
from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.numbers import NumberReader
from auditkit.data.readers.spelling import column_key
from auditkit.data.readers.value_rules import ValueRules
from auditkit.errors import InputError, listing, suggest

_ONE_COLUMN = "Each line is one cell: separate cells with commas or tabs."
SAMPLES_PART = "samples"
"""After a `#`, it names the table of samples that a file holds beside its matrix."""


class SeveralTablesError(InputError):
    """A workbook or an archive holds several tables, and none was named."""

    def __init__(self, names: list[str], kind: str, example: str) -> None:
        self.names = names
        super().__init__(
            f"It has several {kind} ({listing(names, 20)}). "
            f'Name one after the file, as in "{example}#{names[0]}".'
        )


@dataclass(frozen=True)
class Expected:
    """What the caller knows of a file, which helps to find its header under a title."""

    columns: Sequence[str] = ()
    stacked: Sequence[str] = ()
    sheet: str | None = None
    """What follows the `#`: a workbook's sheet, an archive's file or AnnData's layer."""
    secret: bool = False
    """It holds outcomes, so no message may quote a value."""
    matrix: bool = False
    """It is to be read as a matrix of numbers, and not by named columns."""
    spoilt: str | None = None
    """A pattern for cells among the numbers that are to be read as gaps."""
    rules: ValueRules = field(default_factory=ValueRules)

    @property
    def wants_samples(self) -> bool:
        """Whether the table of samples is meant, of a file that also holds a matrix."""
        return self.sheet == SAMPLES_PART or not self.matrix


class Sheet(ABC):
    """An opened table of any format."""

    header: list[str]
    """Trimmed names, "" for a blank; of stacked header rows, the last."""
    stacked: list[list[str]]
    """The header rows above `header`."""
    convention: Convention | None = None
    """Set by the formats that are told from their first bytes."""
    has_samples = False
    """True for a matrix whose file also holds a table of samples."""
    of_samples = False
    """True for that table of samples."""

    def __init__(self, expected: Expected) -> None:
        self.number_reader = NumberReader(expected.secret, expected.spoilt, expected.rules.censored)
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

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for at, cell in enumerate(self.header):
            positions[column_key(cell)].append(at)
        return positions

    def locate(self, name: str) -> int | None:
        """The position of a column, whatever its case and spacing."""
        alike = self._by_key.get(column_key(name), [])
        found = [at for at in alike if self.header[at] == name] or alike
        if len(found) > 1:
            raise InputError(f'It has {len(found)} columns named "{name}". Keep one.')
        return found[0] if found else None

    def locate_any(self, names: Iterable[str]) -> list[int]:
        """The positions of those of the columns that it has, in the order asked."""
        return [at for name in names for at in self._by_key.get(column_key(name), [])[:1]]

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
    return column.to_frame().select(trimmed(pl.first().cast(pl.String))).to_series()


def trimmed(text: pl.Expr) -> pl.Expr:
    text = text.str.strip_chars()
    return pl.when(text != "").then(text)


def without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()))
