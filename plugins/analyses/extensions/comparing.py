"""One model against another, told as the split allows."""

import math
from dataclasses import dataclass

from auditkit.sdk import Interval, Layer, Text, rounding, say, stats

from ..common import descriptive, metric_name
from ..fusion.rules import tally

CONCLUSIONS = {1: "comparison-gain", 0: "comparison-unclear", -1: "comparison-loss"}


@dataclass(frozen=True)
class Comparison:
    """Two models on one layer.

    They are compared by a paired interval where the split holds out samples, and otherwise fold
    by fold.
    """

    layer: Layer
    model: str
    other: str

    def score(self, model: str) -> float:
        def of(part: Layer) -> stats.Estimate:
            return stats.estimate(part, model, part.metric, intervals=False)

        layer = self.layer
        return (stats.within_folds(layer, of) if descriptive(layer) else of(layer)).overall

    def by_fold(self) -> list[float]:
        parts = (stats.fold_layer(self.layer, fold) for fold in self.layer.folds)
        found = (
            stats.difference(part, self.model, self.other, part.metric, intervals=False).overall
            for part in parts
        )
        return [difference for difference in found if not math.isnan(difference)]

    def difference(self) -> Interval:
        if not descriptive(self.layer):
            layer = self.layer
            return Interval.of(stats.difference(layer, self.model, self.other, layer.metric))
        folds = self.by_fold()
        return Interval(sum(folds) / len(folds) if folds else math.nan)

    def result(self) -> Text:
        """Such as "a pooled RMSE of 0.210 against 0.220 for ridge, a difference of ..."."""
        scores = say(
            "comparison-scores",
            metric=metric_name(self.layer),
            score=self.score(self.model),
            other_score=self.score(self.other),
            other=self.other,
        )
        if not descriptive(self.layer):
            return say("comparison-paired", scores=scores, difference=self.difference())
        folds = self.by_fold()
        wins, _ = tally(self.layer.metric, folds)
        return say("comparison-by-fold", scores=scores, wins=wins, folds=len(folds))

    def conclusion(self) -> Text:
        """What the comparison permits: a gain, a loss, neither, or only a description."""
        if descriptive(self.layer):
            return say("comparison-described")
        side = stats.METRICS[self.layer.metric].better * self.difference().side
        if side > 0 and stats.METRICS[self.layer.metric].correlation:
            # Pooling folds drags a weak model's correlation down, where noise beats it.
            side = int(rounding.gap(sum(self.by_fold()), 0, 1) > 0)
        return say(CONCLUSIONS[side], other=self.other)
