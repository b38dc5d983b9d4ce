"""Finds targets and endpoints among the columns that a custodian holds.

A custodian who had the protocol holds each endpoint as one checked column, under a name that spells
out how it was read. One who did not holds its plain columns of numbers, read at the release.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.data.endpoints import Endpoint, read_endpoint
from auditkit.data.readers.sheet import as_text
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError

_READ_AS = " read as "
FindTargets: TypeAlias = Callable[[Sequence[str], Sequence[str]], list[list[int]]]
"""A cohort's rule for which labels fit each target, as `CohortReader.find_targets`."""


def committed_name(endpoint: Endpoint) -> str:
    reading = {key: list(value) for key, value in vars(endpoint).items() if key != "name" and value}
    return endpoint.name + _READ_AS + json.dumps(reading)


def held_columns(
    targets: Sequence[str],
    held: Sequence[str],
    endpoints: Mapping[str, Endpoint],
    find: FindTargets,
) -> dict[str, list[int]]:
    """For each of `targets` that the custodian holds, the places of its columns in `held`."""
    place, found = {column_key(name): at for at, name in enumerate(held)}, {}
    for target, fitting in zip(targets, find(targets, held), strict=True):
        if (endpoint := endpoints.get(target)) is None:
            columns = fitting if len(fitting) == 1 else [-1]
        elif (name := committed_name(endpoint)) in held:
            columns = [held.index(name)]
        elif other := next((one for one in held if one.startswith(target + _READ_AS)), None):
            raise InputError(
                f"The custodian committed to {other}, which is not what [endpoints.{target}] says. "
                "Restore those keys, or ask for a new commitment."
            )
        else:
            columns = [place.get(column_key(column), -1) for column in endpoint.columns]
        if min(columns) >= 0:
            found[target] = columns
    return found


def released_values(
    table: Floats,
    held: Sequence[str],
    samples: pl.Series,
    targets: Sequence[str],
    endpoints: Mapping[str, Endpoint],
    find: FindTargets,
) -> Floats:
    """Samples by targets, from the released `table` of samples by `held` columns."""
    values = np.full((len(samples), len(targets)), np.nan)
    columns = held_columns(targets, held, endpoints, find)
    for at, target in enumerate(targets):
        if (own := columns.get(target)) is None:
            continue
        if target not in endpoints or _READ_AS in held[own[0]]:
            values[:, at] = table[:, own[0]]
        else:
            texts = (as_text(pl.Series(table[:, column])) for column in own)
            cells = dict(zip(endpoints[target].columns, texts, strict=True))
            values[:, at] = read_endpoint(endpoints[target], cells, samples)
    return values
