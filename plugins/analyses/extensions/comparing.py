"""One model against another, told as the split allows."""

from dataclasses import dataclass
from functools import cached_property

from auditkit.sdk import Layer, Text, descriptive, metric_name, say, stats

CONCLUSIONS = {1: "comparison-gain", 0: "comparison-unclear", -1: "comparison-loss"}


@dataclass(frozen=True)
class ModelPair:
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

    @cached_property
    def compared(self) -> stats.Comparison:
        return stats.compare(self.layer, self.model, self.other)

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
            return say("comparison-paired", scores=scores, difference=self.compared.difference)
        (wins, _), folds = self.compared.tally, self.compared.by_fold
        return say("comparison-by-fold", scores=scores, wins=wins, folds=len(folds))

    def conclusion(self) -> Text:
        """What the comparison permits: a gain, a loss, neither, or only a description."""
        if descriptive(self.layer):
            return say("comparison-described")
        return say(CONCLUSIONS[self.compared.side], other=self.other)
