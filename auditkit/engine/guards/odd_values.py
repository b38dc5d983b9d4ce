"""What the report says of outcomes that were censored, coded as missing, or overflowed."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Guardrail
from auditkit.data.suspect_values import Suspect
from auditkit.modelling.features import positions
from auditkit.record.matrices import cells_at


def suspect_alerts(name: str, suspects: Sequence[Suspect]) -> list[Guardrail]:
    """For the cells of a cohort that were set right when it was opened."""
    alerts = []
    for rule, is_code in (("missing-codes-in-outcomes", True), ("overflow-in-outcomes", False)):
        if cells := [one for one in suspects if one.is_code == is_code]:
            # An export may withhold the outcomes, and these rows are never withheld.
            shown = list(dict.fromkeys(f"{one.value:.12g} for {one.label}" for one in cells))
            alerts.append(Guardrail.from_rule(rule, name=name, count=len(cells), cells=shown))
    return alerts


def censored_counts(
    assembly: Assembly, name: str, rows: pl.DataFrame, targets: Sequence[str], values: Floats
) -> list[Guardrail]:
    """How many of `values`, which the gate has given for these rows, rest on a bound."""
    count = 0
    for origin in rows["origin"].unique():
        member = assembly.members[origin]
        if member.index and member.keys.censored_values == "bound":
            samples = rows.filter(origin=origin)["sample"].to_list()
            censored = member.cohort.censored_cells(member.index, samples)
            columns = positions(targets, member.index.targets)
            count += int(cells_at(censored, np.arange(len(samples)), columns, False).sum())
    if not count:
        return []
    total = int(np.count_nonzero(~np.isnan(values)))
    return [Guardrail.from_rule("censored-outcomes", name=name, count=count, total=total)]
