"""Guesses the endpoints of a clinical table, and which of its other columns are covariates."""

from typing import Any

from auditkit.data.readers.spelling import column_key, fold
from auditkit.data.survival_names import survival_pairs
from auditkit.scaffold.glance import OUTCOMES, Glance
from auditkit.scaffold.guess import says

_EVENTS = r"outcome|respon|\bevent|relapse|recurr|progress|\bpcr\b|death|dead|died|malignan|\by\b"
_AFTERWARDS = rf"{_EVENTS}|vital|follow|surviv|cens|\b(os|[pdre]fs|dss)\b"
_EVENT_LABELS = {"dead", "deceased", "died", "responder", "relapse", "relapsed", "pcr", "event"}
_FIVE_YEARS = {"day": 1826, "week": 261, "month": 60}
_MOST_LEVELS = 10


def endpoints_in(table: Glance) -> dict[str, dict[str, Any]]:
    """The keys of each endpoint that the columns' names, and their having two classes, suggest."""
    if table.is_matrix or table.block:
        return {}
    found: dict[str, dict[str, Any]] = {}
    for pair in survival_pairs(table.header):
        if pair.status:
            horizon = next((n for unit, n in _FIVE_YEARS.items() if unit in pair.time.lower()), 5)
            keys = {"type": "survival", "time": pair.time, "status": pair.status}
            found[pair.name] = keys | {"horizon": horizon} | _event(table, pair.status)
    taken = {keys[role] for keys in found.values() for role in ("time", "status")}
    of_outcomes = table.called(OUTCOMES) and not table.column(["patient.*", "lineage|tissue"])
    for at, name in enumerate(table.header):
        two_classes = at in table.flags or _event(table, name)
        if at and name not in taken and two_classes and (of_outcomes or says(name, _EVENTS)):
            found[name] = {"type": "binary"} | _event(table, name)
    return found


def _event(table: Glance, column: str) -> dict[str, list[str]]:
    """The key `event`, for a column of two words of which one plainly names the event."""
    cells = table.text.get(table.header.index(column))
    labels = [] if cells is None else cells.drop_nulls().unique().sort().to_list()
    events = [label for label in labels if fold(label) in _EVENT_LABELS]
    return {"event": events} if events and len(labels) <= _MOST_LEVELS else {}


def covariates_in(
    table: Glance, endpoints: dict[str, dict[str, Any]], named: list[str]
) -> list[str]:
    """The numbers and categories that are no ids, and whose names do not suggest an outcome."""
    used = [*named, *endpoints]
    used += (keys.get(role, "") for keys in endpoints.values() for role in ("time", "status"))
    taken = set(map(column_key, used))
    return [
        name
        for at, name in enumerate(table.header)
        if name
        and column_key(name) not in taken
        and not says(name, rf"{_AFTERWARDS}|\bid\b")
        and (at in table.numbers or (at in table.text and 1 < len(table.ids(at)) <= _MOST_LEVELS))
    ]
