"""Guesses which of a folder's tables lists the samples, and which hold features or outcomes."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from auditkit.data.folder import Folder
from auditkit.data.readers.spelling import column_key, fold
from auditkit.errors import InputError, listing
from auditkit.resources import registry
from auditkit.scaffold.clinical_tables import covariates_in, endpoints_in
from auditkit.scaffold.glance import (
    COLUMNS,
    MAX_TABLES,
    NUMBER,
    OUTCOMES,
    SAMPLES,
    Glance,
    glances,
    holds_numbers,
)
from auditkit.scaffold.guess import RESERVED, TRAINING, Guess

_SECOND_BEST = r"\b(raw|counts?|z ?scores?|armlevel)\b"


def guess_tables(folder: Path, paths: list[Path], notes: list[str]) -> list[Guess]:
    """The cohort in these tables; or two, if some files' names set them aside for testing."""
    if len(paths) > MAX_TABLES:
        notes.append(f"{folder} was passed over: it has more than {MAX_TABLES} tables.")
        return []
    tables = [glance for path in paths for glance in glances(folder, path, notes)]
    reserved = [table for table in tables if table.called(RESERVED)]
    others = [table for table in tables if not table.called(RESERVED)]
    if reserved and (first := _cohort(folder, others, [])) and first.has_outcomes:
        common = [t for t in others if (t.block or t.describes_samples) and not t.called(TRAINING)]
        if second := _cohort(folder, reserved + common, notes):
            return [first, replace(second, name=f"{second.name}_test")]
        said = [*first.said, f"Left aside for testing: {listing(t.name for t in reserved)}."]
        return [replace(first, said=said)]
    return [guess] if tables and (guess := _cohort(folder, tables, notes)) else []


def _cohort(folder: Path, tables: list[Glance], notes: list[str]) -> Guess | None:
    """The cohort in these tables. A clinical table may give its outcomes, or be all there is."""
    clinical = sorted((t for t in tables if endpoints_in(t)), key=lambda t: not t.called(OUTCOMES))
    if not clinical:
        return _cohort_of_matrices(folder, tables, notes)
    table, endpoints = clinical[0], endpoints_in(clinical[0])
    guess = _cohort_of_matrices(folder, tables, [])
    if not guess or table.name in guess.keys["features"].values():
        if (guess := _cohort_of_covariates(folder, table, tables)) is None:
            notes.append(f"{folder} was passed over: {table.name} has endpoints, and no features.")
            return None
    elif guess.keys.get("outcomes", table.name) != table.name:
        also = f"{table.name} seems to hold endpoints ({listing(endpoints)}), which are not used."
        return replace(guess, said=[*guess.said, also])
    keys = {key: value for key, value in guess.keys.items() if key != "outcome_columns"}
    said = [line for line in guess.said if not re.match("Outcomes:|No table of o|If a col", line)]
    said.append(f"Endpoints: {listing(endpoints)}, in {table.name}, going by the columns' names.")
    keys["outcomes"] = table.name
    return replace(guess, keys=keys, has_outcomes=True, said=said, endpoints=endpoints)


def _cohort_of_covariates(folder: Path, outcomes: Glance, tables: list[Glance]) -> Guess | None:
    """Without a matrix, the features are columns of the samples' table."""
    distinct = (at for at in outcomes.text if len(outcomes.ids(at)) == outcomes.rows)
    samples, at = _sample_table(tables) or (outcomes, next(distinct, 0))
    columns, said = _sample_columns(folder, samples, at)
    named = [samples.header[at], *columns.values()]
    if not (covariates := covariates_in(samples, endpoints_in(outcomes), named)):
        return None
    said.append(
        f"Features (covariates): {listing(covariates, 10)}. Take out any that was not yet known "
        "when the prediction would be made."
    )
    keys: dict[str, Any] = {"source": "table", "samples": samples.name, "columns": columns}
    keys["covariates"] = covariates
    name, size = folder.resolve().name, len(samples.ids(at))
    return Guess(name, folder, keys, ["covariates"], size, "stratum" in columns, True, said)


