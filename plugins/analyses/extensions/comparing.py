"""One model against another, told as the split allows."""

import math
from dataclasses import dataclass

from auditkit.sdk import Layer, rounding, stats, words

from ..common import Interval, descriptive, metric_name, number
from ..fusion.rules import tally


@dataclass(frozen=True)
class Comparison:
    """With a paired interval where resampling samples means something, else fold by fold."""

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

    def text(self) -> str:
        """Such as "a pooled RMSE of 0.210 against 0.220 for ridge: a difference of ..."."""
        scores = (
            f"a {metric_name(self.layer)} of {number(self.score(self.model))} against "
            f"{number(self.score(self.other))} for {words.model(self.other)}"
        )
        if not descriptive(self.layer):
            return f"{scores}, a difference of {self.difference().text(signed=True)}"
        folds = self.by_fold()
        wins, _ = tally(self.layer.metric, folds)
        total = words.count(len(folds), "fold")
        return f"{scores} on average, and was the better in {wins} of {total}"

    def permits(self) -> str:
        if descriptive(self.layer):
            return "A description of these folds, with no claim of significance."
        other = words.model(self.other)
        side = stats.METRICS[self.layer.metric].better * self.difference().side
        if side > 0 and stats.METRICS[self.layer.metric].correlation:
            # Pooling folds drags a weak model's correlation down, where noise beats it.
            side = int(rounding.gap(sum(self.by_fold()), 0, 1) > 0)
        return {
            1: f"A cross-validated gain over {other}.",
            0: f"No difference from {other} was shown.",
            -1: f"A cross-validated loss against {other}.",
        }[side]
