"""The arrays that models are trained on. They never hold a locked outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.learner import Learner, Screen
from auditkit.contracts.metrics import NamedMetric
from auditkit.contracts.outcomes import CONTINUOUS, OutcomeType
from auditkit.modelling.feature_lists import ListedFeatures
from auditkit.modelling.features import FeatureSpace

POOLED = -1
"""Stands for the target of a model that is fitted over all targets."""


@dataclass(frozen=True)
class ModelRecipe:
    """What a worker needs to fit a model: its blocks, its screen and its learner."""

    name: str
    blocks: tuple[str, ...]
    screen: Screen
    learner: Learner


@dataclass(frozen=True)
class Part:
    """One side of a fold: the cells of some rows for some targets."""

    rows: Ints
    targets: Bools


@dataclass(frozen=True)
class Cells:
    """Sample-target pairs."""

    rows: Ints
    targets: Ints


@dataclass(frozen=True, kw_only=True)
class Profiles:
    """The features of some rows. Rows that are one sample in two cohorts share a column."""

    space: FeatureSpace
    values: Floats
    """Features by columns."""
    column: Ints
    """Each row's column of `values`."""
    target_values: Floats
    """Target features by targets. These features are numbered after those of `space`."""

    def __post_init__(self) -> None:
        # Another layout would be read slowly, by kernels that are compiled once more for it.
        object.__setattr__(self, "values", np.ascontiguousarray(self.values))

    @cached_property
    def means(self) -> Floats:
        """Each feature's mean, or NaN if it has a gap."""
        return self.values.mean(axis=1)


@dataclass(frozen=True, kw_only=True)
class Dataset(Profiles):
    """The features and outcomes of the rows that models may be trained on."""

    observed: Floats
    """Rows by targets."""
    groups: Ints
    pooled: bool
    clips: bool = False
    """Whether fits hold new feature values near their training range."""
    ranks_folds: bool = False
    """Whether a fold's model of categories ranks all rows: see `fold_ranks`."""
    fitted_apart: bool = False
    """True in a study that version 0.1.0 began. Its means were fitted and scaled by target."""
    own_means: bool = False
    """Whether a pooled task's training mean is each target's own, where it has one."""
    targets: Sequence[str]
    """The name of each column of `observed`."""
    target_features: Sequence[str]
    """The label of each row of `target_values`."""
    outcome_types: Sequence[OutcomeType] = ()
    """The type of each column of `observed`. Without them, every column is continuous."""
    listed: Mapping[str, ListedFeatures] = field(default_factory=dict)
    """By model, the features that the protocol names for it, if it names any."""
    metrics: Sequence[NamedMetric] = ()
    """For endpoints, the metric that tunes each column: it depends on the column's type."""

    @cached_property
    def feature_names(self) -> list[str]:
        """Every feature's label, by its number."""
        blocks = [*self.space.blocks.values(), self.target_features]
        return [label for labels in blocks for label in labels]

    @cached_property
    def has_events(self) -> bool:
        """Whether any target is a binary or survival endpoint."""
        return any(kind.has_events for kind in self.outcome_types)

    def target_name(self, target: int) -> str | None:
        return None if target == POOLED else self.targets[target]

    def outcome_type(self, target: int) -> OutcomeType:
        """The type of a target's outcomes. The targets of a pooled model share one."""
        return self.outcome_types[target] if self.outcome_types else CONTINUOUS

    def cells(self, part: Part, target: int) -> Cells:
        """The measured cells of `part` that the model of `target` concerns."""
        if target == POOLED:
            rows, targets = np.nonzero(~np.isnan(self.observed[part.rows]) & part.targets)
            return Cells(part.rows[rows], targets)
        rows = part.rows[~np.isnan(self.observed[part.rows, target])]
        return Cells(rows, np.full(len(rows), target))

    def outcomes(self, cells: Cells) -> Floats:
        return self.observed[cells.rows, cells.targets]

    def chunks(self) -> list[list[int]]:
        """The targets of each task. The data fix them, so the workers cannot change a result."""
        if self.pooled:
            return [[POOLED]]
        count = self.observed.shape[1]
        size = max(1, min(-(-count // 2), 64, 1_500_000 // max(len(self.space), 1)))
        return [list(range(start, min(start + size, count))) for start in range(0, count, size)]
