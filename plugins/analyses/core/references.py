"""The main result of a layer: its model's score, against each reference."""

import math
from collections.abc import Iterator
from typing import Any

from auditkit.sdk import (
    CONTINUOUS,
    EVERY_OUTCOME_TYPE,
    MEAN,
    Analysis,
    Figure,
    Finding,
    Guardrail,
    Interval,
    Layer,
    Method,
    StudyView,
    Table,
    caption,
    chosen_by_score,
    descriptive,
    fair_fits,
    favourable_sign,
    forest,
    frame,
    is_constant,
    layer_name,
    measured_blocks,
    metric_name,
    present,
    say,
    stats,
)

from . import rules
from .events.scored import scored_findings
from .sensitivity import comparable_development, holdout_gap
from .shortcuts import shortcuts


class References(Analysis):
    """Paired differences between the main model and each reference."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if descriptive(layer):
            return
        model = stats.main_model(layer, study)
        optimism = stats.selection_optimism(layer, study, model)
        score = score_of(layer, model, optimism)
        unlearned = unlearned_references(layer, study)
        for name in unlearned:
            yield Guardrail.from_rule("reference-unlearned", where=score.where, other=name)
        # A win over a baseline has already been held to that one's fair fits.
        refitted = [fit for one in (*study.candidates, *study.references) for fit in fair_fits(one)]
        contrasts = [
            contrast
            for name in present(layer, study.references)
            if name not in (model, *unlearned, *refitted)
            for contrast in [contrast_of(layer, model, name, optimism)]
            if not math.isnan(contrast.difference.estimate)
        ]
        yield from _hollow_references(layer, study, score, contrasts)
        contrasts = [one for one in contrasts if not _is_empty_win(layer, study, one)]
        if layer.scored and not math.isnan(score.value.estimate):
            # Chance stands in for the constant reference, which predicts another target.
            yield from scored_findings(layer, model)
            if contrasts := [contrast for contrast in contrasts if contrast.other != MEAN]:
                yield from (row for one in contrasts for row in rules.against_reference(score, one))
                yield _table(layer, score, contrasts)
            return
        inflated = layer.role == "development" and chosen_by_score(study)
        chance, conclusions = stats.metric_of(layer).chance, rules.conclusions(score, contrasts)
        alone = not contrasts and score.value.low is not None
        tests = [contrast.comparison for contrast in contrasts]
        if alone and chance is not None and layer.outcome_type != CONTINUOUS:
            tests = [stats.compare(layer, model, chance)]
            conclusions = [rules.against_chance(score, *tests)]
        p = max((test.p for test in tests), default=1.0)
        for row in conclusions:
            if not (inflated and row.rule == "finding-better"):
                yield rules.among_layers(row, score, p, layer)
        if math.isnan(score.value.estimate):
            return
        yield from shortcuts(layer, study, score)
        if chance is not None and stats.compare(layer, model, chance, optimism=optimism).side > 0:
            yield from _errors(layer, model)
        yield _table(layer, score, contrasts)
        if layer.role != "development" and contrasts:
            yield _figure(layer, study, score, contrasts)
        yield Method(say("references-method"))
        if not study.references.keys().isdisjoint(refitted):
            yield Method(say("fair-fits-method"))


def _hollow_references(
    layer: Layer, study: StudyView, score: rules.Score, contrasts: list[rules.Contrast]
) -> Iterator[Guardrail]:
    """An alert for each beaten reference that was no fair rival."""
    chance = stats.metric_of(layer).chance
    for other in (one.other for one in contrasts if one.other != MEAN and one.comparison.side > 0):
        if is_constant(layer, other):
            yield Guardrail.from_rule("reference-constant", other=other, **score.values())
        elif chance is not None and (other in study.keys.signatures or not layer.folds):
            own = stats.compare(layer, other, chance)
            figures: dict[str, Any] = {"other": other, "known": own.difference.estimate + chance}
            if own.side < 0:
                yield Guardrail.from_rule("reference-backwards", **figures, **score.values())


def _is_empty_win(layer: Layer, study: StudyView, contrast: rules.Contrast) -> bool:
    """A win over a constant is the win over the mean again, and none over any features."""
    won, other = contrast.comparison.side > 0, contrast.other
    return won and bool(measured_blocks(study.references[other])) and is_constant(layer, other)


def unlearned_references(layer: Layer, study: StudyView) -> list[str]:
    """The lineage references, where they were trained on none of the layer's lineages."""
    trained = (other.samples for other in study.layers if other.role == "development")
    if layer.by == "stratum":
        return stats.lineage_references(study)
    if all(map(stats.has_lineages, trained)):
        return []
    return present(layer, dict.fromkeys(stats.lineage_references(study)))


