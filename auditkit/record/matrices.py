"""Moves between a matrix of rows by targets and the long table that stores it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats, Ints


def coded(names: Sequence[str], codes: Ints) -> pl.Series:
    """The name at each of `codes`, as an Enum column, which takes a few bytes a row."""
    return pl.Series(names, dtype=pl.Enum(list(dict.fromkeys(names)))).gather(codes)


def cells_at(matrix: np.ndarray, rows: Ints, columns: Ints, absent: float) -> np.ndarray:
    """These rows and columns of `matrix`, with `absent` where a position is -1."""
    return np.pad(matrix, (0, 1), constant_values=absent)[np.ix_(rows, columns)]


def constants(**values: str | None) -> list[pl.Expr]:
    return [pl.lit(value, pl.String).alias(name) for name, value in values.items()]


def to_long(
    matrix: Floats, samples: pl.DataFrame, targets: Sequence[str], value: str
) -> pl.DataFrame:
    """Columns origin, sample, target and `value`, for each cell that is not NaN."""
    columns, rows = np.nonzero(~np.isnan(matrix.T))
    return pl.DataFrame(
        {
            "origin": coded(samples["origin"].to_list(), rows),
            "sample": coded(samples["sample"].to_list(), rows),
            "target": coded(targets, columns),
            value: matrix[rows, columns],
        }
    )


def to_matrix(
    table: pl.LazyFrame, samples: pl.DataFrame, targets: Sequence[str], value: str
) -> Floats:
    """A matrix of `rows` by `targets` from a long table, whose other cells are left out."""

    def code(column: str, names: Sequence[str]) -> pl.Expr:
        as_text = pl.col(column).cast(pl.String)
        return as_text.cast(pl.Enum(list(names)), strict=False).to_physical().cast(pl.Int32)

    origins, ids = (samples[key].unique(maintain_order=True) for key in ("origin", "sample"))
    keys = code("origin", origins.to_list()), code("sample", ids.to_list())
    row_of = np.full((len(origins), len(ids)), -1, dtype=np.int32)
    row_of[*samples.select(keys).to_numpy().T] = np.arange(len(samples))
    cells = table.select(*keys, code("target", targets), value).drop_nulls()
    origin, sample, target, values = (column.to_numpy() for column in cells.collect())
    # The spare last row takes the cells that have no row.
    matrix = np.full((len(samples) + 1, len(targets)), np.nan)
    matrix[row_of[origin, sample], target] = values
    return matrix[:-1]
