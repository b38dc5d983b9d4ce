"""A study as it is sealed. Every artifact is checked against its manifest before it is read."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, cast

import polars as pl
from pydantic import ValidationError

from auditkit.contracts.findings import Guardrail
from auditkit.contracts.formats import Vocabulary
from auditkit.contracts.metrics import FORMAT_1_METRICS, MetricFacts, layer_metric
from auditkit.contracts.outcomes import OutcomeType
from auditkit.errors import InputError, suggest
from auditkit.ledger import verifier
from auditkit.ledger.verifier import Entry
from auditkit.ledger.writer import Ledger
from auditkit.protocol.defaults import Precedent
from auditkit.protocol.document import Document
from auditkit.protocol.metrics import judging_metric, tuning_metric
from auditkit.protocol.sealed import SealedProtocol
from auditkit.record.dropped import DroppedCohort, dropped_findings
from auditkit.record.findings import (
    FINDINGS,
    GUARDRAILS,
    SealedFinding,
    guardrails_table,
    read_findings,
)
from auditkit.record.hypotheses import Hypothesis, HypothesisHistory, hypotheses_of
from auditkit.record.hypothesis_findings import (
    HYPOTHESES,
    hypotheses_table,
    hypothesis_findings,
    reworded,
)
from auditkit.record.parquet import AS_TEXT, read_file, scan_file
from auditkit.record.plan_types import CohortFacts, Plan
from auditkit.record.primary import primary_cohort, primary_findings
from auditkit.record.status import open_ledger

OUTCOMES = "outcomes/values.parquet"
T = TypeVar("T")


class WithheldError(InputError):
    """An export leaves out outcomes that are needed."""


@dataclass(frozen=True)
class Checkpoint:
    """What an auditor notes down to recognise this history later."""

    ledger_id: str
    seq: int
    hash: str


class Record:
    """The entries in force now or, with `before`, just before the entry of that `seq`."""

    def __init__(self, study: str | Path | Ledger, before: int | None = None) -> None:
        self.ledger = study if isinstance(study, Ledger) else open_ledger(study)
        self.folder = self.ledger.folder
        self.entries: list[Entry] = list(self.ledger.entries[:before])
        self.current: list[Entry] = verifier.current_entries(self.entries)
        self.plan_entry: Entry = next(entry for entry in self.current if "plan" in entry)
        # The keys of single models follow from the rest, and only labels depend on them.
        plan = {key: part for key, part in self.plan_entry["plan"].items() if key != "models"}
        self.plan = cast(Plan, plan)
        head = self.ledger.head if before is None else self.ledger.entries[before]["prev"]
        self.checkpoint = Checkpoint(self.entries[0]["ledger_id"], len(self.entries) - 1, head)
        self._derived: dict[object, Any] = {}

    def derived(self, derive: Callable[["Record"], T]) -> T:
        """What `derive` makes of this record, worked out once for all who ask."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    def stage(self, name: str) -> Entry | None:
        """The entry that holds this stage of the plan, if it is done."""
        return next((entry for entry in self.current if entry.get("stage") == name), None)

    def following(self, event: str, seal: Entry) -> Entry | None:
        """The seal's "unlock" or "receipt", if it has one."""
        found = (e for e in self.entries if e["event"] == event and e["seal"] == seal["seq"])
        return next(found, None)

    def json(self, entry: Entry, name: str) -> Any:
        return json.loads(self.ledger.checked(entry, name).read_bytes())

    @cached_property
    def protocol_json(self) -> dict[str, Any]:
        """The file protocol.json, as the version that sealed it wrote it."""
        return self.json(self.plan_entry, "protocol.json")

    @cached_property
    def protocol(self) -> SealedProtocol:
        """The protocol in force, with a value for every key that this version knows."""
        try:
            return SealedProtocol.parse(self.protocol_json)
        except ValidationError as failure:
            error = failure.errors()[0]
            raise InputError(
                f"The sealed protocol of {self.folder} cannot be read at "
                f"{'.'.join(map(str, error['loc']))}: {error['msg']}. If a later version of "
                "auditkit wrote it, upgrade."
            ) from None

    @property
    def precedent(self) -> Precedent:
        """What `resolve` needs to give a protocol this study's defaults."""
        written = Document.parse(self.protocol_text, f"The protocol of {self.folder}", self.folder)
        return Precedent(written.values, self.protocol_json)

    @property
    def protocol_text(self) -> str:
        return self.ledger.checked(self.plan_entry, "protocol.toml").read_text(encoding="utf-8")

    @cached_property
    def inputs(self) -> list[dict[str, Any]]:
        return self.json(self.plan_entry, "inputs.json")

    @cached_property
    def environment(self) -> dict[str, Any]:
        return self.json(self.plan_entry, "environment.json")

    @cached_property
    def cohorts(self) -> dict[str, CohortFacts]:
        """Facts about each cohort; a seal settles an external cohort's counts."""
        cohorts = self.json(self.plan_entry, "cohorts.json")
        for name, facts in cohorts.items():
            # Version 0.1.0 sealed this claim for all tables, whoever had made them.
            if facts["provider"]["name"] == "The authors' own tables":
                facts["provider"]["name"] = "Supplied as tables"
            if seal := self.stage(f"seal:{name}"):
                facts |= self.json(seal, "cohort.json")
        return cohorts

    @cached_property
    def choice(self) -> dict[str, Any]:
        """What development settled: the targets, the candidate and each model's settings."""
        entry = self.stage("develop") or self.plan_entry
        return self.json(entry, "choice.json")

    @property
    def targets(self) -> list[str]:
        return self.choice["targets"]

    @property
    def selected(self) -> str | None:
        return self.choice["selected"]

    @property
    def synthetic(self) -> bool:
        return any(facts["synthetic"] for facts in self.cohorts.values())

    @property
    def finished(self) -> bool:
        return all(self.stage(name) for name in self.plan["stages"])

    @cached_property
    def history(self) -> verifier.History:
        """The entries as the verifier reads them. Every label comes from here."""
        return verifier.History(self.entries)

    def label(self, cohort: str, analysis: str | None = None, model: str | None = None) -> str:
        label = self.history.judge(cohort, analysis, model)[0]
        if model and cohort == "development" and model in self.protocol.imported_out_of_fold:
            # Nobody saw that these predictions were cross-validated.
            return verifier.weakest([label, verifier.EXPLORATORY])
        return label

    def late_models(self, cohort: str) -> list[str]:
        """The models that are retrospective on a cohort, if the selected one is not."""
        if self.label(cohort) == verifier.RETROSPECTIVE:
            return []
        labels = self.history.model_labels(cohort)
        return sorted(name for name, label in labels.items() if label == verifier.RETROSPECTIVE)

    def state(self, cohort: str) -> str:
        """One of "planned", "sealed", "open" and "evaluated"."""
        return self.history.state(cohort)

    def holds(self, entry: Entry, name: str) -> bool:
        """False for a file of outcomes that an export left out."""
        return self.ledger.holds(entry, name)

    def outcomes_file(self, entry: Entry, name: str) -> Path:
        if not self.holds(entry, name):
            raise WithheldError(
                f"{self.folder} is an export that withholds its outcomes. Ask the author for one "
                "made with --with-outcomes, or give `replay` the raw inputs with --inputs FOLDER."
            )
        return self.ledger.checked(entry, name)

    @cached_property
    def _parts(self) -> dict[str, list[tuple[Entry, str]]]:
        parts: dict[str, list[tuple[Entry, str]]] = {}
        for entry in self.current:
            for name in sorted(self.ledger.files(entry), key=lambda name: (len(name), name)):
                *folders, file = name.split("/")
                if folders[-1:] == ["tables"] and self.holds(entry, name):
                    parts.setdefault(file.partition(".")[0], []).append((entry, name))
        return parts

    @property
    def table_names(self) -> list[str]:
        return sorted([*self._parts, HYPOTHESES] if self.hypotheses else self._parts)

    def parts(self, name: str, entry: Entry | None = None) -> list[pl.LazyFrame]:
        """The files of one table, from every entry in force or from `entry` alone."""
        return [part.with_columns(AS_TEXT) for part in self.coded_parts(name, entry)]

    def coded_parts(self, name: str, entry: Entry | None = None) -> list[pl.LazyFrame]:
        """As `parts`, with names left as the Enum codes in which a long table stores them."""
        return [
            scan_file(self.ledger.checked(owner, file))
            for owner, file in self._parts.get(name, [])
            if entry is None or owner["seq"] == entry["seq"]
        ]

    def scan(self, name: str) -> pl.LazyFrame:
        if name == HYPOTHESES and self.hypotheses:
            return hypotheses_table(self.hypotheses).lazy()
        if name not in self._parts:
            later = "" if self.finished else " yet"
            raise InputError(
                f'{self.folder} has no table "{name}"{later}. {suggest(name, self.table_names)}'
            )
        if name == GUARDRAILS:
            return guardrails_table(self.guardrails).lazy()
        return pl.concat(self.parts(name), how="diagonal_relaxed")

    @property
    def guardrails(self) -> list[SealedFinding]:
        """The guardrails in force, read without the tables and figures beside them."""
        found = (self.findings_of(entry, only="guardrail") for entry in self.current)
        every = chain(self._claims, *found, dropped_findings(self.dropped))
        return [one for one in every if isinstance(one.finding, Guardrail)]

    def table(self, name: str) -> pl.DataFrame:
        return self.scan(name).collect()

    @cached_property
    def metrics(self) -> Mapping[str, MetricFacts]:
        """The facts that the study sealed about each of its metrics."""
        sealed = {name: metric.facts for name, metric in self.protocol.metrics.items()}
        return sealed or FORMAT_1_METRICS

    def scored_in(self, cohort: str) -> list[str]:
        """The scored endpoints that a cohort holds."""
        held = self.cohorts[cohort].get("endpoints", ()) if cohort in self.cohorts else ()
        return [name for name in self.protocol.scored if name in held]

    def layer_targets(self, cohort: str, targets: Sequence[str] = ()) -> list[list[str]]:
        """The targets of each of a cohort's layers: by type, and then each scored endpoint."""
        keys, targets = self.protocol, targets or self.targets
        if not keys.endpoints:
            return [list(targets)]
        by_type: dict[OutcomeType, list[str]] = {}
        for target in targets:
            by_type.setdefault(keys.type_of(target), []).append(target)
        groups = list(by_type.values())
        if cohort in keys.cohorts_of("validation", "exploratory"):
            held = keys.learned.keys() & self.cohorts[cohort].get("endpoints", ())
            has_measurements = self.cohorts[cohort]["targets"] > len(held)
            groups = [
                group
                for group in groups
                if (held.intersection(group) if group[0] in keys.learned else has_measurements)
            ]
        return [*groups, *([name] for name in self.scored_in(cohort))]

    def _endpoint_of(self, cohort: str, target: str | None) -> str | None:
        """`target`, or by default the first of the cohort's first layer, if it is an endpoint."""
        if not self.protocol.endpoints:
            return None
        target = target or self.layer_targets(cohort)[0][0]
        return target if target in self.protocol.endpoints else None

    def rank_only(self, cohort: str, target: str | None = None) -> bool:
        """True if a cohort's outcomes are not on the predictions' scale. See `metric_of`."""
        if endpoint := self._endpoint_of(cohort, target):
            return endpoint in self.protocol.scored
        return cohort in self.cohorts and self.cohorts[cohort]["rank_only"]

    @property
    def tuning_metric(self) -> MetricFacts:
        """The metric by which inner folds chose the settings."""
        return self.metrics[tuning_metric(self.protocol)]

    def metric_of(self, cohort: str, target: str | None = None) -> MetricFacts:
        """The metric that judges a cohort, or "development" or "holdout": its layer that holds
        `target`, or by default its first."""
        if self.protocol.endpoints:
            target = target or self.layer_targets(cohort)[0][0]
        primary = judging_metric(self.protocol, target or "")
        rank_only = self.rank_only(cohort, target) and not self._endpoint_of(cohort, target)
        return self.metrics[layer_metric(self.metrics, primary, rank_only=rank_only)]

    def overall_metrics(self) -> pl.DataFrame:
        """The rows of `metrics` over all folds and all targets of each cohort's first layer."""
        overall = pl.col("target").is_null() & pl.col("fold").is_null()
        return self.scan("metrics").filter(overall).collect()

    def primary_scores(self) -> pl.DataFrame:
        """The primary metric of each model in each layer that has been evaluated."""
        if "metrics" not in self.table_names:
            return pl.DataFrame()
        judges = {name: self.metric_of(name).name for name in self.cohorts}
        primary = pl.col("metric") == pl.col("cohort").replace(judges)
        scores = self.overall_metrics().filter(primary)
        if not self.protocol.endpoints:
            return scores.drop("target", "fold")
        # Each endpoint is a question of its own, so it has its own row.
        by_target = self.scan("metrics").filter(pl.col("fold").is_null())
        own = [
            by_target.filter(cohort=name, target=target, metric=self.metric_of(name, target).name)
            for name in self.plan["cohorts"]
            for target in self.protocol.endpoints
        ]
        continuous = [name for name in self.cohorts if not self._endpoint_of(name, None)]
        kept = scores.lazy().filter(pl.col("cohort").is_in(continuous))
        return pl.concat([kept, *own]).drop("fold").collect()

    @cached_property
    def dropped(self) -> list[DroppedCohort]:
        """The cohorts that were unlocked, and that the plan no longer scores."""
        found = []
        for left in self.history.dropped():
            name, selected, scores = left["cohort"], None, pl.DataFrame()
            if left["evaluated"] is not None:
                then = Record(self.ledger, before=left["evaluated"] + 1)
                selected, scores = then.selected, then.primary_scores().filter(cohort=name)
            found.append(DroppedCohort(name, left["seq"], selected, scores))
        return found

    @cached_property
    def hypotheses(self) -> list[Hypothesis]:
        """Each with its verdict: the primary one first, and last any that were withdrawn."""
        found = hypotheses_of(self.ledger, self.entries, self.selected)
        return [replace(one, metric=one.metric or self._metric_meant(one)) for one in found]

    def _metric_meant(self, one: Hypothesis) -> str | None:
        """The metric of a hypothesis that names none, and is yet to be tested."""
        if one.cohort not in self.plan["cohorts"]:
            return None
        endpoints = {name.casefold(): name for name in self.protocol.endpoints}
        target = one.target and endpoints.get(one.target.casefold(), one.target)
        return self.metric_of(one.cohort, target).name

    @cached_property
    def _primary_cohort(self) -> str | None:
        cohort = primary_cohort(self.ledger, HypothesisHistory(self.entries), self.hypotheses)
        if cohort == "development" and not self._compared_splits:
            return None
        return cohort

    @property
    def _compared_splits(self) -> list[str]:
        """Those that hold out samples. Any other gives no interval, so can claim no win."""
        splits = self.protocol.splits
        return [name for name, split in splits.items() if split.by in ("group", "stratum")]

    @property
    def primary_layer(self) -> tuple[str, None] | None:
        """The cohort and the `Layer.part` of the primary comparison, unless a hypothesis is
        primary. In development it is the first split that holds out samples."""
        cohort = self._primary_cohort
        return (cohort, None) if cohort and cohort in self.plan["cohorts"] else None

    def comparisons(self, cohort: str, split: str | None, part: str | None) -> int:
        """For `Layer.comparisons`: how many layers could claim a win, when this one's result was
        last unknown. The primary comparison stands alone."""
        first_split = split is None or [split] == self._compared_splits[:1]
        is_primary = (cohort, part) == self.primary_layer and first_split
        if is_primary or self.ledger.format == 1:  # version 0.1.0 planned no adjustment
            return 1
        last = HypothesisHistory(self.entries).last_unseen(cohort)
        amended = last < self.plan_entry["seq"]
        if amended and cohort in self.history.plans[last]["plan"]["cohorts"]:
            return max(Record(self.ledger, before=last + 1)._scored_layers, 1)
        return max(self._scored_layers, 1)

    @cached_property
    def _scored_layers(self) -> int:
        count = len(self.history.dropped())
        for name, planned in self.plan["cohorts"].items():
            if planned["role"] != "projection":
                splits = len(self._compared_splits) if name == "development" else 1
                count += splits * len(self.layer_targets(name))
        return count

    @property
    def _claims(self) -> list[SealedFinding]:
        """What the study set out to test, which is derived from its whole history."""
        found = list(hypothesis_findings(self.hypotheses))
        if self.ledger.format != 1 and (cohort := self._primary_cohort):
            dropped = cohort not in self.plan["cohorts"]
            endpoint = None if dropped else self._endpoint_of(cohort, None)
            found += primary_findings(cohort, endpoint, dropped=dropped)
        return [reworded(one, self.vocabulary(None)) for one in found]

    def vocabulary(self, cohort: str | None) -> Vocabulary:
        """The nouns and display names with which a cohort's findings, or the study's, read."""
        titles = {name: metric.title for name, metric in self.metrics.items()}
        return Vocabulary(names={"metric": titles})

    def findings_of(self, entry: Entry, only: str | None = None) -> list[SealedFinding]:
        """The entry's findings in today's words; `only` names one type, such as "guardrail"."""

        def read(name: str) -> pl.DataFrame | None:
            if not self.holds(entry, name):
                return None
            return read_file(self.ledger.checked(entry, name))

        if FINDINGS not in self.ledger.files(entry):
            return []
        stored = [item for item in self.json(entry, FINDINGS) if only in (None, item["type"])]
        return list(read_findings(stored, entry["seq"], read, self.vocabulary))

    @cached_property
    def findings(self) -> list[SealedFinding]:
        """In the plan's order, whichever order the cohorts were opened in."""
        entries = [self.plan_entry, *filter(None, map(self.stage, self.protocol.stages))]
        sealed = chain(*map(self.findings_of, entries))
        return [*self._claims, *sealed, *dropped_findings(self.dropped)]
