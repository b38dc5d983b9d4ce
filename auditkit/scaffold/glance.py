"""A quick look at a table: its name, its header and its columns of text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from auditkit.contracts.source import Matrix, PerSample
from auditkit.data.endpoints import flag_of
from auditkit.data.folder import Folder
from auditkit.data.layouts import Parsed
from auditkit.data.readers.inputs import blaming, open_hashed
from auditkit.data.readers.numbers import MISSING
from auditkit.data.readers.sheet import Expected, SeveralTablesError, Sheet, as_text
from auditkit.data.readers.spelling import column_key, fold
from auditkit.data.readers.tables import convention_of, open_sheet
from auditkit.errors import InputError
from auditkit.resources import registry
from auditkit.scaffold.guess import says

MAX_TABLES = 50
_WIDEST_SAMPLE_TABLE, _LEADING = 200, 6
NUMBER = r"(?i)^([+-]?[\d.,]+(e[+-]?\d+)?|[+-]?inf|true|false)$"
SAMPLES = r"sample|\bmeta(data)?\b|clinical|annot|pheno|model|patient|cohort"
OUTCOMES = (
    r"outcome|respon|\bauc|ic50|effect|depend|viab|sensitiv|drug|crispr|\blfc|fitness|target|\by\b"
)
_BLOCKS = {
    "expression": r"expr|\bm?rna|tpm|fpkm|transcript|\bgex",
    "copy_number": r"copy|\bcn[av]?\b",
    "mutation": r"\bmut|variant",
    "methylation": "methyl",
    "protein": r"prote|rppa",
    "features": r"feature|\bx\b",
}
_ID = "(id|no|number|code|barcode|name)?"
# For each column, patterns in order of preference, and what it means to have none.
COLUMNS = {
    "group": (
        [f"(patient|donor){_ID}", f"(subject|participant|individual|case){_ID}", "group"],
        "patient",
        "so each sample counts as its own. If patients have several samples, name the column "
        'under columns, as group = "...", or they will cross the splits',
    ),
    "stratum": (
        [".*lineage|stratum", "tissue(oforigin)?|organ|primarysite", "(cancer|tumou?r|tissue)type"],
        "lineage",
        "so folds are not stratified",
    ),
}


@dataclass(frozen=True)
class Glance:
    """A table's header and its columns of text. Columns of numbers are dropped when read."""

    name: str
    header: list[str]
    text: dict[int, pl.Series]
    """The text columns, by position. The first always counts as text, since ids may be numbers."""
    numbers: list[int]
    rows: int
    unit: str | None = None
    """The unit that the format states; or TPM or FPKM, if the name and the values say so."""
    is_matrix: bool = False
    """True if its format says that it is one. It is then shown with samples in its rows."""
    flags: tuple[int, ...] = ()
    """The columns that hold nothing but yes and no, however spelled."""

    def called(self, pattern: str) -> bool:
        """Whether the file's name, or its sheet's, holds the pattern."""
        stem = self.name.partition("#")[2] or self.name.partition(".")[0]
        return says(stem, pattern)

    def column(self, patterns: list[str]) -> str | None:
        matches = (n for p in patterns for n in self.header if re.fullmatch(p, column_key(n)))
        return next(matches, None)

    def ids(self, at: int) -> set[str]:
        return set(map(fold, self.text[at].drop_nulls().unique()))

    @property
    def mentioned(self) -> set[str]:
        return set(map(fold, self.header)).union(*map(self.ids, self.text))

    @property
    def describes_samples(self) -> bool:
        if self.is_matrix:
            return False
        named = any(self.column(patterns) for patterns, *_ in COLUMNS.values())
        return not self.numbers or named or (self.called(SAMPLES) and not self.block)

    @property
    def block(self) -> str | None:
        """The feature block that the table's name suggests; None if it could also mean outcomes."""
        names = (name for name, pattern in _BLOCKS.items() if self.called(pattern))
        return None if self.called(OUTCOMES) else next(names, self.unit and "expression")


def glances(
    folder: Path, path: Path, notes: list[str], sheet_name: str | None = None
) -> Iterator[Glance]:
    """A glance at each table of a file. A file that cannot be read is described in `notes`."""
    name = path.relative_to(folder).as_posix() + (f"#{sheet_name}" if sheet_name else "")
    files = Folder(folder, "")
    each = files.glob(name) if "*" in name and not sheet_name else []
    first = folder / each[0] if each else path
    try:
        with blaming(str(folder / name)), open_hashed(first, name) as file:
            try:
                sheet = open_sheet(file, Expected(sheet=sheet_name, secret=True, matrix=True))
            except SeveralTablesError as several:
                for one in several.names[:MAX_TABLES]:
                    yield from glances(folder, path, notes, one)
                return
            if not (known := convention_of(sheet)) and not sheet.has_samples:
                yield _at_table(name, sheet)
                return
        if sheet.has_samples:
            facts = files.table(name)
            yield Glance(name, facts.columns, dict(enumerate(facts)), [], facts.height)
        matrix = Matrix({one: one for one in each}, layout=PerSample()) if each else Matrix(name)
        # It is read as outcomes are, which it may be, and so stays out of the cache.
        yield _at_matrix(name, files.parse(matrix, outcomes=True), known.unit if known else None)
    except InputError as error:
        notes.append(f"Passed over {error}")


def _at_table(name: str, sheet: Sheet) -> Glance:
    width = len(sheet.header)
    read = sheet.columns(range(width if width <= _WIDEST_SAMPLE_TABLE else _LEADING))
    cells = dict(enumerate(map(as_text, read)))
    numbers = [at for at, column in cells.items() if at and holds_numbers(column)]
    text = {at: column for at, column in cells.items() if at not in numbers}
    unit = _linear_unit(name, [cells[at] for at in numbers])
    flags = tuple(at for at, column in cells.items() if width == len(cells) and _yes_or_no(column))
    return Glance(name, sheet.header, text, numbers, len(cells[0]), unit, flags=flags)


def _yes_or_no(column: pl.Series) -> bool:
    labels = column.drop_nulls().unique().head(len(MISSING) + 10)
    meanings = set(map(flag_of, labels))
    return None not in meanings and {0, 1} <= meanings


def _at_matrix(name: str, parsed: Parsed, unit: str | None) -> Glance:
    """Its text is the samples' ids, in each of the ways in which the format lets them be named."""
    text = dict(enumerate(parsed.records))
    header = [""] * len(text) + parsed.features["id"].fill_null("").to_list()
    unit = unit or _linear_unit(name, [pl.Series(row) for row in parsed.values[:_LEADING]])
    numbers = list(range(len(text), len(header)))
    return Glance(name, header, text, numbers, parsed.records.height, unit, is_matrix=True)


def _linear_unit(name: str, columns: list[pl.Series]) -> str | None:
    unit = next((unit for unit in ("tpm", "fpkm") if says(name, unit)), None)
    return unit if unit and not says(name, "log") and _unlogged(columns) else None


def _unlogged(columns: list[pl.Series]) -> bool:
    """Whether most columns exceed any log2 TPM. One alone may just hold numeric gene ids."""
    highest = registry("units")["log2_tpm"]["high"]
    above = [
        (column.cast(pl.Float64, strict=False).fill_nan(None) > highest).any() for column in columns
    ]
    return 2 * sum(map(bool, above)) > len(above)


def holds_numbers(column: pl.Series) -> bool:
    """Whether most cells are numbers. A stray word among them is left for `check` to refuse."""
    filled = column.filter(~column.str.to_lowercase().is_in([word.lower() for word in MISSING]))
    return 2 * filled.str.contains(NUMBER).sum() >= len(filled)
