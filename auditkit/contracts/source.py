"""A source describes a provider's files; the host finds, hashes, parses and converts them.

The host parses a matrix into numbers and two tables of text: one row for each *record* (a
sample, or one screen or profile of it) and one for each *feature* (a gene, drug or target).
A source sees those two tables, and says which sample and which label each row stands for.
It never sees an outcome's value.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeAlias

import polars as pl

from auditkit.contracts.base import Floats, Plugin
from auditkit.errors import InputError


@dataclass(frozen=True)
class Provider:
    """The provider that a report credits for the data."""

    name: str
    release: str = ""
    doi: str = ""
    url: str = ""
    sample: str = ""
    """What one of its samples is, such as "organoid". A report uses it in place of "sample"."""


@dataclass(frozen=True)
class File:
    """A file in the source's folder. A plain name will do where none of this is needed."""

    names: str | Sequence[str]
    """Names in order of preference; each is also tried with `.gz`. A name with `*` is a
    pattern, and is refused if several files match it."""
    _: KW_ONLY
    hint: str = ""
    """Where to download it, as a sentence. It is shown when the file is missing."""
    sheet: str | None = None
    """The sheet of a workbook, the file in a zip archive, or the layer of an AnnData file."""


Location: TypeAlias = str | Path | File | Any
"""A name, a `File`, or data in memory: a Polars or pandas frame, or a `Block`."""


@dataclass(frozen=True)
class Wide:
    """One row for each record, one column for each feature.

    The records' table has `id` (the first column) and the `annotations` found; the features'
    table has `id` (the header).
    """

    annotations: Sequence[str] = ()
    """Columns besides the first that hold no measurements. Absent ones are passed over."""
    id: str | None = None
    """The column to take in place of the first, if the file has it."""


@dataclass(frozen=True)
class FeaturesInRows:
    """One row for each feature, one column for each record.

    The features' table has `id` (the first column) and the `annotations` found. The records'
    table has `id` (the first header row) and the `stacked` rows found.
    """

    annotations: Sequence[str] = ()
    """Columns besides the first that hold no measurements. Absent ones are passed over."""
    stacked: Sequence[str] = ()
    """First cells of the header rows that describe the records, in any order. The row after
    them names the leading columns, all of which become annotations."""
    spoilt: str | None = None
    """A regular expression for cells that the provider is known to have spoilt. They are read as
    gaps, and counted in the report."""


@dataclass(frozen=True)
class Long:
    """One row for each value. Each table has its columns, and `id`, a copy of the first."""

    record: str | Sequence[str]
    """The columns that together name a record, such as sample and library."""
    feature: str | Sequence[str]
    value: str


@dataclass(frozen=True)
class PerSample:
    """One file for each record, with a row for each feature.

    `Matrix.file` is then a mapping from the record's `id` to its file. The features' table
    has the `feature` columns, and `id`, a copy of the first. With no columns named, each file
    must have one column of values, as Salmon's and featureCounts' do. An `id` that is a path
    also stands for the sample that it holds, as `quants/S1/quant.sf` for `S1`.
    """

    feature: str | Sequence[str] = ()
    value: str = ""


Layout: TypeAlias = Wide | FeaturesInRows | Long | PerSample
Naming: TypeAlias = (
    str | pl.Expr | Mapping[str, str] | Callable[[pl.DataFrame], pl.Expr | pl.Series]
)
"""A name for each row of the records' or features' table; null drops the row. It is a column,
an expression, a mapping from `id` (rows not in it are dropped), or a function of the table."""
Repeats: TypeAlias = Literal["refuse", "first", "mean", "median", "sum"]


@dataclass(frozen=True)
class Matrix:
    """Where a block of features or outcomes lies, and how to read it.

    The host names records and features, merges repeated names, then converts the unit.
    """

    file: Location
    _: KW_ONLY
    unit: str | Callable[[Floats], str] | None = None
    """A name from registries/units.toml is checked and converted; any other only names the
    scale. For features only, a function may tell the unit from the values."""
    layout: Layout = Wide()
    samples: Naming = "id"
    features: Naming = "id"
    """Labels should read `SYMBOL (entrez)`, `SYMBOL (ensembl)`, `DRUG (id)` or one part alone."""
    repeated_samples: Repeats = "refuse"
    repeated_features: Repeats = "refuse"
    flip: bool = False
    """Change the sign, so that lower means more dependent or more sensitive."""
    note: str = ""
    """A sentence for the report on what was assumed."""
    advice: str = ""
    """A sentence for the user whose file cannot be parsed in this layout."""
    compounds: Naming | None = None
    """Each target's usual name, where its label may be a synonym. Null keeps the label's."""
    merge_advice: Mapping[str, str] = field(default_factory=dict, hash=False)
    """For a "sample" or a "label" that occurs twice, how the user has them merged. It follows the
    words "merge them"."""
    required: bool = False
    """In a list of matrices to join, refuse the block if this one's file is absent."""
    patients: str | None = None
    """The name of the patients' column. A table whose ids stand under it, and are no samples',
    gives each sample the values of its patient."""
    samples_in: Literal["rows", "columns"] | None = None
    """Which way round a `Wide` file lies, where the ids cannot tell."""
    replicate_columns: Sequence[str] | None = None
    """Unless None, a sample's repeated rows are refused where another column than these tells them
    apart, as a dose or the name of a metric does."""
    ambiguity: str = ""
    """Why the file could be read in two ways, and what settles it. The host refuses with this."""
    derived: Mapping[str, pl.Expr] = field(default_factory=dict, hash=False, compare=False)
    """For endpoints in a clinical table: further columns, each made from the text of others. The
    host works them out, so the source sees no outcome."""


