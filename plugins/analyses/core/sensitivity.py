"""Does the score hold in the holdout, and with one row for each patient?"""

import math
from collections.abc import Iterator

from auditkit.sdk import (
    EVERY_OUTCOME_TYPE,
    Analysis,
    Finding,
    Interval,
    Layer,
    Method,
    StudyView,
    Table,
    bootstrap_note,
    descriptive,
    frame,
    metric_name,
    say,
    stats,
)

from . import rules


def comparable_development(study: StudyView, model: str, like: Layer) -> Layer | None:
    """The development layer of `like`'s type, if it scores `model` on unseen groups too."""
    same_type = (one for one in study.layers if one.outcome_type == like.outcome_type)
    layer = next((one for one in same_type if one.role == "development"), None)
    if layer is None or descriptive(layer) or layer.by != "group":
        return None
    return layer if model in layer.predicted else None


def holdout_gap(holdout: Layer, folds: Layer, study: StudyView, model: str) -> stats.Comparison:
    """The holdout's score against the out-of-fold score without the optimism of its selection."""
    optimism = stats.selection_optimism(folds, study, model)
    return stats.compare_layers(holdout, folds, model, holdout.metric, optimism=optimism)


class HoldoutGap(Analysis):
    """The holdout's score minus the out-of-fold score."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE
    roles = frozenset({"holdout"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = stats.main_model(layer, study)
        folds = comparable_development(study, model, layer)
        if folds is None:
            return
        compared = holdout_gap(layer, folds, study, model)
        if (gap := compared.difference).low is None:
            return
        title = metric_name(layer)
        yield Table(
            "holdout_gap",
            frame([{"model": model, **gap.columns()}]),
            say("holdout-gap-title"),
            say(
                "holdout-gap-note",
                holdout=len(layer.samples),
                development=len(folds.samples),
                intervals=bootstrap_note(layer),
            ),
            headings={
                "model": say("core-model"),
                "estimate": say("holdout-gap-heading", metric=title),
            },
        )
        yield rules.holdout_gap(title, compared)
        yield Method(say("holdout-gap-method"))
        if optimism := stats.selection_optimism(folds, study, model):
            yield Method(say("holdout-gap-optimism-method", optimism=optimism))


class GroupMeans(Analysis):
    """The score after averaging outcomes and predictions within each patient."""

    by_default = True
    roles = frozenset({"holdout"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = stats.main_model(layer, study)
        means = stats.group_means(layer)
        if len(means.samples) == len(layer.samples):
            return
        if math.isnan(stats.estimate(means, model, layer.metric, intervals=False).overall):
            return
        rows = [
            {
                "unit": unit,
                "rows": len(part.samples),
                **Interval.of(stats.estimate(part, model, layer.metric)).columns(),
            }
            for unit, part in (("Samples", layer), ("Group means", means))
        ]
        yield Table(
            "group_means",
            frame(rows),
            say("group-means-title", model=model),
            say("group-means-note", intervals=bootstrap_note(layer)),
            headings={
                "unit": say("group-means-unit-heading"),
                "rows": say("group-means-rows-heading"),
                "estimate": say("with-interval", text=metric_name(layer)),
            },
        )
        yield Method(say("group-means-method"))
