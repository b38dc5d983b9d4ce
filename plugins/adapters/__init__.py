"""Domain adaptations. They see an external cohort's features, and never its outcomes."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from auditkit.sdk import Adapter, Floats, Register, hookimpl


class EachFeature(Adapter):
    """Maps each feature on its own. Gaps stay gaps."""

    min_samples: int = Field(10, ge=2)
    """A feature that either cohort measured in fewer samples is left as it is."""
    min_distinct: int = Field(6, ge=2)
    """So is one with fewer distinct training values: moving a mutation call would erase it."""

    @abstractmethod
    def moved(self, external: Floats, training: Floats) -> Floats: ...

    def adapt(self, external: Floats, training: Floats) -> Floats:
        adapted = external.copy()
        for new, known in zip(adapted.T, training.T, strict=True):
            measured, known = ~np.isnan(new), known[~np.isnan(known)]
            enough = min(measured.sum(), len(known)) >= self.min_samples
            if enough and len(np.unique(known)) >= self.min_distinct:
                new[measured] = self.moved(new[measured], known)
        return adapted


class Standardise(EachFeature):
    """Each feature is given the training rows' mean and standard deviation."""

    def moved(self, external: Floats, training: Floats) -> Floats:
        spread = external.std() if np.ptp(external) else np.inf
        return (external - external.mean()) / spread * training.std() + training.mean()


class QuantileMap(EachFeature):
    """Each feature's ranks are mapped onto the training rows' quantiles."""

    def moved(self, external: Floats, training: Floats) -> Floats:
        ordered = np.sort(external)
        below, through = (np.searchsorted(ordered, external, side) for side in ("left", "right"))
        levels = (np.arange(len(training)) + 0.5) / len(training)
        return np.interp((below + through) / (2 * len(external)), levels, np.sort(training))


@hookimpl
def register_adapters(register: Register[Adapter]) -> None:
    register("standardise", Standardise)
    register("quantile-map", QuantileMap)
