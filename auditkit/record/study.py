"""What follows from a sealed study: its labels, its primary comparison and its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import polars as pl

from auditkit.contracts.findings import Guardrail
from auditkit.contracts.formats import Vocabulary
from auditkit.contracts.metrics import FORMAT_1_METRICS, MetricFacts, layer_metric
from auditkit.contracts.outcomes import OutcomeType
from auditkit.errors import InputError, suggest
from auditkit.ledger import verifier
from auditkit.ledger.verifier import Entry
from auditkit.protocol.metrics import judging_metric, tuning_metric
from auditkit.record.dropped import DroppedCohort, dropped_findings
from auditkit.record.elsewhere import elsewhere_findings
from auditkit.record.files import SealedFiles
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
from auditkit.record.leading_scores import (
    NO_SCORES,
    SELECTED_SCORE,
    corrected_over_folds,
    over_folds,
    within_targets,
    without_optimism,
)
from auditkit.record.one_verdict import as_judged_by, claims_a_lead
from auditkit.record.parquet import read_file
from auditkit.record.primary import primary_cohort, primary_findings
from auditkit.record.tries import COMPARISONS

_RESCORED = "pooled-score-corrected"


def _rule_of(sealed: SealedFinding) -> str | None:
    """The rule's name, if the finding is a guardrail."""
    return sealed.finding.rule if isinstance(sealed.finding, Guardrail) else None


