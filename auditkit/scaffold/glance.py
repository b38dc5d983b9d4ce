"""A quick look at a table: its name, its header and its columns of text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from auditkit.data.readers.inputs import blaming, open_hashed
from auditkit.data.readers.numbers import MISSING
from auditkit.data.readers.sheet import Expected, SeveralTablesError, as_text
from auditkit.data.readers.spelling import column_key, fold
from auditkit.data.readers.tables import open_sheet
from auditkit.errors import InputError
from auditkit.resources import registry
from auditkit.scaffold.guess import says

_WIDEST_SAMPLE_TABLE, _LEADING = 200, 6
_TABLE = re.compile(
    r"(?!readme|synthetic\.|licen[cs]e|[.~]).*\.(csv|tsv|tab|txt|parquet|arrow|feather|xlsx?)(\.gz)?",
    re.I,
)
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
    linear_tpm: bool
    """True if the file is named for TPM, and its values are too high to be logarithms."""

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
        named = any(self.column(patterns) for patterns, *_ in COLUMNS.values())
        return not self.numbers or named or (self.called(SAMPLES) and not self.block)

    @property
    def block(self) -> str | None:
        """The feature block that the table's name suggests; None if it could also mean outcomes."""
        names = (name for name, pattern in _BLOCKS.items() if self.called(pattern))
        return None if self.called(OUTCOMES) else next(names, None)


def tables_in(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_file() and _TABLE.fullmatch(p.name))


def glances(
    folder: Path, path: Path, notes: list[str], sheet_name: str | None = None
) -> Iterator[Glance]:
    """A glance at each sheet of a file. A file that cannot be read is described in `notes`."""
    name = path.relative_to(folder).as_posix() + (f"#{sheet_name}" if sheet_name else "")
    try:
        with blaming(str(folder / name)), open_hashed(path, name) as file:
            try:
                sheet = open_sheet(file, Expected(sheet=sheet_name, secret=True))
            except SeveralTablesError as several:
                for one in several.names:
                    yield from glances(folder, path, notes, one)
                return
            width = len(sheet.header)
            read = sheet.columns(range(width if width <= _WIDEST_SAMPLE_TABLE else _LEADING))
    except InputError as error:
        notes.append(f"Passed over {error}")
        return
    cells = dict(enumerate(map(as_text, read)))
    numbers = [at for at, column in cells.items() if at and holds_numbers(column)]
    text = {at: column for at, column in cells.items() if at not in numbers}
    linear = says(name, "tpm") and not says(name, "log") and _unlogged([cells[n] for n in numbers])
    yield Glance(name, sheet.header, text, numbers, len(cells[0]), linear)


def _unlogged(columns: list[pl.Series]) -> bool:
    """Whether most columns exceed any log2 TPM. One alone may just hold numeric gene ids."""
    highest = registry("units")["log2_tpm"]["high"]
    above = [(column.cast(pl.Float64, strict=False) > highest).any() for column in columns]
    return 2 * sum(above) > len(above)


def holds_numbers(column: pl.Series) -> bool:
    """Whether most cells are numbers. A stray word among them is left for `check` to refuse."""
    filled = column.filter(~column.str.to_lowercase().is_in([word.lower() for word in MISSING]))
    return 2 * filled.str.contains(NUMBER).sum() >= len(filled)
