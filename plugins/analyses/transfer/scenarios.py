"""Versions of a cohort that treat its repeated and unknown donors in other ways."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from auditkit.sdk import Bools, Layer, stats

AS_PLANNED, FIRST_PER_DONOR, DONOR_MEANS = "As planned", "First sample per donor", "Donor means"
KNOWN_ONLY = "Known donors only"


def repeated_rows(layer: Layer) -> Bools:
    """A mask of the samples that share their donor with another sample."""
    return layer.samples["group"].is_duplicated().to_numpy()


def one_row_per_donor(layer: Layer) -> dict[str, Layer]:
    """The layer reduced to each donor's first sample by id, and to donor means.

    The result is empty if no donor is repeated.
    """
    if not repeated_rows(layer).any():
        return {}
    first = layer.samples.select(pl.col("sample").rank("ordinal").over("group") == 1).to_series()
    return {
        FIRST_PER_DONOR: stats.subset(layer, first.to_numpy()),
        DONOR_MEANS: stats.group_means(layer),
    }


def donor_scenarios(layer: Layer, max_omissions: int) -> Iterator[tuple[str, Layer]]:
    """The layer as planned, then each treatment of its donors that differs from that."""
    yield AS_PLANNED, layer
    yield from one_row_per_donor(layer).items()
    repeated = np.flatnonzero(repeated_rows(layer))
    if len(repeated):
        yield "Donors ignored", _ungrouped(layer)
    if len(repeated) <= max_omissions:
        for row in repeated:
            others = np.arange(len(layer.samples)) != row
            yield f"Without {layer.samples['sample'][int(row)]}", stats.subset(layer, others)
    known = layer.samples["group_known"].to_numpy()
    if layer.min_outcomes <= known.sum() < len(known):
        documented = stats.subset(layer, known)
        yield KNOWN_ONLY, documented
        if repeated_rows(documented).any():
            yield f"{KNOWN_ONLY}, donor means", stats.group_means(documented)
            yield f"{KNOWN_ONLY}, donors ignored", _ungrouped(documented)


def _ungrouped(layer: Layer) -> Layer:
    return replace(layer, samples=layer.samples.with_columns(group=pl.col("sample")))
