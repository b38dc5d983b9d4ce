"""Reads sealed Parquet files. A run asks for the same small tables again and again."""

from functools import lru_cache
from pathlib import Path

import polars as pl
import polars.selectors as cs

_MOST_BYTES, _MOST_ROWS = 500_000, 20_000
AS_TEXT = (cs.enum() | cs.categorical()).cast(pl.String)
"""Turns the columns that are stored as codes into plain text."""


def scan_file(path: Path) -> pl.LazyFrame:
    """The table in a file, as it is stored."""
    if (table := _small(path)) is not None:
        return table.lazy()
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def read_file(path: Path) -> pl.DataFrame:
    """As `scan_file`, read whole."""
    table = _small(path)
    return pl.read_parquet(path.read_bytes()) if table is None else table.clone()


def _small(path: Path) -> pl.DataFrame | None:
    return _decoded(path.read_bytes()) if path.stat().st_size <= _MOST_BYTES else None


@lru_cache(maxsize=128)
def _decoded(content: bytes) -> pl.DataFrame | None:
    """The table, if it is small. It is remembered by its very bytes, so it is never stale."""
    table = pl.read_parquet(content, n_rows=_MOST_ROWS)
    return table if len(table) < _MOST_ROWS else None
