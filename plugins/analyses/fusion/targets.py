"""What a pooled score hides: the same comparison within each target."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.sdk import Analysis, Finding, Guardrail, Layer, Method, StudyView, Table, stats, words

from ..common import MANY_TARGETS, frame, layer_name, number, pooling_note, present, size_note
from . import rules
from .design import applies, benchmark_layers, datasets, fullest, split_of


class TargetAudit(Analysis):
    """Per-target metrics beside the pooled ones, and each target's difference in each fold."""

    by_default = True

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if layer.pooled:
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
                "Declared targets and their measured rows",
                f"{size_note(layer)}; {table['rows'].sum():,} rows in all.",
                place="data" if len(table) > MANY_TARGETS else "supplement",
                headings={"dataset": "Dataset", "target": "Target", "rows": "Rows"},
                cohorts=rules.DEVELOPMENT,
            )


def _beside_pooled(layer: Layer, study: StudyView) -> Iterator[Finding]:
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
    titles = {metric: stats.METRICS[metric].title for metric in metrics}
    yield Table(
        "pooled_and_per_target",
        frame([{"model": model, **cells} for model, cells in rows.items()]),
        "Pooled metrics beside their means over targets",
        f"{size_note(layer)}. Pooled metrics mix differences between targets with differences "
        "between samples; per-target ones compare samples only."
        + (" Values are averaged over the seeded repeats." if layer.repeated else "")
        + pooling_note(layer),
        place="results",
        headings={"model": "Model", "fold_spearman": "Mean per-fold Spearman correlation"}
        | {f"pooled_{metric}": f"Pooled {title}" for metric, title in titles.items()}
        | {f"target_{metric}": f"Mean per-target {title}" for metric, title in titles.items()},
    )
    model = stats.main_model(layer, study)
    pooled = rows[model].get("fold_spearman", rows[model]["pooled_spearman"])
    within = rows[model]["target_spearman"]
    if len(layer.targets) > 1 and not np.isnan([pooled, within]).any():
        yield Guardrail.from_rule(
            "pooled-and-per-target",
            where=layer_name(layer),
            model=model,
            rows="a fold's rows, on average," if layer.folds else "all rows",
            pooled=number(pooled),
            within=number(within),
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
    title = words.capital(stats.METRICS[layer.metric].title)
    yield Table(
        "target_audit",
        table,
        f"{title} by fold and target, for {first} and {model}",
        "Descriptive: there are no intervals, and a target may recur in several folds.",
        place="data" if len(table) > MANY_TARGETS else "supplement",
        headings={
            "fold": "Seed" if layer.repeated else "Fold",
            "target": "Target",
            "rows": "Rows",
            "first": first,
            "candidate": model,
            "difference": f"{model} minus {first}",
        },
    )
    cells = table.select("target", "difference").rows()
    yield rules.audit(split_of(layer), layer.metric, model, first, cells)
    yield Method(f"A descriptive audit compared {model} with {first} for each target in each fold.")
