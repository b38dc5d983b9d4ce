"""The main model's results, target by target."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.sdk import (
    CONTINUOUS,
    EVERY_OUTCOME_TYPE,
    LEVEL,
    MANY_TARGETS,
    Analysis,
    Figure,
    Finding,
    Layer,
    Panel,
    StudyView,
    Table,
    caption,
    frame,
    histogram,
    layer_name,
    rounding,
    say,
    sentences,
    size_note,
    stats,
)

BESIDE = ("rmse", "r2", "brier", "observed_expected")
"""The metrics that are given beside the primary one, where scales allow."""


class Targets(Analysis):
    """The primary metric for each target, with its interval and its permutation test."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE
    needs = frozenset({"outcomes", "per-target"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if len(layer.targets) == 1 and layer.outcome_type != CONTINUOUS:
            return  # it would repeat the endpoint's own tables
        model = stats.main_model(layer, study)
        result = stats.estimate(layer, model, layer.metric)
        columns = {
            "target": layer.targets,
            "n": np.isfinite(stats.outcomes(layer)).sum(axis=0),
            "estimate": result.targets,
            "low": result.target_low,
            "high": result.target_high,
        }
        note = caption(layer)
        if not layer.rank_only:
            for name in BESIDE:
                if name != layer.metric and name in stats.metrics_of(layer):
                    columns[name] = stats.estimate(layer, model, name, intervals=False).targets
        if layer.role != "development":
            test = stats.permutation_test(layer, model)
            columns |= {"p": test.target_p, "q": test.target_q}
            note = sentences(note, say("targets-permutation-note", metric=stats.rank_metric(layer)))
        metric = stats.metric_of(layer)
        table = frame(columns).drop_nulls("estimate")
        table = rounding.sorted_by(table, "estimate", descending=metric.better > 0)
        if table.is_empty():
            return
        many, title = len(table) > MANY_TARGETS, say("metric-heading", metric=layer.metric)
        yield Table(
            "target_results",
            table,
            say("targets-title", model=model),
            note,
            place="data" if many else "supplement",
            headings={
                "target": say("core-target"),
                "estimate": title if layer.repeated else say("with-interval", text=title),
            }
            | {
                name: say("metric-title", metric=name)
                for name in BESIDE
                if name in (*BESIDE[:2], *columns)
            },
        )
        if len(table) == 1:
            return
        marks: dict[str, float] = {say("targets-mean-mark"): result.overall}
        if metric.chance is not None:
            marks[""] = metric.chance
        heading = say("targets-panel", targets=len(table))
        if many:
            data = histogram(result.targets)
            panel = Panel("histogram", data, heading, title, say("core-targets"), marks=marks)
            note = say("targets-listed-note", size=size_note(layer))
        else:
            panel = _forest(table, heading, title, marks)
        yield Figure(
            "target_results",
            [panel],
            say("targets-figure-title", where=layer_name(layer)),
            say("targets-figure-caption", metric=layer.metric, model=model, note=note),
            place="supplement" if layer.role == "development" else "results",
        )


def _forest(table: pl.DataFrame, title: str, value_label: str, marks: dict[str, float]) -> Panel:
    data = table.select(pl.col("target").alias("label"), "estimate", "low", "high")
    labels = []
    if "q" in table.columns:
        labels = [
            say("targets-untested-series")
            if q is None
            else say("targets-passed-series" if q < LEVEL else "targets-failed-series", level=LEVEL)
            for q in table["q"]
        ]
        data = data.with_columns(series=pl.Series(labels))
    return Panel("forest", data, title, value_label, marks=marks, labels=labels)
