"""The one rule that decides whether a model did better than another, or than a number."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Literal, TypeAlias

import numpy as np

from auditkit import rounding
from auditkit.contracts.interval import Interval
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import MetricFacts
from auditkit.errors import PluginError, suggest
from auditkit.stats.estimates import Estimate, difference, estimate, within_folds
from auditkit.stats.lookup import metric_of
from auditkit.stats.subsets import fold_layer

Verdict: TypeAlias = Literal["better", "artefact", "unclear", "behind", "worse"]


@dataclass(frozen=True)
class Comparison:
    """The figures of a comparison, and what follows from them. `compare` makes one."""

    metric: MetricFacts
    difference: Interval
    """The model's score minus the other's, in the metric's own direction."""
    score: Interval | None = None
    """The model's own score, where it is compared with another model."""
    by_fold: Sequence[float] = ()
    """The difference within each fold that has one."""
    margin: float = 0.0
    """The gain that the model must exceed. A negative margin tests non-inferiority."""

    @property
    def gain(self) -> Interval:
        """The difference, with its sign chosen so that positive favours the model."""
        value, low, high = astuple(self.difference)
        sign = self.metric.better
        if low is None or high is None:
            return Interval(sign * value)
        return Interval(sign * value, *sorted((sign * low, sign * high)))

    @property
    def verdict(self) -> Verdict:
        """It is "better" if the gain's interval lies above the margin, and "worse" if below.

        Otherwise it is "behind" if the estimate is below the margin, and "unclear" if not.
        "artefact" is an interval above the margin that is no evidence of skill: see `_hollow`.
        """
        value, low, high = astuple(self.gain)
        if low is not None and self._side(low) > 0:
            return "artefact" if self._hollow else "better"
        if high is not None and self._side(high) < 0:
            return "worse"
        return "behind" if self._side(value) < 0 else "unclear"

    @property
    def side(self) -> int:
        """+1 if the model is better, -1 if it is worse, and 0 if neither was shown."""
        return {"better": 1, "worse": -1}.get(self.verdict, 0)

    @property
    def tally(self) -> tuple[int, int]:
        """In how many folds the model led, and in how many it trailed. This is no test."""
        sides = [self._side(self.metric.better * value) for value in self.by_fold]
        return sides.count(1), sides.count(-1)

    def _side(self, gain: float) -> int:
        size = abs(self.score.estimate) if self.score else 0.0
        scale = size if self.metric.chance is None else 1.0
        lead = rounding.gap(gain, self.margin, scale)
        return int(lead > 0) - int(lead < 0)

    @property
    def _hollow(self) -> bool:
        """Pooling folds drags a weak model's correlation below chance, where noise beats it. So a
        winner must itself be better than chance, and must also lead on average within folds."""
        if self.metric.chance is None or self.score is None:
            return False
        if self.by_fold and self._side(self.metric.better * float(np.mean(self.by_fold))) <= 0:
            return True
        over_chance = Comparison(self.metric, _minus(self.score, self.metric.chance))
        return self.margin >= 0 and over_chance.side <= 0


def compare(
    layer: Layer,
    model: str,
    versus: str | float,
    *,
    metric: str | None = None,
    margin: float = 0.0,
    target: str | None = None,
) -> Comparison:
    """`model` against another model or a number, on one target or (by default) on all.

    The metric is the layer's unless one is named. A `descriptive` layer gives the mean of its
    folds and no interval, so no model is ever "better" or "worse" there.
    """
    facts = metric_of(layer, metric)
    if not facts.better:
        raise PluginError(f"The {facts.title} cannot judge models: it has no better direction.")
    if target is not None and target not in layer.targets:
        raise PluginError(f'No target is named "{target}". {suggest(target, layer.targets)}')

    def measured(part: Layer, other: str | None, intervals: bool) -> Estimate:
        if other is None:
            return estimate(part, model, facts.name, intervals=intervals)
        return difference(part, model, other, facts.name, intervals=intervals)

    def overall(other: str | None) -> Interval:
        if descriptive(layer):
            found = within_folds(layer, lambda part: measured(part, other, False))
        else:
            found = measured(layer, other, True)
        return _limits(found, layer, target)

    other, number = (versus, 0.0) if isinstance(versus, str) else (None, float(versus))
    parts = (fold_layer(layer, fold) for fold in layer.folds)
    in_folds = (_limits(measured(part, other, False), part, target).estimate for part in parts)
    return Comparison(
        facts,
        difference=_minus(overall(other), number),
        score=None if other is None else overall(None),
        by_fold=[value - number for value in in_folds if not math.isnan(value)],
        margin=margin,
    )


def tally(metric: MetricFacts, differences: Sequence[float]) -> tuple[int, int]:
    """How many of the differences favour their first term, and how many their second."""
    return Comparison(metric, Interval(math.nan), by_fold=differences).tally


def descriptive(layer: Layer) -> bool:
    """True where resampling samples says nothing of what the split holds out (targets, classes or
    cohorts) or the folds are seeded repeats. Such results support no claim of significance."""
    return layer.repeated or layer.by in ("target", "class", "cohort")


def _limits(found: Estimate, layer: Layer, target: str | None) -> Interval:
    if target is None:
        return Interval(found.overall, found.low, found.high)
    if target not in layer.targets:  # a fold that does not test it
        return Interval(math.nan)
    at = list(layer.targets).index(target)
    value, low, high = (float(v[at]) for v in (found.targets, found.target_low, found.target_high))
    return Interval(value) if math.isnan(low) else Interval(value, low, high)


def _minus(limits: Interval, number: float) -> Interval:
    value, low, high = astuple(limits)
    if low is None or high is None:
        return Interval(value - number)
    return Interval(value - number, low - number, high - number)
