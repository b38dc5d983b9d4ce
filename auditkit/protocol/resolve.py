"""Turns a document into a protocol whose plugins are chosen and whose keys are all checked."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from auditkit.catalog import Catalog, Offer
from auditkit.contracts.analysis import Analysis
from auditkit.contracts.base import Plugin
from auditkit.contracts.learner import Learner, Screen
from auditkit.contracts.metrics import Metric, NamedMetric
from auditkit.contracts.names import MEAN
from auditkit.contracts.source import Source
from auditkit.contracts.split import SplitScheme
from auditkit.contracts.transfer import Adapter, PanelRule
from auditkit.errors import AuditkitError, listing
from auditkit.protocol.consistency import check_consistency
from auditkit.protocol.default_plugins import (
    default_analyses,
    default_splits,
    of_adapter,
    of_part,
    of_shared_part,
)
from auditkit.protocol.defaults import Precedent, sealed_form, without_defaults
from auditkit.protocol.document import Document, plain, without_root
from auditkit.protocol.essentials import essentials
from auditkit.protocol.metrics import check_primary, wanted_metrics
from auditkit.protocol.problems import Place
from auditkit.protocol.schema import CohortKeys, ModelKeys, PluginKeys, ProtocolKeys, SplitKeys

P = TypeVar("P", bound=Plugin)
ALWAYS_RUN = "metrics"


@dataclass(frozen=True)
class Chosen(Generic[P]):
    """A plugin with its options filled in."""

    offer: Offer
    plugin: P

    def described(self) -> dict[str, Any]:
        """The plugin's table in protocol.json. It holds None too, whose default may change."""
        description = self.plugin.describe()
        return {"name": self.offer.name} | sealed_form(self.plugin) | {"description": description}

    def identity(self, text: Callable[[str], str] = without_root) -> dict[str, Any]:
        """The plugin's name, its options other than defaults, and an outside plugin's code."""
        options = {"name": self.offer.name} | plain(without_defaults(self.plugin), text)
        return options | ({} if self.offer.built_in else {"code": self.offer.sha256})


@dataclass(frozen=True)
class ChosenModel:
    """A candidate or a reference."""

    name: str
    blocks: tuple[str, ...]
    screen: Chosen[Screen]
    learner: Chosen[Learner]

    def as_json(self, form: Callable[[Chosen[Any]], dict[str, Any]]) -> dict[str, Any]:
        parts = {"screen": form(self.screen), "learner": form(self.learner)}
        return {"blocks": list(self.blocks), **parts}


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

    def essentials(self) -> dict[str, Any]:
        """`as_json` without the keys that merely hold their default."""
        return essentials(self.as_json(), self.catalog)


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

    def suits(offer: Offer) -> bool:
        """Plugins of a kind that never sees an outcome, such as splits, suit every type."""
        wanted = keys.outcome_type.name
        return wanted in getattr(offer.value, "outcome_types", {wanted})

    def choose(
        kind: str,
        name: str,
        options: Any,
        place: Place,
        host: Iterable[str] = (),
        before: Precedent | None = None,
    ) -> Any:
        try:
            offer = catalog.find(kind, name)
        except AuditkitError as error:
            naming_key = {"source": ("source",), "metric": ()}.get(kind, ("name",))
            return problems.add((*place, *naming_key), str(error))
        if not suits(offer):
            serves = listing(sorted(offer.value.outcome_types))
            return problems.add(
                place,
                f'the {kind} "{name}" is for {serves} outcomes, and these are '
                f"{keys.outcome_type.name}. Choose another, or remove it.",
            )
        before, options = before or then.at(*place), options or {}
        if before.sealed.get("name") == name:
            options = before.fill(offer.value, options)
        return Chosen(offer, problems.validate(offer.value, options, place, host))

    def named(kind: str, table: PluginKeys, place: Place, before: Precedent | None = None) -> Any:
        return choose(kind, table.name, table.model_extra, place, type(table).model_fields, before)

    def adapter(cohort: str, table: PluginKeys) -> Any:
        before = of_adapter(then, cohort, table.name)
        return named("adapter", table, ("cohorts", cohort, "adapt"), before)

    def typed(chosen: Any) -> Any:
        """A screen or learner, made ready for the study's type of outcome."""
        if not chosen or not chosen.plugin:
            return chosen
        return Chosen(chosen.offer, chosen.plugin.for_outcomes(keys.outcome_type))

    def models(kind: str, tables: Mapping[str, ModelKeys]) -> dict[str, ChosenModel]:
        def part(name: str, which: str) -> Any:
            if own := getattr(tables[name], which):
                return named(which, own, (kind, name, which), of_part(then, kind, name, which))
            before = of_shared_part(then, kind, name, which)
            shared = getattr(keys.model, which)
            was_default = before.sealed and which not in then.at("model").written
            if was_default and which not in keys.model.model_fields_set:
                shared = PluginKeys(name=before.sealed["name"])
            return named(which, shared, ("model", which), before)

        def model(name: str) -> ChosenModel:
            blocks, learner = tuple(tables[name].blocks), part(name, "learner")
            if learner and learner.plugin:
                with problems.noting((kind, name)):
                    learner = Chosen(learner.offer, learner.plugin.for_blocks(blocks))
            return ChosenModel(name, blocks, typed(part(name, "screen")), typed(learner))

        return {name: model(name) for name in tables}

    references = models("references", keys.references)
    if keys.candidates:
        parts = [
            choose(kind, name, {}, ("references", MEAN, kind))
            for kind, name in (("screen", "none"), ("learner", keys.outcome_type.baseline))
        ]
        references[MEAN] = ChosenModel(MEAN, (), *parts)
    unsuited = {o.name for o in catalog.offers if o.kind == "analysis" and not suits(o)}
    defaults = {name: True for name in default_analyses(then, catalog) if name not in unsuited}
    if keys.analyses.get(ALWAYS_RUN) is False:
        problems.add(("analyses", ALWAYS_RUN), "every study has metrics. Remove this line.")
    for name, options in keys.analyses.items():
        if options is False and name not in unsuited:
            choose("analysis", name, {}, ("analyses", name))
    chosen_metrics = {
        name: choose("metric", name, options, place)
        for name, (options, place) in wanted_metrics(keys, then).items()
    }
    metrics = {
        name: NamedMetric.of(name, chosen.plugin, keys.outcome_type)
        for name, chosen in chosen_metrics.items()
        if chosen and chosen.plugin
    }
    check_primary(keys, metrics, problems)
    rule = keys.outcome.choose
    protocol = Protocol(
        document,
        keys,
        catalog,
        sources={
            name: choose("source", c.source, c.model_extra, ("cohorts", name), type(c).model_fields)
            for name, c in keys.cohorts.items()
        },
        adapters={
            name: [adapter(name, table) for table in cohort.adapt]
            for name, cohort in keys.cohorts.items()
        },
        candidates=models("candidates", keys.candidates),
        references=references,
        schemes={n: named("split", table, ("splits", n)) for n, table in _splits(keys).items()},
        analyses={
            name: choose("analysis", name, {} if options is True else options, ("analyses", name))
            for name, options in ({ALWAYS_RUN: True} | defaults | keys.analyses).items()
            if options is not False
        },
        panel_rule=named("panel", rule, ("outcome", "choose")) if rule else None,
        chosen_metrics=chosen_metrics,
        metrics=metrics,
    )
    problems.raise_any()
    return protocol


def _splits(keys: ProtocolKeys) -> dict[str, SplitKeys]:
    return keys.splits if keys.candidates else {}
