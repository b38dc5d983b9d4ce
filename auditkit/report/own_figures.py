"""The figures that the report itself draws from the record, rather than from an analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Figure, Panel
from auditkit.contracts.formats import fill
from auditkit.contracts.metrics import MetricFacts
from auditkit.contracts.text import in_words, say
from auditkit.record.study import Record
from auditkit.report.evidence import LayerFacts
from auditkit.report.figures.models import model_title
from auditkit.report.overview import optimism_note, scope_note
from auditkit.report.score_scope import score_scope
from auditkit.report.target_scores import main_model, public_table, shown_models, target_scores

_MOST_MODELS = 6
_MOST_POINTS = 24
"""In the first page's figure, which has little room."""
_MOST_ROWS = 12
"""With more tests, that figure is set in two columns."""
_MOST_PANELS = 6
_MOST_TARGETS = 30


def result_figure(record: Record, layers: Sequence[LayerFacts]) -> Figure | None:
    """The main model and its references in every cohort, with a panel for each metric."""
    scored = [layer for layer in layers if layer.scores["estimate"].count()]
    if not scored:
        return None
    most = max(2, min(_MOST_MODELS, _MOST_POINTS // len(scored)))
    # Other candidates are shown only where no cohort tests the selected one.
    compared = all(layer.role == "development" for layer in layers)
    models = [shown_models(record, layer, candidates=compared) for layer in scored]
    panels = []
    for metric in dict.fromkeys(layer.metric for layer in scored):
        rows = [
            {"label": label, "series": model_title(record, model)}
            | {key: score[key] for key in ("estimate", "low", "high")}
            for layer, listed in zip(scored, models, strict=True)
            if layer.metric == metric
            for fold, label in _row_names(layer, brief=len(scored) > _MOST_ROWS).items()
            for model in listed[:most]
            if (score := layer.leading_score(model, fold))
        ]
        if rows:
            marks = {} if metric.chance is None else {"Chance": metric.chance}
            data = pl.DataFrame(rows, infer_schema_length=None)
            panels += [
                Panel("forest", part, "", _axis(metric), marks=marks) for part in _columns(data)
            ]
    notes = ["Marks are estimates, and any lines are 95% confidence intervals."]
    if len({panel.value_label for panel in panels}) > 1:
        notes.append("Each panel has its own metric and scale.")
    if len(panels) == 1 and (primary := _primary_panel(record, scored)):
        every = _worded(record, "All {count:count target}", count=len(record.targets))
        panels = [primary, replace(panels[0], title=every)]
        notes.append(
            f"(a) The test of the primary hypothesis. (b) Values are {score_scope(record)}."
        )
    elif not any(layer.part for layer in scored):
        notes += scope_note(record)
    notes += optimism_note(scored)
    if any(listed[most:] for listed in models):
        notes.append(
            "The best references and the protocol's first other models are shown, and the "
            "supplement has the rest."
        )
    late = {cohort: record.late_models(cohort) for cohort in _cohorts(scored)}
    for model in dict.fromkeys(model for listed in models for model in listed[:most]):
        if where := [cohort for cohort, names in late.items() if model in names]:
            late_note = say("late-scores", model=model, cohorts=where)
            notes.append(in_words(late_note, record.vocabulary(None)))
    caption = " ".join(notes)
    title = "The result in every cohort"
    return Figure("result", panels, title, caption, cohorts=_cohorts(scored)) if panels else None


def _primary_panel(record: Record, layers: Sequence[LayerFacts]) -> Panel | None:
    """The scores behind a primary hypothesis about one target, which a mean could belie."""
    one = next((one for one in record.hypotheses if one.primary and one.state == "in force"), None)
    if not (one and one.verdict and one.target and record.targets[1:]):
        return None
    own = [at for at in layers if (at.cohort, at.metric.name) == (one.cohort, one.metric)]
    if len(own) != 1:
        return None
    scores = target_scores(record, own).filter(target=one.target).drop_nulls("estimate")
    rows = [
        {"label": own[0].title, "series": model_title(record, score["model"])}
        | {key: score[key] for key in ("estimate", "low", "high")}
        for model in (one.model, one.versus)
        for score in scores.to_dicts()
        if score["model"] == model
    ]
    metric, title = own[0].metric, _worded(record, "{name:target} alone", name=one.target)
    marks = {} if metric.chance is None else {"Chance": metric.chance}
    return Panel("forest", pl.DataFrame(rows), title, _axis(metric), marks=marks) if rows else None


def _row_names(layer: LayerFacts, *, brief: bool) -> dict[str, str]:
    """A layer's rows by fold. Where room is short, a validation cohort goes by its name alone."""
    if layer.cohorts_held_out:
        return {fold: f"Development: {fold} held out" for fold in layer.cohorts_held_out}
    name = layer.title.split(": ", 1)[-1] if brief and layer.role == "validation" else layer.title
    return {"": f"{name} (n={layer.samples:,})"}


def _columns(data: pl.DataFrame) -> list[pl.DataFrame]:
    labels = data["label"].unique(maintain_order=True).to_list()
    if len(labels) <= _MOST_ROWS:
        return [data]
    is_left = pl.col("label").is_in(labels[: (len(labels) + 1) // 2])
    return [data.filter(is_left), data.filter(~is_left)]


def article_figures(record: Record, layers: Sequence[LayerFacts]) -> list[Figure]:
    """Measured against predicted values, and targets by cohorts, where the study has them."""
    return list(filter(None, (binned_figure(record, layers), heat_map(record, layers))))


def _cohorts(layers: Sequence[LayerFacts]) -> list[str]:
    return list(dict.fromkeys(layer.cohort for layer in layers))


def _axis(metric: MetricFacts) -> str:
    return f"{words.capital(metric.title)} ({'higher' if metric.better > 0 else 'lower'} is better)"


def _worded(record: Record, wording: str, cohort: str | None = None, **values: Any) -> str:
    values["measure"] = record.protocol.outcome.measure
    return fill(wording, values, record.vocabulary(cohort))


def binned_figure(record: Record, layers: Sequence[LayerFacts]) -> Figure | None:
    """From the table `binned_outcomes`, which holds no sample's outcome."""
    if (sealed := public_table(record, "binned_outcomes")) is None:
        return None
    table, shown = sealed.collect(), []
    panels: list[Panel] = []
    part = pl.col("part") if "part" in table.columns else pl.lit(None, pl.String)
    for layer in layers:
        bins = table.filter(
            pl.col("split").eq_missing(layer.split),
            part.eq_missing(layer.part),
            cohort=layer.cohort,
        )
        if bins.height and len(panels) < _MOST_PANELS:
            panels.append(_binned_panel(record, layer, bins))
            shown.append(layer)
    if not panels:
        return None
    caption = _worded(
        record,
        "{@samples:capital} are put in order of prediction{several:if  within each {@target}}, and "
        "cut into bins, so that no {@sample}’s own value is shown. Marks are the bins’ means, and "
        "lines span one standard deviation (SD) of the measured values either way."
        "{several:if  Values are distances from each {@target}’s mean, in SDs.}"
        "{diagonal:if  Perfect predictions would lie on the dashed line.}"
        "{other:if  Where a panel has no dashed line, the outcomes are not known to be on the "
        "scale of the predictions.}",
        None if _cohorts(shown)[1:] else shown[0].cohort,
        several=bool((table["targets"] > 1).any()),
        diagonal=any(panel.diagonal for panel in panels),
        other=not all(panel.diagonal for panel in panels),
    )
    title = _worded(record, "Measured against predicted {measure:measure}")
    if len(panels) == 1:  # it stands in the middle, far from where a title and a legend would
        panels = [replace(panels[0], title="", data=panels[0].data.with_columns(series=pl.lit("")))]
        title += f" in {shown[0].where}"
    return Figure("measured_by_predicted", panels, title, caption, cohorts=_cohorts(shown))


def _binned_panel(record: Record, layer: LayerFacts, bins: pl.DataFrame) -> Panel:
    measured, spread = pl.col("measured"), pl.col("measured_sd")
    data = bins.select(
        x="predicted",
        y=measured,
        low=measured - spread,
        high=measured + spread,
        series=pl.lit(model_title(record, bins["model"][0])),
        shape=pl.lit("points"),
    )
    unit = " (SD)" if bins["targets"][0] > 1 else ""
    axes = f"Measured{unit}", f"Predicted{unit}"
    return Panel("curves", data, layer.title, *axes, diagonal=not layer.rank_only)


def heat_map(record: Record, layers: Sequence[LayerFacts]) -> Figure | None:
    """The main model's score for each target in each cohort that shares the first one's metric."""
    scores = target_scores(record, layers)
    parts = {
        place: scores.filter(layer=place, model=main_model(record, layer) or "")
        for place, layer in enumerate(layers)
    }
    parts = {place: part for place, part in parts.items() if part["estimate"].count() > 1}
    if not parts:
        return None
    first = layers[min(parts)]
    parts = {place: part for place, part in parts.items() if layers[place].metric == first.metric}
    # Ordered by the first cohort alone, so that the later ones cannot flatter the choice.
    ranked = parts[min(parts)].sort(
        pl.col("estimate") * -first.metric.better, "target", nulls_last=True
    )
    every = pl.concat([ranked, *parts.values()])["target"].unique(maintain_order=True).to_list()
    count = min(len(every), _MOST_TARGETS)
    targets = [every[round(at * (len(every) - 1) / (count - 1))] for at in range(count)]
    values = {
        (place, one): at
        for place, part in parts.items()
        for one, at in part["target", "estimate"].rows()
    }
    names = record.vocabulary(None).names.get("target", {})
    data = pl.DataFrame(
        [
            (names.get(target, target), layers[place].title, values.get((place, target)))
            for target in targets
            for place in parts
        ],
        schema={"row": pl.String, "column": pl.String, "value": pl.Float64},
        orient="row",
    )
    marks = {} if first.metric.chance is None else {"": first.metric.chance}
    caption = _worded(
        record,
        "The {metric} of {model:model}; {higher:if higher|lower} is better. "
        "{@targets:capital} are in order of their score in the "
        "first column, the best at the top.{some:if  Of {total:count target}, {count} are shown, "
        "evenly spaced from the best to the worst; report.html has every one.}"
        "{gaps:if  A dash marks a {@target} that has no score in that test.}",
        metric=first.metric.title,
        higher=first.metric.better > 0,
        model=main_model(record, first),
        some=count < len(every),
        total=len(every),
        count=count,
        gaps=data["value"].has_nulls(),
    )
    return Figure(
        "targets_by_cohorts",
        [Panel("heatmap", data, "", words.capital(first.metric.title), marks=marks)],
        _worded(record, "Each {@target} in each test"),
        caption,
        cohorts=_cohorts([layers[place] for place in parts]),
    )
