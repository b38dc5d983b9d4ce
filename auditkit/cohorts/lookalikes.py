"""Refuses targets that look like endpoints. A correlation with a censored time means nothing."""

import json
from collections.abc import Sequence

import numpy as np

from auditkit.contracts.base import Floats
from auditkit.data.survival_names import survival_pairs
from auditkit.errors import InputError, listing
from auditkit.protocol.schema import ProtocolKeys

_CODINGS = ((0, 1), (1, 2), (-1, 1), (-1, 0))  # the last is 0 and 1 with the sign changed
_OTHERWISE = "If they really are measurements, set `continuous = true` under [outcome]."


def refuse_survival_names(
    keys: ProtocolKeys, targets: Sequence[str], columns: Sequence[str]
) -> None:
    """Refuses a continuous target that is named like a time or a status, beside these `columns`."""
    if keys.outcome.continuous:
        return
    measurements = {target for target in targets if target not in keys.endpoints}
    for pair in survival_pairs([*dict.fromkeys([*targets, *columns])]):
        if named := [name for name in (pair.time, pair.status) if name in measurements]:
            lines = _survival_lines(pair.name, pair.time, pair.status or "ITS STATUS COLUMN")
            raise InputError(
                f"{listing(named)} would be treated as measurements, but look like survival data, "
                f"whose times are censored. {lines}\n{_OTHERWISE}"
            )


def refuse_two_classes(
    keys: ProtocolKeys, values: Floats, targets: Sequence[str], cohort: str
) -> None:
    """Refuses a continuous target whose open values are those of yes and no."""
    if keys.outcome.continuous or not values.size:
        return
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    coded = np.any([(low == no) & (high == yes) for no, yes in _CODINGS], axis=0)
    suspects = [
        at
        for at in np.flatnonzero(coded).tolist()
        if targets[at] not in keys.endpoints
        and len(known := values[~np.isnan(values[:, at]), at]) >= keys.outcome.min_outcomes
        and len(np.unique(known)) == 2
    ]
    if not suspects:
        return
    first = suspects[0]
    name = _quoted(targets[first])
    event = f"\n    event = [{high[first]:g}]" if low[first] == 1 else ""
    raise InputError(
        f"In the outcomes of {cohort}, {listing(targets[at] for at in suspects)} takes only two "
        "values, like yes and no, but would be treated as a measurement. Declare it:\n"
        f'    [endpoints.{name}]\n    type = "binary"{event}\n'
        'If it is the status of a time, use `type = "survival"` with `time`, `status` and '
        f"`horizon`. {_OTHERWISE}"
    )


def _survival_lines(name: str, time: str, status: str) -> str:
    return (
        f"Set `targets = [{_quoted(name)}]` under [outcome], and add:\n"
        f'    [endpoints.{_quoted(name)}]\n    type = "survival"\n    time = {_quoted(time)}\n'
        f"    status = {_quoted(status)}\n    horizon = 5  # in the unit of the time"
    )


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