class Files(Protocol):
    """The source's folder, as the host lends it. Whatever is read is hashed and sealed."""

    measure: str
    """The protocol's `outcome.measure`."""

    def find(self, file: Location) -> str | None:
        """The name of the most preferred file that exists."""

    def glob(self, pattern: str) -> list[str]:
        """The sorted names of the files that match, relative to the folder; `**` descends."""

    def header(self, file: Location) -> list[str]:
        """The column names of a table, outcomes included."""

    def comments(self, file: Location) -> list[str]:
        """The lines above the header that start with `#`, as they stand."""

    def table(
        self, file: Location, /, *columns: str, optional: Sequence[str] = (), **renamed: str | int
    ) -> pl.DataFrame:
        """Columns of a table that holds no outcomes, as trimmed text with null for a blank.

        Names match whatever their case and spacing, and come back as asked. `new="old"` renames
        a column and `new=0` takes one by position. An absent `optional` column is all null.
        With no column named, all are given.
        """

    def patient_column(self, file: Location) -> str | None:
        """The column of a samples' table that names the patient, if any. Refuses if unclear."""

    def ignored_patients(self, file: Location, group: str | None) -> str | None:
        """A column that plainly names patients with several samples, if grouping by the column
        `group`, or by none, would make each sample a patient of its own."""

    def note(self, name: str, table: pl.DataFrame) -> None:
        """Report a small table, such as how a cohort's size came about."""


class Source(Plugin):
    """A provider's files. Its fields are the keys of a `[cohorts.*]` table."""

    provider: ClassVar[Provider]
    advises_author: ClassVar[bool] = True
    """Whether messages suggest changes to the source's code. Turn it off once others use it."""

    path: Path = Path()
    """The folder that holds the files, relative to the protocol."""

    def credit(self, files: Files) -> Provider:
        """The provider; override it where the release depends on the options or the files."""
        return self.provider

    @abstractmethod
    def list_samples(self, files: Files) -> pl.DataFrame:
        """One row for each sample, with the column `sample` and any of these.

        `group` (patient or donor; null if unknown), `stratum` (lineage), `xrefs` (its ids at
        other providers, joined by `;`), `excluded` (a reason), `overlap` (the provider's word
        that it occurs in another cohort, as a reason). Further columns are kept as text.
        """

    def list_unselected(self, files: Files) -> list[str]:
        """The ids of the samples in the same files that the cohort's keys leave out.

        A projection of responders alone has seen who responded, so the host notes these too.
        """
        return []

    def list_covariates(self, files: Files) -> pl.DataFrame | None:
        """The column `sample`, and a column of text or numbers for each covariate; or None.

        The host makes the block `covariates` of it.
        """
        return None

    @abstractmethod
    def describe_features(self, files: Files) -> Mapping[str, Matrix | Sequence[Matrix]]:
        """Every block that the provider offers, whether or not its file is there.

        Of a list, the files that exist are joined by gene id, and the first to hold a sample
        gives its values.
        """

    def describe_outcomes(self, files: Files) -> Matrix | None:
        """The outcomes for `files.measure`, or None if there are none."""
        return None


def as_flag(column: pl.Series) -> pl.Series:
    """Yes/No, True/False or 1/0 in any case, as booleans. A blank stays null."""
    meanings = dict.fromkeys(["yes", "y", "true", "t", "1", "1.0"], True)
    meanings |= dict.fromkeys(["no", "n", "false", "f", "0", "0.0"], False)
    flags = column.str.to_lowercase().replace_strict(
        meanings, default=None, return_dtype=pl.Boolean
    )
    unknown = column.filter(flags.is_null()).drop_nulls()
    if len(unknown):
        raise InputError(f'Column "{column.name}" holds "{unknown[0]}". Write Yes or No there.')
    return flags


def labelled(name: str | pl.Expr, identifier: str | pl.Expr) -> pl.Expr:
    """`NAME (identifier)` from two columns, or whichever of them is not blank."""
    return pl.coalesce(pl.format("{} ({})", name, identifier), name, identifier)
