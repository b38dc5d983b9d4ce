"""The main result of a layer: its model's score, against each reference."""

import math
from collections.abc import Iterator

from auditkit.sdk import (
    MEAN,
    Analysis,
    Figure,
    Finding,
    Guardrail,
    Layer,
    Method,
    StudyView,
    Table,
    stats,
    words,
)

from ..common import (
    Interval,
    caption,
    chosen_by_score,
    descriptive,
    favourable_sign,
    forest,
    frame,
    layer_name,
    metric_name,
    present,
)
from . import rules
from .sensitivity import comparable_development, holdout_gap


class References(Analysis):
    """Paired differences between the main model and each reference."""

    by_default = True

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if descriptive(layer):
            return
        model = stats.main_model(layer, study)
        score = score_of(layer, model)
        contrasts = [
            contrast
            for name in present(layer, study.references)
            if name != model
            and not math.isnan((contrast := contrast_of(layer, model, name)).difference.estimate)
        ]
        inflated = layer.role == "development" and chosen_by_score(study)
        for row in rules.conclusions(score, contrasts):
            if not (inflated and row.rule == "finding-better"):
                yield row
        if math.isnan(score.value.estimate):
            return
        yield from rules.biased_interval(score)
        if stats.METRICS[layer.metric].correlation and score.value.side > 0:
            yield from _errors(layer, model)
        yield _table(layer, score, contrasts)
        if layer.role != "development" and contrasts:
            yield _figure(layer, study, score, contrasts)
        yield Method(
            "A model was called better than a reference only if the interval of their paired "
            "difference excluded zero. For a correlation, its own interval also had to lie above "
            "zero and, in cross-validation, the difference had to be positive within folds."
        )


def score_of(layer: Layer, model: str) -> rules.Score:
    value = Interval.of(stats.estimate(layer, model, layer.metric))
    return rules.Score(layer_name(layer), model, layer.metric, metric_name(layer), value)


def contrast_of(layer: Layer, model: str, other: str) -> rules.Contrast:
    within = stats.within_folds(
        layer, lambda part: stats.difference(part, model, other, layer.metric, intervals=False)
    )
    pooled = stats.difference(layer, model, other, layer.metric)
    return rules.Contrast(other, Interval.of(pooled), within.overall)


def _errors(layer: Layer, model: str) -> list[Guardrail]:
    if layer.rank_only or MEAN not in stats.models(layer):
        return []
    own, mean = (stats.estimate(layer, name, "rmse").overall for name in (model, MEAN))
    difference = Interval.of(stats.difference(layer, model, MEAN, "rmse"))
    return rules.errors(layer_name(layer), model, metric_name(layer, "rmse"), own, mean, difference)


def _table(layer: Layer, score: rules.Score, contrasts: list[rules.Contrast]) -> Table:
    rows = [
        {"model": score.model, **score.value.columns(), **Interval(math.nan).columns("difference")}
    ]
    rows += [
        {
            "model": contrast.other,
            **score_of(layer, contrast.other).value.columns(),
            **contrast.difference.columns("difference"),
        }
        for contrast in contrasts
    ]
    return Table(
        "references",
        frame(rows),
        f"Performance of {score.model} and of the references",
        f"{caption(layer)} {favourable_sign(layer)} differences favour {score.model}; each is "
        "taken over the outcomes that both models predict.",
        place="results",
        headings={
            "model": "Model",
            "estimate": f"{words.capital(score.title)} (95% CI)",
            "difference": f"Difference, {score.model} minus reference (95% CI)",
        },
    )


def _figure(
    layer: Layer, study: StudyView, score: rules.Score, contrasts: list[rules.Contrast]
) -> Figure:
    model = score.model
    internal = [comparable_development(study, model)]
    if layer.role != "holdout":
        internal += [other for other in study.layers if other.role == "holdout"]
    earlier = [other for other in internal if other is not None and other.observed is not None]
    scores = [
        (
            f"{model}, {other.cohort}",
            Interval.of(stats.estimate(other, model, layer.metric)),
            "Earlier layer",
        )
        for other in earlier
    ]
    scores.append((f"{model}, {layer.cohort}", score.value, "Model"))
    scores += [
        (
            f"{words.model_label(c.other)}, {layer.cohort}",
            score_of(layer, c.other).value,
            "Reference",
        )
        for c in contrasts
    ]
    differences = [(f"minus {words.model(c.other)}", c.difference, "Paired") for c in contrasts]
    if layer.role == "holdout" and earlier:
        gap = holdout_gap(layer, earlier[0], model)
        differences.append(("minus its development score", gap, "Between samples"))
    correlation = stats.METRICS[layer.metric].correlation
    return Figure(
        "performance",
        [
            forest(scores, "Scores", score.title, zero=correlation),
            forest(
                differences, f"Differences for {model}", f"Difference in {score.title}", zero=True
            ),
        ],
        f"Performance in {layer_name(layer)}",
        f"(a) The {score.title} of {model} and of the references. Earlier layers have their own "
        f"samples and intervals. (b) Differences. {caption(layer)}",
    )
