"""The feature blocks themselves: which rows have them, and how alike they are."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import polars as pl

from auditkit.sdk import (
    Analysis,
    Bools,
    Figure,
    Finding,
    Floats,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    frame,
    measured_blocks,
    rounding,
    say,
    size_note,
    stats,
)

from . import rules
from .design import benchmark_layers, datasets

EVERY_BLOCK, EVERY_DATASET = "All blocks", "All datasets"
MIN_SAMPLES = 10


def row_means(layer: Layer, study: StudyView) -> dict[str, Floats]:
    """For each block that a candidate uses, each row's mean value; NaN if it lacks the block."""
    names = measured_blocks(block for blocks in study.candidates.values() for block in blocks)
    means = {}
    for name in names:
        values = study.features(layer, name).values
        # A block that was centred within each sample has means that are rounding error.
        size = np.fmax.reduce(np.abs(values), axis=None, initial=0.0)
        means[name] = rounding.tied(stats.defined_mean(values.T), 100 * size)
    return means


class Availability(Analysis):
    """The share of outcome rows that have each block, before any imputation."""

    by_default = True
    reads_inputs = True

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        for layer in benchmark_layers(study)[:1]:
            has = {name: ~np.isnan(means) for name, means in row_means(layer, study).items()}
            if has:
                yield from _availability(layer, has)


def _availability(layer: Layer, has: dict[str, Bools]) -> Iterator[Finding]:
    weights = np.isfinite(stats.outcomes(layer)).sum(axis=1)
    each = datasets(layer)
    parts = each | ({EVERY_DATASET: weights > 0} if len(each) > 1 else {})
    has = has | {EVERY_BLOCK: np.logical_and.reduce(list(has.values()))}
    table = frame(
        [
            {
                "dataset": dataset,
                "block": block,
                "rows": int(weights[rows].sum()),
                "available": int(weights[rows & available].sum()),
                "missing": int(weights[rows & ~available].sum()),
            }
            for dataset, rows in parts.items()
            for block, available in has.items()
        ]
    ).with_columns(share=pl.col("available") / pl.col("rows"))
    note = say("availability-note", size=size_note(layer))
    yield Table(
        "availability",
        table,
        say("availability-title"),
        note,
        headings={
            "dataset": say("label-dataset"),
            "block": say("label-block"),
            "rows": say("label-rows"),
            "available": say("label-available"),
            "missing": say("label-missing"),
            "share": say("label-share-available"),
        },
        cohorts=rules.DEVELOPMENT,
    )
    bars = table.filter(pl.col("dataset").is_in(list(each))).select(
        label="dataset", value="share", series="block"
    )
    yield Figure(
        "availability",
        [
            Panel(
                "bars",
                bars,
                say("label-rows-with-each-block"),
                say("label-share-rows"),
                say("label-dataset"),
            )
        ],
        say("availability-title"),
        say("availability-caption", note=note),
        cohorts=rules.DEVELOPMENT,
    )
    yield rules.availability(dict(bars.filter(series=EVERY_BLOCK).select("label", "value").rows()))
    yield Method(say("availability-method"))


class BlockCorrelations(Analysis):
    """Correlations between the samples' mean values in each pair of blocks."""

    by_default = True
    reads_inputs = True

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        for layer in benchmark_layers(study)[:1]:
            yield from _correlations(layer, row_means(layer, study))


def _correlations(layer: Layer, means: dict[str, Floats]) -> Iterator[Finding]:
    found = []
    for dataset, rows in datasets(layer).items():
        for first, second in combinations(means, 2):
            both = rows & ~np.isnan(means[first] + means[second])
            x, y = means[first][both], means[second][both]
            if both.sum() >= MIN_SAMPLES and np.ptp(x) and np.ptp(y):
                found.append(
                    {"dataset": dataset, "blocks": f"{first} and {second}", "samples": len(x)}
                    | {name: stats.score(name, x, y)[0] for name in ("pearson", "spearman")}
                )
    if not found:
        return
    table = frame(found)
    note = say("block-correlations-note", size=size_note(layer))
    title = say("block-correlations-title")
    yield Table(
        "block_correlations",
        table,
        title,
        note,
        headings={
            "dataset": say("label-dataset"),
            "blocks": say("label-blocks"),
            "samples": say("label-samples"),
            "pearson": say("label-pearson"),
            "spearman": say("label-spearman"),
        },
        cohorts=rules.DEVELOPMENT,
    )
    bars = table.select(label="blocks", value="pearson", series="dataset")
    yield Figure(
        "block_correlations",
        [
            Panel(
                "bars",
                bars,
                say("label-sample-means"),
                say("label-pearson-correlation"),
                marks={"": 0.0},
            )
        ],
        title,
        note,
        cohorts=rules.DEVELOPMENT,
    )
    yield rules.block_correlations(table["pearson"].to_list())
    yield Method(say("block-correlations-method"))
