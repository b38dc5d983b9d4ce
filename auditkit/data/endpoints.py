"""Reads a binary or survival endpoint from the text of its columns.

The cells may be locked, so a message names a label or a sample, and never both.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.outcomes import Survival
from auditkit.data.outcome_classes import unexplained
from auditkit.data.readers.numbers import MISSING, NUMBER, NumberReader
from auditkit.data.readers.spelling import column_key, fold
from auditkit.errors import InputError, listing

YES = frozenset({"1", "yes", "y", "true", "t"})
NO = frozenset({"0", "no", "n", "false", "f"})
_GAPS = frozenset(map(fold, MISSING))
_UNDECIDED = re.compile(
    r"\W*|\[.*\]|n[./]?[ade]\.?|unk|unkn\w+|maybe|missing|pending|tbd|equivocal|indeterminate"
    r"|un(evaluable|determined|clear|certain)|inevaluable|lost\S*|none"
    r"|no[tn]\W?(evalu|assess|report|known|avail|applic|done|determ)\w*"
    r"|.*(withdr[ae]w|drop\w*\W?out|lost\W?to|off\W?study|screen\w*\W?fail).*"
    r"|ltfu|refused|declined|discontinued|excluded|ineligible"
)
"""Labels that could mean "not measured", so they never count as "no event" unless declared."""
_CODED = re.compile(r"(\d):(.+)")  # as cBioPortal writes 1:DECEASED
FEW_UNTIMED = 2
"""So many rows with a status but no time are never refused."""
_HARMLESS_SHIFT, _BEYOND_CHANCE = 0.5, 2.58  # standard errors


@dataclass(frozen=True)
class Endpoint:
    """Where an endpoint lies in a table, and what its labels mean. See `EndpointKeys`."""

    name: str
    columns: Sequence[str]
    """The time, if it has one, and then the event."""
    event: Sequence[str] = ()
    no_event: Sequence[str] = ()
    missing: Sequence[str] = ()


def endpoint_with(column: str, endpoints: Iterable[Endpoint]) -> Endpoint | None:
    """The endpoint that this column belongs to, if any."""
    key = column_key(column)
    return next((one for one in endpoints if key in map(column_key, one.columns)), None)


def read_endpoint(endpoint: Endpoint, cells: Mapping[str, pl.Series], ids: pl.Series) -> Floats:
    """One value for each row, as the endpoint's outcome type stores it."""
    *timed, column = endpoint.columns
    events = _events(endpoint, cells[column])
    if not timed:
        return events
    times = _times(endpoint, cells[timed[0]], ids)
    if (negative := times < 0).any():
        raise InputError(
            f'The column "{timed[0]}" has a negative time for {listing(ids.filter(negative), 3)}. '
            "A time counts from the start of follow-up: correct it, or leave it and its status "
            "empty."
        )
    if (alone := ~np.isnan(times) & np.isnan(events)).any():
        raise InputError(
            f'There is a time in "{timed[0]}" but no status in "{column}" for '
            f"{listing(ids.filter(alone), 3)}. Give the status, or leave the time empty too."
        )
    known = ~np.isnan(events) & ids.is_first_distinct().to_numpy()
    if _gaps_follow_status(np.isnan(times[known]), events[known] == 1):
        raise InputError(
            f'Too many rows with one status in "{column}" have no time in "{timed[0]}". Leaving '
            "them out would change the share of events, and so bias the result. Give the time to "
            "the event where it happened, and the time to the last follow-up where it did not, in "
            "one column. If those times are lost, keep only a site or period that has its times; "
            "emptying the status as well would only hide the bias."
        )
    return Survival.pack(times, events)


def _gaps_follow_status(gaps: Bools, events: Bools) -> bool:
    """Whether one status mostly lacks its time, or does so often enough to bias the others."""
    for own in (events, ~events):
        if (lost := (gaps & own).sum()) <= FEW_UNTIMED:
            continue
        if lost > own.sum() / 2:
            return True
        if own.all():
            continue
        # How far the gaps lower this status's share, in standard errors of that share.
        shift = (own.mean() - own[~gaps].mean()) / (own.std() / np.sqrt((~gaps).sum()))
        by_chance = np.sqrt(gaps.mean())  # the spread of `shift` where times are lost at random
        if shift > max(_HARMLESS_SHIFT, _BEYOND_CHANCE * by_chance):
            return True
    return False


def untimed(endpoint: Endpoint, cells: Mapping[str, pl.Series], values: Floats) -> int:
    """How many of the rows that gave `values` have a status but no time, and so are gaps."""
    if len(endpoint.columns) == 1:
        return 0
    return int((np.isnan(values) & ~np.isnan(_events(endpoint, cells[endpoint.columns[1]]))).sum())


