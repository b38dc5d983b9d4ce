"""One call of `run` or `unlock`: load, register, and advance as far as allowed."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.refusals import refusals
from auditkit.engine.context import Context
from auditkit.engine.continuing import assemble_to_continue
from auditkit.engine.exposure import ExposureLog
from auditkit.engine.gate import Gate
from auditkit.engine.guards.leaks import leak_refusals
from auditkit.engine.guards.scorable import outcome_refusals
from auditkit.engine.locations import (
    how_to_locate,
    located_document,
    refuse_changed_files,
    write_locations,
)
from auditkit.engine.planning.plan import input_records
from auditkit.engine.runner import Runner
from auditkit.engine.stages.amend import amend
from auditkit.engine.stages.register import register
from auditkit.errors import InputError, RefusedError
from auditkit.ledger.writer import Ledger, require_utf8
from auditkit.modelling.workers import Progress, Workers, silent
from auditkit.protocol.document import IN_MEMORY, Document
from auditkit.protocol.resolve import resolve
from auditkit.record.status import refuse_damage, unlock_call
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
    """Register or amend the study, and run its stages.

    `unlock` names the cohorts that may be opened; None means all that no custodian holds.
    """
    progress = progress or silent
    require_utf8(document.base)
    with ExitStack() as lock:
        record = None
        if ledger.entries:
            lock.enter_context(ledger.locked())
            refuse_damage(ledger.folder)
            record = Record(ledger)
        assembly = _checked_assembly(document, catalog, record, progress)
        if not record:  # only now, so that a refused protocol leaves no folder behind
            lock.enter_context(ledger.locked())
        if unlock is None:
            names = ["holdout", *assembly.protocol.external]
            unlock = [name for name in names if not Gate(assembly).held_by_custodian(name)]
        if record:
            amend(record, assembly, reason)
        else:
            register(ledger, assembly)
        write_locations(ledger.folder, document, input_records(assembly))
        context = Context(assembly, workers, progress, ExposureLog(), ledger.folder / ".work")
        Runner(context, ledger).advance(unlock, release)


def document_to_unlock(record: Record, cohort: str) -> Document:
    """The study's own protocol, or an error that gives the call for a study made from frames."""
    if IN_MEMORY in record.protocol_text:
        keys = record.protocol.cohorts.get(cohort)
        call = unlock_call(record.folder, cohort, held_by_custodian=bool(keys and keys.commitment))
        raise InputError(
            f"{record.folder} was made from tables in Python, which no file holds. Build the "
            f"dictionary `protocol` again with the same tables, and call: {call}"
        )
    return located_document(record.folder)


def _checked_assembly(
    document: Document, catalog: Catalog, record: Record | None, progress: Progress
) -> Assembly:
    protocol = resolve(document, catalog, record.precedent if record else None)
    try:
        if record:
            assembly = assemble_to_continue(protocol, record, progress)
        else:
            assembly = Assembly(protocol, progress)
        # Found now, this costs nothing; found at a seal, it would come after the holdout is spent.
        if found := leak_refusals(assembly) or refusals(assembly) or outcome_refusals(assembly):
            raise RefusedError("\n".join(found))
    except (InputError, RefusedError) as error:
        if record:
            refuse_changed_files(record.folder)
            if not document.base.exists():
                raise InputError(
                    f"The inputs of {record.folder} lay in {document.base}, which is gone, and "
                    f"were not found near the study. {how_to_locate(record.folder)}"
                ) from error
        raise
    return assembly
