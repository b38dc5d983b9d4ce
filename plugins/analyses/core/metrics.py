"""The `metrics` table: every model, metric, target and fold."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.sdk import Analysis, Finding, Guardrail, Layer, Method, StudyView, Table, stats

from ..common import Interval, caption, frame, layer_name, pooling_note, sentence_case
from . import rules

MOST_RANKED_CELLS = 1_000_000
"""Above this, a pooled Spearman correlation gets an interval only as the primary metric."""


class Metrics(Analysis):
    """Correlations, errors and calibration for each model, target and fold."""

    by_default = True

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        names = [name for name, m in stats.METRICS.items() if m.rank or not layer.rank_only]
        parts = [(None, layer), *((f.name, stats.fold_layer(layer, f)) for f in layer.folds)]
        table = pl.concat(
            rows for fold, part in parts for rows in metric_rows(part, fold, names)
        ).fill_nan(None)
        yield Table(
            "metrics", table, "Metrics by model, target and fold", caption(layer), place="data"
        )
        yield from _summary(layer, table)
        yield from _not_evaluable(layer)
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
            slow = huge and stats.METRICS[metric].rank and metric != layer.metric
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
    overall = table.filter(pl.col("fold").is_null(), pl.col("target").is_null())
    if layer.rank_only or overall["estimate"].is_null().all():
        return
    titles = {name: sentence_case(metric.title) for name, metric in stats.METRICS.items()}
    scope = "over all sample-target rows" if layer.pooled else "as means over evaluable targets"
    yield Table(
        "metric_summary",
        overall.drop_nulls("estimate")
        .sort(pl.col("metric").cast(pl.Enum(list(titles))), maintain_order=True)
        .select(pl.col("metric").replace(titles), "model", "estimate", "low", "high"),
        f"All metrics, {scope}",
        f"{caption(layer)} A constant prediction has no calibration line.{pooling_note(layer)}",
        headings={"metric": "Metric", "model": "Model", "estimate": "Estimate (95% CI)"},
    )


def _not_evaluable(layer: Layer) -> Iterator[Finding]:
    few = ~stats.evaluable(layer)
    if not few.any():
        return
    outcomes = np.isfinite(stats.outcomes(layer)).sum(axis=0)
    listed = frame({"target": layer.targets, "outcomes": outcomes}).filter(few)
    yield Table(
        "not_evaluable",
        listed,
        "Targets that are not evaluable",
        f"Each has fewer than {layer.min_outcomes} measured samples.",
        headings={"target": "Target", "outcomes": "Measured samples"},
    )
    yield rules.not_evaluable(
        layer_name(layer), listed["target"].to_list(), len(layer.targets), layer.min_outcomes
    )


def _methods(layer: Layer) -> Iterator[Method]:
    """Sentences that are the same for like layers, so that a report can print each once."""
    yield Method(
        (
            "Metrics were computed over all measured sample-target rows, and for each target"
            if layer.pooled
            else "Metrics were computed for each target over its measured samples, and averaged "
            "with equal weight (the macro mean) over the targets"
        )
        + f" with at least {layer.min_outcomes} outcomes. Tied values took their mean rank. "
        "A prediction that was constant, or constant within each fold, scored a correlation of 0."
    )
    if not layer.rank_only:
        yield Method("Calibration was the least-squares line of observed on predicted values.")
    if layer.repeated:
        yield Method("Over seeded repeats, the folds' metrics were averaged, with no interval.")
        return
    within = " within strata" if layer.resampling.bootstrap == "within-strata" else ""
    yield Method(
        f"In {layer_name(layer)}, 95% percentile intervals came from "
        f"{layer.resampling.resamples:,} bootstrap resamples of whole groups{within}."
    )
    yield Method(
        "All models shared the resamples, so differences are paired. Intervals hold the fitted "
        "models and the targets fixed, and are not adjusted for multiple comparisons."
    )
