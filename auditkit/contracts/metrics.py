"""Metrics score predictions against outcomes. They are given weighted rows, never a study."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Bools, Floats, Ints, Plugin
from auditkit.contracts.outcomes import CONTINUOUS_ONLY, OutcomeType
from auditkit.errors import PluginError

T = TypeVar("T")
Lanes: TypeAlias = NDArray[Any]
"""One whole number for each row in each resample, as blocks by rows by lanes. Resample `r` is
`[r // lanes, :, r % lanes]`, so a compiled loop can work on many resamples at once. Zeros fill up
the last block."""


@dataclass(frozen=True)
class Resamples:
    """Several targets under many weightings of their rows: what a metric's fast path is given."""

    observed: Floats
    """Targets by cells, with NaN for gaps."""
    predicted: Floats
    counts: Lanes
    """How many times each resample takes each row."""
    rows: Ints | None = None
    """Each cell's row of `counts`, in a pooled task. None where each cell is a row."""
    constant: Bools | bool = False
    """The targets whose prediction is constant. The host overwrites their scores if the metric
    has a `constant_score`, so such a metric may skip them."""
    _results: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def complete(self) -> Bools:
        """Which cells have both an outcome and a prediction."""
        return np.isfinite(self.observed) & np.isfinite(self.predicted)

    @property
    def size(self) -> int:
        """The number of resamples, counting those that only fill up the last block."""
        return self.counts.shape[0] * self.counts.shape[2]

    def weights(self) -> Iterator[Floats]:
        """The weight of each cell, for one resample after another."""
        for block in self.counts:
            for counts in block.T:
                yield (counts if self.rows is None else counts[self.rows]).astype(np.float64)

    def sums(self, terms: Floats) -> Floats:
        """The weighted sum of `terms` in each resample: its last axis, of cells, becomes one of
        resamples. A term must be 0 where a cell is not `complete`."""
        stacked = terms.reshape(int(np.prod(terms.shape[:-1])), terms.shape[-1])
        if self.rows is not None:
            stacked = np.stack([np.bincount(self.rows, t, self.counts.shape[1]) for t in stacked])
        sums = np.hstack([stacked @ block.astype(np.float64) for block in self.counts])
        return sums.reshape(*terms.shape[:-1], self.size)

    def once(self, compute: Callable[["Resamples"], T]) -> T:
        """`compute(self)`, worked out once for all the metrics of a `family`."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        return self._results[compute]


class Metric(Plugin):
    """A measure of how well predictions match outcomes. Define `title`, `better` and `score`.

    Intervals, paired differences and permutation tests all follow from `score`. It is called from
    several threads at once, so it keeps no state.
    """

    title: ClassVar[str]
    """Its name within a sentence, such as "median absolute error"."""
    better: ClassVar[int]
    """+1 if higher is better, -1 if lower is, and 0 if neither, as for a calibration slope."""
    chance: ClassVar[float | None] = None
    """What predictions unrelated to the outcomes score: 0 for a correlation, 0.5 for an AUROC.
    None where that depends on their scale, as it does for an error."""
    scale_free: ClassVar[bool] = False
    """True if only the order of the outcomes and of the predictions matters, so that it stays
    valid in a cohort whose outcomes are on another scale."""
    value_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    """The values that it can take, which set the scale of its intervals: (-1, 1) gives Fisher's
    scale, (0, 1) the logit and (0, inf) the logarithm."""
    smooth: ClassVar[bool] = False
    """True if every row moves it a little, as with a mean or a correlation, and not as with a
    median. Only then is the jackknife valid; otherwise a bootstrap gives its bias and error."""
    outcome_types: ClassVar[frozenset[str]] = CONTINUOUS_ONLY
    """The types of outcome that it can score."""
    family: ClassVar[str | None] = None
    """Metrics that name the same family are given the same `Resamples`, to share work."""

    @abstractmethod
    def score(self, observed: Floats, predicted: Floats, weights: Floats) -> float:
        """The score of one target's rows, or NaN if it is undefined for them.

        The rows have no gaps, and each weight is a positive whole number. A row of weight 3 must
        count exactly as three copies of that row would.
        """

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        """This metric for outcomes of that type; override it if scoring depends on the type."""
        return self

    def constant_score(self) -> float | None:
        """What the host gives a constant prediction, or None to have it scored like any other."""
        return self.chance

    def score_resamples(self, resamples: Resamples) -> Floats:
        """`score` for each target in each resample. Override it only for speed."""
        scores = np.full((len(resamples.observed), resamples.size), np.nan)
        for at, weights in enumerate(resamples.weights()):
            for target, kept in enumerate(resamples.complete & (weights > 0)):
                if kept.any():
                    sides = resamples.observed[target, kept], resamples.predicted[target, kept]
                    scores[target, at] = self.score(*sides, weights[kept])
        return np.where(np.isinf(scores), np.nan, scores)

    def score_permutations(
        self, observed: Floats, predicted: Floats, sources: Lanes
    ) -> Floats | None:
        """An optional fast path: `score` for each target in each permutation.

        Both matrices are targets by rows, and only `observed` has gaps. `sources` gives the row
        whose outcome each row takes. With None, the host permutes and calls `score_resamples`.
        """
        return None


@dataclass(frozen=True)
class MetricFacts:
    """What a study seals about a metric, which is all that a report needs. See `Metric`."""

    name: str
    title: str
    better: int
    chance: float | None = None
    scale_free: bool = False

    @property
    def rank(self) -> bool:
        """The same as `scale_free`."""
        return self.scale_free

    @property
    def correlation(self) -> bool:
        """True if chance, and so a constant prediction, scores 0."""
        return self.chance == 0


@dataclass(frozen=True, kw_only=True)
class NamedMetric(MetricFacts):
    """A metric's facts together with the plugin that computes it."""

    plugin: Metric

    @classmethod
    def of(cls, name: str, metric: Metric, outcome_type: OutcomeType) -> Self:
        """`metric` made ready for that type of outcome, or an error that says what it lacks."""
        metric = metric.for_outcomes(outcome_type)
        title, better = getattr(metric, "title", None), getattr(metric, "better", None)
        if not title or not isinstance(title, str) or better not in (1, 0, -1):
            raise PluginError(
                f'The metric "{name}" must set `title` to its name in words, and `better` to 1 '
                "(higher is better), -1 (lower is) or 0 (neither)."
            )
        chance = None if metric.chance is None else float(metric.chance)
        return cls(name, title, int(better), chance, bool(metric.scale_free), plugin=metric)

    def facts(self) -> dict[str, Any]:
        """The fields of `MetricFacts`, as they are sealed."""
        return {fact.name: getattr(self, fact.name) for fact in fields(MetricFacts)}


def layer_metric(metrics: Mapping[str, MetricFacts], primary: str, *, rank_only: bool) -> str:
    """The metric that judges a layer: the primary one, unless only ranks can be compared and it
    needs a common scale. Then it is the first of the study's metrics that is free of scale."""
    if not rank_only or metrics[primary].scale_free:
        return primary
    return next(name for name, metric in metrics.items() if metric.scale_free and metric.better)


FORMAT_1_METRICS: Mapping[str, MetricFacts] = {
    facts.name: facts
    for facts in (
        MetricFacts("spearman", "Spearman correlation", 1, chance=0.0, scale_free=True),
        MetricFacts("pearson", "Pearson correlation", 1, chance=0.0),
        MetricFacts("mae", "MAE", -1),
        MetricFacts("rmse", "RMSE", -1),
        MetricFacts("r2", "R²", 1),
        MetricFacts("calibration_intercept", "calibration intercept", 0),
        MetricFacts("calibration_slope", "calibration slope", 0),
    )
}
"""The metrics of a study that version 0.1.0 stored, which sealed no list. Never add to it."""
