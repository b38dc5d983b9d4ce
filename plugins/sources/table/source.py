"""A cohort from plain tables, which the protocol names one by one."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)

from auditkit.sdk import (
    BATCH_COLUMNS,
    Block,
    Files,
    InputError,
    Long,
    Matrix,
    PerSample,
    Plugin,
    Provider,
    Source,
    Wide,
    column_key,
    registry,
    suggest,
)

from .where import matching_rows

_TARGET_COLUMNS = ["target", "gene", "drug", "compound"]
_SAMPLE_COLUMNS = ["sample", "sample_id", "id"]
_STRATUM_COLUMNS = ["stratum", "lineage", "tissue"]
_TYPE_COLUMNS = ["model_type", "sample_type", "type"]
_LAB_WORDS = {"plate", "batch", "chip", "flowcell"}  # in "site of relapse", a word is no batch
_MAY_BE_TISSUE = ("site", "study", "dataset")
_BATCH_NAME = re.compile(
    "(?:sequencing|seq|rnaseq|array|assay|recruiting|recruitment|treating|study|trial|tissuesource)?"
    f"({'|'.join(BATCH_COLUMNS)})(?:id|name|number|no|nr|code)?"
)
_MERGE_SAMPLES = 'with `replicates = "mean"` or "median" in the cohort\'s keys'
_MERGE_LABELS = 'with `repeated_features = "mean"` in the cohort\'s keys ("sum" for counts or TPM)'
_IF_LONG = "If the table has one row for each sample and target, give outcome_columns"


def _check_input(value: Any) -> Any:
    if isinstance(value, str | Path) or hasattr(value, "columns") or hasattr(value, "features"):
        return value
    raise ValueError("give a file's name, or from Python a Polars or pandas frame or a Block")


Input = Annotated[
    Any,
    AfterValidator(_check_input),
    PlainSerializer(
        lambda value: str(value) if isinstance(value, str | Path) else "(in memory)",
        when_used="json-unless-none",
    ),
    WithJsonSchema({"type": "string"}),
]


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_Value = str | bool | int | float
Values = Annotated[list[_Value], BeforeValidator(_as_list, list[_Value] | _Value)]
Columns = Annotated[list[str], BeforeValidator(_as_list, list[str] | str)]


class SampleColumns(Plugin):
    """Which columns of the samples' table hold what."""

    sample: str | None = None
    """The sample's id. By default a column named sample, sample_id or id, or else the first."""
    group: str | Literal[False] | None = None
    """The patient or donor, or false if no column names one. By default a column with a name such
    as patient, donor or subject_id."""
    stratum: str | None = None
    """The lineage or tissue. By default a column named stratum, lineage or tissue."""
    xrefs: str | None = None
    """The sample's ids at other providers, joined by ";"."""
    excluded: str | None = None
    """A reason to leave the sample out; blank keeps it."""
    condition: str | None = None
    """Whether the sample is "Tumor" or "Normal"."""


class OutcomeColumns(Plugin):
    """The columns of outcomes that have one row for each value."""

    sample: str = "sample"
    """The sample's id."""
    target: str = "target"
    """The gene or drug."""
    value: str = "value"
    """The measurement."""


