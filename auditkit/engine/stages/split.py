"""The event `split`: who is in development and in the holdout, and every fold."""

import polars as pl

from auditkit.cohorts.linking import GROUPED_BY, regrouped, replicate_guardrails
from auditkit.cohorts.sketch import write_sketch
from auditkit.contracts.findings import Guardrail
from auditkit.engine.context import Context, write_engine_findings
from auditkit.engine.tables import write_notes, write_samples
from auditkit.ledger.writer import Draft
from auditkit.record.findings import write_table
from auditkit.record.study import Record


def split(context: Context, record: Record, draft: Draft) -> None:
    assembly = context.assembly
    write_samples(draft.folder, assembly.internal)
    write_table(draft.folder, "splits", pl.concat(assembly.splits))
    found = replicate_guardrails("development", assembly.rows("development"))
    if len(linked := regrouped(assembly.internal)):
        bases = linked[GROUPED_BY].unique().sort().to_list()
        found.append(Guardrail.from_rule("repeats-grouped", count=len(linked), bases=bases))
    if found:
        write_engine_findings(draft.folder, found, "development")
    members = [assembly.members[name] for name in context.protocol.development]
    write_notes(draft.folder, members)
    for member in members:
        write_sketch(draft.folder, record, member)
