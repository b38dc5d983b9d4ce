"""Turns a document into a protocol whose plugins are chosen and whose keys are all checked."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from auditkit.catalog import Catalog, Offer
from auditkit.contracts.analysis import Analysis
from auditkit.contracts.base import Plugin
from auditkit.contracts.learner import Learner, Screen
from auditkit.contracts.names import MEAN
from auditkit.contracts.source import Source
from auditkit.contracts.split import SplitScheme
from auditkit.contracts.transfer import Adapter, PanelRule
from auditkit.errors import AuditkitError
from auditkit.protocol.consistency import check_consistency
from auditkit.protocol.document import Document, plain, without_root
from auditkit.protocol.problems import Place
from auditkit.protocol.schema import CohortKeys, ModelKeys, PluginKeys, ProtocolKeys, SplitKeys

P = TypeVar("P", bound=Plugin)
ALWAYS_RUN = "metrics"


@dataclass(frozen=True)
class Chosen(Generic[P]):
    """A plugin with its options filled in."""

    offer: Offer
    plugin: P

    def options(self, text: Callable[[str], str] = without_root) -> dict[str, Any]:
        return {"name": self.offer.name} | plain(_values_of(self.plugin), text)

    def described(self) -> dict[str, Any]:
        return self.options() | {"description": self.plugin.describe()}

    def identity(self, text: Callable[[str], str] = without_root) -> dict[str, Any]:
        """What must stay the same for results to stand. Upgrading auditkit changes nothing."""
        return self.options(text) | ({} if self.offer.built_in else {"code": self.offer.sha256})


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

    @property
    def models(self) -> dict[str, ChosenModel]:
        return self.candidates | self.references

    @property
    def learners(self) -> dict[str, Learner]:
        return {name: model.learner.plugin for name, model in self.models.items()}

    @property
    def development(self) -> list[str]:
        return [name for name, keys in self.keys.cohorts.items() if keys.role == "development"]

    @property
    def external(self) -> list[str]:
        return [name for name, keys in self.keys.cohorts.items() if keys.role != "development"]

    @property
    def has_holdout(self) -> bool:
        return any(keys.holdout for keys in self.keys.cohorts.values())

    @property
    def pooled(self) -> bool:
        return self.keys.outcome.task == "pooled"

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
            *(adapter for adapters in self.adapters.values() for adapter in adapters),
            *filter(None, [self.panel_rule]),
        ]

    def as_json(self) -> dict[str, Any]:
        """The protocol with every default filled in, as it is sealed."""
        sealed = plain(self.keys.model_dump(exclude={"model", "cohorts"}), without_root)
        sealed["title"] = self.keys.title
        sealed["outcome"].setdefault("scales", None)
        if self.panel_rule:
            sealed["outcome"]["choose"] = self.panel_rule.described()
        sealed["cohorts"] = {
            name: self.sources[name].described()
            | plain(keys.model_dump(include=set(CohortKeys.model_fields)), without_root)
            | {"adapt": [adapter.described() for adapter in self.adapters[name]]}
            for name, keys in self.keys.cohorts.items()
        }
        for kind, models in (("candidates", self.candidates), ("references", self.references)):
            sealed[kind] = {name: model.as_json(Chosen.described) for name, model in models.items()}
        sealed["splits"] = {
            name: sealed["splits"][name] | scheme.described() | {"repeated": scheme.plugin.repeated}
            for name, scheme in self.schemes.items()
        }
        sealed["analyses"] = {name: chosen.described() for name, chosen in self.analyses.items()}
        return sealed


def resolve(document: Document, catalog: Catalog) -> Protocol:
    """The protocol, or an InputError that lists everything wrong with it."""
    problems = document.problems()
    if keys := problems.validate(ProtocolKeys, document.values):
        check_consistency(keys, problems)
    else:  # the plugins' keys can still be checked, if the rest stands without the faulty ones
        try:
            keys = ProtocolKeys.model_validate(problems.without_faults(document.values))
        except ValidationError:
            raise problems.error() from None
    for cohort in keys.cohorts.values():
        internal = cohort.role == "development"
        cohort.resamples = cohort.resamples or (2000 if internal else 5000)
        cohort.permutations = cohort.permutations or (2000 if internal else 5000)
        cohort.alternative = cohort.alternative or ("greater" if internal else "two-sided")

    def choose(kind: str, name: str, options: Any, place: Place, host: Iterable[str] = ()) -> Any:
        try:
            offer = catalog.find(kind, name)
        except AuditkitError as error:
            return problems.add((*place, "source" if kind == "source" else "name"), str(error))
        return Chosen(offer, problems.validate(offer.value, options or {}, place, host))

    def named(kind: str, table: PluginKeys, place: Place) -> Any:
        return choose(kind, table.name, table.model_extra, place, type(table).model_fields)

    def models(kind: str, tables: Mapping[str, ModelKeys]) -> dict[str, ChosenModel]:
        def part(name: str, which: str) -> Any:
            if own := getattr(tables[name], which):
                return named(which, own, (kind, name, which))
            return named(which, getattr(keys.model, which), ("model", which))

        def model(name: str) -> ChosenModel:
            blocks, learner = tuple(tables[name].blocks), part(name, "learner")
            if learner and learner.plugin:
                with problems.noting((kind, name)):
                    learner = Chosen(learner.offer, learner.plugin.for_blocks(blocks))
            return ChosenModel(name, blocks, part(name, "screen"), learner)

        return {name: model(name) for name in tables}

    references = models("references", keys.references)
    if keys.candidates:
        parts = choose("screen", "none", {}, ()), choose("learner", MEAN, {}, ())
        references[MEAN] = ChosenModel(MEAN, (), *parts)
    defaults = {o.name: True for o in catalog.offers if o.kind == "analysis" and o.value.by_default}
    if keys.analyses.get(ALWAYS_RUN) is False:
        problems.add(("analyses", ALWAYS_RUN), "every study has metrics. Remove this line.")
    for name, options in keys.analyses.items():
        if options is False:
            choose("analysis", name, {}, ("analyses", name))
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
            name: [named("adapter", table, ("cohorts", name, "adapt")) for table in cohort.adapt]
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
    )
    problems.raise_any()
    return protocol


def _splits(keys: ProtocolKeys) -> dict[str, SplitKeys]:
    return keys.splits if keys.candidates else {}


def _values_of(value: Any) -> Any:
    """Like `model_dump`, but it leaves a data frame given in place of a path alone."""
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, dict):
        return {key: _values_of(item) for key, item in value.items()}
    return [_values_of(item) for item in value] if isinstance(value, list | tuple) else value
