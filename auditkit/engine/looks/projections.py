"""Notes the conditions by which a projection was compared, since they may be tested later."""

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools
from auditkit.engine.context import Context
from auditkit.engine.exposure import Look, Reading
from auditkit.engine.exposure.describing import reading_of
from auditkit.engine.sealed_layers import rows_of
from auditkit.record.study import Record

_MOST_CONDITIONS = 20


def note_conditions(context: Context, record: Record, cohort: str) -> None:
    """Each of the commonest conditions is noted as a yes-or-no outcome. So is being in this
    projection, and not in another or the rest of its table: `where` can cut by an outcome."""
    if not context.exposure or record.plan["cohorts"][cohort]["role"] != "projection":
        return
    rows, columns = rows_of(record, cohort), {}
    for name, chosen in context.protocol.analyses.items():
        if "projection" not in chosen.plugin.roles:
            continue
        if (conditions := chosen.plugin.conditions(rows)) is not None and conditions.n_unique() > 1:
            for level in conditions.value_counts(sort=True).to_series()[:_MOST_CONDITIONS]:
                columns[conditions.eq_missing(level).to_numpy().tobytes()] = f"{name} {level}"
    _note(context, record, rows, {name: np.frombuffer(one, bool) for one, name in columns.items()})
    if cohort not in context.assembly.absent:
        own, rest = rows["sample"].to_list(), context.assembly.members[cohort].cohort.unselected()
        if rest:
            is_in = np.arange(len(own) + len(rest))[:, None] < len(own)
            context.exposure.note(
                Reading([*own, *rest], [cohort], is_in.astype(float)), _look(record)
            )
    for other, planned in record.plan["cohorts"].items():
        evaluated = planned["role"] == "projection" and record.stage(f"evaluate:{other}")
        if evaluated and other != cohort and other in context.assembly.members:
            both = pl.concat([rows, rows_of(record, other)], how="diagonal_relaxed")
            _note(context, record, both, {cohort: np.arange(len(both)) < len(rows)})


def _note(context: Context, record: Record, rows: pl.DataFrame, columns: dict[str, Bools]) -> None:
    if columns and context.exposure:
        values = np.column_stack(list(columns.values())).astype(float)
        reading = reading_of(context.assembly, rows, list(columns), values)
        context.exposure.note(reading, _look(record))


def _look(record: Record) -> Look:
    return Look(record.checkpoint.ledger_id, True, head=record.checkpoint.hash, conditions=True)
