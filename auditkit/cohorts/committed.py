"""Finds targets and endpoints among the columns that a custodian holds.

A custodian who had the protocol holds each endpoint as one checked column, under a name that spells
out how it was read. One who did not holds its plain columns of numbers, read at the release. The
commitment then says which could be a status or a time, so that no release is spent on a fault.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeAlias

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats
from auditkit.data.endpoints import FEW_UNTIMED, Endpoint, read_endpoint
from auditkit.data.readers.numbers import NUMBER
from auditkit.data.readers.sheet import as_text
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError, listing
from auditkit.ledger.custodian import Commitment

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


def valid_as(held: Sequence[str], table: Floats) -> dict[str, list[str]]:
    """The plain columns that hold only 0 and 1, and those that hold no negative number.

    Without the former the table holds no endpoint, and nothing is said of it.
    """
    plain = {name: one for name, one in zip(held, table.T, strict=True) if _READ_AS not in name}
    statuses = [name for name, one in plain.items() if np.isin(one[~np.isnan(one)], (0, 1)).all()]
    times = [name for name, one in plain.items() if not (one < 0).any()]
    return {"status": statuses, "time": times} if statuses else {}


def require_readable(
    held: Commitment, found: Mapping[str, list[int]], endpoints: Mapping[str, Endpoint]
) -> None:
    """Refuses an endpoint whose plain columns might be refused once they are released."""
    for name, columns in found.items():
        if name not in endpoints or _READ_AS in held.targets[columns[0]]:
            continue
        measured = np.array(held.measured, dtype=bool)[:, columns]
        if doubt := _doubt(endpoints[name], held, [held.targets[at] for at in columns], measured):
            raise InputError(
                f"The custodian's commitment was made without [endpoints.{name}], and {doubt}. "
                "The outcomes are released only once, so send the custodian your protocol and ask "
                "for a new commitment: `auditkit custodian commit` with `--protocol protocol.toml` "
                "checks the table at once."
            )


def _doubt(endpoint: Endpoint, held: Commitment, columns: list[str], measured: Bools) -> str | None:
    *timed, status = columns
    if status not in held.valid_as.get("status", ()):
        return f'it does not show that "{status}" holds only 0 and 1'
    if any(map(NUMBER.fullmatch, endpoint.missing)):
        return "it does not show which cells hold a code from `missing`"
    codes = pl.Series(["0", "1"])
    try:
        read_endpoint(replace(endpoint, columns=[status]), {status: codes}, codes)
    except InputError:
        return f'`event` and `no_event` do not explain the 0 and 1 in "{status}"'
    if not timed:
        return None
    if timed[0] not in held.valid_as["time"]:
        return f'it does not show that "{timed[0]}" is free of negative times'
    has_time, has_status = measured.T
    if (alone := has_time & ~has_status).any():
        return f"there is a time but no status for {listing(compress(held.samples, alone), 3)}"
    if (untimed := (has_status & ~has_time).sum()) > FEW_UNTIMED:
        return f"{untimed:,} rows have a status but no time, which may bias the result"
    return None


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