class Tables(Source):
    """Plain tables of samples, features and outcomes."""

    provider = Provider(name="Supplied as tables")
    advises_author = False

    samples: Input
    """A table with one row for each sample."""
    columns: SampleColumns = SampleColumns()
    """Which of its columns hold the id, the patient and the lineage."""
    where: dict[str, Values] = {}  # noqa: RUF012
    """Only the samples whose row matches, as in { arm = "A" }. A list means any of its values."""
    covariates: Columns = []  # noqa: RUF012
    """Columns of the samples' table that make the block "covariates". Text becomes indicators."""
    features: dict[str, Input] = {}  # noqa: RUF012
    """A matrix for each block, with samples in its rows or in its columns; or a pattern such as
    "quants/*/quant.sf", for files that hold one sample each."""
    outcomes: Input | None = None
    """A matrix, or a table with one row for each sample and target."""
    outcome_columns: OutcomeColumns | None = None
    """The columns of such a table, unless they are named sample, target and value."""
    outcome_where: dict[str, Values] = {}  # noqa: RUF012
    """Only the outcomes' rows that match, as in { metric = "auc" }."""
    samples_in: dict[str, Literal["rows", "columns"]] = {}  # noqa: RUF012
    """For a block or "outcomes", which way round its matrix lies, where the ids cannot tell."""
    units: dict[str, str] = {}  # noqa: RUF012
    """The unit of a block, such as "counts", "fpkm" or "tpm". It is checked and converted."""
    annotations: list[str] = []  # noqa: RUF012
    """Columns of the matrices that hold no measurements."""
    replicates: Literal["refuse", "mean", "median"] = "refuse"
    """What to do when a matrix has a sample twice."""
    replicate_columns: Columns = []  # noqa: RUF012
    """Columns that only label replicates, although they look like a dose or another condition."""
    repeated_features: Literal["refuse", "first", "mean", "median", "sum"] = "refuse"
    """What to do when a block has a label twice."""
    flip_outcomes: bool = False
    """Change the outcomes' sign, if higher means more dependent or more sensitive."""

    @model_validator(mode="after")
    def _check_units(self) -> "Tables":
        for block, unit in self.units.items():
            if block not in self.features:
                raise ValueError(f'units names no block "{block}". {suggest(block, self.features)}')
            if unit not in registry("units"):
                raise ValueError(f'"{unit}" is no known unit. {suggest(unit, registry("units"))}')
        for block in self.samples_in.keys() - {"outcomes", *self.features}:
            raise ValueError(
                f'samples_in names no block "{block}". {suggest(block, self.features)}'
            )
        if self.covariates and "covariates" in self.features:
            raise ValueError('`covariates` makes the block "covariates". Rename that of `features`')
        return self

    def _sample_columns(self, files: Files) -> dict[str, str | int]:
        """Those declared, and those with a usual name: a missed patient column would leak."""
        header = files.header(self.samples)
        usual = {"sample": _SAMPLE_COLUMNS, "stratum": _STRATUM_COLUMNS}
        found = {new: old for new, names in usual.items() if (old := _among(header, names))}
        if self.columns.group is None and (patients := files.patient_column(self.samples)):
            found["group"] = patients
        declared = {role: name for role, name in self.columns if isinstance(name, str)}
        return {"sample": header[0] or 0} | found | declared

    def list_samples(self, files: Files) -> pl.DataFrame:
        batches = self._batch_columns(files)
        samples = files.table(self.samples, optional=(), **self._sample_columns(files), **batches)
        group = self.columns.group
        if group is not None and (patients := files.ignored_patients(self.samples, group or None)):
            raise InputError(
                f'The column "{patients}" names patients who have several samples, but '
                "`columns.group` puts one patient's samples apart, so a model could be "
                "tested on patients that it was trained on. If the column does not name patients, "
                f'rename it. Otherwise write `columns = {{ group = "{patients}" }}`.'
            )
        if self.where:
            samples = samples.filter(
                matching_rows(self._beside_ids(files, [*self.where]), self.where)
            )
            if samples.is_empty():
                raise InputError("No sample matches all the conditions of `where`. Remove one.")
        return samples.drop(name for name in batches if samples[name].n_unique() < 2)

    def list_unselected(self, files: Files) -> list[str]:
        if not self.where:
            return []
        ids = files.table(self.samples, optional=(), **self._sample_columns(files))
        chosen = ids.filter(matching_rows(self._beside_ids(files, [*self.where]), self.where))
        return sorted(set(ids["sample"].drop_nulls()) - set(chosen["sample"]))

    def _batch_columns(self, files: Files) -> dict[str, str]:
        """A column that gives the lineage, as a tumour's `site` may, is no batch."""
        lineage = self.columns.stratum or "stratum"
        tissue = [lineage] if any(word in lineage.lower() for word in _MAY_BE_TISSUE) else []
        header = [one for one in files.header(self.samples) if not _among([one], tissue)]
        found = {one: at for one in BATCH_COLUMNS if (at := _among(header, [one, f"{one}_id"]))}
        for column in header:
            for word in _LAB_WORDS.intersection(re.findall("[a-z]+", column.lower())):
                found.setdefault(word, column)
            if named := _BATCH_NAME.fullmatch(re.sub(r"[\W_]", "", column.lower())):
                found.setdefault(named[1], column)
        return {one: found[one] for one in BATCH_COLUMNS if one in found}

    def credit(self, files: Files) -> Provider:
        """With the word for the samples, if a column such as "model_type" gives it."""
        if not (column := _among(files.header(self.samples), _TYPE_COLUMNS)):
            return self.provider
        rows = self._beside_ids(files, list(dict.fromkeys([column, *self.where])))
        if self.where:
            rows = rows.filter(matching_rows(rows, self.where))
        known = {column_key(noun): noun for noun in registry("nouns")["samples"]}
        kinds = rows[column].drop_nulls().cast(pl.String).unique()
        nouns = {known.get(column_key(kind).removesuffix("s"), "") for kind in kinds}
        if not any(nouns):
            return self.provider
        return replace(self.provider, sample=nouns.pop() if len(nouns) == 1 else "sample")

    def list_covariates(self, files: Files) -> pl.DataFrame | None:
        return self._beside_ids(files, self.covariates) if self.covariates else None

    def _beside_ids(self, files: Files, columns: list[str]) -> pl.DataFrame:
        """These columns of the samples' table, row for row as `list_samples` reads it."""
        roles = self._sample_columns(files)
        numbered = {f"column {at}": name for at, name in enumerate(columns)}
        table = files.table(self.samples, optional=(), **roles, **numbered)
        return table.select("sample").with_columns(
            table[key].alias(name) for key, name in numbered.items()
        )

    def _wide(self, files: Files) -> Wide:
        columns = self._sample_columns(files)
        named = [name for name in columns.values() if isinstance(name, str)]
        named += self.where
        return Wide([*named, *self.annotations], id=str(columns["sample"] or "sample"))

    def describe_features(self, files: Files) -> dict[str, Matrix]:
        return {name: self._block(files, name) for name in self.features}

    def _block(self, files: Files, name: str) -> Matrix:
        file, unit = self.features[name], self.units.get(name)
        matrix = Matrix(
            file,
            unit=unit or _own_unit(file),
            layout=self._wide(files),
            repeated_samples=self.replicates,
            repeated_features=self.repeated_features,
            advice="If the column holds no measurements, list it under annotations.",
            merge_advice={"sample": _MERGE_SAMPLES, "label": _MERGE_LABELS},
            samples_in=self.samples_in.get(name),
            replicate_columns=self.replicate_columns,
            patients=self._patients(files),
        )
        is_pattern = isinstance(file, str | Path) and "*" in str(file)
        if not (paths := files.glob(str(file)) if is_pattern else []):
            return matrix
        from_salmon = _among(files.header(paths[0]), ["NumReads"])
        if len(paths) == 1 and not from_salmon:
            return replace(matrix, file=paths[0])
        layout = PerSample("Name", "NumReads") if from_salmon and unit == "counts" else PerSample()
        return replace(matrix, file={path: path for path in paths}, layout=layout, advice="")

    def _patients(self, files: Files) -> str | None:
        return str(self._sample_columns(files).get("group", "")) or None

    def describe_outcomes(self, files: Files) -> Matrix | None:
        if self.outcomes is None:
            return None
        layout = self._outcome_layout(files)
        wide = isinstance(layout, Wide)
        matrix = Matrix(
            self.outcomes,
            unit=_own_unit(self.outcomes),
            layout=layout,
            repeated_samples=self.replicates,
            flip=self.flip_outcomes,
            advice=f"{_IF_LONG}; if the column holds no measurements, list it under annotations."
            if wide
            else "",
            # With numbers for targets, a long table parses as a wide one whose samples repeat.
            merge_advice={"sample": f"{_MERGE_SAMPLES}. {_IF_LONG}" if wide else _MERGE_SAMPLES},
            patients=self._patients(files),
            samples_in=self.samples_in.get("outcomes"),
            replicate_columns=self.replicate_columns,
            ambiguity="" if isinstance(layout, Wide) else self._rival_columns(files, layout),
        )
        return self._matching_outcomes(matrix, layout) if self.outcome_where else matrix

    def _matching_outcomes(self, matrix: Matrix, layout: Wide | Long) -> Matrix:
        """The outcomes, less the rows that `outcome_where` leaves out."""
        where = self.outcome_where

        def samples(records: pl.DataFrame) -> pl.Expr:
            return pl.when(matching_rows(records, where, "outcome_where")).then("id")

        if isinstance(layout, Wide):
            layout = replace(layout, annotations=[*where, *layout.annotations])
        else:
            layout = replace(layout, record=[str(layout.record), *where])
        return replace(matrix, layout=layout, samples=samples)

    def _rival_columns(self, files: Files, layout: Long) -> str:
        """Why the columns of a long table cannot be told from their names, if they cannot."""
        if self.outcome_columns:
            return ""
        header = [name for name in files.header(self.outcomes) if name != layout.record]
        header = [name for name in header if not _among([*self.outcome_where], [name])]
        for role, names in (("targets", _TARGET_COLUMNS), ("values", ["value", files.measure])):
            if len(rivals := [name for name in header if _among([name], names)]) > 1:
                return (
                    f"{files.find(self.outcomes)}: Its {role} could be in the column "
                    f'"{rivals[0]}" or "{rivals[1]}". Say which in the cohort\'s keys, in '
                    f'`outcome_columns = {{ sample = "{layout.record}", target = "...", '
                    'value = "..." }`.'
                )
        return ""

    def _outcome_layout(self, files: Files) -> Wide | Long:
        if columns := self.outcome_columns:
            return Long(columns.sample, columns.target, columns.value)
        wide = self._wide(files)
        header = (
            [name for name in files.header(self.outcomes) if name]
            if files.find(self.outcomes)
            else []
        )
        sample = _among(header, [str(wide.id), "sample"]) or next(iter(header), "")
        others = [name for name in header if name != sample]
        target = _among(others, _TARGET_COLUMNS)
        values = [name for name in others if name != target]
        value = _among(values, ["value", files.measure]) or (
            values[0] if len(values) == 1 else None
        )
        return Long(sample, target, value) if target and value else wide


def _among(header: list[str], names: list[str]) -> str | None:
    """The header's spelling of the first of `names` that it has."""
    spelled = {column_key(cell): cell for cell in header}
    return next((spelled[key] for key in map(column_key, names) if key in spelled), None)


def _own_unit(data: Any) -> str | None:
    return data.unit if isinstance(data, Block) else None
