"""Turns a sheet in any layout into numbers with a table for each axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.contracts.source import FeaturesInRows, Layout, Long, PerSample, Wide
from auditkit.data.readers import limits, roles
from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.heading import ADD_A_HEADER
from auditkit.data.readers.numbers import NUMBER
from auditkit.data.readers.sheet import Expected, Sheet, as_text
from auditkit.data.readers.spelling import column_key, one_spelling
from auditkit.data.readers.tables import convention_of
from auditkit.errors import InputError

OTHER_ID = "other id "
"""With a number, it names a column of the records' table that spells every record another way."""


@dataclass(frozen=True)
class Parsed:
    """A file's numbers, records by features, with a table of text for each axis."""

    records: pl.DataFrame
    features: pl.DataFrame
    values: Floats
    corner: str = ""
    """The header above a matrix's ids."""
    note: str = ""
    """A sentence for the report on what could not be read."""
    oriented: bool = False
    """Whether the file's format says which axis holds the samples."""

    def transposed(self) -> "Parsed":
        values = np.ascontiguousarray(self.values.T)
        return replace(self, records=self.features, features=self.records, values=values)


def expectation(layout: Layout, sheet: str | None, secret: bool) -> Expected:
    """What a reader may assume of a file in this layout."""
    if isinstance(layout, Long | PerSample) and layout.value:
        return Expected([*_names(layout.feature), layout.value], (), sheet, secret)
    stacked, spoilt = getattr(layout, "stacked", ()), getattr(layout, "spoilt", None)
    return Expected((), stacked, sheet, secret, matrix=True, spoilt=spoilt)


def parse(sheet: Sheet, layout: Layout) -> Parsed:
    match layout:
        case Wide() | FeaturesInRows() if not sheet.stacked and (known := convention_of(sheet)):
            if known.one_sample:
                raise InputError(
                    "It holds one sample, which only its path names. Name the files of all "
                    'samples with a pattern, such as "quants/*/quant.sf".'
                )
            parsed = _by_convention(sheet, known, layout.annotations)
        case Wide():
            parsed = _rectangle(sheet, layout.annotations, layout.id)
        case FeaturesInRows():
            parsed = _rectangle(sheet, layout.annotations, None, layout.stacked).transposed()
        case Long():
            parsed = _long(sheet, layout)
        case PerSample(value=""):
            parsed = _one_sample(sheet)
        case PerSample():
            features, values = _keyed_values(sheet, _names(layout.feature), layout.value)
            parsed = Parsed(pl.DataFrame({"id": [""]}), _with_id(features), values[None, :])
    if not parsed.values.size:
        raise InputError("It has a header but no values. The file may be cut short.")
    return replace(parsed, note=sheet.number_reader.note())


def records_named(
    ids: Sequence[str | None], others: Sequence[Sequence[str | None]]
) -> pl.DataFrame:
    """A table of records, with the other ways in which they may be named."""
    columns = {"id": ids} | {f"{OTHER_ID}{n}": other for n, other in enumerate(others)}
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def _by_convention(sheet: Sheet, known: Convention, annotations: Sequence[str]) -> Parsed:
    """A matrix with features in its rows, whose format says which columns name them."""
    declared = {name: at for name in annotations if (at := sheet.locate(name)) is not None}
    blank = [at for at, name in enumerate(sheet.header) if not (name or any(sheet.first_cells(at)))]
    unused = [*known.annotations, *declared.values(), *roles.row_counters(sheet), *blank]
    text = sorted({known.names, *unused})
    if len(text) == len(sheet.header):
        raise InputError("It has no column of values. Separate cells with commas or tabs.")
    columns, values = sheet.matrix(text)
    by_position = dict(zip(text, columns, strict=True))
    labels = by_position[known.names]
    if known.second_names is not None:
        full = known.label(labels, by_position[known.second_names])
        # A column that was declared an annotation names only the rows that have no other name.
        labels = labels.fill_null(full) if known.second_names in declared.values() else full
    features = pl.DataFrame(
        {name: by_position[at] for name, at in declared.items()} | {"id": labels}
    )
    ids = [name for at, name in enumerate(sheet.header) if at not in by_position]
    records = records_named([name or None for name in ids], known.other_ids(ids))
    values = np.ascontiguousarray(values.T)
    return Parsed(records, features, values, sheet.header[known.names], oriented=True)


