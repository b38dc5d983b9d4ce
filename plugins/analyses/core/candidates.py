"""How the candidates compare in development, and how stable their features are."""

import math
from collections.abc import Iterator

import polars as pl

from auditkit.sdk import (
    Analysis,
    Figure,
    Finding,
    Layer,
    Method,
    StudyView,
    Table,
    rounding,
    stats,
    words,
)

from ..common import (
    Interval,
    caption,
    descriptive,
    forest,
    frame,
    number,
    present,
    selects,
)
from . import rules
from .references import contrast_of, score_of


class Candidates(Analysis):
    """Out-of-fold scores of the candidates, their paired differences and the selection."""

    by_default = True
    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        scores = {
            name: score
            for name in present(layer, {**study.candidates, **study.references})
            if not math.isnan((score := score_of(layer, name)).value.estimate)
        }
        names = [name for name in study.candidates if name in scores]
        if not names:
            return
        better = stats.METRICS[layer.metric].better
        best = rounding.largest(names, lambda name: better * scores[name].value.estimate)
        selected = study.selected if selects(layer, study) else None
        if selected is not None:
            yield from rules.selection(selected, best, len(names))
        if descriptive(layer):
            return
        contrasts = {name: contrast_of(layer, name, names[0]) for name in names[1:]}
        for name, contrast in contrasts.items():
            if contrast.difference.low is not None:
                yield rules.against_candidate(scores[name], contrast)
        yield _figure(layer, study, scores, contrasts)
        if contrasts:
            yield _table(layer, [scores[name] for name in names], contrasts, best, selected)
            yield Method(f"Each candidate was compared with the first, {names[0]}.")


def _table(
    layer: Layer,
    scores: list[rules.Score],
    contrasts: dict[str, rules.Contrast],
    best: str,
    selected: str | None,
) -> Table:
    differences = {name: contrast.difference for name, contrast in contrasts.items()}
    rows = [
        {
            "model": score.model,
            **score.value.columns(),
            **differences.get(score.model, Interval(math.nan)).columns("difference"),
            "selected": score.model == selected,
        }
        for score in scores
    ]
    note = caption(layer)
    top = stats.estimate(layer, best, layer.metric)
    if selected is not None and top.standard_error is not None:
        threshold = top.overall - stats.METRICS[layer.metric].better * top.standard_error
        note += (
            f" The best score ({best}) has a standard error of {number(top.standard_error)}, so "
            f"the first candidate to reach {number(threshold)} is selected."
        )
    return Table(
        "candidates",
        frame(rows).drop([] if selected else ["selected"]),
        "Out-of-fold comparison of the candidates",
        note,
        place="results",
        headings={
            "model": "Candidate",
            "estimate": f"{words.capital(scores[0].title)} (95% CI)",
            "difference": f"Difference from {scores[0].model} (95% CI)",
            "selected": "Selected",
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
            return "Selected"
        return "Candidate" if name in study.candidates else "Reference"

    first, title = next((name, score.title) for name, score in scores.items())
    rows = [(words.model_label(name), score.value, series(name)) for name, score in scores.items()]
    panels = [forest(rows, "Scores", title, zero=stats.METRICS[layer.metric].correlation)]
    text = f"The {title} of each model's out-of-fold predictions."
    if contrasts:
        rows = [(name, contrast.difference, series(name)) for name, contrast in contrasts.items()]
        panels.append(
            forest(rows, f"Differences from {first}", f"Difference in {title}", zero=True)
        )
        text = f"(a) {text} (b) Each further candidate minus {first}, on the same resamples."
    return Figure("candidates", panels, "Models in cross-validation", f"{text} {caption(layer)}")


class Stability(Analysis):
    """Overlap of the screened features between outer folds."""

    by_default = True
    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        table = study.table("stability")
        if table.is_empty() or not selects(layer, study):
            return
        jaccard = pl.col("jaccard")
        summary = (
            table.filter(pl.col("model").is_in(list(study.candidates)), jaccard.is_finite())
            .group_by("model", maintain_order=True)
            .agg(jaccard.mean(), lowest=jaccard.min(), highest=jaccard.max())
        )
        if summary.is_empty():
            return
        yield Table(
            "stability_summary",
            summary.drop(["lowest", "highest"] if layer.pooled else []),
            "Stability of the screened features",
            f"Jaccard similarity of the feature sets, averaged over pairs of the {len(layer.folds)}"
            f" outer folds{'' if layer.pooled else ' and then over targets'}. Folds share training "
            "samples, which raises it.",
            headings={
                "model": "Candidate",
                "jaccard": "Mean Jaccard similarity",
                "lowest": "Least stable target",
                "highest": "Most stable target",
            },
        )
        model = stats.main_model(layer, study)
        for value in summary.filter(model=model)["jaccard"]:
            yield rules.stability(model, value)
        yield Method(
            "Feature stability was the mean Jaccard similarity of the screened sets over all "
            "pairs of outer folds."
        )
