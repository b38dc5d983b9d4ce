"""Moves between a matrix of rows by targets and the long table that stores it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats, Ints


def coded(names: Sequence[str], codes: Ints) -> pl.Series:
    """The name at each of `codes`, as an Enum column, which takes a few bytes a row."""
    return _as_enum(tuple(names)).gather(codes)


@lru_cache(maxsize=16)
def _as_enum(names: tuple[str, ...]) -> pl.Series:
    return pl.Series(list(names), dtype=pl.Enum(list(dict.fromkeys(names))))


def cells_at(matrix: np.ndarray, rows: Ints, columns: Ints, absent: float) -> np.ndarray:
    """These rows and columns of `matrix`, with `absent` where a position is -1."""
    if not matrix.size:
        return np.full((len(rows), len(columns)), absent, matrix.dtype)
    cells = matrix[np.ix_(rows, columns)]
    cells[np.less(rows, 0)] = cells[:, np.less(columns, 0)] = absent
    return cells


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
    """A matrix of `samples` by `targets` from a long table, whose other cells are left out."""
    origins, ids = (samples[key].to_list() for key in ("origin", "sample"))
    cohorts, names = (_numbered(labels) for labels in (origins, ids))
    # A spare last row and column take the cells that have no place.
    row_of = np.full((len(cohorts) + 1, len(names) + 1), -1, dtype=np.int32)
    row_of[[cohorts[one] for one in origins], [names[one] for one in ids]] = range(len(samples))
    origin, sample, target, values = table.select("origin", "sample", "target", value).collect()
    rows = row_of[_numbers(origin, cohorts), _numbers(sample, names)]
    matrix = np.full((len(samples) + 1, len(targets) + 1), np.nan)
    matrix[rows, _numbers(target, _numbered(targets))] = values.to_numpy()
    return np.ascontiguousarray(matrix[:-1, :-1])


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def _numbers(column: pl.Series, numbered: dict[str, int]) -> Ints:
    """Each name's number, or -1. Only the distinct names of an Enum column are looked up."""
    if not isinstance(kind := column.dtype, pl.Enum):
        kind = pl.Enum(list(numbered))
        column = column.cast(pl.String).cast(kind, strict=False)
    lookup = np.array([*(numbered.get(name, -1) for name in kind.categories.to_list()), -1], "i4")
    codes = column.to_physical()
    return lookup[(codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes).to_numpy()]
