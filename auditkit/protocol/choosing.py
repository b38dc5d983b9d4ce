"""Finds the plugin that each table of a protocol names, and checks its options."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeVar

from auditkit.catalog import Catalog, Offer
from auditkit.contracts.analysis import Analysis
from auditkit.contracts.base import Plugin
from auditkit.contracts.learner import Learner, Screen
from auditkit.contracts.names import COVARIATE_BLOCK, MEAN, measured_blocks
from auditkit.contracts.outcomes import (
    DEFAULT_MODEL,
    MIXED_BASELINE,
    MIXED_LEARNER,
    OutcomeType,
)
from auditkit.contracts.source import Source
from auditkit.contracts.transfer import Adapter
from auditkit.errors import AuditkitError, listing
from auditkit.protocol.default_plugins import (
    OTHER_PART,
    default_analyses,
    of_adapter,
    of_default_part,
    of_part,
    of_shared_part,
)
from auditkit.protocol.defaults import Precedent, sealed_form, without_defaults
from auditkit.protocol.document import plain, without_root
from auditkit.protocol.feature_keys import ALL, OWN_GENE, SHARED, SIGNATURE_LEARNER, FeatureFile
from auditkit.protocol.problems import Place, Problems
from auditkit.protocol.schema import CohortKeys, ModelKeys, PluginKeys, ProtocolKeys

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
    features: tuple[str | FeatureFile, ...] | Literal["shared"] | None = None
    """All that its screen may choose from. None offers every feature."""
    keep: tuple[str | FeatureFile, ...] = ()

    def as_json(self, form: Callable[[Chosen[Any]], dict[str, Any]]) -> dict[str, Any]:
        parts = {"screen": form(self.screen), "learner": form(self.learner)}
        listed = {"features": self.features, "keep": self.keep}
        listed = {key: sealed_form(value) for key, value in listed.items() if value}
        return {"blocks": list(self.blocks), **parts, **listed}


@dataclass(frozen=True)
class Chooser:
    """Chooses a protocol's plugins. One that is faulty is added to `problems`, and left as None."""

    keys: ProtocolKeys
    catalog: Catalog
    problems: Problems
    then: Precedent
    """The study's sealed protocol, whose defaults are kept. It is empty for a new study."""

    def choose(
        self,
        kind: str,
        name: str,
        options: Any,
        place: Place,
        host: Iterable[str] = (),
        before: Precedent | None = None,
    ) -> Any:
        """The `Chosen` plugin of the table at `place`, which also holds the `host`'s keys.

        `before` is its precedent, where that was not sealed at the same place.
        """
        try:
            offer = self.catalog.find(kind, name)
        except AuditkitError as error:
            naming_key = {"source": ("source",), "metric": ()}.get(kind, ("name",))
            return self.problems.add((*place, *naming_key), str(error))
        if not self._suits(offer):
            serves = listing(sorted(offer.value.outcome_types))
            these = " and ".join(self._learned_types)
            such_as = f', such as "{self._default_learner}"' if kind == "learner" else ""
            return self.problems.add(
                place,
                f'the {kind} "{name}" is for {serves} outcomes, and these are {these}. '
                f"Choose another{such_as}, or remove it.",
            )
        before, options = before or self.then.at(*place), options or {}
        if before.sealed.get("name") == name:
            options = before.fill(offer.value, options)
        return Chosen(offer, self.problems.validate(offer.value, options, place, host))

    def named(
        self, kind: str, table: PluginKeys, place: Place, before: Precedent | None = None
    ) -> Any:
        """The `Chosen` plugin of a table that has a `name`."""
        host = type(table).model_fields
        return self.choose(kind, table.name, table.model_extra, place, host, before)

    def source(self, cohort: str) -> Chosen[Source]:
        table, place = self.keys.cohorts[cohort], ("cohorts", cohort)
        host = CohortKeys.model_fields
        return self.choose("source", table.source, table.model_extra, place, host)

    def adapters(self, cohort: str) -> list[Chosen[Adapter]]:
        place = ("cohorts", cohort, "adapt")
        return [
            self.named("adapter", table, place, of_adapter(self.then, cohort, table.name))
            for table in self.keys.cohorts[cohort].adapt
        ]

    def candidates(self) -> dict[str, ChosenModel]:
        tables = self.keys.candidates
        return {name: self._model("candidates", name, table) for name, table in tables.items()}

    def references(self) -> dict[str, ChosenModel]:
        """Those that the protocol names, then the training mean."""
        tables = self.keys.references
        models = {name: self._model("references", name, table) for name, table in tables.items()}
        if self.keys.candidates:
            models |= {name: self._signature(name) for name in self.keys.signatures}
            mixed = len(self._learned_types) > 1
            baseline = MIXED_BASELINE if mixed else self.keys.outcome_type.baseline
            parts = (("screen", "none"), ("learner", baseline))
            chosen = [self.choose(kind, one, {}, ("references", MEAN, kind)) for kind, one in parts]
            models[MEAN] = ChosenModel(MEAN, (), *chosen)
        return models

    def analyses(self) -> dict[str, Chosen[Analysis]]:
        """The default analyses that suit the outcomes, as `[analyses]` changes them."""
        written, offers = self.keys.analyses, self.catalog.offers
        unsuited = {o.name for o in offers if o.kind == "analysis" and not self._suits(o)}
        defaults = [
            n for n in default_analyses(self.then, self.catalog, self.keys) if n not in unsuited
        ]
        if written.get(ALWAYS_RUN) is False:
            self.problems.add(
                ("analyses", ALWAYS_RUN), "every study has metrics. Remove this line."
            )
        chosen = {}
        for name, options in (dict.fromkeys([ALWAYS_RUN, *defaults], True) | written).items():
            place = ("analyses", name)
            if options is not False:
                chosen[name] = self.choose(
                    "analysis", name, {} if options is True else options, place
                )
            elif name not in unsuited:
                self.choose("analysis", name, {}, place)  # a misspelt name would turn nothing off
        return chosen

    def with_parts(
        self, model: ChosenModel, name: str, screen: str, learner: str
    ) -> ChosenModel | None:
        """A reference with the model's features; None if that learner cannot learn the targets."""
        if not self._suits(self.catalog.find("learner", learner)):
            return None
        parts = {
            kind: self._typed(self.choose(kind, one, {}, ("references", name, kind)))
            for kind, one in (("screen", screen), ("learner", learner))
        }
        return replace(model, name=name, **parts)

    def _signature(self, name: str) -> ChosenModel:
        """A reference that predicts the signature's score, which is the block of its name."""
        place, link = ("signatures", name), {"link": self.keys.signatures[name].link}
        screen = self.choose("screen", "none", {}, place)
        learner = self.choose("learner", SIGNATURE_LEARNER, link, place)
        return ChosenModel(name, (name,), screen, learner)

    def _model(self, kind: str, name: str, table: ModelKeys) -> ChosenModel:
        blocks, learner = tuple(table.blocks), self._part(kind, name, table, "learner")
        if learner and learner.plugin:
            with self.problems.noting((kind, name)):
                learner = Chosen(learner.offer, learner.plugin.for_blocks(blocks))
        screen = self._part(kind, name, table, "screen")
        features, keep = (self._listed(kind, name, table, key) for key in ("features", "keep"))
        if kind == "references" and not table.screen and _has_room(screen, table):
            # A win over half a reference would pass for a win over all of it.
            keep = tuple(dict.fromkeys([*(keep or ()), *features]))
        parts = self._typed(screen), self._typed(learner)
        return ChosenModel(name, blocks, *parts, features, keep or ())

    def _listed(self, kind: str, name: str, table: ModelKeys, key: str) -> Any:
        """A model's `features` or `keep`. One of lineages or covariates alone inherits neither."""
        value, place = getattr(table, key), (kind, name, key)
        if value is None and set(measured_blocks(table.blocks)) - {COVARIATE_BLOCK}:
            value = getattr(self.keys.model, key)
        if value in (None, ALL, SHARED):
            return SHARED if value == SHARED else None
        if self.keys.pooled and OWN_GENE in value:
            self.problems.add(place, f'"{OWN_GENE}" needs one model for each target.')
        return tuple(value)

    def _part(self, kind: str, name: str, table: ModelKeys, part: str) -> Any:
        """A model's "screen" or "learner": its own, or that of `[model]`, or the default."""
        if own := getattr(table, part):
            return self.named(part, own, (kind, name, part), of_part(self.then, kind, name, part))
        if part in self.keys.model.model_fields_set:
            before = of_shared_part(self.then, kind, name, part)
            return self.named(part, getattr(self.keys.model, part), ("model", part), before)
        other = OTHER_PART[part]
        whole = not getattr(table, other) and other not in self.keys.model.model_fields_set
        before = of_default_part(self.then, kind, name, part, whole=whole)
        default = before.sealed.get("name") or self._default(part, whole=whole)
        return self.named(part, PluginKeys(name=default), ("model", part), before)

    def _default(self, part: str, *, whole: bool) -> str:
        """The default model's part if the model names neither, and otherwise the usual partner."""
        screen, learner = DEFAULT_MODEL
        if part == "learner":
            return learner if whole else self._default_learner
        return screen if whole else self.keys.model.screen.name

    def _typed(self, chosen: Any) -> Any:
        """A screen or learner, made ready for the study's type of outcome."""
        if not chosen or not chosen.plugin:
            return chosen
        return Chosen(chosen.offer, chosen.plugin.for_outcomes(self.keys.outcome_type))

    def _suits(self, offer: Offer) -> bool:
        """A model must learn every target. A metric or an analysis may serve just one layer."""
        if not hasattr(offer.value, "outcome_types"):  # it never sees an outcome
            return True
        if offer.kind in ("learner", "screen"):
            return set(self._learned_types) <= offer.value.outcome_types
        return bool(self.types_served(offer))

    def types_served(self, offer: Offer) -> list[OutcomeType]:
        """Those of the study's types, of targets and then of scored endpoints, that it suits."""
        kinds = [*self.keys.target_types, *map(self.keys.type_of, self.keys.scored)]
        return [kind for kind in kinds if kind.name in offer.value.outcome_types]

    @property
    def _learned_types(self) -> list[str]:
        return list(dict.fromkeys(kind.name for kind in self.keys.target_types))

    @property
    def _default_learner(self) -> str:
        return MIXED_LEARNER if len(self._learned_types) > 1 else self.keys.outcome_type.learner


def _has_room(screen: Chosen[Screen] | None, table: ModelKeys) -> bool:
    """Whether the screen could drop a feature that the model's table names for its gaps alone."""
    names = table.features if isinstance(table.features, list | tuple) else ()
    room = getattr(screen and screen.plugin, "top", 0)
    return 0 < len(names) <= room and all(isinstance(one, str) for one in names)
