"""Analyses turn sealed predictions into findings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeAlias

import polars as pl

from auditkit.contracts.base import Floats, Plugin
from auditkit.contracts.block import Block
from auditkit.contracts.findings import Finding
from auditkit.contracts.layer import Layer, Role
from auditkit.contracts.outcomes import CONTINUOUS_ONLY

if TYPE_CHECKING:
    from auditkit.protocol.sealed import SealedProtocol

Need: TypeAlias = Literal["outcomes", "common-scale", "strata", "per-target", "pooled", "scored"]
Fill: TypeAlias = Literal["median", "mean", "zero"]


class StudyView(Protocol):
    """What the study has sealed and opened so far. It offers no locked outcome."""

    keys: "SealedProtocol"
    """The sealed protocol with every default filled in, as in `study.keys.outcome.task`. A
    plugin's table has its `name`, `options` and `description`. It must not be changed."""
    protocol: Mapping[str, Any]
    """The same protocol in plain dictionaries, as in `study.protocol["outcome"]["task"]`."""
    seed: int
    measure: str
    higher_is_sensitive: bool
    """Whether higher outcomes and predictions mean more sensitive, as for an unflipped AAC."""
    candidates: Mapping[str, Sequence[str]]
    """Each candidate's blocks, simplest first."""
    references: Mapping[str, Sequence[str]]
    """Each reference's blocks. "mean" has none; a lineage reference has ["stratum"]."""
    selected: str | None
    """The candidate that the one-standard-error rule chose; None where the study has neither a
    holdout nor an external cohort and its first split cannot rank the candidates."""
    panel: str
    """How the targets were chosen: "preselected", "author-declared", "development" or "all"."""
    layers: Sequence[Layer]
    """One for each development split, then the holdout and the external cohorts. With endpoints,
    each of these may have several: see `Layer.part`."""

    def table(self, name: str) -> pl.DataFrame:
        """A table sealed by an earlier stage; empty if there is none."""

    def features(self, layer: Layer, block: str, only: Sequence[str] = ()) -> Block:
        """A block with one row for each of the layer's rows (NaN where the sample lacks it) and
        the development cohort's features as columns (NaN where the cohort lacks one). Name `only`
        some of them, and it needs no file of development."""

    def predict(self, layer: Layer, fill: Fill) -> Floats:
        """The selected frozen model on an external layer, with absent features filled so."""

    def redevelop(
        self,
        models: Sequence[str],
        *,
        observed: Floats | None = None,
        blocks: Mapping[str, Floats] | None = None,
        without: str | None = None,
    ) -> Layer:
        """Nested cross-validation again, on the first split's folds, with the development
        layer's outcomes or some blocks (shaped as `features` gives them) replaced, or
        `without` one of the models' blocks."""


class Analysis(Plugin):
    """Override any of the three steps. Results must follow from the arguments and their seeds."""

    by_default: ClassVar[bool] = False
    """True to run wherever it applies, unless the protocol sets `analyses.NAME = false`."""
    for_hypotheses: ClassVar[bool] = False
    """True to run by default once the protocol states a hypothesis about a locked cohort."""
    roles: ClassVar[frozenset[Role]] = frozenset(
        {"development", "holdout", "validation", "exploratory"}
    )
    needs: ClassVar[frozenset[Need]] = frozenset({"outcomes"})
    """The host calls `on_layer` only for layers of these `roles` that meet these needs."""
    outcome_types: ClassVar[frozenset[str]] = CONTINUOUS_ONLY
    """The types of outcome that it suits. It is left out of studies and layers of other types."""
    reads_inputs: ClassVar[bool] = False
    """True if it calls `features`, `predict` or `redevelop`, so a replay needs the raw inputs."""
    exploratory: ClassVar[bool] = False
    """True to lower the label of everything that it finds to "exploratory"."""

    def conditions(self, samples: pl.DataFrame) -> pl.Series | None:
        """The classes by which it compares a projection's predictions, if any.

        They are noted in the exposure log, since a class such as "responder" is an outcome.
        """
        return None

    def before_unlock(self, layer: Layer, study: StudyView) -> Iterable[Finding]:
        """Called for each layer that is sealed and still locked."""
        return ()

    def on_layer(self, layer: Layer, study: StudyView) -> Iterable[Finding]:
        """Called for each layer once it can be evaluated."""
        return ()

    def on_study(self, study: StudyView) -> Iterable[Finding]:
        """Called once, after every layer has been evaluated."""
        return ()
