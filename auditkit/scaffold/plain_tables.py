"""Guesses which of a folder's tables lists the samples, and which hold features or outcomes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from auditkit.data.ids import column_key, fold
from auditkit.data.inputs import blaming, open_hashed
from auditkit.data.numbers import MISSING
from auditkit.data.sheet import Expected, as_text
from auditkit.data.tables import open_sheet
from auditkit.data.workbook import SeveralSheetsError
from auditkit.errors import InputError, listing
from auditkit.scaffold.guess import Guess

MAX_TABLES = 50
_WIDEST_SAMPLE_TABLE, _LEADING = 200, 6
_TABLE = re.compile(
    r"(?!readme|synthetic\.|licen[cs]e|[.~]).*\.(csv|tsv|tab|txt|parquet|arrow|feather|xlsx?)(\.gz)?",
    re.I,
)
_NUMBER = r"(?i)^([+-]?[\d.,]+(e[+-]?\d+)?|[+-]?inf|true|false)$"
_SAMPLES = "sample|meta|clinical|annot|pheno|model|patient|cohort"
_OUTCOMES = (
    r"outcome|respon|\bauc|ic50|effect|depend|viab|sensitiv|drug|crispr|\blfc|fitness|target|^y$"
)
_BLOCKS = {
    "expression": r"expr|\bm?rna|tpm|fpkm|transcript|\bgex",
    "copy_number": r"copy|\bcn[av]?\b",
    "mutation": r"\bmut|variant",
    "methylation": "methyl",
    "protein": r"prote|rppa",
    "features": "feature|^x$",
}
_ID = "(id|no|number|code|barcode|name)?"
# For each column, patterns in order of preference, and what it means to have none.
_COLUMNS = {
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
    """By position. The first column counts as text, since ids may be numbers."""
    numbers: list[int]
    rows: int

    def called(self, pattern: str) -> bool:
        """Whether the file's name, or its sheet's, holds the pattern."""
        stem = self.name.partition("#")[2] or self.name.partition(".")[0]
        words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", stem)
        return bool(re.search(pattern, words, re.I))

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
        named = any(self.column(patterns) for patterns, *_ in _COLUMNS.values())
        return not self.numbers or named or (self.called(_SAMPLES) and not self.block)

    @property
    def block(self) -> str | None:
        """A name that fits both is taken for outcomes, which must never become features."""
        names = (name for name, pattern in _BLOCKS.items() if self.called(pattern))
        return None if self.called(_OUTCOMES) else next(names, None)


def guess_tables(folder: Path, notes: list[str]) -> Guess | None:
    paths = sorted(p for p in folder.iterdir() if p.is_file() and _TABLE.fullmatch(p.name))
    if len(paths) > MAX_TABLES:
        notes.append(f"{folder} was passed over: it has more than {MAX_TABLES} tables.")
        return None
    tables = [glance for path in paths for glance in _glances(path, notes)]
    if not (found := _sample_table(tables)):
        if tables:
            names = listing(table.name for table in tables)
            notes.append(f"{folder} was passed over: no two of {names} share sample ids.")
        return None
    samples, at = found
    ids = samples.ids(at)
    matrices = [
        table
        for table in tables
        if table.numbers
        and table.mentioned & ids
        and (table is not samples or not samples.describes_samples)
        and (table.block or table.called(_OUTCOMES) or not table.describes_samples)
    ]
    features, outcomes = _features_and_outcomes(matrices, ids)
    if not features:
        notes.append(
            f"{folder} was passed over: no matrix of features has the ids of {samples.name}."
        )
        return None

    said = [f"Samples: {samples.name}, with {len(ids):,} ids in {_column_name(samples, at)}."]
    columns = {"sample": samples.header[at]} if samples.header[at] else {}
    for key, (patterns, meaning, otherwise) in _COLUMNS.items():
        if name := samples.column(patterns):
            columns[key] = name
        said.append(
            f'The {meaning}: column "{name}".'
            if name
            else f"No {meaning} column was found, {otherwise}."
        )
    keys: dict[str, Any] = {"source": "table", "samples": samples.name, "columns": columns}
    keys["features"] = {block: table.name for block, table in features.items()}
    said += [f"Features ({block}): {table.name}." for block, table in features.items()]
    wide = list(features.values())
    if outcomes:
        keys["outcomes"] = outcomes.name
        basis = "name" if outcomes.called(_OUTCOMES) else "shape alone"
        said.append(f"Outcomes: {outcomes.name}, going by its {basis}.")
        if long := _long_columns(outcomes, ids):
            keys["outcome_columns"] = long
        else:
            wide.append(outcomes)
    if annotations := {t.header[at] for t in wide for at in t.text if at} - {"", *columns.values()}:
        keys["annotations"] = sorted(annotations)
    used = {table.name for table in (samples, *features.values(), outcomes) if table}
    if unused := [table.name for table in tables if table.name not in used]:
        said.append(f"Not used: {listing(unused, 10)}.")
    lineages = "stratum" in columns
    return Guess(folder, keys, list(features), len(ids), lineages, outcomes is not None, said)


def _glances(path: Path, notes: list[str], sheet_name: str | None = None) -> Iterator[Glance]:
    name = f"{path.name}#{sheet_name}" if sheet_name else path.name
    try:
        with blaming(str(path.parent / name)), open_hashed(path, name) as file:
            try:
                sheet = open_sheet(file, Expected(sheet=sheet_name, secret=True))
            except SeveralSheetsError as several:
                for one in several.sheets:
                    yield from _glances(path, notes, one)
                return
            width = len(sheet.header)
            read = sheet.columns(range(width if width <= _WIDEST_SAMPLE_TABLE else _LEADING))
    except InputError as error:
        notes.append(f"Passed over {error}")
        return
    cells = dict(enumerate(map(as_text, read)))
    numbers = [at for at, column in cells.items() if at and _holds_numbers(column)]
    text = {at: column for at, column in cells.items() if at not in numbers}
    yield Glance(name, sheet.header, text, numbers, len(cells[0]))


def _holds_numbers(column: pl.Series) -> bool:
    """A stray word among numbers must be refused later, and not make the column an annotation."""
    filled = column.filter(~column.str.to_lowercase().is_in([word.lower() for word in MISSING]))
    return 2 * filled.str.contains(_NUMBER).sum() >= len(filled)


def _sample_table(tables: list[Glance]) -> tuple[Glance, int] | None:
    """The table and column whose distinct ids the other tables share; a matrix at a pinch."""
    mentioned = {table.name: table.mentioned for table in tables}
    ranked = []
    for table in tables:
        others = [ids for name, ids in mentioned.items() if name != table.name]
        for at, column in table.text.items():
            ids = table.ids(at)
            shared = sum(len(ids & other) for other in others)
            # Repeats in a table of samples are for `check` to report; elsewhere they are no ids.
            distinct = len(ids) / max(table.rows, 1)
            if shared and (distinct == 1 or (distinct > 0.9 and table.describes_samples)):
                known = sum(bool(table.column(patterns)) for patterns, *_ in _COLUMNS.values())
                merit = (
                    not table.called(_OUTCOMES),
                    known,
                    table.describes_samples and table.called(_SAMPLES),
                    shared,
                    len(table.header),
                    not _holds_numbers(column),
                )
                ranked.append((merit, table, at))
    return max(ranked, key=lambda one: one[0])[1:] if ranked else None


def _features_and_outcomes(
    matrices: list[Glance], ids: set[str]
) -> tuple[dict[str, Glance], Glance | None]:
    """By name where names tell. Else the widest is the features, and the narrowest the outcomes."""

    def width(table: Glance) -> int:
        return table.rows if ids & set(map(fold, table.header)) else len(table.header)

    features: dict[str, Glance] = {}
    for table in matrices:
        if table.block:
            features.setdefault(table.block, table)
    named = [table for table in matrices if table.called(_OUTCOMES)]
    unknown = sorted((t for t in matrices if not t.block and not t.called(_OUTCOMES)), key=width)
    if unknown and not features:
        features["features"] = unknown.pop()
    return features, next(iter(named or unknown), None)


def _long_columns(table: Glance, ids: set[str]) -> dict[str, str] | None:
    """The columns of outcomes that have a row for each sample and target."""
    sample = max(table.text, key=lambda at: len(table.ids(at) & ids))
    repeats = len(table.ids(sample)) < table.rows
    pairs = (
        at
        for at, column in table.text.items()
        if at != sample
        and not _holds_numbers(column)
        and pl.DataFrame({"a": table.text[sample], "b": column}).n_unique() > len(table.ids(sample))
    )
    if not table.ids(sample) & ids or not repeats or (target := next(pairs, None)) is None:
        return None
    values = [table.header[at] for at in table.numbers]
    value = next(
        (
            name
            for name in values
            if re.search(f"value|{_OUTCOMES}", name, re.I) and not column_key(name).endswith("id")
        ),
        values[-1],
    )
    if re.match(_NUMBER, value):
        return None  # the file has no header, and this is a value
    return {"sample": table.header[sample], "target": table.header[target], "value": value}


def _column_name(table: Glance, at: int) -> str:
    return f'column "{table.header[at]}"' if table.header[at] else "its first column"
