"""Redoes each entry in force from the sealed entries before it, and judges what differs."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from auditkit.contracts.analysis import Analysis
from auditkit.engine import analysing
from auditkit.engine.absent import ABSENT, as_when_sealed
from auditkit.engine.context import Context
from auditkit.engine.disclosure import DISCLOSING
from auditkit.engine.runner import ANALYSIS_STAGES, analyse, stage_function
from auditkit.engine.stages.develop import selection_table
from auditkit.engine.stages.register import write_facts, write_plan_findings
from auditkit.engine.view import LayerCache, View
from auditkit.errors import AuditkitError
from auditkit.ledger import verifier
from auditkit.ledger.writer import Draft
from auditkit.modelling.workers import Progress
from auditkit.operations.replay import predictions
from auditkit.operations.replay.estimates import Scores, estimate_differences, sealed_scores
from auditkit.operations.replay.findings import (
    GUARDRAILS_FILE,
    MOST_FOR_A_SUBJECT,
    Pair,
    Stored,
    finding_differences,
    fresh_findings,
    guardrail_copy_differences,
    paired,
)
from auditkit.operations.replay.layout import match_layout
from auditkit.operations.replay.quotes import Quotes
from auditkit.operations.replay.refills import RefilledLedger
from auditkit.operations.replay.result import Difference, ReplayResult, differences_in
from auditkit.operations.replay.tables import table_differences
from auditkit.operations.replay.values import value_differences
from auditkit.operations.replay.versions import ENVIRONMENT, other_version
from auditkit.protocol.resolve import Protocol
from auditkit.record.files import (
    ESTIMATORS,
    JOINT,
    MODELS,
    OUTCOMES,
    WIDE_ESTIMATORS,
    WIDE_JOINT,
    WIDE_MODELS,
    WithheldError,
)
from auditkit.record.findings import FINDINGS
from auditkit.record.study import Entry, Record

_DUMPS = (ESTIMATORS, WIDE_ESTIMATORS, JOINT, WIDE_JOINT)
_NOTES = (ENVIRONMENT, ABSENT, DISCLOSING)
_NOT_COMPARED = {verifier.ENTRY_COPY, FINDINGS, GUARDRAILS_FILE, *_NOTES, *_DUMPS}
_READ_BY_POSITION = (MODELS, WIDE_MODELS, "tables/fits.parquet")
_WHOLE_STAGE = "the whole stage"


@dataclass
class EntryReplay:
    """The replay of a study's entries, one after another. It writes into `result`."""

    ledger: RefilledLedger
    protocol: Protocol
    context: Context | None
    """None without the raw inputs."""
    analyses: Mapping[str, Analysis]
    skipped: Collection[str]
    """The analyses that cannot run without the raw inputs."""
    progress: Progress
    result: ReplayResult
    _layers: LayerCache = field(default_factory=dict)
    _scores: list[Scores] = field(default_factory=list)
    _final: predictions.FinalModels = field(default_factory=predictions.FinalModels)

    def run(self) -> None:
        record, whole = Record(self.ledger), self.context
        for entry in record.current:
            self.context = whole and as_when_sealed(whole, record, entry)
            stage, version = entry.get("stage") or entry["event"], other_version(record, entry)
            with TemporaryDirectory() as scratch:
                folder = Path(scratch)
                found = _attempted(self._redo(entry, folder), any_error=bool(version))
                self.result.add(stage, found, version)
                essentials = self._essentials(entry, folder, found, foreign=bool(version))
                self.result.add(stage, _attempted(essentials))

    def _redo(self, entry: Entry, folder: Path) -> Iterator[Difference]:
        """Everything in which the entry differs from what this version would seal."""
        if "stage" not in entry:
            self._write_plan_facts(entry, folder)
            yield from self._file_differences(entry, folder, only=verifier.list_files(folder))
            yield from finding_differences(self._findings(entry, folder))
            return
        stage, before = entry["stage"], Record(self.ledger, before=entry["seq"])
        if entry["event"] in ANALYSIS_STAGES:
            findings = analyse(stage, self.analyses, before, self._view(entry), self.progress)
            analysing.write_analysis(folder, findings, before)
            match_layout(self.ledger, entry, folder)
            yield from self._file_differences(entry, folder)
            yield from finding_differences(self._findings(entry, folder))
        elif self.context:
            # Only the author's own exposure log can say what had been seen.
            seen = {key: value for key, value in entry.items() if "exposure" in key}
            draft = Draft(folder, {"cohort": entry.get("cohort"), **seen})
            stage_function(stage)(self.context, before, draft)
            match_layout(self.ledger, entry, folder)
            self._refill_estimators(entry, folder)
            fields = {key: value for key, value in draft.fields.items() if "exposure" not in key}
            sealed = {key: entry.get(key) for key in fields}
            yield from differences_in("the ledger's entry", value_differences(sealed, fields))
            if entry["event"] == "open":  # its findings come from the author's own exposure log
                yield from self._file_differences(entry, folder, only=[OUTCOMES])
            else:
                yield from self._file_differences(entry, folder)
                yield from finding_differences(self._findings(entry, folder))
        elif stage == "develop" and (record := self._through(entry)).selected:
            yield from self._selection_differences(record)
        else:
            return
        self.result.stages.append(stage)

    def _essentials(
        self, entry: Entry, folder: Path, found: list[Difference], *, foreign: bool
    ) -> Iterator[Difference]:
        """What must hold whichever version sealed the entry. `found` is what differs in it."""
        event, record = entry["event"], self._through(entry)
        if GUARDRAILS_FILE in self.ledger.files(entry):
            copy = self._read(entry, GUARDRAILS_FILE)
            assert copy is not None
            yield from guardrail_copy_differences(self._sealed_findings(entry), copy)
        doubted = (
            (foreign and found) or self._final.refitted or self._estimators_differ(entry, folder)
        )
        if event in ("seal", "refit") and self.context and doubted:
            yield from self._final.differences(self.context, record, entry)
        if not foreign:
            return
        if event in ("develop", "open") and self.context:
            predictions.write_fresh_outcomes(self.context, record, entry, folder)
            yield from self._file_differences(entry, folder, only=[OUTCOMES])
            record = self._through(entry)
        if event == "develop":
            yield from predictions.leaking_folds(record)
            subjects = {one.subject for one in found}
            if self.context and subjects & {_WHOLE_STAGE, "the table predictions"}:
                yield from predictions.fold_differences(self.context, record, entry)
        if event == "evaluate":
            yield from self._estimate_differences(entry)
        if event in ANALYSIS_STAGES:
            yield from Quotes(self._scores).differences(self._findings(entry, folder))
        if "plan" in entry:
            lost = (new for old, new in self._findings(entry, folder) if new and not old)
            if any(one.name == "synthetic-data" for one in lost):
                yield Difference("the data", "they are synthetic, which the study does not say")

    def _through(self, entry: Entry) -> Record:
        """The study as it stood just after `entry`."""
        last = entry["seq"] == len(self.ledger.entries) - 1
        return Record(self.ledger, before=None if last else entry["seq"] + 1)

    def _view(self, entry: Entry) -> View:
        """What the analyses of `entry` saw."""
        record = Record(self.ledger, before=entry["seq"])
        as_planned = other_version(record, entry) == "0.1.0"
        return View(record, self.context, self._layers, self.protocol, as_planned=as_planned)

    def _write_plan_facts(self, entry: Entry, folder: Path) -> None:
        record = self._through(entry)
        if self.context:
            write_facts(folder, self.context.assembly, record.entries)
        else:
            names = [*self.protocol.development, *self.protocol.external]
            declared = self.protocol.keys.synthetic
            synthetic = [name for name in names if declared or record.cohorts[name]["synthetic"]]
            write_plan_findings(folder, synthetic, record.entries)

    def _selection_differences(self, record: Record) -> Iterator[Difference]:
        view = View(record, self.context, self._layers, self.protocol, as_planned=True)
        table = selection_table(view.layers[0], list(record.protocol.candidates))
        selected = table.filter("selected")["model"][0]
        yield from differences_in(
            "the table selection", table_differences(record.table("selection"), table)
        )
        yield from differences_in(
            "the selected candidate", value_differences(record.selected, selected, "it")
        )

    def _estimate_differences(self, entry: Entry) -> Iterator[Difference]:
        parts = self._through(entry).parts("metrics", entry)
        table = pl.concat(parts, how="diagonal_relaxed").collect() if parts else None
        layers = self._view(entry).layers
        own = [one for one in layers if one.cohort == entry["cohort"] and one.observed is not None]
        scores = [one for layer in own for one in sealed_scores(layer, table)]
        self._scores += scores
        if table is not None:
            yield from islice(estimate_differences(scores, table), MOST_FOR_A_SUBJECT)

    def _estimators_differ(self, entry: Entry, folder: Path) -> bool:
        """A frozen estimator's bytes may vary, so then only its predictions can confirm it."""
        for name in _DUMPS:
            if (folder / name).exists():
                sealed = self._read(entry, name) if name in self.ledger.files(entry) else None
                if sealed is None or not sealed.equals(
                    pl.read_parquet((folder / name).read_bytes())
                ):
                    return True
        return False

    def _refill_estimators(self, entry: Entry, folder: Path) -> None:
        """Fresh estimators stand in for withheld ones."""
        sealed = self.ledger.files(entry)
        for name in (WIDE_ESTIMATORS, WIDE_JOINT):
            if name in sealed and self.ledger.withholds(entry, name) and (folder / name).exists():
                self.ledger.refill(entry, name, folder / name)

    def _read(self, entry: Entry, name: str) -> pl.DataFrame | None:
        if self.ledger.withholds(entry, name):
            return None
        return pl.read_parquet(self.ledger.checked(entry, name).read_bytes())

    def _sealed_findings(self, entry: Entry) -> list[Stored]:
        if FINDINGS not in self.ledger.files(entry):
            return []
        items = json.loads(self.ledger.checked(entry, FINDINGS).read_bytes())
        return [Stored(item, partial(self._read, entry)) for item in items]

    def _findings(self, entry: Entry, folder: Path) -> list[Pair]:
        """The entry's findings, paired. A withheld table gets its fresh partner as a stand-in."""
        sealed = [s for s in self._sealed_findings(entry) if s.item["analysis"] not in self.skipped]
        pairs = paired(sealed, fresh_findings(folder))
        for old, new in pairs:
            if (
                old
                and new
                and (name := old.body.get("file"))
                and self.ledger.withholds(entry, name)
            ):
                self.ledger.refill(entry, name, folder / new.body["file"])
        return pairs

    def _file_differences(
        self, entry: Entry, folder: Path, only: Collection[str] | None = None
    ) -> Iterator[Difference]:
        """Compares the files that belong to no finding."""

        def loose(names: Collection[str], findings: list[Stored]) -> set[str]:
            kept = set(names) - _NOT_COMPARED - {one.body.get("file") for one in findings}
            return kept if only is None else kept.intersection(only)

        sealed = loose(self.ledger.files(entry), self._sealed_findings(entry))
        fresh = loose(verifier.list_files(folder), fresh_findings(folder))
        for name in sorted(sealed | fresh):
            if name not in sealed:
                details = [f"{name} was computed, but is not sealed"]
            elif name not in fresh:
                details = [f"{name} is sealed, but was not computed"]
            else:
                found = islice(self._content_differences(entry, name, folder), MOST_FOR_A_SUBJECT)
                details = [f"in {verifier.folder_name(entry)}/{name}, {one}" for one in found]
            table = Path(name).parent.name == "tables" and Path(name).name.partition(".")[0]
            yield from differences_in(
                f"the table {table}" if table else f"the file {name}", details
            )

    def _content_differences(self, entry: Entry, name: str, folder: Path) -> Iterator[str]:
        fresh = (folder / name).read_bytes()
        if self.ledger.withholds(entry, name):
            self.ledger.refill(entry, name, folder / name)
        elif name.endswith(".json"):
            sealed = self.ledger.checked(entry, name).read_bytes()
            yield from value_differences(json.loads(sealed), json.loads(fresh))
        elif (table := self._read(entry, name)) is not None:
            ordered = name in _READ_BY_POSITION and entry["event"] != "develop"
            yield from table_differences(table, pl.read_parquet(fresh), ordered=ordered)


def _attempted(checks: Iterator[Difference], *, any_error: bool = False) -> list[Difference]:
    """What `checks` finds, and why it stopped if it did.

    `any_error` is for another version's entry, which today's stage may not be able to redo at all.
    """
    found: list[Difference] = []
    try:
        for one in checks:
            found.append(one)
    except (WithheldError, MemoryError):
        raise
    except Exception as error:
        if not (any_error or isinstance(error, AuditkitError | LookupError)):
            raise
        found.append(Difference(_WHOLE_STAGE, f"it cannot be redone: {error}"))
    return found
