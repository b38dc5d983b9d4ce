"""From parsed numbers to a block: names, repeats, unit and sign."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.contracts.block import Block
from auditkit.contracts.source import Matrix, Naming, Repeats
from auditkit.data import units
from auditkit.data.ids import match_features
from auditkit.data.layouts import OTHER_ID, Parsed
from auditkit.data.orientation import lies_transposed
from auditkit.data.readers import spreadsheets
from auditkit.data.readers.heading import ADD_A_HEADER
from auditkit.data.readers.spelling import column_key, fold
from auditkit.data.readers.value_rules import ValueRules
from auditkit.data.sample_ids import ListedIds, respell
from auditkit.data.suspect_values import Inspection
from auditkit.errors import InputError, PluginError, listing

Groups = dict[str, list[int]]
_MERGED = {
    "first": "reduced to the first",
    "mean": "averaged",
    "median": "reduced to their median",
    "sum": "summed",
}

SIGN_CHANGED = "The sign was changed."
"""Sealed with a cohort, where `predict` looks for it. So its wording must stay."""


@dataclass(frozen=True)
class Assembled:
    """A block, with what the report should say of how it was read."""

    block: Block
    note: str
    unlisted: list[str]
    """Samples of the file that the cohort does not list."""
    compounds: dict[str, str] = field(default_factory=dict)
    """The usual name for each label, where the source gave one."""
    handling: str = ""
    """The note, without what it says of the unit."""


def assemble(
    parsed: Parsed,
    matrix: Matrix,
    listed: ListedIds,
    merging: Mapping[str, str],
    name: str,
    rules: ValueRules,
    inspection: Inspection | None = None,
) -> Assembled:
    """Make a block of the listed samples that have a value, in the file's order.

    `merging` tells a user how to have a repeated "sample" or "label" merged. `name` is the
    block's, or "outcomes", whose values are judged only if the gate brings an `inspection`.
    """
    parsed = _under_listed_ids(parsed, listed)
    if lies_transposed(parsed, matrix, listed, name, strict=rules.strict):
        parsed = parsed.transposed()
    ids = _names(parsed.records, matrix.samples, parsed.values, "sample", parsed.features)
    labels = _names(parsed.features, matrix.features, parsed.values.T, "feature", parsed.records)
    spelled = listed.match(ids)
    rows, columns = _group(spelled), _group(labels)
    if parsed.corner in listed.names and listed.match([parsed.corner])[0] not in rows:
        raise InputError(f'Its first row is that of the sample "{parsed.corner}". {ADD_A_HEADER}')
    unlisted = [given for given, found in zip(ids, spelled, strict=True) if given and not found]
    spreadsheets.refuse_dates(columns)
    spreadsheets.refuse_totals(list(columns), "feature")
    if not columns:
        raise InputError("None of its features belongs to this cohort. Is it the right file?")
    if not rows:
        return Assembled(Block([], list(columns), np.empty((0, len(columns)))), "", unlisted)

    unit = matrix.unit(parsed.values) if callable(matrix.unit) else matrix.unit
    counted = unit == "counts" or (rules.strict and name != "outcomes")
    for label in (tallies := units.summary_rows(columns, unit) if counted else []):
        del columns[label]
    kept = [label if label in columns else None for label in labels]
    values = _without_codes(parsed.values, spelled, kept, name, rules)
    if inspection:
        values = inspection.mended(values, spelled, kept)
    logged = units.definition(unit).get("logged", False)
    values = _merge(values, rows, matrix.repeated_samples, logged, "sample", labels, merging)
    samples, features = list(rows), list(columns)
    values = _merge(
        values.T, columns, matrix.repeated_features, logged, "label", samples, merging
    ).T
    units.check(values, unit, lambda i, j: f'The value of "{features[j]}" in "{samples[i]}"')
    if rules.strict and name != "outcomes":
        units.check_kind(values, unit)
    values, unit, converted = units.convert(values, unit)
    steps = [
        *_merged(rows, matrix.repeated_samples, "Replicates", "sample"),
        *_merged(columns, matrix.repeated_features, "Repeated labels", "label"),
        *listed.respelled(ids, spelled),
    ]
    if tallies:
        steps.append(f"The counter's summary rows were first removed ({listing(tallies)}).")
    if codes := rules.missing_codes.get(name):
        steps.append(f"Cells that hold {listing(f'{code:.12g}' for code in codes)} are gaps.")
    if matrix.flip:
        values, steps = -values, [*steps, SIGN_CHANGED]
    if not (measured := ~np.isnan(np.fmax.reduce(values, axis=1))).all():
        values, samples = values[measured], [samples[at] for at in np.flatnonzero(measured)]

    compounds = {}
    if matrix.compounds is not None:
        usual = names_of(parsed.features, matrix.compounds)
        compounds = {label: one for label, one in zip(labels, usual, strict=True) if label and one}
    block = Block(samples, features, np.ascontiguousarray(values), unit)
    note = " ".join(filter(None, [converted, *steps, parsed.note, matrix.note]))
    return Assembled(block, note, unlisted, compounds, note.removeprefix(converted).strip())


def for_each_sample(parsed: Parsed, matrix: Matrix, samples: pl.DataFrame) -> Parsed:
    """A table of patients, with each patient's row repeated for each of the patient's samples."""
    if not matrix.patients or column_key(parsed.corner) != column_key(matrix.patients):
        return parsed
    if any(respell(parsed.records["id"], samples["sample"].to_list(), loosely=False)):
        return parsed
    known = samples.filter("group_known").select("sample", patient="group")
    patients = respell(parsed.records["id"], known["patient"].unique().sort().to_list())
    rows = pl.DataFrame({"patient": patients}, {"patient": pl.String}).with_row_index()
    pairs = rows.join(known, on="patient", how="left", maintain_order="left_right")
    at = pairs["index"].to_numpy()
    records = parsed.records[at].with_columns(id=pl.coalesce(pairs["sample"], "id"))
    note = f"{parsed.note} Each sample has the values of its patient.".strip()
    return replace(parsed, records=records, values=parsed.values[at], note=note)


def _under_listed_ids(parsed: Parsed, listed: ListedIds) -> Parsed:
    """Of a format's several names for its samples, take those that the cohort lists most of."""
    others = [column for column in parsed.records if column.name.startswith(OTHER_ID)]
    if not others:
        return parsed
    ways = [parsed.records["id"], *others]
    best = max(ways, key=listed.count)
    return replace(parsed, records=parsed.records.with_columns(id=best))


