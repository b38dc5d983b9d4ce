"""Wording, frames and panels that the analyses share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import Floats, Interval, Layer, Panel, StudyView, Text, say, stats, words

MANY_TARGETS = 40
"""With more targets than this, figures summarise them instead of naming each."""
LEVEL = 0.05
number, p_text = words.number, words.p_statement


def frame(data: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """A frame of columns or of rows, with null for NaN."""
    return pl.DataFrame(data, infer_schema_length=None).fill_nan(None)


def layer_name(layer: Layer) -> Text:
    """What follows "in": "the holdout", "development (nested)" or a cohort's name."""
    if layer.role == "development":
        return say("layer-development", split=layer.split)
    if layer.role == "holdout":
        return say("layer-holdout")
    return say("cohort-name", cohort=layer.cohort)


def metric_name(layer: Layer, metric: str | None = None) -> Text:
    """Such as "macro Spearman correlation" or "pooled RMSE"; the primary metric by default."""
    rule = "metric-pooled" if layer.pooled else "metric-macro"
    return say("metric-title" if len(layer.targets) == 1 else rule, metric=metric or layer.metric)


def descriptive(layer: Layer) -> bool:
    """True where resampling samples says nothing of what the split holds out, so that results
    are told fold by fold and support no claim of significance."""
    return layer.repeated or layer.by in ("target", "class", "cohort")


def present(layer: Layer, names: Mapping[str, object]) -> list[str]:
    """Those of `names`, in order, that the layer holds predictions of."""
    return [name for name in names if name in stats.models(layer)]


def development(study: StudyView) -> Layer | None:
    """The first split's layer, on which candidates are selected."""
    return next((layer for layer in study.layers if layer.role == "development"), None)


def selects(layer: Layer, study: StudyView) -> bool:
    """Whether this is the layer on which candidates are selected."""
    first = development(study)
    return first is None or first.split == layer.split


def chosen_by_score(study: StudyView) -> bool:
    """True if out-of-fold predictions chose the targets, which inflates every score of them."""
    panel = study.table("panel")
    return "spearman" in panel.columns and panel["rank"].has_nulls()


def size_note(layer: Layer) -> Text:
    """Such as "n = 148 samples from 144 groups"."""
    samples, groups = (layer.samples[column].n_unique() for column in ("sample", "group"))
    return say("size", samples=samples, groups=groups)


def bootstrap_note(layer: Layer) -> Text:
    """The kind of interval and the resampling unit, for a caption."""
    if layer.repeated:
        return say("intervals-none")
    return say("intervals", resamples=resamples_note(layer))


def resamples_note(layer: Layer) -> Text:
    """Such as "2,000 bootstrap resamples of whole groups"."""
    within = layer.resampling.bootstrap == "within-strata"
    return say("resamples", resamples=layer.resampling.resamples, within_strata=within)


def sides(layer: Layer) -> Text:
    """Whether the layer's permutation tests are "one-sided" or "two-sided"."""
    return say("sides", two_sided=layer.resampling.alternative == "two-sided")


def permutation_p(p: float, permutations: int) -> Text:
    """Such as "p = 0.027", or "p ≤ 0.00050" if no permutation reached the observed value."""
    return say("p-by-permutation", p=p, at_floor=round(p * (permutations + 1)) <= 1)


def favourable_sign(layer: Layer) -> Text:
    """The sign of a difference in the primary metric that favours its first term."""
    return say("favourable-sign", higher_is_better=stats.METRICS[layer.metric].better > 0)


def caption(layer: Layer) -> Text:
    """A sentence that gives n, the resampling unit and the interval."""
    return say("caption", size=size_note(layer), intervals=bootstrap_note(layer))


def pooling_note(layer: Layer) -> Text:
    """A warning, with a leading space, for correlations of predictions pooled over folds."""
    return say("pooling", pooled=bool(layer.folds) and not layer.repeated)


def histogram(values: Floats, bins: int = 30, span: Floats | None = None) -> pl.DataFrame:
    """The source data of a histogram panel. Series that share a `span` share their bins."""
    span = values if span is None else span
    edges = np.histogram_bin_edges(span[np.isfinite(span)].round(12), bins)
    counts, _ = np.histogram(values[np.isfinite(values)].round(12), edges)
    return pl.DataFrame({"start": edges[:-1], "end": edges[1:], "count": counts})


def forest(
    rows: Sequence[tuple[str, Interval, str]], title: str, value_label: str, *, zero: bool
) -> Panel:
    """A forest of (label, interval, series), without the estimates that are undefined."""
    data = frame(
        [{"label": str(name), **at.columns(), "series": str(series)} for name, at, series in rows]
    )
    return Panel(
        "forest",
        data.drop_nulls("estimate"),
        title,
        say("capital", text=value_label),
        marks={"": 0.0} if zero else {},
        labels=[text for name, _, series in rows for text in (name, series)],
    )
