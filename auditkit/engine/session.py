"""One call of `run` or `unlock`: load, register, and advance as far as allowed."""

from collections.abc import Collection
from pathlib import Path

from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.refusals import refusals
from auditkit.engine.context import Context
from auditkit.engine.exposure import ExposureLog
from auditkit.engine.gate import Gate
from auditkit.engine.locations import refuse_changed_files
from auditkit.engine.runner import Runner
from auditkit.engine.stages.register import register
from auditkit.errors import InputError, RefusedError
from auditkit.ledger.writer import Ledger
from auditkit.modelling.workers import Progress, Workers, silent
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import resolve
from auditkit.record.status import refuse_damage
from auditkit.record.study import Record


def run_study(
    document: Document,
    catalog: Catalog,
    ledger: Ledger,
    workers: Workers,
    progress: Progress | None,
    *,
    unlock: Collection[str] | None,
    reason: str | None = None,
    release: Path | None = None,
) -> None:
    """`unlock` names the cohorts that may be opened; None means all that no custodian holds."""
    protocol = resolve(document, catalog, Record(ledger).precedent if ledger.entries else None)
    try:
        assembly = Assembly(protocol, progress or silent)
    except InputError:
        refuse_changed_files(ledger.folder)
        raise
    # Found now, this costs nothing; found at a seal, it would come after the holdout is spent.
    if found := refusals(assembly):
        refuse_changed_files(ledger.folder)
        raise RefusedError("\n".join(found))
    if unlock is None:
        names = ["holdout", *protocol.external]
        unlock = [name for name in names if not Gate(assembly).held_by_custodian(name)]
    with ledger.locked():
        if ledger.entries:
            refuse_damage(ledger.folder)
        register(ledger, assembly, reason)
        context = Context(
            assembly, workers, progress or silent, ExposureLog(), ledger.folder / ".work"
        )
        Runner(context, ledger).advance(unlock, release)