def _cohort_of_matrices(folder: Path, tables: list[Glance], notes: list[str]) -> Guess | None:
    if not (found := _sample_table(tables)):
        names = listing(table.name for table in tables)
        notes.append(
            f"{folder} was passed over: no two of {names} share sample ids."
            if len(tables) > 1
            else f"{folder} was passed over: {names} is its only table. Features and outcomes "
            "need a file each, so that the outcomes can be locked."
        )
        return None
    samples, at = found
    ids = samples.ids(at)
    matrices = [
        table
        for table in tables
        if table.numbers
        and table.mentioned & ids
        and (table is not samples or not samples.describes_samples)
        and (table.block or table.called(OUTCOMES) or not table.describes_samples)
    ]
    lists = [table.name for table in matrices if table.block and _long_columns(table, ids)]
    features, offered = _features_and_outcomes([t for t in matrices if t.name not in lists], ids)
    said = [
        f"{name} has several rows for a sample. To use it as features, save it as a matrix."
        for name in lists
    ]
    if not features:
        notes += said
        notes.append(
            f"{folder} was passed over: no matrix of features has the ids of {samples.name}."
        )
        return None

    columns, described = _sample_columns(folder, samples, at)
    keys: dict[str, Any] = {"source": "table", "samples": samples.name, "columns": columns}
    keys["features"] = {block: table.name for block, table in features.items()}
    said = [*described, *(f"Features ({b}): {t.name}." for b, t in features.items()), *said]
    if "expression" in features and (unit := features["expression"].unit) in registry("units"):
        keys["units"] = {"expression": unit}
        title = registry("units")[unit]["title"]
        said.append(f"Expression looks like {title}, so its logarithm is taken.")
    if repeating := [table.name for table in features.values() if _repeats_labels(table)]:
        keys["repeated_features"] = "mean"
        said.append(f"Some features occur twice in {listing(repeating)}, and are averaged.")
    wide, long = list(features.values()), None
    if offered:
        keys["outcomes"] = offered[0].name
        if long := _long_columns(offered[0], ids):
            keys["outcome_columns"] = long
        else:
            wide.append(offered[0])
    said += _on_outcomes(offered, long["value"] if long else None, samples)
    if annotations := {n for t in wide for n in _annotations(t, ids)} - {"", *columns.values()}:
        keys["annotations"] = sorted(annotations)
    told = {table.name for table in (samples, *features.values(), *offered)} | set(lists)
    if unused := [table.name for table in tables if table.name not in told]:
        said.append(f"Not used: {listing(unused, 10)}.")
    size = len(ids & offered[0].mentioned) if offered else len(ids)
    name, lineages = folder.resolve().name, "stratum" in columns
    return Guess(name, folder, keys, list(features), size, lineages, bool(offered), said)


def _sample_columns(folder: Path, samples: Glance, at: int) -> tuple[dict[str, str], list[str]]:
    where = f'column "{samples.header[at]}"' if samples.header[at] else "its first column"
    said = [f"Samples: {samples.name}, with {len(samples.ids(at)):,} ids in {where}."]
    columns = {"sample": samples.header[at]} if samples.header[at] else {}
    for key, (patterns, meaning, otherwise) in COLUMNS.items():
        name = samples.column(patterns)
        if key == "group":
            try:
                name = Folder(folder, "").patient_column(samples.name)
            except InputError as unclear:  # `check` refuses until the author has answered
                said.append(str(unclear))
                continue
        if not name:
            said.append(f"No {meaning} column was found, {otherwise}.")
            continue
        columns[key], place = name, samples.header.index(name)
        count = f", with {len(samples.ids(place)):,} distinct" if place in samples.text else ""
        said.append(f'The {meaning}: column "{name}"{count}.')
    return columns, said