def _without_codes(
    values: Floats,
    samples: Sequence[str | None],
    labels: Sequence[str | None],
    name: str,
    rules: ValueRules,
) -> Floats:
    """`values` with the declared codes as gaps. Among features, any other code is refused."""
    if codes := rules.missing_codes.get(name):
        values = np.where(np.isin(values, codes), np.nan, values)
    if rules.strict and name != "outcomes":
        inspection = Inspection(name, rules.real_values.get(name, ()))
        inspection.mended(values, samples, labels)
        inspection.refuse()
    return values


def names_of(table: pl.DataFrame, naming: Naming) -> list[str | None]:
    """The name that a source gives each row of the records' or features' table."""
    try:
        if isinstance(naming, Mapping):
            folded = {fold(key): name for key, name in naming.items()}
            return [key and (naming.get(key) or folded.get(fold(key))) for key in table["id"]]
        chosen = naming(table) if callable(naming) else naming
        return table.with_columns(named=chosen)["named"].cast(pl.String).to_list()
    except pl.exceptions.ColumnNotFoundError as error:
        raise InputError(f"A column is missing: {str(error).splitlines()[0]}.") from None


def _names(
    table: pl.DataFrame, naming: Naming, values: Floats, kind: str, across: pl.DataFrame
) -> list[str | None]:
    """A name for each row. A source may drop a row, but a blank in the file is refused."""
    names = names_of(table, naming)
    if isinstance(naming, str):
        for at, name in enumerate(names):
            if name is None and not np.isnan(values[at]).all():
                after = f'the one after "{names[at - 1]}"' if at else "the first"
                example = across["id"][int(np.isfinite(values[at]).argmax())]
                raise InputError(
                    f'A {kind} has values but no name: {after} (as for "{example}"). '
                    "Name or remove it."
                )
    return names