def score_of(layer: Layer, model: str, optimism: float = 0.0) -> rules.Score:
    found = stats.estimate(layer, model, layer.metric)
    lowered = found.shifted(-stats.metric_of(layer).better * optimism)
    corrected = Interval.of(lowered) if optimism else None
    where = layer_name(layer)
    if layer.outcome_type != CONTINUOUS:  # a cohort can have a layer for each endpoint
        where = say("events-where", where=where, targets=list(layer.targets))
    return rules.Score(where, model, metric_name(layer), Interval.of(found), corrected)


def contrast_of(layer: Layer, model: str, other: str, optimism: float = 0.0) -> rules.Contrast:
    return rules.Contrast(other, stats.compare(layer, model, other, optimism=optimism))


def _errors(layer: Layer, model: str) -> list[Guardrail]:
    if layer.rank_only or MEAN not in stats.models(layer) or "rmse" not in stats.metrics_of(layer):
        return []
    own, mean = (stats.estimate(layer, name, "rmse").overall for name in (model, MEAN))
    compared = stats.compare(layer, model, MEAN, metric="rmse")
    return rules.errors(layer_name(layer), model, metric_name(layer, "rmse"), own, mean, compared)


def _table(layer: Layer, score: rules.Score, contrasts: list[rules.Contrast]) -> Table:
    rows = [
        {"model": score.model, **score.value.columns(), **Interval(math.nan).columns("difference")}
    ]
    rows += [
        {
            "model": contrast.other,
            **score_of(layer, contrast.other).value.columns(),
            **contrast_of(layer, score.model, contrast.other).difference.columns("difference"),
        }
        for contrast in contrasts
    ]
    if score.corrected:
        corrected = [score.corrected, *(contrast.difference for contrast in contrasts)]
        rows = [row | one.columns("corrected") for row, one in zip(rows, corrected, strict=True)]
    return Table(
        "references",
        frame(rows),
        say("references-title", model=score.model),
        say(
            "references-note",
            caption=caption(layer),
            sign=favourable_sign(layer),
            model=score.model,
            corrected=bool(score.corrected),
        ),
        place="results",
        headings={
            "model": say("core-model"),
            "estimate": say("with-interval", text=score.title),
            "difference": say("references-difference-heading", model=score.model),
        }
        | ({"corrected": say("core-corrected")} if score.corrected else {}),
    )


def _figure(
    layer: Layer, study: StudyView, score: rules.Score, contrasts: list[rules.Contrast]
) -> Figure:
    model = score.model
    internal = [comparable_development(study, model, layer)]
    if layer.role != "holdout":
        internal += [
            other
            for other in study.layers
            if other.role == "holdout" and other.outcome_type == layer.outcome_type
        ]
    earlier = [other for other in internal if other is not None and other.observed is not None]

    def row(name: str, part: Layer, series: str) -> tuple[str, Interval, str]:
        label = say("references-score-label", model=name, cohort=part.cohort)
        optimism = stats.selection_optimism(part, study, name) if part.metric == layer.metric else 0
        lowered = -stats.metric_of(layer).better * optimism
        return label, Interval.of(stats.estimate(part, name, layer.metric).shifted(lowered)), series

    scores = [row(model, other, say("references-earlier-series")) for other in earlier]
    scores.append(row(model, layer, say("core-model")))
    scores += [row(c.other, layer, say("core-reference")) for c in contrasts]
    paired = say("references-paired-series")
    differences = [
        (say("references-minus-label", other=c.other), c.difference, paired) for c in contrasts
    ]
    if layer.role == "holdout" and earlier:
        gap = holdout_gap(layer, earlier[0], study, model).difference
        differences.append((say("references-gap-label"), gap, say("references-between-series")))
    return Figure(
        "performance",
        [
            forest(scores, say("core-scores"), score.title, chance=stats.metric_of(layer).chance),
            forest(
                differences,
                say("references-differences-panel", model=model),
                say("core-difference-in", metric=score.title),
                zero=True,
            ),
        ],
        say("references-figure-title", where=layer_name(layer)),
        say("references-figure-caption", metric=score.title, model=model, caption=caption(layer)),
    )
