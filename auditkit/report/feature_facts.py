"""What the Methods say of the features that models were offered, and of their alignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from auditkit.contracts import words
from auditkit.contracts.names import COVARIATE_BLOCK
from auditkit.protocol.document import last_name
from auditkit.protocol.feature_keys import OWN_GENE, FeatureFile
from auditkit.record.fixed_features import fixed_features
from auditkit.record.study import Record

_CONVERTED = ("log2_fpkm", "log2_cpm")


@dataclass(frozen=True)
class FeatureFacts:
    record: Record

    @cached_property
    def shared(self) -> dict[str, int]:
        """By block, how many features every cohort measured."""
        return {name: len(own) for name, own in fixed_features(self.record, "shared").items()}

    @cached_property
    def derived(self) -> dict[str, dict[str, int]]:
        """For each derived block and signature, how many `inputs` and `scores` it has."""
        return {
            name: {"inputs": sum(map(len, one["inputs"].values())), "scores": len(one["scores"])}
            for name, one in fixed_features(self.record, "derived").items()
        }

    def cohorts_by(self, key: str) -> dict[Any, list[str]]:
        """The cohorts that set a key, by its value."""
        found: dict[Any, list[str]] = {}
        for name, cohort in self.record.protocol.cohorts.items():
            if value := cohort.get(key):
                found.setdefault(value, []).append(name)
        return found

    @property
    def converted(self) -> dict[str, list[str]]:
        """By unit, the cohorts that have a block which was converted from FPKM or counts."""
        found: dict[str, list[str]] = {}
        for name in self.record.protocol.cohorts:
            held = {block["unit"] for block in self.record.cohorts[name]["blocks"].values()}
            for unit in (unit for unit in _CONVERTED if unit in held):
                found.setdefault(unit, []).append(name)
        return found

    @property
    def limited(self) -> list[str]:
        """The models that were offered only some of their blocks' features."""
        models = self.record.protocol.models.items()
        return [name for name, one in models if one.features and one.features != "all"]

    def drawn_on(self, name: str) -> str:
        """The features that a model could use: those that its screen keeps, of those offered."""
        model = self.record.protocol.models[name]
        screen = words.phrase(model.screen.description)
        if name not in self.limited:
            sole = self.sole_inputs(name) if screen == "all features" else ""
            return f"only {sole}" if sole else screen
        own = model.features
        offered = self.listed(own, 12) if isinstance(own, list) else "the shared features"
        if screen == "all features":
            return f"only {offered}"
        return f"of {offered}, {screen}"

    def sole_inputs(self, name: str) -> str:
        """All that a model is given, where a few words can say it."""
        model = self.record.protocol.models[name]
        if len(model.blocks) == 1 and isinstance(model.features, list):
            return self.listed(model.features, 4)
        if model.blocks != [COVARIATE_BLOCK]:
            return ""
        keys = self.record.protocol
        named = keys.cohorts[keys.cohorts_of("development")[0]].get("covariates")
        if isinstance(named, list) and model.features != "shared":
            return self.listed(named, 4)
        return "covariates"

    def fixed(self, name: str) -> list[str]:
        """A model's features, if the protocol names every one and no screen chooses among them."""
        model = self.record.protocol.models[name]
        listed = model.features if isinstance(model.features, list) else []
        named = [one for one in listed if isinstance(one, str) and OWN_GENE not in one]
        return named if len(named) == len(listed) and model.screen.name == "none" else []

    def shared_by(self, name: str) -> str:
        """Such as "the 656 features that the cohorts shared"."""
        count = sum(self.shared.get(block, 0) for block in self.record.protocol.models[name].blocks)
        return (
            f"the {words.count(count, 'feature') if count else 'features'} that the cohorts shared"
        )

    def is_same_for_every_target(self, name: str) -> bool:
        own = self.record.protocol.models[name].features
        listed = isinstance(own, list) and len(self.record.targets) > 1
        return listed and all(isinstance(one, str) and OWN_GENE not in one for one in own or ())

    @property
    def uses_covariates(self) -> bool:
        return any(COVARIATE_BLOCK in one.blocks for one in self.record.protocol.models.values())

    def listed(self, entries: Sequence[str | FeatureFile], most: int = 20) -> str:
        """A value of `features` or `keep`, in words."""
        shown = self.record.vocabulary(None).name
        named = [
            f"the features listed in {last_name(one.file)}"
            if isinstance(one, FeatureFile)
            else shown("column", one).replace(OWN_GENE, "the target’s own gene")
            for one in entries
        ]
        return words.series(named, most)

    @staticmethod
    def file(path: str) -> str:
        return last_name(path)
