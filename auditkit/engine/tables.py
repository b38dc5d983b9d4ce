"""Writes the tables of the contract that stages share."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import polars as pl

from auditkit.cohorts.members import StudyCohort
from auditkit.contracts.base import Floats
from auditkit.contracts.learner import Setting
from auditkit.record.files import APART, OUTCOMES
from auditkit.record.findings import write_table
from auditkit.record.matrices import constants, to_long


def write_samples(folder: Path, samples: pl.DataFrame) -> None:
    first = ("sample", "group", "stratum", "excluded", "part")
    rest = pl.exclude("origin", "cohort", *first)
    write_table(folder, "samples", samples.select(pl.col("origin").alias("cohort"), *first, rest))


def write_predictions(
    folder: Path,
    predicted: Mapping[str, Floats],
    rows: pl.DataFrame,
    targets: Sequence[str],
    cohort: str,
    split: str | None = None,
    fold: str | None = None,
    table_name: str = "predictions",
    apart: Collection[str] = (),
) -> None:
    """One file for each model, so that memory does not grow with the number of models.

    Those of the models `apart` lie where an export withholds them.
    """
    written = len(list(folder.glob(f"**/tables/{table_name}.*")))
    for part, (model, matrix) in enumerate(predicted.items(), written + 1):
        table = to_long(matrix, rows, targets, "predicted").select(
            *constants(cohort=cohort),
            "origin",
            *constants(split=split, fold=fold, model=model),
            "sample",
            "target",
            "predicted",
        )
        write_table(folder / APART if model in apart else folder, table_name, table, part)


def write_outcomes(
    folder: Path, values: Floats, rows: pl.DataFrame, targets: Sequence[str]
) -> None:
    (folder / OUTCOMES).parent.mkdir(exist_ok=True)
    to_long(values, rows, targets, "value").write_parquet(folder / OUTCOMES)


def settings_table(
    grid: Sequence[Setting],
    chosen: Sequence[int],
    targets: Sequence[str | None],
    *,
    cohort: str,
    model: str,
    split: str | None = None,
    fold: str | None = None,
) -> pl.DataFrame:
    """`chosen` holds each target's place in the grid, or -1 where no model was fitted."""
    spelled = [
        [
            (key, value if isinstance(value, str) else json.dumps(value))
            for key, value in one.items()
        ]
        for one in grid
    ]
    rows = [
        (target, *pair)
        for target, place in zip(targets, chosen, strict=True)
        for pair in (spelled[place] if place >= 0 else ())
    ]
    schema = dict.fromkeys(("target", "parameter", "value"), pl.String)
    table = pl.DataFrame(rows, schema=schema, orient="row")
    return table.select(*constants(cohort=cohort, split=split, fold=fold, model=model), pl.all())


def write_notes(folder: Path, members: Sequence[StudyCohort]) -> None:
    """The small tables that sources report, such as a reconciliation of cohort sizes."""
    for part, member in enumerate(members, 1):
        for name, frame in member.cohort.notes.items():
            write_table(folder, name, frame.select(*constants(cohort=member.name), pl.all()), part)
