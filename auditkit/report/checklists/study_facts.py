"""The one set of study facts that every checklist is filled from."""

from collections.abc import Mapping

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Guardrail, Table
from auditkit.contracts.names import MEAN
from auditkit.record.study import Record
from auditkit.report.checklists.data_facts import DataFacts
from auditkit.report.checklists.facts import Inapplicable, clauses, short_name
from auditkit.report.checklists.model_facts import ModelFacts
from auditkit.report.checklists.registry import Item, built_in_items
from auditkit.report.citations import with_interval
from auditkit.report.evidence import LayerFacts, has_holdout, held_out
from auditkit.report.score_scope import score_scope

_NO_EXTERNAL = "The study has no external cohort with measured outcomes."
_SETTLED_AT_ONCE = ("releases", "panel_rationale", "scale", "loss", "regularisation")


class StudyFacts(DataFacts, ModelFacts):
    """Adds what the record says of the results, and looks facts up by item."""

    def __init__(self, record: Record, items: Mapping[str, Item] | None = None) -> None:
        super().__init__(record)
        built_in = built_in_items()
        self._items = {
            name: item
            for name, item in {**built_in, **(items or {})}.items()
            if item.exhibit or (name in built_in and hasattr(type(self), name))
        }
        self._known: dict[str, str | None] = {}

    def get(self, name: str) -> str | None:
        """The record's answer to an item; None if it has none."""
        if name not in self._items:
            return None
        item = self._items[name]
        if item.about_models and not self.candidates:
            return Inapplicable("The study itself fitted no model.")
        if name not in self._known:
            self._known[name] = (
                self.printed(item.exhibit) if item.exhibit else getattr(self, name)()
            )
        return self._known[name]

    def needs_author(self, name: str) -> bool:
        """False also where a later stage may yet bring the answer."""
        settled = self.record.finished or name not in self._items or name in _SETTLED_AT_ONCE
        return settled and not self.get(name)

    def transfer_target(self) -> str:
        targets = [
            f"held-out {held_out(layer.by, layer.vocabulary)}"
            for layer in self.layers
            if layer.by not in (None, "group")
        ]
        targets += [
            self.say("{name:cohort} ({role})", name=name, role=cohort["role"])
            for name, cohort in self.cohorts.items()
            if name not in self.development
        ]
        if not targets:
            return "No transfer: the study tests only unseen groups of its development data."
        return f"Transfer to {words.series(targets)}."

    def evidence(self) -> str:
        return "Evidence in " + clauses({layer.where: layer.status for layer in self.layers})

    def primary_metric(self) -> str:
        scope = score_scope(self.record)
        metric = self.record.metrics[self.declared.outcome.primary_metric]
        said = f"{words.capital(metric.title)}, {scope}."
        others = [o for o in self.layers if o.metric != metric and o.role != "projection"]
        for name, title in {o.endpoint: o.metric.title for o in others if o.endpoint}.items():
            said += self.say(" {title:capital} for {name:target}.", title=title, name=name)
        if ranked := [layer for layer in others if not layer.endpoint]:
            where = words.series(layer.where for layer in ranked)
            said += f" {words.capital(ranked[0].metric.title)} in {where}, whose scale differs."
        return said

    def metrics(self) -> str | None:
        if (metrics := self.table("metrics")) is None:
            return None
        names = metrics.select(pl.col("metric").unique(maintain_order=True)).collect()["metric"]
        primary = self.declared.outcome.primary_metric
        others = words.series(self.record.metrics[name].title for name in names if name != primary)
        return self.primary_metric() + f" Also, where scales allow: {others}." * bool(others)

    def intervals(self) -> str | None:
        parts = {}
        for layer in (layer for layer in self.layers if layer.scores.height):
            cohort = self.cohorts.get(layer.cohort) or self.cohorts[self.development[0]]
            within = " within strata" * (cohort["bootstrap"] == "within-strata")
            method = "a jackknife over"
            if cohort["intervals"] == "percentile" or self._evaluated_by_0_1_0(layer.cohort):
                method = f"{cohort['resamples']:,} bootstrap resamples of"
            parts[short_name(layer)] = (
                f"95% intervals from {method} {self.say('{@groups}')}{within}"
                if layer.scores["low"].count()
                else "no interval"
            )
        return f"In {clauses(parts)}" if self._has_intervals else None

    @property
    def _has_intervals(self) -> bool:
        return any(layer.scores["low"].count() for layer in self.layers if layer.scores.height)

    def _evaluated_by_0_1_0(self, cohort: str) -> bool:
        """That version made percentile intervals only; a later one says that it replaced them."""
        own = (one.finding for one in self.record.findings if one.cohort == cohort)
        corrected = any(getattr(one, "rule", None) == "intervals-corrected" for one in own)
        return self.record.ledger.format == 1 and not corrected

    def tests(self) -> str | None:
        titles = [
            f"“{table.title}”"
            for sealed in self.record.findings
            if isinstance(table := sealed.finding, Table)
            and any(column.rpartition("_")[2] == "p" for column in table.frame.columns)
        ]
        if titles:
            listed = words.series(dict.fromkeys(titles), 3)
            return f"The Methods describe the tests. P-values are in {listed}."
        return "No table reports a p-value." if self.record.finished else None

    def _scores(self, layers: list[LayerFacts]) -> str | None:
        sentences = []
        for layer in layers:
            scored = dict.fromkeys(layer.scores["model"])
            own = [name for name in scored if name not in self.declared.references]
            shown = [name for name in own if name == self.record.selected] or own[:6]
            # A constant scores chance by convention, which tells the reader nothing.
            if layer.metric.chance is None:
                shown.append(MEAN)
            places = 4 if len(shown) > 2 else 3  # candidates' scores lie close together
            said = [
                f"{with_interval(score, places)} for {layer.vocabulary.name('model', name)}"
                for name in shown
                if (score := layer.leading_score(name))
            ]
            if said:
                metric, where = layer.metric.title, short_name(layer)
                metric += " (mean over datasets)" * (layer.by == "cohort")
                allowed = ", allowing for the choice among models" * bool(layer.corrected)
                scores = words.series(said)
                sentences.append(f"In {where}, {layer.status}{allowed}: {metric} {scores}.")
        return " ".join(sentences) or None

    def performance(self) -> str | None:
        return self._scores(self.layers)

    def precision(self) -> str | None:
        if not self._has_intervals:
            return None
        return "Ranges in brackets are 95% confidence intervals."

    def updating_results(self) -> str | None:
        """How the model did once it was updated. Only the authors can say so of an amendment."""
        if isinstance(method := self.updating(), Inapplicable):
            return method
        if any(one["opened"] and not one["added"] for one in self.methods.amendments):
            return None
        said = []
        if any(cohort.adapt for cohort in self.cohorts.values()):
            said.append(self.printed("adaptation"))
        if has_holdout(self.record) and self.tested_externally:
            scores = self.external()
            said.append(scores and f"The refitted model was tested as follows. {scores}")
        if not said:
            return Inapplicable("No result comes from an updated model.")
        return " ".join(filter(None, said)) if all(said) else None

    def distributions(self) -> str | None:
        if not self.tested_externally:
            return Inapplicable(_NO_EXTERNAL)
        shift = self.printed("domain_shift")
        return shift and f"Features are compared between the cohorts. {shift}"

    def external(self) -> str | None:
        layers = [layer for layer in self.layers if layer.cohort in self.tested_externally]
        return self._scores(layers) if layers else _NO_EXTERNAL

    def cluster_method(self) -> str | None:
        """Only the authors know whether a lone cohort comes from several centres."""
        if self.tested_externally or any(layer.by == "cohort" for layer in self.layers):
            return "Each external or held-out cohort is evaluated by itself."
        return None

    def cluster_results(self) -> str | None:
        parts = {}
        for layer in (layer for layer in self.layers if layer.by == "cohort"):
            model = self.record.selected or next(iter(self.candidates))
            for fold in sorted(set(layer.scores["fold"]) - {""}):
                if score := layer.score(model, fold):
                    name = layer.vocabulary.name("model", model)
                    text = f"{layer.metric.title} of {name} {with_interval(score)}"
                    parts[f"{fold} held out"] = text
        said = [
            clauses(parts) if parts else None,
            self.performance() if self.tested_externally and self.external() else None,
        ]
        return " ".join(filter(None, said)) or None

    def guardrails(self) -> str | None:
        if not any(isinstance(sealed.finding, Guardrail) for sealed in self.record.findings):
            return None
        return "The guardrail table says, for each result, what it does not support."
