"""The base of the metrics of binary and survival outcomes."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np
from pydantic import PrivateAttr

from auditkit.sdk import BINARY, Floats, Metric, OutcomeType, Resamples

Scorer: TypeAlias = Callable[[Floats], Floats]
"""From weights, as rows by weightings, to each weighting's score."""

MOST_WEIGHTS = 2**19
"""Rows times weightings that are scored at once, which bounds the memory that a metric takes."""


class EventMetric(Metric):
    """A metric that sorts a target's rows once, and then scores many weightings of them."""

    smooth = True
    outcome_types = frozenset({"binary", "survival"})
    _outcome_type: OutcomeType = PrivateAttr(BINARY)

    @abstractmethod
    def scorer(self, observed: Floats, predicted: Floats) -> Scorer:
        """The scorer of one target's rows, which have no gaps."""

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        metric = self.model_copy()
        metric._outcome_type = outcome_type
        return metric

    def score(self, observed: Floats, predicted: Floats, weights: Floats) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            score = self.scorer(observed, predicted)(np.array(weights, np.float64)[:, None])[0]
        return float(score) if np.isfinite(score) else np.nan

    def score_resamples(self, resamples: Resamples) -> Floats:
        blocks, _, lanes = resamples.counts.shape
        scores = np.full((len(resamples.observed), blocks, lanes), np.nan)
        fixed = self.constant_score() is not None
        skipped = np.broadcast_to(resamples.constant & fixed, len(scores))
        for target, kept in enumerate(resamples.complete):
            if skipped[target] or not kept.any():
                continue
            scorer = self.scorer(
                resamples.observed[target, kept], resamples.predicted[target, kept]
            )
            rows = np.flatnonzero(kept) if resamples.rows is None else resamples.rows[kept]
            width = max(1, MOST_WEIGHTS // len(rows))
            for block, counts in enumerate(resamples.counts):
                for start in range(0, lanes, width):
                    weights = counts[rows, start : start + width].astype(np.float64)
                    with np.errstate(divide="ignore", invalid="ignore"):
                        scores[target, block, start : start + width] = scorer(weights)
        return np.where(np.isinf(scores), np.nan, scores).reshape(len(scores), resamples.size)
