"""Recomputes a study and compares it with what is sealed. The study is left untouched.

Each stage is redone from the sealed stages before it, so the first difference is where the
study departs from its protocol.
"""

import json
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.engine import analysing
from auditkit.engine.context import Context
from auditkit.engine.locations import LOCATIONS, located_document, refuse_changed_files
from auditkit.engine.plan import environment, make_plan
from auditkit.engine.runner import computing, stage_function
from auditkit.engine.stages.develop import selection_table
from auditkit.engine.stages.register import write_facts, write_plan_findings
from auditkit.engine.trust import allowed, sealed_protocol
from auditkit.engine.view import LayerCache, View
from auditkit.errors import AuditkitError, InputError, listing
from auditkit.ledger import verifier
from auditkit.ledger.writer import Draft, Ledger
from auditkit.modelling.frozen import ESTIMATORS
from auditkit.modelling.workers import Progress, Workers
from auditkit.operations.replay_report import ReportCheck, check_report
from auditkit.operations.replay_values import frame_differences, value_differences
from auditkit.protocol.document import Document
from auditkit.protocol.essentials import comparable
from auditkit.protocol.resolve import Protocol, resolve
from auditkit.record.findings import FINDINGS
from auditkit.record.study import OUTCOMES, Entry, Record, WithheldError

_MOST_FOR_A_FILE = 3
_NOT_COMPARED = ("environment.json", verifier.ENTRY_COPY, ESTIMATORS)


@dataclass
class ReplayResult:
    from_inputs: bool = False
    """True if the whole study was redone from raw inputs, not only its analyses."""
    stages: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    environment: list[str] = field(default_factory=list)
    """How this installation differs from the one that was sealed."""
    unchecked: list[str] = field(default_factory=list)
    report: ReportCheck = field(default_factory=ReportCheck, repr=False)
    """How the sealed report compares with a fresh one. Its remarks are in the lists above too."""

    @property
    def ok(self) -> bool:
        return not self.differences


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
    result.environment = list(_environment_changes(record.environment, environment(protocol)))
    context = None
    try:
        located = resolve(document or located_document(record.folder), catalog, record.precedent)
        located = allowed(located, record, allow)
        context = Context(Assembly(located, progress), workers, progress, None)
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
    result.from_inputs = context is not None
    result.differences += _plan_differences(
        record, context.protocol if context else protocol, context
    )
    analyses = {
        name: chosen.plugin
        for name, chosen in protocol.analyses.items()
        if context or not chosen.plugin.reads_inputs
    }
    if skipped := set(protocol.analyses) - set(analyses):
        result.unchecked.append(
            f"these analyses need the raw inputs: {listing(sorted(skipped), 20)}"
        )
    if result.differences:
        return result
    if not record.finished:
        result.unchecked.append("the study is unfinished; see `auditkit status`")
    with TemporaryDirectory() as scratch:
        ledger = _Refilled(record.folder, Path(scratch))
        with computing(workers):
            _Replay(record, ledger, protocol, context, analyses, skipped, progress, result).run()
        if result.ok and any(entry["event"] == "report" for entry in record.entries):
            progress("Comparing the report", 0, 1)
            result.report = check_report(Record(ledger), catalog.values("checklist"), templates)
            progress("Comparing the report", 1, 1)
    result.differences += result.report.differences
    result.unchecked += result.report.unchecked
    return result


