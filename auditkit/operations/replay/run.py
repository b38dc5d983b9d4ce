"""The course of a replay: verify, find the inputs, then check the plan, entries and report."""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.engine.context import Context
from auditkit.engine.continuing import assemble_as_sealed
from auditkit.engine.locations import LOCATIONS, located_document, refuse_changed_files
from auditkit.engine.planning.plan import environment, make_plan
from auditkit.engine.runner import computing
from auditkit.engine.trust import allowed, sealed_protocol
from auditkit.errors import InputError, listing
from auditkit.ledger import verifier
from auditkit.modelling.workers import Progress, Workers
from auditkit.operations.replay.entries import EntryReplay
from auditkit.operations.replay.refills import RefilledLedger
from auditkit.operations.replay.report import check_report
from auditkit.operations.replay.result import ReplayResult
from auditkit.operations.replay.values import value_differences
from auditkit.operations.replay.versions import environment_changes, other_version
from auditkit.protocol.document import Document
from auditkit.protocol.essentials import comparable
from auditkit.protocol.resolve import Protocol, resolve
from auditkit.record.study import Record


def replay(
    record: Record,
    catalog: Catalog,
    document: Document | None,
    allow: Collection[str],
    workers: Workers,
    progress: Progress,
    templates: Path | None = None,
) -> ReplayResult:
    """With a `document` from the caller its inputs must load; otherwise they are used if found."""
    result = ReplayResult(differences=list(verifier.verify(record.folder).failures))
    if result.differences:
        return result
    protocol = sealed_protocol(record, catalog, allow)
    result.environment = list(environment_changes(record.environment, environment(protocol)))
    assembly = _inputs(record, catalog, document, allow, progress, result)
    context = Context(assembly, workers, progress, None) if assembly else None
    result.from_inputs = assembly is not None
    result.differences += _plan_differences(
        record, assembly.protocol if assembly else protocol, assembly
    )
    if result.differences:
        return result
    analyses = {
        name: chosen.plugin
        for name, chosen in protocol.analyses.items()
        if context or not chosen.plugin.reads_inputs
    }
    if skipped := sorted(set(protocol.analyses) - set(analyses)):
        result.unchecked.append(f"these analyses need the raw inputs: {listing(skipped, 20)}")
    if not record.finished:
        result.unchecked.append("the study is unfinished; see `auditkit status`")
    with TemporaryDirectory() as scratch:
        ledger = RefilledLedger(record.folder, Path(scratch))
        with computing(workers):
            EntryReplay(ledger, protocol, context, analyses, skipped, progress, result).run()
        result.list_what_was_excused()
        if result.ok and any(entry["event"] == "report" for entry in record.entries):
            progress("Comparing the report", 0, 1)
            result.report = check_report(Record(ledger), catalog.values("checklist"), templates)
            progress("Comparing the report", 1, 1)
    result.differences += result.report.differences
    result.unchecked += result.report.unchecked
    return result


def _inputs(
    record: Record,
    catalog: Catalog,
    document: Document | None,
    allow: Collection[str],
    progress: Progress,
    result: ReplayResult,
) -> Assembly | None:
    """The study's raw inputs, if they can be found. What their absence costs goes into `result`."""
    settling = (entry for entry in record.current if entry["event"] in ("split", "seal"))
    others = sorted({version for entry in settling if (version := other_version(record, entry))})
    try:
        located = resolve(document or located_document(record.folder), catalog, record.precedent)
        located = allowed(located, record, allow)
        assembly = assemble_as_sealed(located, record, progress, rederive=not others)
    except InputError as error:
        if document:
            raise InputError(
                f"The study's inputs do not load from {document.base}. Name the folder that the "
                "protocol's paths start from (for data/x.csv, the one that holds data), or a copy "
                f"of the protocol with your own paths.\n{error}"
            ) from error
        refuse_changed_files(record.folder)
        why = f" ({str(error).splitlines()[0]})" if (record.folder / LOCATIONS).exists() else ""
        result.unchecked.append(
            "splits, models, predictions and outcomes were taken as sealed, for want of the raw "
            f"inputs; give them with --inputs FOLDER{why}"
        )
        return None
    if others:
        result.unchecked.append(
            "the cohorts' members, groups and splits were taken as sealed; to check them, replay "
            f"with auditkit {listing(others)}"
        )
    return assembly


def _plan_differences(record: Record, protocol: Protocol, assembly: Assembly | None) -> list[str]:
    sealed, fresh = (
        comparable(one, protocol.catalog) for one in (record.protocol_json, protocol.as_json())
    )
    found = list(value_differences(sealed, fresh, "protocol"))
    if assembly and not found:
        digests = {file.sha256 for member in assembly.members.values() for file in member.inputs}
        digests |= {file.sha256 for file in assembly.files.inputs}
        changed = {file["name"] for file in record.inputs if file["sha256"] not in digests}
        found += (f"the input {name} is not the file that was sealed" for name in sorted(changed))
        found = found or list(value_differences(record.plan, make_plan(assembly, record), "plan"))
    return found[:10]