def _group(names: Sequence[str | None]) -> Groups:
    groups = defaultdict(list)
    for at, name in enumerate(names):
        if name:
            groups[name].append(at)
    return groups


def _merge(
    values: Floats,
    groups: Groups,
    how: Repeats,
    logged: bool,
    kind: str,
    across: Sequence[str | None],
    merging: Mapping[str, str],
) -> Floats:
    """Merge each group's rows into one. With nothing to drop or merge, `values` is returned."""
    if len(groups) == len(values):
        return values
    merged = values[[positions[0] for positions in groups.values()]]
    for at, (name, positions) in enumerate(groups.items()):
        if len(positions) == 1 or how == "first":
            continue
        repeats = values[positions]
        if how == "refuse":
            example = across[int(np.isfinite(repeats).sum(axis=0).argmax())]
            raise InputError(
                f'The {kind} "{name}" occurs {len(positions)} times (as for "{example}"). '
                f"Keep one, or merge them {merging.get(kind, 'in the file')}."
            )
        merged[at] = _reduce(repeats, how, logged)
    return merged


def _merged(groups: Groups, how: Repeats, what: str, kind: str) -> list[str]:
    """A sentence for the report, if anything was merged."""
    count = sum(len(positions) > 1 for positions in groups.values())
    return [f"{what} were {_MERGED[how]} ({count:,} {kind}{'s' * (count > 1)})."] if count else []


def _reduce(repeats: Floats, how: Repeats, logged: bool) -> Floats:
    if how != "sum":
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return np.nanmean(repeats, axis=0) if how == "mean" else np.nanmedian(repeats, axis=0)
    total = np.nansum(units.STEPS["exp2m1"](repeats) if logged else repeats, axis=0)
    total[np.isnan(repeats).all(axis=0)] = np.nan
    return units.STEPS["log2p1"](total) if logged else total


def join(parts: Sequence[Assembled], aliases: Path | None) -> Assembled:
    """Stack blocks, matching genes by id. The first block to hold a sample gives its values."""
    unlisted = list(dict.fromkeys(name for part in parts for name in part.unlisted))
    parts = [part for part in parts if part.block.samples] or parts[:1]
    if len(parts) == 1:
        return replace(parts[0], unlisted=unlisted)
    if len(found := {str(part.block.unit) for part in parts}) > 1:
        raise PluginError(f"The files of one block have different units: {listing(sorted(found))}.")
    features: list[str] = []
    samples: dict[str, int] = {}
    placed = []
    for block in (part.block for part in parts):
        columns = match_features(block.features, features, aliases)
        columns[np.bincount(columns + 1)[columns + 1] > 1] = -1  # two labels, one column
        known = {label: at for at, label in enumerate(features)}
        for at in np.flatnonzero(columns < 0).tolist():
            columns[at] = known.get(block.features[at], len(features))
            if columns[at] == len(features):
                features.append(block.features[at])
        new = [at for at, sample in enumerate(block.samples) if sample not in samples]
        rows = [samples.setdefault(block.samples[at], len(samples)) for at in new]
        placed.append((block, new, np.array(rows, dtype=np.intp), columns))
    values = np.full((len(samples), len(features)), np.nan)
    for block, new, destination, columns in placed:
        values[np.ix_(destination, columns)] = block.values[new]
    return Assembled(
        Block(list(samples), features, values, parts[0].block.unit),
        " ".join(dict.fromkeys(part.note for part in parts)),
        unlisted,
    )
