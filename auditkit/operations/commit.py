"""A custodian's commitment to a table of outcomes."""

from pathlib import Path

import numpy as np
import polars as pl

from auditkit.catalog import Catalog
from auditkit.cohorts.side_files import plain_cohort
from auditkit.data.readers.spelling import column_key
from auditkit.data.readers.tables import read_table
from auditkit.errors import InputError
from auditkit.ledger import custodian


def commit_table(table: Path, public_key: Path, vault: Path, samples: Path | None = None) -> Path:
    """Reads outcomes as a study would, and commits to them. Returns the commitment's path."""
    listed: Path | pl.DataFrame
    if samples is None:
        cells = read_table(table)
        column = next((c for c in cells.columns if column_key(c) == "sample"), cells.columns[0])
        listed = cells.select(column).drop_nulls().unique()
        if listed.is_empty():
            raise InputError(f"{table} has no rows. Give a table with a row for each sample.")
    else:
        listed = samples
    cohort = plain_cohort(Catalog(), table.name, samples=listed, outcomes=table)
    index = cohort.outcome_index(None)

    def write_table(path: Path) -> None:
        rows, columns = np.nonzero(index.measured)
        long = {
            "sample": pl.Series(index.samples).gather(rows),
            "target": pl.Series(index.targets).gather(columns),
            "value": cohort.read_outcomes(index, index.samples)[rows, columns],
        }
        pl.DataFrame(long).write_csv(path)

    measured = (row.tolist() for row in index.measured)
    return custodian.commit(vault, public_key, index.samples, index.targets, measured, write_table)
