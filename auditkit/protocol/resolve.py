"""Turns a document into a protocol whose plugins are chosen and whose keys are all checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from auditkit.catalog import Catalog
from auditkit.contracts.analysis import Analysis
from auditkit.contracts.learner import Learner
from auditkit.contracts.metrics import Metric, NamedMetric
from auditkit.contracts.outcomes import OutcomeType
from auditkit.contracts.source import Source
from auditkit.contracts.split import SplitScheme
from auditkit.contracts.transfer import Adapter, PanelRule
from auditkit.protocol.choosing import Chooser, Chosen, ChosenModel
from auditkit.protocol.consistency import check_consistency
from auditkit.protocol.default_plugins import default_splits
from auditkit.protocol.defaults import Precedent, sealed_form
from auditkit.protocol.document import Document
from auditkit.protocol.fair_fits import added_references
from auditkit.protocol.metrics import (
    check_primary,
    tuning_metric,
    usual_metrics,
    wanted_metrics,
)
from auditkit.protocol.schema import CohortKeys, ProtocolKeys


@dataclass(frozen=True)
class Protocol:
    """A valid protocol."""

    document: Document
    keys: ProtocolKeys
    catalog: Catalog
    sources: dict[str, Chosen[Source]]
    adapters: dict[str, list[Chosen[Adapter]]]
    candidates: dict[str, ChosenModel]
    references: dict[str, ChosenModel]
    schemes: dict[str, Chosen[SplitScheme]]
    analyses: dict[str, Chosen[Analysis]]
    panel_rule: Chosen[PanelRule] | None
    chosen_metrics: dict[str, Chosen[Metric]]
    metrics: dict[str, NamedMetric]
    """The `chosen_metrics`, each made ready for the first of the study's types that it suits."""

    @property
    def primary_metric(self) -> NamedMetric:
        return self.metrics[self.keys.outcome.primary_metric]

    def metrics_for(self, target: str) -> dict[str, NamedMetric]:
        """The metrics of a target or a scored endpoint, made ready for its type."""
        if not self.keys.endpoints:
            return self.metrics
        return self._metrics_by_use[self.keys.type_of(target), target in self.keys.scored]

    def tuning_metric_for(self, target: str) -> NamedMetric:
        """The metric by which inner folds choose a target's settings."""
        return self.metrics_for(target)[tuning_metric(self.keys)]

    @cached_property
    def _metrics_by_use(self) -> dict[tuple[OutcomeType, bool], dict[str, NamedMetric]]:
        keys, found = self.keys, {}
        uses = [(kind, False) for kind in keys.target_types]
        uses += ((endpoint.outcome_type, True) for endpoint in keys.scored.values())
        usual = {name for use in uses for name in usual_metrics(*use)}
        added = [name for name in self.metrics if name not in usual or name in keys.metrics]
        for kind, scored in uses:
            extra = [name for name in added if not scored or self.metrics[name].scale_free]
            found[kind, scored] = {
                name: NamedMetric.of(name, chosen.plugin, kind)
                for name in (*usual_metrics(kind, scored), *extra)
                if (chosen := self.chosen_metrics.get(name))
                and kind.name in chosen.plugin.outcome_types
            }
        return found

    @property
    def models(self) -> dict[str, ChosenModel]:
        return self.candidates | self.references

    @property
    def learners(self) -> dict[str, Learner]:
        return {name: model.learner.plugin for name, model in self.models.items()}

    @property
    def development(self) -> list[str]:
        return self.keys.cohorts_of("development")

    @property
    def external(self) -> list[str]:
        return [name for name, keys in self.keys.cohorts.items() if keys.role != "development"]

    @property
    def has_holdout(self) -> bool:
        return any(keys.holdout for keys in self.keys.cohorts.values())

    @property
    def pooled(self) -> bool:
        return self.keys.pooled

    @property
    def panel(self) -> str:
        """How the targets were chosen, which decides the holdout's label."""
        listed = [self.keys.cohorts[name].targets for name in self.development]
        if not self.keys.outcome.targets and not any(listed):
            return "development" if self.panel_rule else "all"
        return "author-declared" if self.keys.outcome.panel == "independent" else "preselected"

    def chosen(self) -> list[Chosen[Any]]:
        """Every plugin that the study uses."""
        return [
            *self.sources.values(),
            *(part for model in self.models.values() for part in (model.screen, model.learner)),
            *self.schemes.values(),
            *self.analyses.values(),
            *self.chosen_metrics.values(),
            *(adapter for adapters in self.adapters.values() for adapter in adapters),
            *filter(None, [self.panel_rule]),
        ]

    def as_json(self) -> dict[str, Any]:
        """The protocol with every default filled in, as it is sealed."""
        sealed = sealed_form(self.keys.model_dump(exclude={"model", "cohorts"}))
        sealed["title"] = self.keys.title
        if self.panel_rule:
            sealed["outcome"]["choose"] = self.panel_rule.described()
        sealed["cohorts"] = {
            name: self.sources[name].described()
            | sealed_form(keys.model_dump(include=set(CohortKeys.model_fields)))
            | {"adapt": [adapter.described() for adapter in self.adapters[name]]}
            for name, keys in self.keys.cohorts.items()
        }
        for kind, models in (("candidates", self.candidates), ("references", self.references)):
            sealed[kind] = {
                name: sealed[kind].get(name, {}) | model.as_json(Chosen.described)
                for name, model in models.items()
            }
        sealed["splits"] = {
            name: sealed["splits"][name] | scheme.described() | {"repeated": scheme.plugin.repeated}
            for name, scheme in self.schemes.items()
        }
        sealed["analyses"] = {name: chosen.described() for name, chosen in self.analyses.items()}
        sealed["metrics"] = {
            name: chosen.described() | {"facts": self.metrics[name].facts()}
            for name, chosen in self.chosen_metrics.items()
        }
        return sealed


