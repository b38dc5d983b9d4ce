"""Typed tables: Parquet, Arrow, and data in memory."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.contracts.block import Block
from auditkit.data.readers import limits
from auditkit.data.readers.inputs import InputFile
from auditkit.data.readers.sheet import Expected, Sheet, as_text, without_empty_rows
from auditkit.errors import InputError

_FIRST_ROWS = 60


class FrameSheet(Sheet):
    """A table whose columns have types already."""

    def __init__(
        self, frame: pl.DataFrame, expected: Expected, *, of_samples: bool = False
    ) -> None:
        super().__init__(expected)
        self.of_samples = of_samples
        if not frame.width:
            raise InputError("It has no columns.")
        self.header = [name.strip() for name in frame.columns]
        self._columns = frame.get_columns()

    def _column(self, position: int) -> pl.Series:
        column = self._columns[position]
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            raise InputError(f'Column "{column.name}" holds neither text nor numbers. Remove it.')
        return column if column.dtype.is_numeric() else as_text(column)

    def first_cells(self, position: int) -> list[str]:
        cells = self._columns[position].head(_FIRST_ROWS).to_list()
        return ["" if cell is None else str(cell).strip() for cell in cells]

    def columns(self, positions: Sequence[int]) -> list[pl.Series]:
        frame = pl.DataFrame({str(n): self._column(at) for n, at in enumerate(positions)})
        return without_empty_rows(frame).get_columns()

    def matrix(self, text_positions: Sequence[int]) -> tuple[list[pl.Series], Floats]:
        texts = [as_text(self._column(at)) for at in text_positions]
        numeric = sorted(set(range(len(self.header))) - set(text_positions))
        limits.refuse_past(len(texts[0]) * len(numeric), limits.MATRIX_CELLS, "values")
        values = np.empty((len(texts[0]), len(numeric)))
        for slot, at in enumerate(numeric):
            column = self._column(at)
            # Most columns need no more than a copy, and there may be 20,000 of them.
            if column.dtype.is_float() and not np.isinf(plain := column.to_numpy()).any():
                values[:, slot] = plain
            else:
                values[:, slot] = self.number_reader.read(
                    column,
                    lambda row, at=at: self.place(texts[0][row], at),  # type: ignore[misc]
                )
        self.number_reader.finish()
        return texts, values


def read_columnar(content: bytes) -> pl.DataFrame:
    """Read a Parquet or Arrow file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    source = pa.BufferReader(content)
    try:
        if content.startswith(b"PAR1"):
            file = pq.ParquetFile(source)
            cells = file.metadata.num_rows * file.metadata.num_columns
            limits.refuse_past(cells, limits.MATRIX_CELLS, "values")
            return _from_arrow(file.read())
        reader = pa.ipc.open_file if content.startswith(b"ARROW1") else pa.ipc.open_stream
        return _from_arrow(reader(source).read_all())
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It is cut short or damaged ({error}). Get the file again.") from None


def _from_arrow(table: Any) -> pl.DataFrame:
    """An Arrow table as a frame. A pandas index comes first, unless it only counts rows."""
    import pyarrow as pa

    if len(set(table.column_names)) < table.num_columns:
        raise InputError("Two of its columns have the same name. Keep one.")
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in stored if name in table.column_names]
    ids = [n for n in index if not (n.startswith("__index") and pa.types.is_integer(table[n].type))]
    return pl.DataFrame(table.select(ids + [n for n in table.column_names if n not in index]))


def as_frame(data: Any) -> pl.DataFrame:
    """A Polars or pandas frame, or a Block, as a Polars frame with the ids first."""
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if isinstance(data, Block):
        values = np.asarray(data.values, dtype=np.float64)
        if values.shape != (len(data.samples), len(set(data.features))):
            raise InputError("A Block needs a row for each sample, and a label for each column.")
        frame = pl.from_numpy(values, schema=[str(name) for name in data.features], orient="row")
        return frame.insert_column(0, pl.Series("", [str(name) for name in data.samples]))
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        import pyarrow as pa

        try:
            named_index = True if data.index.name else None
            return _from_arrow(
                pa.Table.from_pandas(data.rename(columns=str), preserve_index=named_index)
            )
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"The pandas frame cannot be read: {str(error)[:200]}") from None
    raise InputError(
        f"A {type(data).__name__} cannot stand for a file. "
        "Give a path, a Polars or pandas frame, or a Block(samples, features, values)."
    )


def digest_by_value(frame: pl.DataFrame) -> InputFile:
    """A digest that depends on a frame's names and values, and not on its layout in memory."""
    digest, size = hashlib.sha256(), 0
    for column in frame:
        if column.dtype.is_float():
            values = column.to_numpy().astype("<f8")
            content = np.where(np.isnan(values), np.nan, values).tobytes()
        else:
            content = json.dumps(column.to_list(), default=str).encode()
        digest.update(json.dumps([column.name, len(content)]).encode() + content)
        size += len(content)
    return InputFile(f"in-memory-{digest.hexdigest()[:12]}", None, digest.hexdigest(), size)
