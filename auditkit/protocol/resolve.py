"""Turns a document into a protocol whose plugins are chosen and whose keys are all checked."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from auditkit.catalog import Catalog
from auditkit.contracts.analysis import Analysis
from auditkit.contracts.learner import Learner
from auditkit.contracts.metrics import Metric, NamedMetric
from auditkit.contracts.source import Source
from auditkit.contracts.split import SplitScheme
from auditkit.contracts.transfer import Adapter, PanelRule
from auditkit.protocol.choosing import Chooser, Chosen, ChosenModel
from auditkit.protocol.consistency import check_consistency
from auditkit.protocol.default_plugins import (
    default_splits,
)
from auditkit.protocol.defaults import Precedent, sealed_form
from auditkit.protocol.document import Document
from auditkit.protocol.metrics import check_primary, wanted_metrics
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
    """The `chosen_metrics`, made ready to score the study's outcomes."""

    @property
    def primary_metric(self) -> NamedMetric:
        return self.metrics[self.keys.outcome.primary_metric]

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
    chosen_metrics = {
        name: chooser.choose("metric", name, options, place)
        for name, (options, place) in wanted_metrics(keys, then).items()
    }
    metrics = {
        name: NamedMetric.of(name, chosen.plugin, keys.outcome_type)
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
    return protocol