class _Refilled(Ledger):
    """A ledger in which recomputed files stand in for the outcomes that an export withholds."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        super().__init__(folder)
        self._scratch = scratch
        self._refills: dict[tuple[int, str], Path] = {}

    def refill(self, entry: Entry, name: str, fresh: Path) -> None:
        kept = self._scratch / str(len(self._refills))
        self._refills[entry["seq"], name] = shutil.copyfile(fresh, kept)

    def holds(self, entry: Entry, relative_name: str) -> bool:
        return (entry["seq"], relative_name) in self._refills or super().holds(entry, relative_name)

    def checked(self, entry: Entry, relative_name: str) -> Path:
        refill = self._refills.get((entry["seq"], relative_name))
        return refill or super().checked(entry, relative_name)


@dataclass
class _Replay:
    record: Record
    ledger: _Refilled
    protocol: Protocol
    context: Context | None
    analyses: dict[str, Any]
    skipped: set[str]
    progress: Progress
    result: ReplayResult
    layers: LayerCache = field(default_factory=dict)

    def run(self) -> None:
        for entry in self.record.current:
            with TemporaryDirectory() as folder:
                try:
                    found = list(self._redo(entry, Path(folder)))
                except WithheldError:
                    raise
                except AuditkitError as error:
                    found = [f"cannot be redone: {error}"]
            stage = entry.get("stage", entry["event"])
            self.result.differences += (f"{stage}: {one}" for one in found)

    def _redo(self, entry: Entry, folder: Path) -> Iterator[str]:
        if "stage" not in entry:
            yield from self._fact_differences(entry, folder)
            return
        stage, before = entry["stage"], Record(self.ledger, before=entry["seq"])
        if entry["event"] in analysing.STEPS:
            view = View(before, self.context, self.layers, self.protocol)
            findings = analysing.analyse(stage, self.analyses, before, view, self.progress)
            analysing.write_analysis(folder, findings, before)
            yield from self._finding_differences(entry, folder)
        elif self.context:
            draft = Draft(folder, {"cohort": entry.get("cohort")})
            stage_function(stage)(self.context, before, draft)
            fields = {key: value for key, value in draft.fields.items() if "exposure" not in key}
            yield from value_differences({key: entry.get(key) for key in fields}, fields)
            yield from self._file_differences(entry, folder)
        elif stage == "develop" and self.record.selected:
            yield from self._selection_differences()
        else:
            return
        self.result.stages.append(stage)

    def _fact_differences(self, entry: Entry, folder: Path) -> Iterator[str]:
        record, events = self.record, self.record.entries[: entry["seq"] + 1]
        if self.context:
            write_facts(folder, self.context.assembly, events)
        else:
            names = [*self.protocol.development, *self.protocol.external]
            declared = self.protocol.keys.synthetic
            synthetic = [name for name in names if declared or record.cohorts[name]["synthetic"]]
            write_plan_findings(folder, synthetic, events)
        for name in verifier.list_files(folder):
            yield from self._compare(entry, name, folder / name)

    def _selection_differences(self) -> Iterator[str]:
        layer = View(self.record, None, self.layers, self.protocol).layers[0]
        table = selection_table(layer, list(self.record.protocol.candidates))
        yield from frame_differences(self.record.table("selection"), table)
        yield from value_differences(
            self.record.selected, table.filter("selected")["model"][0], "selected"
        )

    def _file_differences(self, entry: Entry, folder: Path) -> Iterator[str]:
        fresh, sealed = set(verifier.list_files(folder)), set(self.record.ledger.files(entry))
        if entry["event"] == "open":  # the exposure log is the author's own
            fresh, sealed = {OUTCOMES}, {OUTCOMES}
        for name in sorted((fresh | sealed) - set(_NOT_COMPARED)):
            if name not in sealed:
                yield f"{name} was computed, but is not sealed"
            elif name not in fresh:
                yield f"{name} is sealed, but was not computed"
            else:
                yield from self._compare(entry, name, folder / name)

    def _finding_differences(self, entry: Entry, folder: Path) -> Iterator[str]:
        """Findings are paired in order, since skipped analyses shift the numbers of their files."""
        stored = self.record.json(entry, FINDINGS)
        sealed = [item for item in stored if item["analysis"] not in self.skipped]
        fresh = json.loads((folder / FINDINGS).read_bytes())
        if len(sealed) != len(fresh):
            yield f"{len(sealed)} findings are sealed, but {len(fresh)} were computed"
            return
        known = {item["body"].get("file") for item in stored} | {
            FINDINGS,
            "tables/guardrails.parquet",
        }
        for name in set(self.record.ledger.files(entry)) - known - set(_NOT_COMPARED):
            yield f"{name} is sealed but not computed"
        for old, new in zip(sealed, fresh, strict=True):
            files = old["body"].pop("file", None), new["body"].pop("file", None)
            new = {key: new.get(key) for key in old}
            yield from islice(value_differences(old, new, old["analysis"]), _MOST_FOR_A_FILE)
            if all(files):
                yield from self._compare(entry, files[0], folder / files[1])
        if not self.skipped:
            yield from self._compare(
                entry, "tables/guardrails.parquet", folder / "tables/guardrails.parquet"
            )

    def _compare(self, entry: Entry, name: str, fresh: Path) -> Iterator[str]:
        if not self.record.holds(entry, name):
            self.ledger.refill(entry, name, fresh)
            return
        sealed = self.record.ledger.checked(entry, name).read_bytes()
        if name.endswith(".json"):
            found = value_differences(json.loads(sealed), json.loads(fresh.read_bytes()))
        else:
            found = frame_differences(pl.read_parquet(sealed), pl.read_parquet(fresh.read_bytes()))
        path = f"{verifier.folder_name(entry)}/{name}"
        yield from (f"{path}: {one}" for one in islice(found, _MOST_FOR_A_FILE))


def _plan_differences(record: Record, protocol: Protocol, context: Context | None) -> list[str]:
    sealed = comparable(record.protocol_json, protocol.catalog)
    found = list(
        value_differences(sealed, comparable(protocol.as_json(), protocol.catalog), "protocol")
    )
    if context and not found:
        digests = {file.sha256 for m in context.assembly.members.values() for file in m.inputs}
        digests |= {file.sha256 for file in context.assembly.files.inputs}
        changed = {file["name"] for file in record.inputs if file["sha256"] not in digests}
        found += (f"the input {name} is not the file that was sealed" for name in sorted(changed))
        found = found or list(value_differences(record.plan, make_plan(context.assembly), "plan"))
    return found[:10]


def _environment_changes(sealed: dict[str, Any], here: dict[str, Any]) -> Iterator[str]:
    def flat(facts: dict[str, Any]) -> dict[str, str]:
        plugins = {
            f"{p['kind']} {p['name']}": f"code {str(p['sha256'])[:12]}" for p in facts["plugins"]
        }
        return {
            "Python": facts["python"],
            "platform": facts["platform"],
            **facts["libraries"],
            **plugins,
        }

    now = flat(here)
    for name, then in flat(sealed).items():
        if now.get(name) != then:
            yield f"{name}: {then} when sealed, {now.get(name, 'absent')} here"