def _times(endpoint: Endpoint, cells: pl.Series, ids: pl.Series) -> Floats:
    reader = NumberReader(secret=True)
    gaps = cells.str.to_lowercase().is_in(
        pl.Series(endpoint.missing, dtype=pl.String).str.to_lowercase().implode()
    )
    times = reader.read(
        cells.set(gaps.fill_null(False), None),
        lambda row: f'Row "{ids[row]}", column "{endpoint.columns[0]}"',
    )
    reader.finish()
    return times


def _spellings(label: str) -> set[str]:
    """The forms under which a label may be declared: 1.0 is 1, and 1:DECEASED is either part."""
    key = fold(label)
    if NUMBER.fullmatch(key):
        return {f"{float(key.replace(',', '.')):.15g}"}
    return {key, *coded.groups()} if (coded := _CODED.fullmatch(key)) else {key}


def _plainest(label: str) -> str:
    """One form for all of a label's spellings: 0:LIVING is "living", and 1.0 is "1"."""
    return coded[2] if (coded := _CODED.fullmatch(fold(label))) else min(_spellings(label))


def flag_of(label: str) -> float | None:
    """1 for a label that says yes, 0 for one that says no, NaN for a gap, and otherwise None."""
    keys = _spellings(label)
    return 1.0 if keys & YES else 0.0 if keys & NO else np.nan if keys & _GAPS else None


def is_among(label: str, declared: Sequence[str]) -> bool:
    return any(_spellings(label) & _spellings(one) for one in declared)


def _events(endpoint: Endpoint, cells: pl.Series) -> Floats:
    labels = cells.drop_nulls().unique().sort().to_list()
    meanings = {label: _meaning(endpoint, label) for label in labels}
    column, table = f'The column "{endpoint.columns[-1]}"', f"[endpoints.{endpoint.name}]"
    if unknown := [label for label, meaning in meanings.items() if meaning is None]:
        raise InputError(f"{column} {_why_unknown(endpoint, labels, unknown, table)}")
    if not endpoint.no_event and any(flag_of(event) != 1 for event in endpoint.event):
        others = [label for label in labels if meanings[label] == 0]
        if len(set(map(fold, others))) > 1 and 1 not in meanings.values():
            raise InputError(
                f"{column} holds none of the labels in `event`. Add this table's word for the "
                f"event to `event` under {table}, or list all its other labels under `no_event`."
            )
        doubtful = unexplained(map(_plainest, others), map(_plainest, endpoint.event))
        if unknown := [label for label in others if _plainest(label) in doubtful]:
            raise InputError(f"{column} {_why_unknown(endpoint, labels, unknown, table)}")
    known = cells.replace_strict(meanings, default=None, return_dtype=pl.Float64)
    return known.fill_null(np.nan).to_numpy()


def _meaning(endpoint: Endpoint, label: str) -> float | None:
    """1, 0, NaN for a gap, or None if the label could mean more than one of these."""
    for declared, meaning in (
        (endpoint.event, 1.0),
        (endpoint.no_event, 0.0),
        (endpoint.missing, np.nan),
    ):
        if is_among(label, declared):
            return meaning
    key, flag = fold(label), flag_of(label)
    if all(flag_of(event) == 1 for event in endpoint.event):
        return flag
    if key in _GAPS - {"none"}:  # beside named events, "None" may be a grade
        return np.nan
    if endpoint.no_event or _UNDECIDED.fullmatch(key) or _is_misspelt(key, endpoint.event):
        return None
    # With `event = [2]` or `[0]`, a 1 is plainly the other class. Beside words it is not.
    return None if flag == 1 and not any(map(_is_code, endpoint.event)) else 0.0


def _is_code(label: str) -> bool:
    return flag_of(label) is not None or bool(NUMBER.fullmatch(label))


def _is_misspelt(key: str, events: Sequence[str]) -> bool:
    words = [word for word in map(fold, events) if abs(len(word) - len(key)) <= 1]
    return key.isalpha() and bool(get_close_matches(key, words, 1, cutoff=0.85))


def _why_unknown(endpoint: Endpoint, labels: list[str], unknown: list[str], table: str) -> str:
    numbers = {key for label in labels if NUMBER.fullmatch(label) for key in _spellings(label)}
    if not endpoint.event and "2" in numbers and numbers <= {"1", "2"}:
        return (
            "is coded 1 and 2, so it is unclear which is the event. Say so under "
            f"{table}: `event = [2]` if 2 is, as in R's survival package, or `event = [1]` with "
            "`no_event = [2]`."
        )
    if len(numbers) > 10:
        return (
            "holds many different numbers, so it is a measurement and not an event. Check the "
            f"column that {table} names."
        )
    named = listing((f'"{label[:40]}"' for label in unknown), 6)
    unlisted = endpoint.event and not endpoint.no_event
    return (
        f"holds {named}, whose meaning is unknown. Correct the cells, or put each label under "
        f'{table} in `event = [...]`, `no_event = [...]` or, for "not measured", `missing = [...]`.'
        + (" If you give `no_event`, list every label that means no event." if unlisted else "")
    )
