"""Choices that are declared before a seal: which targets to keep, and how to adapt features."""

from abc import abstractmethod
from typing import ClassVar

from auditkit.contracts.base import Floats, Ints, Plugin


class PanelRule(Plugin):
    """Chooses a study's targets. It is given development rows only."""

    uses_predictions: ClassVar[bool] = False
    """True to be given the first candidate's out-of-fold predictions for every target."""

    @abstractmethod
    def choose(self, observed: Floats, predicted: Floats | None) -> Ints:
        """The columns to keep, best first. Both matrices are rows by targets, with gaps."""


class Adapter(Plugin):
    """Moves an external cohort's features towards the training rows'. It sees no outcome."""

    @abstractmethod
    def adapt(self, external: Floats, training: Floats) -> Floats:
        """`external`, adapted. Both are rows by the same features, with NaN for gaps."""
