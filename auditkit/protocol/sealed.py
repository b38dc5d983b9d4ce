"""A sealed protocol.json as typed objects. Its keys are inherited from `schema`."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import ConfigDict

from auditkit.contracts.metrics import MetricFacts
from auditkit.protocol.defaults import with_earlier
from auditkit.protocol.document import plain
from auditkit.protocol.schema import (
    CohortKeys,
    EndpointKeys,
    Keys,
    ModelKeys,
    OutcomeKeys,
    PluginKeys,
    ProtocolKeys,
    SplitKeys,
)


class _SealedTable(Keys, Mapping[str, Any]):
    """Authors' templates may also read a sealed table as a mapping of plain values."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    def as_dict(self) -> dict[str, Any]:
        """A copy in JSON's types, without the keys that have no value."""
        return plain(self.model_dump(warnings=False))

    @cached_property
    def _mapping(self) -> dict[str, Any]:
        return self.as_dict()

    def __getitem__(self, key: str) -> Any:
        return self._mapping[key]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(self._mapping)

    def __len__(self) -> int:
        return len(self._mapping)


class SealedPlugin(PluginKeys, _SealedTable):
    """A plugin as the study used it."""

    description: str
    """Its phrase for a report's Methods."""

    @property
    def options(self) -> dict[str, Any]:
        """The plugin's own keys."""
        return dict(self.model_extra or {})


class SealedOutcome(OutcomeKeys, _SealedTable):
    """`[outcome]` as it was sealed."""

    choose: SealedPlugin | None = None


class SealedEndpoint(EndpointKeys, _SealedTable):
    """An endpoint as it was sealed."""


class SealedCohort(CohortKeys, SealedPlugin):
    """A cohort as it was sealed. Its `name`, `description` and `options` are its source's."""

    adapt: list[SealedPlugin]  # type: ignore[assignment]
    # The cohort's role has settled these, so they are no longer optional.
    alternative: Literal["two-sided", "greater"]
    resamples: int
    permutations: int


class SealedModel(ModelKeys, _SealedTable):
    """A candidate or a reference as it was sealed."""

    blocks: list[str]
    """Empty for the training mean."""
    screen: SealedPlugin
    learner: SealedPlugin


class SealedSplit(SplitKeys, SealedPlugin):
    """A split as it was sealed."""

    repeated: bool
    """True if a row can be tested in more than one fold."""


class SealedMetric(SealedPlugin):
    """A metric as it was sealed."""

    facts: MetricFacts


class SealedProtocol(ProtocolKeys, _SealedTable):
    """The protocol as it was sealed, with every default filled in.

    `[model]` itself is not sealed: read each model's own screen and learner in `models`.
    """

    outcome: SealedOutcome
    endpoints: dict[str, SealedEndpoint] = {}  # type: ignore[assignment]  # noqa: RUF012
    cohorts: dict[str, SealedCohort]  # type: ignore[assignment]
    candidates: dict[str, SealedModel]  # type: ignore[assignment]
    references: dict[str, SealedModel]  # type: ignore[assignment]
    splits: dict[str, SealedSplit]  # type: ignore[assignment]
    analyses: dict[str, SealedPlugin]  # type: ignore[assignment]
    metrics: dict[str, SealedMetric] = {}  # type: ignore[assignment]  # noqa: RUF012
    """Empty in a study of version 0.1.0; `Record.metrics` serves both."""
    stages: list[str]
    """The plan's stages, in the order of running."""

    @classmethod
    def parse(cls, sealed: Mapping[str, Any]) -> Self:
        """From a protocol.json of this or any earlier version."""
        return cls.model_validate(with_earlier(cls, sealed))

    def as_dict(self) -> dict[str, Any]:
        values = super().as_dict()
        del values["model"]
        values["outcome"].setdefault("scales", None)
        return values

    @property
    def models(self) -> dict[str, SealedModel]:
        """The candidates, then the references."""
        return self.candidates | self.references
