"""Feature screens."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr

from auditkit.sdk import (
    COVARIATE_BLOCK,
    EVERY_OUTCOME_TYPE,
    BlockStatistics,
    Floats,
    Ints,
    OutcomeType,
    Register,
    Screen,
    Survival,
    hookimpl,
    rounding,
)


class KeepAll(Screen):
    """Keeps every feature."""

    outcome_types: ClassVar[frozenset[str]] = EVERY_OUTCOME_TYPE
    keeps_all: ClassVar[bool] = True

    def select(self, blocks: Sequence[BlockStatistics]) -> list[Ints]:
        return [np.arange(len(block.variance)) for block in blocks]

    def describe(self) -> str:
        return "all features"


class Ranked(Screen):
    """Keeps the eligible features that score highest. A tie goes to the earlier feature."""

    outcome_types: ClassVar[frozenset[str]] = EVERY_OUTCOME_TYPE

    top: int = Field(ge=1)
    """How many features to keep."""
    per_block: bool = False
    """Keep `top` from each block, rather than from all together."""
    max_missing: float = Field(0.2, ge=0, le=1)
    """A feature that a larger share of training rows lack is not eligible; a covariate still is."""
    min_variance: float = Field(0.0, ge=0)
    """A feature with no more variance than this, in its own unit, is not eligible."""

    @abstractmethod
    def score(self, block: BlockStatistics) -> Floats: ...

    def select(self, blocks: Sequence[BlockStatistics]) -> list[Ints]:
        scores = [
            np.where(
                (block.missing <= (1 if block.name == COVARIATE_BLOCK else self.max_missing))
                & (block.variance > self.min_variance),
                self.score(block),
                -1.0,
            )
            for block in blocks
        ]
        if self.per_block or len(blocks) == 1:
            return [_highest(score, self.top) for score in scores]
        kept = _highest(np.concatenate(scores), self.top)
        starts = np.cumsum([0, *map(len, scores)])
        pieces = np.split(kept, np.searchsorted(kept, starts[1:-1]))
        return [piece - start for piece, start in zip(pieces, starts, strict=False)]

    def _describe(self, by: str) -> str:
        gaps = f" and {'' if self.min_variance else 'have '}at most {self.max_missing:.0%} missing"
        varying = f"with variance above {self.min_variance:g}" if self.min_variance else "that vary"
        return (
            f"the {self.top:,} features{' of each block' if self.per_block else ''} with the "
            f"largest {by}, among those {varying}{gaps if self.max_missing < 1 else ''}"
        )


class Correlation(Ranked):
    """Keeps the features most correlated with the outcome."""

    top: int = Field(300, ge=1)
    """How many features to keep."""
    _against: str = PrivateAttr("the outcome")

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        screen = self.model_copy()
        if isinstance(outcome_type, Survival):
            screen._against = "the training rows' log-rank scores (martingale residuals)"
        return screen

    def score(self, block: BlockStatistics) -> Floats:
        return np.abs(block.correlation)

    def describe(self) -> str:
        return self._describe(f"absolute Pearson correlation with {self._against}")


class Variance(Ranked):
    """Keeps the features that vary most."""

    top: int = Field(2000, ge=1)
    """How many features to keep."""
    max_missing: float = Field(1.0, ge=0, le=1)
    """A feature that a larger share of training rows lack is not eligible."""

    def score(self, block: BlockStatistics) -> Floats:
        return block.variance

    def describe(self) -> str:
        return self._describe("variance")


def _highest(scores: Floats, count: int) -> Ints:
    """Positions of the `count` highest scores that are not negative, in ascending order."""
    cut = np.partition(scores, -count)[-count] if count < len(scores) else -1.0
    # Scores that differ only by rounding are a tie, so that the choice is the same everywhere.
    slack = abs(cut) * rounding.NOISE
    kept = np.flatnonzero(scores >= max(cut - slack, 0.0))
    if len(kept) > count:
        tied = np.flatnonzero(scores[kept] <= cut + slack)
        kept = np.delete(kept, tied[count - len(kept) :])
    return kept


@hookimpl
def register_screens(register: Register[Screen]) -> None:
    register("none", KeepAll)
    register("correlation", Correlation)
    register("variance", Variance)
