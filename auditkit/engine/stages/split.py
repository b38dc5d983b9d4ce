"""The event `split`: who is in development and in the holdout, and every fold."""

import polars as pl

from auditkit.cohorts.sketch import write_sketch
from auditkit.engine.context import Context
from auditkit.engine.tables import write_notes, write_samples
from auditkit.ledger.writer import Draft
from auditkit.record.findings import write_table
from auditkit.record.study import Record


def split(context: Context, record: Record, draft: Draft) -> None:
    assembly = context.assembly
    write_samples(draft.folder, assembly.internal)
    write_table(draft.folder, "splits", pl.concat(assembly.splits))
    members = [assembly.members[name] for name in context.protocol.development]
    write_notes(draft.folder, members)
    for member in members:
        write_sketch(draft.folder, record, member)