def resolve(document: Document, catalog: Catalog, precedent: Precedent | None = None) -> Protocol:
    """The protocol, or an InputError that lists everything wrong with it.

    With the `precedent` of a sealed study, unwritten keys keep the values that it sealed.
    """
    problems, then = document.problems(), precedent or Precedent()
    values = then.fill(ProtocolKeys, default_splits(then) | dict(document.values))
    if keys := problems.validate(ProtocolKeys, values):
        check_consistency(keys, document.values, problems)
    else:  # the plugins' keys can still be checked, if the rest stands without the faulty ones
        try:
            keys = ProtocolKeys.model_validate(problems.without_faults(values))
        except ValidationError:
            raise problems.error() from None

    chooser = Chooser(keys, catalog, problems, then)
    installed = {offer.name for offer in catalog.offers if offer.kind == "metric"}
    chosen_metrics = {
        name: chooser.choose("metric", name, options, place)
        for name, (options, place) in wanted_metrics(keys, then, installed).items()
    }
    metrics = {
        name: NamedMetric.of(name, chosen.plugin, chooser.types_served(chosen.offer)[0])
        for name, chosen in chosen_metrics.items()
        if chosen and chosen.plugin
    }
    check_primary(keys, metrics, problems)
    rule, splits = keys.outcome.choose, keys.splits if keys.candidates else {}
    protocol = Protocol(
        document,
        keys,
        catalog,
        sources={name: chooser.source(name) for name in keys.cohorts},
        adapters={name: chooser.adapters(name) for name in keys.cohorts},
        candidates=chooser.candidates(),
        references=chooser.references(),
        schemes={n: chooser.named("split", table, ("splits", n)) for n, table in splits.items()},
        analyses=chooser.analyses(),
        panel_rule=chooser.named("panel", rule, ("outcome", "choose")) if rule else None,
        chosen_metrics=chosen_metrics,
        metrics=metrics,
    )
    problems.raise_any()
    added = added_references(chooser, protocol.candidates, protocol.references, metrics)
    return replace(protocol, references=protocol.references | added)