class Record(SealedFiles):
    """The sealed files, with the labels, metrics and findings that follow from them."""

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

    @property
    def table_names(self) -> list[str]:
        return sorted([*self._parts, HYPOTHESES] if self.hypotheses else self._parts)

    def scan(self, name: str) -> pl.LazyFrame:
        if name == HYPOTHESES and self.hypotheses:
            return hypotheses_table(self.hypotheses).lazy()
        if name not in self._parts:
            self.refuse_withheld(name)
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
        every = chain(self._claims, *found, self._silenced, dropped_findings(self.dropped))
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

    def endpoint_of(self, cohort: str, target: str | None) -> str | None:
        """`target`, or by default the first of the cohort's first layer, if it is an endpoint."""
        if not self.protocol.endpoints:
            return None
        target = target or self.layer_targets(cohort)[0][0]
        return target if target in self.protocol.endpoints else None

    def rank_only(self, cohort: str, target: str | None = None) -> bool:
        """True if a cohort's outcomes are not on the predictions' scale. See `metric_of`."""
        if endpoint := self.endpoint_of(cohort, target):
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
        rank_only = self.rank_only(cohort, target) and not self.endpoint_of(cohort, target)
        return self.metrics[layer_metric(self.metrics, primary, rank_only=rank_only)]

    @cached_property
    def flattered(self) -> list[tuple[str, str | None]]:
        """Each cohort and split that 0.1.0 scored over all pairs of a sample and a trained target,
        so that differences between targets passed for prediction."""
        keys = self.protocol
        if keys.outcome.within_targets or not (keys.pooled and self.targets[1:]):
            return []
        if "metrics" not in self.table_names:
            return []
        layers = self.scan("metrics").select("cohort", "split").unique(maintain_order=True)
        return [
            (cohort, split)
            for cohort, split in layers.collect().rows()
            if cohort not in self.rescored and not (split and self.tests_new_targets(split))
        ]

    @cached_property
    def rescored(self) -> set[str]:
        """The cohorts of a pooled study of 0.1.0 that a later version scored within targets."""
        # Read as stored, since wording a finding needs the scores that this decides.
        evaluated = (one for one in self.current if one["event"] == "evaluate")
        stored = (item for entry in evaluated for item in self.json(entry, FINDINGS))
        return {item["cohort"] for item in stored if item["body"].get("rule") == _RESCORED}

    def tests_new_targets(self, split: str) -> bool:
        """Whether the split's folds test only targets that they were not trained on."""
        by, developed = self.protocol.splits[split].by, self.protocol.cohorts_of("development")
        disjoint = sum(self.cohorts[name]["targets"] for name in developed) == len(self.targets)
        return by in ("target", "class") or (by == "cohort" and disjoint)

    def scores_over_targets(self) -> pl.DataFrame:
        """The rows of `metrics` without a target. A `flattered` layer's are means of targets'."""
        metrics = self.scan("metrics")
        overall = metrics.filter(pl.col("target").is_null()).collect()
        if not self.flattered:
            return overall
        correlations = [name for name, metric in self.metrics.items() if metric.correlation]
        layers = overall.partition_by("cohort", "split", as_dict=True)
        for cohort, split in self.flattered:
            own = metrics.filter(pl.col("split").eq_missing(split), cohort=cohort).collect()
            layers[cohort, split] = within_targets(own, correlations)
        return pl.concat(layers.values())

    def overall_metrics(self) -> pl.DataFrame:
        """The scores over all folds and all targets of each cohort's first layer."""
        return over_folds(self.scores_over_targets(), self._splits_by_dataset)

    @property
    def _splits_by_dataset(self) -> list[str]:
        return [name for name, split in self.protocol.splits.items() if split.by == "cohort"]

    @cached_property
    def corrected_scores(self) -> pl.DataFrame | None:
        """The selected candidate's scores without the optimism of its selection, if it has any."""
        if SELECTED_SCORE not in self.table_names:
            return None
        sealed, splits = self.table(SELECTED_SCORE), self._splits_by_dataset
        if not splits:
            return sealed
        wanted = pl.col("target").is_null() | pl.col("target").is_in(list(self.protocol.endpoints))
        return corrected_over_folds(sealed, self.scan("metrics").filter(wanted).collect(), splits)

    def primary_scores(self) -> pl.DataFrame:
        """The primary metric of each model in each layer that has been evaluated."""
        scores = (self._plain_scores() if "metrics" in self.table_names else NO_SCORES).drop("fold")
        if self.corrected_scores is not None:
            scores = without_optimism(scores, self.corrected_scores)
        return scores if self.protocol.endpoints else scores.drop("target")

    def _plain_scores(self) -> pl.DataFrame:
        judges = {name: self.metric_of(name).name for name in self.cohorts}
        primary = pl.col("metric") == pl.col("cohort").replace(judges)
        scores = self.overall_metrics().filter(primary)
        if not self.protocol.endpoints:
            return scores
        # Each endpoint is a question of its own, so it has its own row.
        rows = self.scan("metrics").filter(pl.col("target").is_in(list(self.protocol.endpoints)))
        by_target = over_folds(rows.collect(), self._splits_by_dataset)
        own = [
            by_target.filter(cohort=name, target=target, metric=self.metric_of(name, target).name)
            for name in self.plan["cohorts"]
            for target in self.protocol.endpoints
        ]
        continuous = [name for name in self.cohorts if not self.endpoint_of(name, None)]
        return pl.concat([scores.filter(pl.col("cohort").is_in(continuous)), *own])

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
        was_planned = amended and cohort in self.history.plans[last]["plan"]["cohorts"]
        then = Record(self.ledger, before=last + 1) if was_planned else self
        return max(then._scored_layers, (self.stage(f"open:{cohort}") or {}).get(COMPARISONS, 1))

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
        """What the study set out to test and has yet to, as derived from its whole history."""
        found = [*hypothesis_findings(self.hypotheses), *elsewhere_findings(self.history)]
        if self.ledger.format != 1 and (cohort := self._primary_cohort):
            dropped = cohort not in self.plan["cohorts"]
            endpoint = None if dropped else self.endpoint_of(cohort, None)
            found += primary_findings(cohort, endpoint, dropped=dropped)
        return [reworded(one, self.vocabulary(None)) for one in found]

    @cached_property
    def _silenced(self) -> list[SealedFinding]:
        """The alerts of analyses that an amendment switched off, unless they are still raised."""
        plans = (entry["plan"] for entry in self.entries if "plan" in entry)
        off = {name for plan in plans for name in plan["analyses"]} - set(self.plan["analyses"])
        if not off:
            return []
        current = (one for entry in self.current for one in self.findings_of(entry, "guardrail"))
        told, found = {(_rule_of(one), one.cohort) for one in current}, []
        for entry in (one for one in self.entries[::-1] if off & one.get("labels", {}).keys()):
            for one in self.findings_of(entry, "guardrail"):
                row, subject = one.finding, (_rule_of(one), one.cohort)
                assert isinstance(row, Guardrail)
                if one.analysis in off and row.kind == "alert" and subject not in told:
                    told.add(subject)
                    facts: dict[str, Any] = {"analysis": one.analysis, "entry": entry["seq"]}
                    row = Guardrail.from_rule("alert-switched-off", alert=row.observed, **facts)
                    found.append(SealedFinding(row, one.analysis))
        return found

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
        found = read_findings(stored, entry["seq"], read, self.vocabulary)
        return [self._with_one_verdict(one) if claims_a_lead(one) else one for one in found]

    def _with_one_verdict(self, sealed: SealedFinding) -> SealedFinding:
        """A layer's lead, as the hypotheses that were stated in advance about it judge it."""
        if sealed.split is not None and [sealed.split] != self._compared_splits[:1]:
            return sealed
        # Last comes the primary hypothesis, and so it decides.
        for one in reversed(self.hypotheses):
            if one.cohort != sealed.cohort or one.state != "in force" or not one.in_advance:
                continue
            layers = self.layer_targets(one.cohort)
            targets = next((own for own in layers if own[0] == sealed.part), layers[0])
            whole = targets == layers[0] if one.target is None else targets == [one.target]
            metric = self.metric_of(one.cohort, targets[0])
            if whole and one.metric == metric.name:
                judged = as_judged_by(sealed, one, metric.chance)
                if judged.finding is not sealed.finding:
                    sealed = reworded(judged, self.vocabulary(one.cohort))
        return sealed

    @cached_property
    def findings(self) -> list[SealedFinding]:
        """In the plan's order, whichever order the cohorts were opened in."""
        entries = [self.plan_entry, *filter(None, map(self.stage, self.protocol.stages))]
        sealed = chain(*map(self.findings_of, entries))
        return [*self._claims, *sealed, *self._silenced, *dropped_findings(self.dropped)]
