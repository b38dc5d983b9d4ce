"""The `metrics` table: every model, metric, target and fold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl

from auditkit.sdk import (
    CONTINUOUS,
    EVERY_OUTCOME_TYPE,
    Analysis,
    Earlier,
    Finding,
    Guardrail,
    Interval,
    Ints,
    Layer,
    Method,
    StudyView,
    Table,
    caption,
    frame,
    layer_name,
    pooling_note,
    resamples_note,
    say,
    stats,
)

from .added_metrics import added_metrics
from .binned import binned_outcomes
from .common_slope import SLOPE, common_slope
from .events.risks import event_findings
from .extremes import extreme_predictions
from .guards import guards, loosened_levels
from .left_out import not_evaluable

MOST_RANKED_CELLS = 1_000_000
"""Above this, a pooled metric of ranks gets an interval only as the primary metric."""


class Metrics(Analysis):
    """Correlations, errors and calibration for each model, target and fold."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE

    common_slope: Annotated[bool, Earlier(False)] = True
    """Whether the report gives several targets one calibration slope, or the mean of their own."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        names = [name for name in stats.metrics_of(layer) if _applies(layer, name)]
        parts = [(None, layer), *((f.name, stats.fold_layer(layer, f)) for f in layer.every_fold)]
        table = pl.concat(metric_rows(part, fold, names) for fold, part in parts)
        yield Table("metrics", table, say("metrics-title"), caption(layer), place="data")
        several = layer.outcome_type == CONTINUOUS and len(layer.targets) > 1 and not layer.pooled
        in_common = self.common_slope and several and SLOPE in names
        for summary in _summary(layer, table):
            replaced = in_common and summary.name == "calibration"
            yield replace(summary, place="data") if replaced else summary
        if in_common:
            yield from common_slope(layer)
        yield from added_metrics(layer, study, names)
        yield from not_evaluable(layer, stats.main_model(layer, study))
        if layer.outcome_type == CONTINUOUS:
            yield from extreme_predictions(layer, study)
            yield from binned_outcomes(layer, study)
        else:
            yield from event_findings(layer, study)
        if layer.rank_only and not layer.scored:
            yield Guardrail.from_rule("rank-only", where=layer_name(layer))
        if layer.pooled_task and not (layer.pooled or study.keys.outcome.within_targets):
            yield Guardrail.from_rule("pooled-score-corrected", where=layer_name(layer))
        yield from _about_intervals(layer, table)
        yield from _methods(layer)
        yield from guards(layer, study)

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        yield from loosened_levels(study)


def _applies(layer: Layer, name: str) -> bool:
    """A ratio needs a scored endpoint, and an adjusted one its covariates."""
    metric = stats.metric_of(layer, name)
    if isinstance(metric.plugin, stats.Ratio):
        return layer.scored is not None and (
            bool(layer.scored.adjust) or not metric.plugin.adjusted
        )
    return metric.scale_free or not layer.rank_only


def metric_rows(layer: Layer, fold: str | None, metrics: list[str]) -> pl.DataFrame:
    """For each model and metric, the row of all targets and then each target's.

    A fold has no intervals, and no row for what is undefined in it.
    """
    huge = layer.pooled and np.isfinite(stats.outcomes(layer)).sum() > MOST_RANKED_CELLS
    models = stats.models(layer)
    values = np.empty((3, len(models), len(metrics), 1 + len(layer.targets)))
    for (row, model), (column, metric) in product(enumerate(models), enumerate(metrics)):
        slow = huge and stats.metric_of(layer, metric).scale_free and metric != layer.metric
        result = stats.estimate(layer, model, metric, intervals=fold is None and not slow)
        values[:, row, column, 0] = list(Interval.of(result).columns().values())
        values[:, row, column, 1:] = result.targets, result.target_low, result.target_high
    kept = ~np.isnan(values[0]) | (fold is None)
    by_model, by_metric, by_target = np.nonzero(kept)

    def named(names: Sequence[str | None], at: Ints) -> pl.Series:
        return pl.Series(names, dtype=pl.String).gather(at)

    labels = {
        "fold": named([fold], np.zeros_like(by_model)),
        "model": named(models, by_model),
        "target": named([None, *layer.targets], by_target),
        "metric": named(metrics, by_metric),
    }
    numbers = dict(zip(("estimate", "low", "high"), values[:, kept], strict=True))
    return pl.DataFrame(labels | numbers, nan_to_null=True)


def _summary(layer: Layer, table: pl.DataFrame) -> Iterator[Table]:
    """One row for each model, so that neither table is ever cut."""
    overall = table.filter(pl.col("fold").is_null(), pl.col("target").is_null())
    overall = overall.drop_nulls("estimate")
    if layer.rank_only:
        return
    line = pl.col("metric").str.starts_with("calibration") | (
        pl.col("metric") == "observed_expected"
    )
    summary, calibration = _summary_texts(layer)
    for name, rows, title, note in (
        ("metric_summary", overall.filter(~line), *summary),
        ("calibration", overall.filter(line), *calibration),
    ):
        if rows.is_empty():
            continue
        by_model: dict[str, dict[str, Any]] = {}
        for model, metric, *values in rows.drop("fold", "target").rows():
            by_model.setdefault(model, {"model": model}).update(Interval(*values).columns(metric))
        headings = {metric: say("metric-heading", metric=metric) for metric in rows["metric"]}
        wide = frame(list(by_model.values()))
        validates_risks = layer.outcome_type != CONTINUOUS and layer.role != "development"
        place: Literal["results", "supplement"] = "results" if validates_risks else "supplement"
        yield Table(name, wide, title, note, place, headings)


def _summary_texts(layer: Layer) -> list[tuple[str, str]]:
    """The title and note of the summary table, and those of the calibration table."""
    note = caption(layer)
    if layer.outcome_type != CONTINUOUS:
        many, intercept = len(layer.targets) > 1, "calibration_intercept" in stats.metrics_of(layer)
        ideals = say("events-calibration-note", caption=note, intercept=intercept)
        return [
            (say("events-summary-title", many=many), note),
            (say("events-calibration-title", many=many), ideals),
        ]
    scope = say("metrics-scope", pooled=layer.pooled)
    return [
        (
            say("metrics-summary-title", scope=scope),
            say("metrics-summary-note", caption=note, pooling=pooling_note(layer)),
        ),
        (
            say("metrics-calibration-title", scope=scope),
            say("metrics-calibration-note", caption=note, averaged=not layer.pooled),
        ),
    ]


def _about_intervals(layer: Layer, table: pl.DataFrame) -> Iterator[Guardrail]:
    """Why the layer has no interval, or which of its methods are not the planned or usual ones."""
    if layer.repeated:
        return
    where, options = layer_name(layer), layer.resampling
    overall = table.filter(
        pl.col("fold").is_null(), pl.col("target").is_null(), metric=layer.metric
    )
    lacks_one = overall["estimate"].count() and not overall["low"].count()
    if lacks_one and not stats.jackknife.rests_on_targets(layer):
        groups, events = layer.samples["group"].n_unique(), layer.outcome_type != CONTINUOUS
        yield Guardrail.from_rule(
            "no-interval", where=where, groups=groups, events=events, least=stats.MIN_GROUPS
        )
    elif options.intervals == "percentile":
        yield Guardrail.from_rule("intervals-percentile", where=where)
    elif options.planned_percentiles and not lacks_one:
        yield Guardrail.from_rule("intervals-corrected", where=where)
    if layer.folds and layer.pooling == "plain":
        yield Guardrail.from_rule("pooling-plain", where=where)
    metric, least = stats.metric_of(layer), stats.pooling.LEAST_GROUPS_IN_A_FOLD
    withheld = overall.filter(pl.col("low").is_null(), pl.col("estimate").is_not_null())
    over_chance = withheld.select("model", pl.col("estimate") - (metric.chance or 0))
    leads = {} if lacks_one else dict(over_chance.rows())
    for model in stats.models(layer):
        lead = leads.get(model, 0)
        directions = stats.pooling.trained_directions(layer, model, metric)
        trained = stats.pooling.usual_direction(directions[stats.evaluable(layer, model)])
        if trained < 0 < lead:
            yield Guardrail.from_rule("ran-backwards", name=layer.cohort, model=model)
        elif lead < 0 < trained:
            yield Guardrail.from_rule("follows-its-folds", where=where, model=model, least=least)
        elif stats.pooling.understated(layer, model, metric):
            drifts = stats.pooling.drifts_with_its_folds(layer, model).mean() > 0.5
            rule = "follows-its-folds" if drifts else "folds-too-small"
            yield Guardrail.from_rule(rule, where=where, model=model, least=least)


def _methods(layer: Layer) -> Iterator[Method]:
    """Sentences that are the same for like layers, so that a report can print each once."""
    if layer.outcome_type != CONTINUOUS:
        yield Method(say("events-metrics-method", least=layer.min_outcomes))
    else:
        yield Method(say("metrics-method", pooled=layer.pooled, least=layer.min_outcomes))
        if not layer.rank_only:
            yield Method(say("metrics-calibration-method"))
    if layer.repeated:
        yield Method(say("metrics-repeats-method"))
        return
    where, resamples = layer_name(layer), resamples_note(layer)
    if new_targets := stats.jackknife.rests_on_targets(layer):
        yield Method(say("metrics-new-targets-method", where=where))
    else:
        yield Method(say("metrics-intervals-method", where=where, resamples=resamples))
        yield Method(say("metrics-paired-method"))
    if jackknife := layer.resampling.intervals == "jackknife" and not new_targets:
        yield Method(say("metrics-jackknife-method", blocks=stats.jackknife.most_blocks(layer)))
    if layer.further_repeats:
        yield Method(say("repeats-method", repeats=len(layer.further_repeats) + 1))
    if layer.folds and layer.pooling == "centred":
        yield Method(say("metrics-pooling-method"))
        if any(fold.ranks for fold in layer.folds):
            yield Method(say("metrics-ranks-method"))
    if layer.folds and jackknife:
        yield Method(say("metrics-folds-method"))
