"""The features that a protocol names for a model, by their numbers in the feature space."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from auditkit.contracts.base import Ints
from auditkit.contracts.learner import BlockStatistics

NO_FEATURES: Ints = np.empty(0, np.intp)


@dataclass(frozen=True)
class FeatureList:
    """Features for every target, and further ones for single targets. Numbers ascend."""

    common: Ints = field(default_factory=NO_FEATURES.copy)
    by_target: Mapping[str, Ints] = field(default_factory=dict)

    @property
    def named(self) -> Ints:
        """The features of any target, some perhaps twice."""
        return np.concatenate([self.common, *self.by_target.values()])

    def of(self, target: str | None) -> Ints:
        own = self.by_target.get(target) if target else None
        return self.common if own is None else np.union1d(self.common, own)

    def within(self, target: str | None, span: range) -> Ints:
        """A target's features in one block, as positions in that block."""
        numbers = self.of(target)
        low, high = np.searchsorted(numbers, [span.start, span.stop])
        return numbers[low:high] - span.start


@dataclass(frozen=True)
class ListedFeatures:
    """A model's `features` and `keep`."""

    offered: FeatureList | None = None
    """All that its screen may choose from. None offers every feature."""
    kept: FeatureList = field(default_factory=FeatureList)
    """What it uses whatever the screen chooses."""


def narrowed(block: BlockStatistics, positions: Ints) -> BlockStatistics:
    """The statistics of some of a block's features."""
    return replace(
        block,
        missing=block.missing[positions],
        variance=block.variance[positions],
        correlation=block.correlation[positions],
        feature_names=[block.feature_names[at] for at in positions.tolist()],
    )
