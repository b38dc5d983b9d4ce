"""The targets that vary most, or that are predicted best."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from auditkit.sdk import Floats, Ints, PanelRule, rounding, stats, words


class Highest(PanelRule):
    """Keeps the well-measured targets that score highest. A tie goes to the earlier target."""

    top: int = Field(20, ge=1)
    """How many targets to keep."""
    min_measured: float = Field(0.5, gt=0, le=1)
    """A target needs this share of the best-measured target's rows; few rows score by chance."""

    @abstractmethod
    def score(self, observed: Floats, predicted: Floats | None) -> Floats: ...

    def choose(self, observed: Floats, predicted: Floats | None) -> Ints:
        counts = (~np.isnan(observed)).sum(axis=0)
        eligible = np.flatnonzero(counts >= self.min_measured * counts.max())
        scores = self.score(
            observed[:, eligible], None if predicted is None else predicted[:, eligible]
        )
        return eligible[rounding.order(-scores)[: self.top]]


class MostVariable(Highest):
    """The targets whose outcomes vary most."""

    def score(self, observed: Floats, predicted: Floats | None) -> Floats:
        return np.nanvar(observed, axis=0)

    def describe(self) -> str:
        return f"the {words.count(self.top, 'target')} whose outcomes vary most"


class MostPredictable(Highest):
    """The targets that the first candidate predicts best out of fold."""

    uses_predictions = True

    def score(self, observed: Floats, predicted: Floats | None) -> Floats:
        assert predicted is not None
        return stats.score("spearman", observed, predicted)

    def describe(self) -> str:
        return (
            f"the {words.count(self.top, 'target')} with the highest out-of-fold Spearman "
            "correlation under the first candidate"
        )
