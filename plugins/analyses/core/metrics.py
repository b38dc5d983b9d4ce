"""The `metrics` table: every model, metric, target and fold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import (
    Analysis,
    Finding,
    Guardrail,
    Interval,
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
    sentences,
    stats,
)

from . import rules
from .added_metrics import added_metrics
from .extremes import extreme_predictions

MOST_RANKED_CELLS = 1_000_000
"""Above this, a pooled metric of ranks gets an interval only as the primary metric."""


class Metrics(Analysis):
    """Correlations, errors and calibration for each model, target and fold."""

    by_default = True

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        names = [
            name
            for name, m in stats.metrics_of(layer).items()
            if m.scale_free or not layer.rank_only
        ]
        parts = [(None, layer), *((f.name, stats.fold_layer(layer, f)) for f in layer.folds)]
        table = pl.concat(
            rows for fold, part in parts for rows in metric_rows(part, fold, names)
        ).fill_nan(None)
        yield Table("metrics", table, say("metrics-title"), caption(layer), place="data")
        yield from _summary(layer, table)
        yield from added_metrics(layer, study, names)
        yield from _not_evaluable(layer)
        yield from extreme_predictions(layer, study)
        if layer.rank_only:
            yield Guardrail.from_rule("rank-only", where=layer_name(layer))
        yield from _methods(layer)


def metric_rows(layer: Layer, fold: str | None, metrics: list[str]) -> Iterator[pl.DataFrame]:
    """For each model and metric, the row of all targets and then each target's.

    A fold has no intervals, and no row for what is undefined in it.
    """
    targets = pl.Series([None, *layer.targets], dtype=pl.String)
    huge = layer.pooled and np.isfinite(stats.outcomes(layer)).sum() > MOST_RANKED_CELLS
    for model in stats.models(layer):
        for metric in metrics:
            slow = huge and stats.metric_of(layer, metric).scale_free and metric != layer.metric
            result = stats.estimate(layer, model, metric, intervals=fold is None and not slow)
            overall = Interval.of(result).columns()
            rows = pl.DataFrame(
                {
                    "fold": pl.repeat(fold, len(targets), dtype=pl.String, eager=True),
                    "model": model,
                    "target": targets,
                    "metric": metric,
                    "estimate": np.append(overall["estimate"], result.targets),
                    "low": np.append(overall["low"], result.target_low),
                    "high": np.append(overall["high"], result.target_high),
                }
            )
            yield rows if fold is None else rows.drop_nans("estimate")


def _summary(layer: Layer, table: pl.DataFrame) -> Iterator[Table]:
    """One row for each model, so that neither table is ever cut."""
    overall = table.filter(pl.col("fold").is_null(), pl.col("target").is_null())
    overall = overall.drop_nulls("estimate")
    if layer.rank_only:
        return
    scope = say("metrics-scope", pooled=layer.pooled)
    line = pl.col("metric").str.starts_with("calibration")
    for name, rows, title, note in (
        (
            "metric_summary",
            overall.filter(~line),
            say("metrics-summary-title", scope=scope),
            say("metrics-summary-note", caption=caption(layer), pooling=pooling_note(layer)),
        ),
        (
            "calibration",
            overall.filter(line),
            say("metrics-calibration-title", scope=scope),
            say("metrics-calibration-note", caption=caption(layer), averaged=not layer.pooled),
        ),
    ):
        if rows.is_empty():
            continue
        by_model: dict[str, dict[str, Any]] = {}
        for model, metric, *values in rows.drop("fold", "target").rows():
            by_model.setdefault(model, {"model": model}).update(Interval(*values).columns(metric))
        if any(Interval(*row).misses for row in rows.select("estimate", "low", "high").rows()):
            note = sentences(note, say("metrics-outside-note"))
        headings = {metric: say("metric-heading", metric=metric) for metric in rows["metric"]}
        wide = frame(list(by_model.values()))
        yield Table(name, wide, title, note, headings=headings)


def _not_evaluable(layer: Layer) -> Iterator[Finding]:
    few = ~stats.evaluable(layer)
    if not few.any():
        return
    outcomes = layer.outcome_type.information(stats.outcomes(layer))
    listed = frame({"target": layer.targets, "outcomes": outcomes}).filter(few)
    yield Table(
        "not_evaluable",
        listed,
        say("metrics-not-evaluable-title"),
        say("metrics-not-evaluable-note", least=layer.min_outcomes),
        headings={"target": say("core-target"), "outcomes": say("metrics-measured-heading")},
    )
    yield rules.not_evaluable(
        layer_name(layer), listed["target"].to_list(), len(layer.targets), layer.min_outcomes
    )


def _methods(layer: Layer) -> Iterator[Method]:
    """Sentences that are the same for like layers, so that a report can print each once."""
    yield Method(say("metrics-method", pooled=layer.pooled, least=layer.min_outcomes))
    if not layer.rank_only:
        yield Method(say("metrics-calibration-method"))
    if layer.repeated:
        yield Method(say("metrics-repeats-method"))
        return
    where, resamples = layer_name(layer), resamples_note(layer)
    yield Method(say("metrics-intervals-method", where=where, resamples=resamples))
    yield Method(say("metrics-paired-method"))
    if layer.folds:
        yield Method(say("metrics-folds-method"))
