"""Recomputes a study and compares it with what is sealed. The study is left untouched.

Each stage is redone from the sealed stages before it, so the first difference is where the
study departs from its protocol.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from auditkit.catalog import Catalog
from auditkit.engine import analysing
from auditkit.engine.assembly import Assembly
from auditkit.engine.comparing import frame_differences, value_differences
from auditkit.engine.context import Context
from auditkit.engine.development import selection_table
from auditkit.engine.frozen import ESTIMATORS
from auditkit.engine.layers import OUTCOMES
from auditkit.engine.plan import environment, make_plan
from auditkit.engine.registration import comparable, located_document, refuse_changed_files
from auditkit.engine.runner import computing, stage_function
from auditkit.engine.trust import allowed, as_sealed, sealed_protocol
from auditkit.engine.view import LayerCache, View
from auditkit.engine.workers import Progress, Workers
from auditkit.errors import AuditkitError, InputError, listing
from auditkit.ledger import verifier
from auditkit.ledger.writer import Draft
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import Protocol, resolve
from auditkit.record.findings import FINDINGS
from auditkit.record.study import Entry, Record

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
) -> ReplayResult:
    """With a `document` from the caller its inputs must load; otherwise they are used if found."""
    result = ReplayResult(differences=list(verifier.verify(record.folder).failures))
    if result.differences:
        return result
    protocol = sealed_protocol(record, catalog, allow)
    result.environment = list(_environment_changes(record.environment, environment(protocol)))
    context = None
    try:
        located = resolve(document or located_document(record), catalog)
        located = allowed(as_sealed(located, record), record, allow)
        context = Context(Assembly(located, progress), workers, progress, None)
    except InputError as error:
        if document:
            raise
        refuse_changed_files(record.folder)
        why = str(error).splitlines()[0]
        result.unchecked.append(
            "splits, models, predictions and outcomes were taken as sealed, for want of the raw "
            f"inputs; give them with --inputs FOLDER ({why})"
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
    if not result.differences:
        with computing(workers):
            _Replay(record, context, analyses, skipped, progress, result).run()
    return result


@dataclass
class _Replay:
    record: Record
    context: Context | None
    analyses: dict[str, Any]
    skipped: set[str]
    progress: Progress
    result: ReplayResult
    layers: LayerCache = field(default_factory=dict)

    def run(self) -> None:
        for entry in (entry for entry in self.record.current if "stage" in entry):
            with TemporaryDirectory() as folder:
                try:
                    found = list(self._redo(entry, Path(folder)))
                except AuditkitError as error:
                    if self.context is None and isinstance(error, InputError):
                        raise
                    found = [f"cannot be redone: {error}"]
            self.result.differences += (f"{entry['stage']}: {one}" for one in found)

    def _redo(self, entry: Entry, folder: Path) -> Iterator[str]:
        stage, before = entry["stage"], Record(self.record.folder, before=entry["seq"])
        if entry["event"] in analysing.STEPS:
            view = View(before, self.context, self.layers)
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

    def _selection_differences(self) -> Iterator[str]:
        layer = View(self.record, None, self.layers).layers[0]
        table = selection_table(layer, list(self.record.protocol["candidates"]))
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
            yield from islice(value_differences(old, new, old["analysis"]), _MOST_FOR_A_FILE)
            if all(files):
                yield from self._compare(entry, files[0], folder / files[1])
        if not self.skipped:
            yield from self._compare(
                entry, "tables/guardrails.parquet", folder / "tables/guardrails.parquet"
            )

    def _compare(self, entry: Entry, name: str, fresh: Path) -> Iterator[str]:
        if not self.record.holds(entry, name):
            return
        sealed = self.record.ledger.checked(entry, name).read_bytes()
        if name.endswith(".json"):
            found = value_differences(json.loads(sealed), json.loads(fresh.read_bytes()))
        else:
            found = frame_differences(pl.read_parquet(sealed), pl.read_parquet(fresh.read_bytes()))
        yield from (f"{name}: {one}" for one in islice(found, _MOST_FOR_A_FILE))


def _plan_differences(record: Record, protocol: Protocol, context: Context | None) -> list[str]:
    sealed = {key: value for key, value in record.protocol.items() if key != "stages"}
    found = list(value_differences(comparable(sealed), comparable(protocol.as_json()), "protocol"))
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
