"""What a pooled score hides: the same comparison within each target."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from auditkit.sdk import (
    MANY_TARGETS,
    Analysis,
    Finding,
    Guardrail,
    Layer,
    Method,
    StudyView,
    Table,
    frame,
    layer_name,
    pooling_note,
    present,
    say,
    size_note,
    stats,
)

from . import rules
from .design import applies, benchmark_layers, datasets, fullest, split_of


class TargetAudit(Analysis):
    """Per-target metrics beside the pooled ones, and each target's difference in each fold."""

    by_default = True

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if layer.pooled_task:
            yield from _beside_pooled(layer, study)
        if applies(layer) and (model := fullest(layer, study)):
            yield from _audit(layer, model, present(layer, study.candidates)[0])

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        for layer in benchmark_layers(study)[:1]:
            measured = np.isfinite(stats.outcomes(layer))
            table = pl.concat(
                frame(
                    {"dataset": name, "target": layer.targets, "rows": measured[rows].sum(axis=0)}
                )
                for name, rows in datasets(layer).items()
            ).filter(pl.col("rows") > 0)
            yield Table(
                "declared_targets",
                table,
                say("declared-targets-title"),
                say("declared-targets-note", size=size_note(layer), rows=table["rows"].sum()),
                place="data" if len(table) > MANY_TARGETS else "supplement",
                headings={
                    "dataset": say("label-dataset"),
                    "target": say("label-target"),
                    "rows": say("label-rows"),
                },
                cohorts=rules.DEVELOPMENT,
            )


def _beside_pooled(layer: Layer, study: StudyView) -> Iterator[Finding]:
    leads_pooled = layer.pooled
    layer = layer if leads_pooled else replace(layer, pooled=True)
    metrics = list(dict.fromkeys([layer.metric, "spearman"]))
    rows = {}
    for model in present(layer, {**study.candidates, **study.references}):
        cells = {}
        for metric in metrics:
            result = stats.estimate(layer, model, metric, intervals=False)
            cells[f"pooled_{metric}"] = result.overall
            cells[f"target_{metric}"] = float(stats.defined_mean(result.targets))
        if layer.folds and not layer.repeated:
            cells["fold_spearman"] = _within_folds(layer, model)
        rows[model] = cells
    yield Table(
        "pooled_and_per_target",
        frame([{"model": model, **cells} for model, cells in rows.items()]),
        say("pooled-and-per-target-title"),
        say(
            "pooled-and-per-target-note",
            size=size_note(layer),
            repeated=layer.repeated,
            pooling=pooling_note(layer),
        ),
        place="results",
        headings={"model": say("label-model"), "fold_spearman": say("label-mean-per-fold-spearman")}
        | {f"pooled_{metric}": say("label-pooled-metric", metric=metric) for metric in metrics}
        | {f"target_{metric}": say("label-per-target-metric", metric=metric) for metric in metrics},
    )
    model = stats.main_model(layer, study)
    pooled = rows[model].get("fold_spearman", rows[model]["pooled_spearman"])
    within = rows[model]["target_spearman"]
    if leads_pooled and len(layer.targets) > 1 and not np.isnan([pooled, within]).any():
        yield Guardrail.from_rule(
            "pooled-and-per-target",
            where=layer_name(layer),
            model=model,
            by_fold=bool(layer.folds),
            pooled=pooled,
            within=within,
        )


def _within_folds(layer: Layer, model: str) -> float:
    return stats.within_folds(
        layer, lambda part: stats.estimate(part, model, "spearman", intervals=False)
    ).overall


def _audit(layer: Layer, model: str, first: str) -> Iterator[Finding]:
    def in_fold(fold: str) -> pl.DataFrame:
        part = stats.fold_layer(layer, fold)
        before, after = (
            stats.estimate(part, name, layer.metric, intervals=False).targets
            for name in (first, model)
        )
        return frame(
            {
                "fold": fold,
                "target": pl.Series(part.targets, dtype=pl.String),
                "rows": np.isfinite(stats.outcomes(part)).sum(axis=0),
                "first": before,
                "candidate": after,
                "difference": after - before,
            }
        )

    table = pl.concat(in_fold(fold.name) for fold in layer.folds).drop_nulls("difference")
    if table.is_empty():
        return
    yield Table(
        "target_audit",
        table,
        say("target-audit-title", metric=layer.metric, first=first, model=model),
        say("target-audit-note"),
        place="data" if len(table) > MANY_TARGETS else "supplement",
        headings={
            "fold": say("label-seed" if layer.repeated else "label-fold"),
            "target": say("label-target"),
            "rows": say("label-rows"),
            "first": say("model-label", model=first),
            "candidate": say("model-label", model=model),
            "difference": say("label-model-minus-other", model=model, other=first),
        },
    )
    cells = table.select("target", "difference").rows()
    yield rules.audit(split_of(layer), stats.metric_of(layer), model, first, cells)
    yield Method(say("target-audit-method", model=model, first=first))
