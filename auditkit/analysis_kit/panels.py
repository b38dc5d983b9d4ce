"""Frames for tables, and the source data of figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from auditkit import rounding
from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Panel
from auditkit.contracts.interval import Interval
from auditkit.contracts.text import say

MANY_TARGETS = 40
"""With more targets than this, figures summarise them instead of naming each."""


def frame(data: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """A frame of columns or of rows, with null for NaN."""
    return pl.DataFrame(data, infer_schema_length=None).fill_nan(None)


def histogram(values: Floats, bins: int = 30, span: Floats | None = None) -> pl.DataFrame:
    """The source data of a histogram panel. Series that share a `span` share their bins."""
    span = values if span is None else span
    edges = np.histogram_bin_edges(rounding.tied(span[np.isfinite(span)], 1), bins)
    # A value on an edge goes to the upper bin, whichever way it was rounded.
    raised = values[np.isfinite(values)] + rounding.NOISE * np.abs(edges).max()
    counts = np.bincount(np.searchsorted(edges[1:-1], raised), minlength=bins)
    return pl.DataFrame({"start": edges[:-1], "end": edges[1:], "count": counts})


def forest(
    rows: Sequence[tuple[str, Interval, str]],
    title: str,
    value_label: str,
    *,
    zero: bool = False,
    chance: float | None = None,
) -> Panel:
    """A forest of (label, interval, series), without the estimates that are undefined.

    A line marks `zero`, for differences, or the `chance` level of a metric, for scores.
    """
    line = 0.0 if zero else chance
    data = frame(
        [{"label": str(name), **at.columns(), "series": str(series)} for name, at, series in rows]
    )
    return Panel(
        "forest",
        data.drop_nulls("estimate"),
        title,
        say("capital", text=value_label),
        marks={} if line is None else {"": line},
        labels=[text for name, _, series in rows for text in (name, series)],
    )