def _one_sample(sheet: Sheet) -> Parsed:
    parsed = _by_convention(sheet, convention_of(sheet) or Convention(0), ())
    if len(parsed.values) > 1:
        raise InputError(
            f"It has {len(parsed.values):,} columns of values, where each of the files that a "
            "pattern matches must hold one sample. To read it as a matrix, name it in full."
        )
    if NUMBER.fullmatch(parsed.records["id"][0] or ""):
        raise InputError(f"It has no header row. {ADD_A_HEADER}")
    return parsed


def _names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _with_id(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(id=pl.first())


def _rectangle(
    sheet: Sheet, annotations: Sequence[str], id_column: str | None, stacked: Sequence[str] = ()
) -> Parsed:
    text = {name: at for name in annotations if (at := sheet.locate(name)) is not None}
    ids = sheet.locate(id_column) if id_column else None
    if ids is None:
        ids = 0 if sheet.stacked else roles.id_column(sheet, text.values())
    text = {"id": ids} | text
    positions = dict.fromkeys(text.values())
    if sheet.stacked:
        leading = {name: at for at, name in enumerate(sheet.header) if name}
        text |= {name: at for name, at in leading.items() if at not in positions or at == 0}
        positions |= dict.fromkeys(leading.values())
    else:
        positions |= dict.fromkeys(roles.row_counters(sheet))
    if len(positions) == len(sheet.header):
        raise InputError("It has no column of values. Separate cells with commas or tabs.")
    columns, values = sheet.matrix(list(positions))
    by_position = dict(zip(positions, columns, strict=True))
    rows = pl.DataFrame({name: by_position[at] for name, at in text.items()})

    spelling = {column_key(label): label for label in stacked}
    headers = {"id": (sheet.stacked or [sheet.header])[0]}
    headers |= {spelling.get(column_key(row[0]), row[0]): row for row in sheet.stacked}
    across = pl.DataFrame(
        {
            name: [cell or None for at, cell in enumerate(row) if at not in positions]
            for name, row in headers.items()
        },
        schema=dict.fromkeys(headers, pl.String),
    )
    return Parsed(rows, across, values, sheet.header[ids])


def _keyed_values(sheet: Sheet, keys: list[str], value: str) -> tuple[pl.DataFrame, Floats]:
    positions = [sheet.require(name) for name in [*keys, value]]
    *columns, cells = sheet.columns(positions)
    table = pl.DataFrame({name: as_text(c) for name, c in zip(keys, columns, strict=True)})
    values = sheet.number_reader.read(
        cells, lambda row: sheet.place(", ".join(filter(None, table.row(row))), positions[-1])
    )
    sheet.number_reader.finish()
    return table, values


def _long(sheet: Sheet, layout: Long) -> Parsed:
    record, feature = _names(layout.record), _names(layout.feature)
    table, cells = _keyed_values(sheet, list(dict.fromkeys(record + feature)), layout.value)
    table = pl.DataFrame([one_spelling(column) for column in table])
    features, column = _factorise(table.select(feature))
    records, row = _factorise(table.select(record))
    limits.refuse_past(records.height * features.height, limits.MATRIX_CELLS, "values")
    taken = np.zeros((records.height, features.height), dtype=bool)
    taken[row, column] = True
    if np.count_nonzero(taken) < len(cells):
        pairs = pl.DataFrame({"pair": row * features.height + column})
        # A second value for a pair goes to a second record of that name, to be merged or refused.
        repeat = pairs.select(pl.int_range(pl.len()).over("pair").alias("#")).to_series()
        records, row = _factorise(table.select(record).with_columns(repeat))
        records = records.drop("#")
        limits.refuse_past(records.height * features.height, limits.MATRIX_CELLS, "values")
    values = np.full((records.height, features.height), np.nan)
    values[row, column] = cells
    return Parsed(_with_id(records), _with_id(features), values, record[0])


def _factorise(table: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """The distinct rows in order of appearance, and the position of each row among them."""
    distinct = table.unique(maintain_order=True)
    joined = table.join(
        distinct.with_row_index("position "),
        on=table.columns,
        nulls_equal=True,
        maintain_order="left",
    )
    return distinct, joined["position "].to_numpy().astype(np.int64)
