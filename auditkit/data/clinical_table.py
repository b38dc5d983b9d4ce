"""Reads endpoints from an outcome table, of which every other column is left unread."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from auditkit.contracts.block import Block
from auditkit.contracts.source import Long, Matrix, Wide
from auditkit.data.assemble import Assembled, for_each_sample
from auditkit.data.endpoints import Endpoint, read_endpoint, untimed
from auditkit.data.folder import Folder
from auditkit.data.layouts import Parsed
from auditkit.data.readers.sheet import as_text
from auditkit.data.readers.spelling import column_key
from auditkit.data.sample_ids import ListedIds
from auditkit.errors import InputError, listing, suggest


def held_in(columns: Sequence[str], endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    """The endpoints whose columns are among these. Half of a survival endpoint is refused."""
    keys, held = set(map(column_key, columns)), []
    for endpoint in endpoints:
        lacking = [name for name in endpoint.columns if column_key(name) not in keys]
        if not lacking:
            held.append(endpoint)
        elif len(lacking) < len(endpoint.columns):
            raise InputError(
                f'It has only one of the two columns of the endpoint "{endpoint.name}": there is '
                f'no "{lacking[0]}". {suggest(lacking[0], columns)}'
            )
    return held


def columns_of(folder: Folder, matrix: Matrix) -> list[str]:
    """The columns that the outcomes have if they are a table with one row for each sample."""
    if not isinstance(matrix.layout, Wide | Long) or not isinstance(matrix.samples, str):
        return []
    return [*filter(None, folder.header(matrix.file)), *matrix.derived]


def read_clinical_table(
    folder: Folder, matrix: Matrix, endpoints: Sequence[Endpoint], samples: pl.DataFrame
) -> tuple[Parsed, dict[str, pl.Series]]:
    """The rows' samples, with each one's row number as its value, and the endpoints' columns."""
    derived = {column_key(name): recipe for name, recipe in matrix.derived.items()}
    recipes = {
        name: derived.get(column_key(name), pl.col(name))
        for endpoint in endpoints
        for name in endpoint.columns
    }
    needed = [name for recipe in recipes.values() for name in recipe.meta.root_names()]
    layout = matrix.layout
    named = layout.record if isinstance(layout, Long) else getattr(layout, "id", None)
    id_columns = [name for name in (named, matrix.patients) if isinstance(name, str)]
    ids, table = folder.outcome_columns(matrix.file, id_columns, list(dict.fromkeys(needed)))
    numbers = np.arange(len(ids), dtype=float)[:, None]
    rows = Parsed(ids.to_frame("id"), pl.DataFrame({"id": ["row"]}), numbers, ids.name)
    cells = {column.name: as_text(column) for column in table.select(**recipes)}
    return for_each_sample(rows, matrix, samples), cells


def from_numbers(
    block: Block, endpoints: Sequence[Endpoint]
) -> tuple[Parsed, dict[str, pl.Series]]:
    """The same from outcomes in another layout, which were read as numbers."""
    place = {column_key(label): at for at, label in enumerate(block.features)}
    cells = {
        name: as_text(pl.Series(block.values[:, place[column_key(name)]]))
        for endpoint in endpoints
        for name in endpoint.columns
    }
    numbers = np.arange(len(block.samples), dtype=float)[:, None]
    ids = pl.DataFrame({"id": block.samples}, {"id": pl.String})
    return Parsed(ids, pl.DataFrame({"id": ["row"]}), numbers), cells


def assemble_endpoints(
    rows: Parsed,
    cells: Mapping[str, pl.Series],
    endpoints: Sequence[Endpoint],
    listed: ListedIds,
) -> Assembled:
    """The listed samples' endpoints. The rows of other samples are not even checked."""
    given = rows.records["id"]
    spelled = pl.Series(listed.match(given), dtype=pl.String)
    ids, at = spelled.drop_nulls(), rows.values[spelled.is_not_null().to_numpy(), 0].astype(int)
    own = {name: column.gather(at) for name, column in cells.items()}
    values = np.column_stack([read_endpoint(endpoint, own, ids) for endpoint in endpoints])
    notes = [
        f'Rows with a status but no time for "{endpoint.name}" count as not measured ({count:,}).'
        for endpoint, column in zip(endpoints, values.T, strict=True)
        if (count := untimed(endpoint, own, column))
    ]
    table = (
        pl.DataFrame(values, orient="row")
        .fill_nan(None)
        .with_columns(id=ids)
        .unique(maintain_order=True)
    )
    if len(repeated := table["id"].filter(table["id"].is_duplicated()).unique().sort()):
        raise InputError(
            f"{listing(repeated, 3)} has rows that disagree on an endpoint. Events and times are "
            "never averaged: keep one row for each sample."
        )
    names = [endpoint.name for endpoint in endpoints]
    values = table.drop("id").to_numpy(order="c").astype(float)
    unlisted = given.filter(spelled.is_null()).drop_nulls().to_list()
    block = _where_measured(Block(table["id"].to_list(), names, values))
    notes += listed.respelled(given.to_list(), spelled.to_list())
    note = " ".join(filter(None, [rows.note, *notes]))
    return Assembled(block, note, unlisted, handling=note)


def _where_measured(block: Block) -> Block:
    """Cohorts that share a table share its columns, but each holds only those that it fills."""
    kept = np.flatnonzero(~np.isnan(block.values).all(axis=0))
    features = [block.features[at] for at in kept.tolist()]
    return replace(block, features=features, values=block.values[:, kept])


def side_by_side(measurements: Assembled, endpoints: Assembled) -> Assembled:
    """One block of both, for the samples that have either."""
    left, right = _where_measured(measurements.block), endpoints.block
    place = {name: at for at, name in enumerate(dict.fromkeys([*left.samples, *right.samples]))}
    width = len(left.features)
    values = np.full((len(place), width + len(right.features)), np.nan)
    values[: len(left.samples), :width] = left.values
    values[[place[name] for name in right.samples], width:] = right.values
    block = Block(list(place), [*left.features, *right.features], values, left.unit)
    handling = f"{measurements.handling} {endpoints.handling}".strip()
    return replace(measurements, block=block, unlisted=endpoints.unlisted, handling=handling)
