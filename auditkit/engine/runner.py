"""Takes a study through its stages, skipping those that are sealed already."""

import gc
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from auditkit import stats
from auditkit.contracts.analysis import Analysis
from auditkit.engine import analysing
from auditkit.engine.absent import write_absent
from auditkit.engine.context import Context
from auditkit.engine.gate import Gate, is_unlocked
from auditkit.engine.grid_edges import announce_edges
from auditkit.engine.hypotheses import claimed_labels, sealed_tests
from auditkit.engine.looks.elsewhere import name_unlocks_elsewhere
from auditkit.engine.looks.portions import name_portions
from auditkit.engine.looks.projections import note_conditions
from auditkit.engine.planning.model_keys import name_predictions
from auditkit.engine.planning.plan import environment
from auditkit.engine.rehearsal import rehearse, require_features, require_testable
from auditkit.engine.stages.develop import develop, store_of
from auditkit.engine.stages.evaluate import evaluate
from auditkit.engine.stages.forecast import forecast
from auditkit.engine.stages.open import open_outcomes
from auditkit.engine.stages.refit import refit
from auditkit.engine.stages.seal import seal_external, seal_holdout
from auditkit.engine.stages.split import split
from auditkit.engine.stages.synthesise import synthesise
from auditkit.engine.view import LayerCache, View
from auditkit.ledger.writer import Draft, Ledger
from auditkit.modelling.workers import Progress, Workers, single_threaded_blas
from auditkit.record.findings import SealedFinding, write_json
from auditkit.record.study import Record

Stage = Callable[[Context, Record, Draft], None]
_STAGES: dict[str, Stage] = {
    "split": split,
    "develop": develop,
    "seal:holdout": seal_holdout,
    "seal": seal_external,
    "open": open_outcomes,
    "refit": refit,
}
ANALYSIS_STAGES = {"forecast": forecast, "evaluate": evaluate, "synthesise": synthesise}
"""The stages that run analyses. They need no raw inputs, so a replay can run them without."""
_MOST_KEPT_CELLS = 5_000_000


def analyse(
    stage: str, analyses: Mapping[str, Analysis], record: Record, view: View, progress: Progress
) -> list[SealedFinding]:
    """The findings of a stage such as "evaluate:holdout"."""
    kind, _, cohort = stage.partition(":")
    scope = ANALYSIS_STAGES[kind](view, cohort)
    findings = analysing.run_analyses(scope, analyses, record, view, progress)
    return [*findings, *sealed_tests(record, view, cohort)] if kind == "evaluate" else findings


def stage_function(stage: str) -> Stage:
    return _STAGES.get(stage) or _STAGES[stage.partition(":")[0]]


@contextmanager
def computing(workers: Workers) -> Iterator[None]:
    """Give the cores to our own threads."""
    token = stats.threads.set(workers.threads)
    try:
        with single_threaded_blas():
            yield
    finally:
        stats.threads.reset(token)


@dataclass
class Runner:
    """The ledger must be locked, and its plan in force must be the context's."""

    context: Context
    ledger: Ledger
    layers: LayerCache = field(default_factory=dict)

    def advance(self, unlock: Collection[str], release: Path | None = None) -> None:
        """Run every stage that needs no unlock, other than those of the cohorts in `unlock`."""
        record, gate = Record(self.ledger), Gate(self.context.assembly)
        waiting: set[str] = set()
        announce_edges(self.context.protocol, record)
        with computing(self.context.workers):
            for stage in record.protocol.stages:
                kind, _, cohort = stage.partition(":")
                if record.stage(stage) or cohort in waiting:
                    continue
                if "holdout" in waiting or (waiting and kind == "synthesise"):
                    return
                if kind == "open" and not is_unlocked(record, cohort):
                    if cohort == "holdout" and not record.history.first_opens:
                        rehearse(self.context, record, with_refit=cohort in unlock)
                    require_testable(self.context, record)
                    if cohort not in unlock:
                        waiting.add(cohort)
                        continue
                    gate.unlock(record, cohort, release)
                    record = Record(self.ledger)
                if (stage == "seal:holdout" or kind == "refit") and not record.history.first_opens:
                    require_features(self.context, record)
                self.run_stage(stage, record)
                record = Record(self.ledger)
                if kind == "develop":
                    announce_edges(self.context.protocol, record)

    def run_stage(self, stage: str, record: Record) -> None:
        kind, _, cohort = stage.partition(":")
        fields = {"stage": stage, "key": record.plan["stages"][stage]}
        started = time.monotonic()
        if kind == "refit":
            self._drop_large_layers()
        with self.ledger.append(kind, **fields, **({"cohort": cohort} if cohort else {})) as draft:
            if kind in ANALYSIS_STAGES:
                self._analyse(stage, record, draft)
            else:
                stage_function(stage)(self.context, record, draft)
            write_absent(draft.folder, self.context.assembly)
            if kind == "seal":
                name_predictions(record, draft)
            if kind == "seal" and (log := self.context.exposure):
                name_unlocks_elsewhere(log, self.context.assembly, record, draft)
            if kind == "seal" and cohort != "holdout":
                name_portions(record, draft, self.context.assembly.members[cohort])
            if (now := environment(self.context.protocol)) != record.environment:
                write_json(draft.folder / "environment.json", now)
            draft.fields["seconds"] = round(time.monotonic() - started, 1)
        if kind == "develop" and (store := store_of(self.context, record)):
            shutil.rmtree(store, ignore_errors=True)

    def _drop_large_layers(self) -> None:
        """The refit needs the most memory, and reads no layer. A later stage rebuilds them."""
        layers = (one for cached in self.layers.values() for one in cached)
        if sum(len(one.samples) * len(one.targets) for one in layers) > _MOST_KEPT_CELLS:
            self.layers.clear()
            gc.collect()  # what a layer remembers may refer back to it

    def _analyse(self, stage: str, record: Record, draft: Draft) -> None:
        analyses = {name: one.plugin for name, one in self.context.protocol.analyses.items()}
        view = View(record, self.context, self.layers)
        if stage.startswith("evaluate:"):
            note_conditions(self.context, record, draft.fields["cohort"])
        findings = analyse(stage, analyses, record, view, self.context.progress)
        draft.fields["labels"] = analysing.write_analysis(draft.folder, findings, record)
        if own := record.history.model_labels(stage.partition(":")[2]):
            draft.fields["model_labels"] = own
        if stage.startswith("evaluate:"):
            draft.fields.update(claimed_labels(record, draft.fields["cohort"], findings))
