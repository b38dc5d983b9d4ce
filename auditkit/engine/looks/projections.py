"""Notes the conditions by which a projection was compared, since they may be tested later."""

import numpy as np

from auditkit.engine.context import Context
from auditkit.engine.exposure import Look
from auditkit.engine.exposure.describing import reading_of
from auditkit.engine.sealed_layers import rows_of
from auditkit.record.study import Record

_MOST_CONDITIONS = 20


def note_conditions(context: Context, record: Record, cohort: str) -> None:
    """Each of the commonest conditions is noted as a yes-or-no outcome."""
    if not context.exposure or record.plan["cohorts"][cohort]["role"] != "projection":
        return
    rows, columns = rows_of(record, cohort), {}
    for name, chosen in context.protocol.analyses.items():
        if "projection" not in chosen.plugin.roles:
            continue
        if (conditions := chosen.plugin.conditions(rows)) is not None and conditions.n_unique() > 1:
            for level in conditions.value_counts(sort=True).to_series()[:_MOST_CONDITIONS]:
                columns[conditions.eq_missing(level).to_numpy().tobytes()] = f"{name} {level}"
    if columns:
        values = np.column_stack([np.frombuffer(one, bool) for one in columns]).astype(float)
        look = Look(record.checkpoint.ledger_id, True, head=record.checkpoint.hash, conditions=True)
        reading = reading_of(context.assembly, rows, list(columns.values()), values)
        context.exposure.note(reading, look)
