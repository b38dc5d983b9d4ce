"""How the candidates compare in development, and how stable their features are."""

import math
from collections.abc import Iterator

import polars as pl

from auditkit.sdk import (
    EVERY_OUTCOME_TYPE,
    Analysis,
    Figure,
    Finding,
    Interval,
    Layer,
    Method,
    StudyView,
    Table,
    caption,
    descriptive,
    forest,
    frame,
    present,
    rounding,
    say,
    selects,
    sentences,
    stats,
)

from . import rules
from .references import contrast_of, score_of


class Candidates(Analysis):
    """Out-of-fold scores of the candidates, their paired differences and the selection."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE
    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        scores = {
            name: score
            for name in present(layer, {**study.candidates, **study.references})
            for score in [score_of(layer, name, stats.selection_optimism(layer, study, name))]
            if not math.isnan(score.value.estimate)
        }
        names = [name for name in study.candidates if name in scores]
        if not names:
            return
        better = stats.metric_of(layer).better
        best = rounding.largest(names, lambda name: better * scores[name].value.estimate)
        selected = study.selected if selects(layer, study) else None
        if selected is not None and selected in scores:
            yield from rules.selection(scores[selected], best, len(names))
        if descriptive(layer):
            return
        contrasts = {name: contrast_of(layer, name, names[0]) for name in names[1:]}
        p_values = stats.holm([contrast.comparison.p for contrast in contrasts.values()])
        adjusted = dict(zip(contrasts, p_values.tolist(), strict=True))
        for name, contrast in contrasts.items():
            if contrast.difference.low is not None:
                yield rules.against_candidate(scores[name], contrast, adjusted[name])
        yield _figure(layer, study, scores, contrasts)
        if contrasts:
            own = [scores[name] for name in names]
            yield _table(layer, own, contrasts, adjusted, best, selected)
            yield Method(say("candidates-method", first=names[0]))


def _table(
    layer: Layer,
    scores: list[rules.Score],
    contrasts: dict[str, rules.Contrast],
    adjusted: dict[str, float],
    best: str,
    selected: str | None,
) -> Table:
    differences = {name: contrast.difference for name, contrast in contrasts.items()}

    def corrected(score: rules.Score) -> Interval:
        return (score.corrected or score.value) if score.model == selected else Interval(math.nan)

    rows = [
        {
            "model": score.model,
            **score.value.columns(),
            **corrected(score).columns("corrected"),
            **differences.get(score.model, Interval(math.nan)).columns("difference"),
            "p_adjusted": adjusted.get(score.model, math.nan),
            "selected": score.model == selected,
        }
        for score in scores
    ]
    note = caption(layer)
    if selected is not None and (error := stats.selection_error(layer, best)):
        top = stats.estimate(layer, best, layer.metric).overall
        threshold = top - stats.metric_of(layer).better * error
        facts = {"best": best, "standard_error": error, "threshold": threshold}
        note = sentences(note, say("candidates-threshold-note", **facts))
    return Table(
        "candidates",
        frame(rows).drop([] if selected else ["selected", *Interval(0).columns("corrected")]),
        say("candidates-title"),
        note,
        place="results",
        headings={
            "model": say("core-candidate"),
            "estimate": say("with-interval", text=scores[0].title),
            "difference": say("candidates-difference-heading", first=scores[0].model),
            "selected": say("core-selected"),
            "corrected": say("core-corrected"),
            "p_adjusted": say("candidates-p-heading"),
        },
    )


def _figure(
    layer: Layer,
    study: StudyView,
    scores: dict[str, rules.Score],
    contrasts: dict[str, rules.Contrast],
) -> Figure:
    def series(name: str) -> str:
        if name == study.selected:
            return say("core-selected")
        return say("core-candidate" if name in study.candidates else "core-reference")

    first, title = next((name, score.title) for name, score in scores.items())
    rows = [
        (say("model-label", model=name), score.value, series(name))
        for name, score in scores.items()
    ]
    panels = [forest(rows, say("core-scores"), title, chance=stats.metric_of(layer).chance)]
    if contrasts:
        rows = [
            (say("model-label", model=name), contrast.difference, series(name))
            for name, contrast in contrasts.items()
        ]
        heading = say("candidates-differences-panel", first=first)
        panels.append(forest(rows, heading, say("core-difference-in", metric=title), zero=True))
    facts = {"compared": bool(contrasts), "metric": title, "first": first}
    text = say("candidates-figure-caption", caption=caption(layer), **facts)
    return Figure("candidates", panels, say("candidates-figure-title"), text)


class Stability(Analysis):
    """Overlap of the screened features between outer folds."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE
    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        table = study.table("stability")
        if table.is_empty() or not selects(layer, study):
            return
        jaccard = pl.col("jaccard")
        summary = (
            table.filter(pl.col("model").is_in(list(study.candidates)), jaccard.is_finite())
            .group_by("model", maintain_order=True)
            .agg(pl.col("^(jaccard|chance)$").mean(), lowest=jaccard.min(), highest=jaccard.max())
        )
        if summary.is_empty():
            return
        varies = bool((summary["lowest"] < 1).any())  # not if every fold kept every feature
        yield Table(
            "stability_summary",
            summary.drop(["lowest", "highest"] if layer.pooled_task else []),
            say("stability-title"),
            say("stability-note", folds=len(layer.every_fold), by_target=not layer.pooled_task),
            place="supplement" if varies else "data",
            headings={
                "model": say("core-candidate"),
                "jaccard": say("stability-mean-heading"),
                "lowest": say("stability-lowest-heading"),
                "highest": say("stability-highest-heading"),
            }
            | ({"chance": say("stability-chance-heading")} if "chance" in summary.columns else {}),
        )
        if not varies:
            return
        model = stats.main_model(layer, study)
        for row in summary.filter(model=model).to_dicts():
            yield rules.stability(model, row["jaccard"], row.get("chance"))
        yield Method(say("stability-method"))
        if "chance" in summary.columns:
            yield Method(say("stability-chance-method"))