def _on_outcomes(offered: list[Glance], column: str | None, samples: Glance) -> list[str]:
    if not offered:
        said = ["No table of outcomes was found."]
        if samples.describes_samples and samples.numbers:
            said.append(
                f"If a column of {samples.name} is the outcome, move it to outcomes.csv with the "
                "ids: outcomes need a file of their own, so that they can be locked."
            )
        return said
    first, *others = offered
    where = f'{first.name}, column "{column}"' if column else first.name
    basis = "name" if first.called(OUTCOMES) else "shape alone: make sure that it holds no features"
    said = [f"Outcomes: {where}, going by its {basis}."]
    if others:
        said.append(f"To use {listing(t.name for t in others)} instead, change `outcomes`.")
    return said


def _annotations(table: Glance, ids: set[str]) -> list[str]:
    """A matrix's text columns, apart from the one with the sample ids or feature labels."""
    naming = _id_column(table, ids)
    return [table.header[at] for at in table.text if at != naming]


def _repeats_labels(table: Glance) -> bool:
    labels = list(filter(None, table.header))
    return table.is_matrix and len(set(labels)) < len(labels)


def _id_column(table: Glance, ids: set[str]) -> int:
    return max(table.text, key=lambda at: len(table.ids(at) & ids))


def _sample_table(tables: list[Glance]) -> tuple[Glance, int] | None:
    """The table, and its column, that lists the samples. Failing a sample table, a matrix does."""
    mentioned = [(table, table.mentioned) for table in tables]
    measured = set().union(*(ids for table, ids in mentioned if not table.describes_samples))
    ranked = []
    for table in (table for table in tables if not table.is_matrix):
        others = [ids for other, ids in mentioned if other is not table]
        for at, column in table.text.items():
            ids = table.ids(at)
            shared = sum(len(ids & other) for other in others)
            # Repeats in a table of samples are for `check` to report; elsewhere they are no ids.
            distinct = len(ids) / max(table.rows, 1)
            if shared and (distinct == 1 or (distinct > 0.9 and table.describes_samples)):
                known = sum(bool(table.column(patterns)) for patterns, *_ in COLUMNS.values())
                merit = (
                    bool(ids & measured),
                    not table.called(OUTCOMES),
                    known,
                    table.describes_samples and table.called(SAMPLES),
                    shared,
                    len(table.header),
                    not holds_numbers(column),
                )
                ranked.append((merit, table, at))
    return max(ranked, key=lambda one: one[0])[1:] if ranked else None


def _features_and_outcomes(
    matrices: list[Glance], ids: set[str]
) -> tuple[dict[str, Glance], list[Glance]]:
    """The features, and what could be the outcomes, likeliest first.

    File names decide if they can. Otherwise the widest matrix is taken for the features, and the
    narrowest for the outcomes.
    """

    def width(table: Glance) -> int:
        return table.rows if ids & set(map(fold, table.header)) else len(table.header)

    features: dict[str, Glance] = {}
    for table in sorted(matrices, key=lambda t: t.called(_SECOND_BEST)):
        if table.block:
            features.setdefault(table.block, table)
    named = [table for table in matrices if table.called(OUTCOMES)]
    unknown = sorted((t for t in matrices if not t.block and not t.called(OUTCOMES)), key=width)
    if unknown and not features:
        features["features"] = unknown.pop()
    return features, named or unknown


def _long_columns(table: Glance, ids: set[str]) -> dict[str, str] | None:
    """The columns of outcomes that have a row for each sample and target."""
    sample = _id_column(table, ids)
    repeats = len(table.ids(sample)) < table.rows
    pairs = (
        at
        for at, column in table.text.items()
        if at != sample
        and not holds_numbers(column)
        and pl.DataFrame({"a": table.text[sample], "b": column}).n_unique() > len(table.ids(sample))
    )
    if not table.ids(sample) & ids or not repeats or (target := next(pairs, None)) is None:
        return None
    values = [table.header[at] for at in table.numbers]
    value = next(
        (
            name
            for name in values
            if re.search(f"value|{OUTCOMES}", name, re.I) and not column_key(name).endswith("id")
        ),
        values[-1],
    )
    if re.match(NUMBER, value):
        return None  # the file has no header, and this is a value
    return {"sample": table.header[sample], "target": table.header[target], "value": value}
