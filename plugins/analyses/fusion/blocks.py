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
    measured_blocks,
    stats,
)

from ..common import frame, size_note
from . import rules
from .design import benchmark_layers, datasets

EVERY_BLOCK, EVERY_DATASET = "All blocks", "All datasets"
MIN_SAMPLES = 10


def row_means(layer: Layer, study: StudyView) -> dict[str, Floats]:
    """For each block that a candidate uses, each row's mean value; NaN if it lacks the block."""
    names = measured_blocks(block for blocks in study.candidates.values() for block in blocks)
    return {name: stats.defined_mean(study.features(layer, name).values.T) for name in names}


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
    note = (
        f"{size_note(layer)}. A row is one measured outcome; it has a block if its sample has any "
        "value in it. Samples that the protocol excluded are not counted."
    )
    yield Table(
        "availability",
        table,
        "Availability of the feature blocks",
        note,
        headings={
            "dataset": "Dataset",
            "block": "Block",
            "rows": "Rows",
            "available": "Available",
            "missing": "Missing",
            "share": "Share available",
        },
        cohorts=rules.DEVELOPMENT,
    )
    bars = table.filter(pl.col("dataset").is_in(list(each))).select(
        label="dataset", value="share", series="block"
    )
    yield Figure(
        "availability",
        [Panel("bars", bars, "Rows with each block", "Share of rows", "Dataset")],
        "Availability of the feature blocks",
        f"{note} These are counts, with no interval.",
        cohorts=rules.DEVELOPMENT,
    )
    yield rules.availability(dict(bars.filter(series=EVERY_BLOCK).select("label", "value").rows()))
    yield Method(
        "Availability was the share of the included samples' outcome rows that had each block, "
        "before screening and imputation."
    )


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
            # A block that was centred within each sample has means that are rounding error.
            if both.sum() >= MIN_SAMPLES and min(np.ptp(x), np.ptp(y)) > 1e-9:
                found.append(
                    {"dataset": dataset, "blocks": f"{first} and {second}", "samples": len(x)}
                    | {name: stats.score(name, x, y)[0] for name in ("pearson", "spearman")}
                )
    if not found:
        return
    table = frame(found)
    note = (
        "Each sample is summarised by its mean over a block's features, so agreement between "
        f"single features is not measured. {size_note(layer)}; descriptive, with no interval."
    )
    title = "Correlations between the feature blocks"
    yield Table(
        "block_correlations",
        table,
        title,
        note,
        headings={name: name.capitalize() for name in table.columns},
        cohorts=rules.DEVELOPMENT,
    )
    bars = table.select(label="blocks", value="pearson", series="dataset")
    yield Figure(
        "block_correlations",
        [Panel("bars", bars, "Sample means", "Pearson correlation", marks={"": 0.0})],
        title,
        note,
        cohorts=rules.DEVELOPMENT,
    )
    yield rules.block_correlations(table["pearson"].to_list())
    yield Method(
        "Redundancy between blocks was described by the correlation of the samples' mean values "
        "in each pair of blocks, within each dataset."
    )
