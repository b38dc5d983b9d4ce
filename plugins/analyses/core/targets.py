"""The main model's results, target by target."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.sdk import (
    Analysis,
    Figure,
    Finding,
    Layer,
    Panel,
    StudyView,
    Table,
    rounding,
    stats,
    words,
)

from ..common import LEVEL, MANY_TARGETS, caption, frame, histogram, layer_name, size_note

BESIDE = ("rmse", "r2")
"""The metrics that are given beside the primary one, where scales allow."""


class Targets(Analysis):
    """The primary metric for each target, with its interval and its permutation test."""

    by_default = True
    needs = frozenset({"outcomes", "per-target"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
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
                if name != layer.metric:
                    columns[name] = stats.estimate(layer, model, name, intervals=False).targets
        if layer.role != "development":
            test = stats.permutation_test(layer, model)
            columns |= {"p": test.target_p, "q": test.target_q}
            note += (
                " p and q are from the permutation test of the Spearman correlation. Its null "
                "keeps differences between strata, so q can be high where the interval excludes 0."
            )
        metric = stats.METRICS[layer.metric]
        table = frame(columns).drop_nulls("estimate")
        table = rounding.sorted_by(table, "estimate", descending=metric.better > 0)
        if table.is_empty():
            return
        many, title = len(table) > MANY_TARGETS, words.capital(metric.title)
        yield Table(
            "target_results",
            table,
            f"Performance of {model} by target, best first",
            note,
            place="data" if many else "supplement",
            headings={
                "target": "Target",
                "estimate": title if layer.repeated else f"{title} (95% CI)",
            }
            | {name: stats.METRICS[name].title for name in BESIDE},
        )
        if len(table) == 1:
            return
        marks = {"Macro mean": result.overall} | ({"": 0.0} if metric.correlation else {})
        heading = words.count(len(table), "target")
        if many:
            data = histogram(result.targets)
            panel = Panel("histogram", data, heading, title, "Targets", marks=marks)
        else:
            panel = Panel("forest", _forest_data(table), heading, title, marks=marks)
        yield Figure(
            "target_results",
            [panel],
            f"Performance by target in {layer_name(layer)}",
            f"The {metric.title} of {model} for each evaluable target. "
            + (f"{size_note(layer)}. The table target_results lists them all." if many else note),
            place="supplement" if layer.role == "development" else "results",
        )


def _forest_data(table: pl.DataFrame) -> pl.DataFrame:
    data = table.select(pl.col("target").alias("label"), "estimate", "low", "high")
    if "q" not in table.columns:
        return data
    passed = pl.when(table["q"] < LEVEL).then(pl.lit(f"q < {LEVEL}"))
    untested = pl.when(table["q"].is_null()).then(pl.lit("Not tested"))
    return data.with_columns(series=pl.coalesce(passed, untested, pl.lit(f"q ≥ {LEVEL}")))
