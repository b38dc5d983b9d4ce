"""A custodian's commitment to a table of outcomes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.catalog import Catalog
from auditkit.cohorts.committed import committed_name, valid_as
from auditkit.cohorts.members import endpoints_of
from auditkit.cohorts.side_files import keys_by_option, plain_cohort
from auditkit.data.cohort import CohortReader
from auditkit.data.readers.spelling import column_key
from auditkit.data.readers.tables import read_table
from auditkit.errors import InputError
from auditkit.ledger import custodian
from auditkit.protocol.document import Document
from auditkit.protocol.schema import ProtocolKeys


@keys_by_option()
def commit_table(
    table: Path,
    public_key: Path,
    vault: Path,
    samples: Path | None = None,
    protocol: Path | None = None,
    keys: Mapping[str, Any] | None = None,
) -> Path:
    """Reads outcomes as a study would, and commits to them. Returns the commitment's path.

    Given the author's `protocol`, only its targets and endpoints are held, and each is checked.
    `keys` are those of a `table` cohort that say how a file is read, such as `replicates`.
    """
    listed: Path | pl.DataFrame
    if samples is None:
        cells = read_table(table)
        named = column_key(str((keys or {}).get("outcome_columns", {}).get("sample", "sample")))
        column = next((c for c in cells.columns if column_key(c) == named), cells.columns[0])
        listed = cells.select(column).drop_nulls().unique()
        if listed.is_empty():
            raise InputError(f"{table} has no rows. Give a table with a row for each sample.")
    else:
        listed = samples
    study = _keys_of(protocol) if protocol else None
    endpoints = endpoints_of(study) if study else {}
    held = [one for one in study.cohorts.values() if one.commitment] if study else []
    synonyms = {name: to for one in held for name, to in (one.synonyms or {}).items()}
    reading = {"synonyms": synonyms, **(keys or {}), "samples": listed, "outcomes": table}
    cohort = plain_cohort(Catalog(), table.name, "value", list(endpoints.values()), **reading)
    wanted = study and (study.outcome.targets or _measurements(cohort))
    index = cohort.outcome_index(
        None if wanted is None else list(dict.fromkeys([*wanted, *endpoints]))
    )
    if not index.targets:
        raise InputError(f"{table} holds none of the targets and endpoints of {protocol}.")
    names = [committed_name(endpoints[n]) if n in endpoints else n for n in index.targets]
    values = cohort.read_outcomes(index, index.samples)

    def write_table(path: Path) -> None:
        rows, columns = np.nonzero(index.measured)
        long = {
            "sample": pl.Series(index.samples).gather(rows),
            "target": pl.Series(names).gather(columns),
            "value": values[rows, columns],
        }
        pl.DataFrame(long).write_csv(path)

    measured = (row.tolist() for row in index.measured)
    return custodian.commit(
        vault, public_key, index.samples, names, measured, write_table, valid_as(names, values)
    )


def _keys_of(protocol: Path) -> ProtocolKeys:
    """The host's keys alone, so a custodian needs none of the author's plugins."""
    document = Document.read(protocol)
    problems = document.problems()
    if (keys := problems.validate(ProtocolKeys, document.values)) is None:
        raise problems.error()
    return keys


def _measurements(cohort: CohortReader) -> list[str]:
    """What "all" targets means here: nothing, in a clinical table that holds text."""
    try:
        return cohort.outcome_index(None).targets
    except InputError:
        return []
