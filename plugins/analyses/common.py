"""Wording, frames and panels that the analyses share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from auditkit.sdk import Floats, Layer, Panel, StudyView, stats, words

MANY_TARGETS = 40
"""With more targets than this, figures summarise them instead of naming each."""
LEVEL = 0.05


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% limits, if it has any: what a guardrail rule is fed."""

    estimate: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, result: stats.Estimate) -> Self:
        return cls(result.overall, result.low, result.high)

    @property
    def side(self) -> int:
        """+1 if the whole interval is above zero, -1 if below, else 0."""
        if self.low is None or self.high is None:
            return 0
        return int(self.low > 0) - int(self.high < 0)

    @property
    def misses(self) -> bool:
        """True if the estimate lies outside its own limits."""
        if self.low is None or self.high is None:
            return False
        return self.estimate < self.low - 1e-9 or self.estimate > self.high + 1e-9

    def columns(self, name: str = "") -> dict[str, float]:
        """Table cells: `estimate`, `low` and `high`, or `name`, `name_low` and `name_high`."""
        keys = (name, f"{name}_low", f"{name}_high") if name else ("estimate", "low", "high")
        values = (self.estimate, self.low, self.high)
        return {k: math.nan if v is None else v for k, v in zip(keys, values, strict=True)}

    def text(self, *, signed: bool = False) -> str:
        """Such as "0.102 (95% CI 0.064 to 0.136)"."""
        if self.low is None or self.high is None:
            return number(self.estimate, signed=signed)
        places = _places(max(abs(self.estimate), abs(self.low), abs(self.high)))
        low, high = (number(end, places=places) for end in (self.low, self.high))
        return f"{number(self.estimate, signed=signed, places=places)} (95% CI {low} to {high})"


def number(value: float, *, signed: bool = False, places: int | None = None) -> str:
    """Three decimals, or more where fewer would hide a small value's first two digits.

    `places` fixes the decimals, unless that would round the value onto zero.
    """
    if math.isnan(value):
        return "undefined"
    if abs(value) < 1e-12:
        return "0"
    if places is None or round(value, places) == 0:
        places = _places(abs(value))
    return f"{value:{'+' if signed else ''},.{places}f}".replace("-", "−")


def _places(size: float) -> int:
    if not size >= 1e-12:
        return 3
    return 1 if size >= 100 else max(3, 1 - math.floor(math.log10(size)))


def p_text(p: float) -> str:
    """Such as "p = 0.027", rounded as the tables round it."""
    return f"p = {words.p_value(p)}".replace("= <", "< ")


def frame(data: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """A frame of columns or of rows, with null for NaN."""
    return pl.DataFrame(data, infer_schema_length=None).fill_nan(None)


def layer_name(layer: Layer) -> str:
    """What follows "in": "the holdout", "development (nested)" or a cohort's name."""
    if layer.role == "development":
        return f"development ({layer.split})"
    return "the holdout" if layer.role == "holdout" else layer.cohort


def metric_name(layer: Layer, metric: str | None = None) -> str:
    """Such as "macro Spearman correlation" or "pooled RMSE"; the primary metric by default."""
    title = stats.METRICS[metric or layer.metric].title
    return title if len(layer.targets) == 1 else f"{'pooled' if layer.pooled else 'macro'} {title}"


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


def size_note(layer: Layer) -> str:
    """Such as "n = 148 samples from 144 groups"."""
    samples, groups = (layer.samples[column].n_unique() for column in ("sample", "group"))
    return f"n = {words.size(samples, groups)}"


def bootstrap_note(layer: Layer) -> str:
    """The kind of interval and the resampling unit, for a caption."""
    if layer.repeated:
        return "values are means over seeded repeats, which give no interval"
    return f"95% percentile intervals from {resamples_note(layer)}"


def resamples_note(layer: Layer) -> str:
    """Such as "2,000 bootstrap resamples of whole groups"."""
    within = " within strata" if layer.resampling.bootstrap == "within-strata" else ""
    return f"{layer.resampling.resamples:,} bootstrap resamples of whole groups{within}"


def sides(layer: Layer) -> str:
    return "two-sided" if layer.resampling.alternative == "two-sided" else "one-sided"


def favourable_sign(layer: Layer) -> str:
    """The sign of a difference in the primary metric that favours its first term."""
    return "Positive" if stats.METRICS[layer.metric].better > 0 else "Negative"


def caption(layer: Layer) -> str:
    """A sentence that gives n, the resampling unit and the interval."""
    return f"{size_note(layer)}; {bootstrap_note(layer)}."


def pooling_note(layer: Layer) -> str:
    """A warning, with a leading space, for correlations of predictions pooled over folds."""
    if not layer.folds or layer.repeated:
        return ""
    return (
        " Pooling folds lowers correlations, because a fold's training mean falls as its own "
        "outcomes rise; a prediction that is constant within each fold scores 0."
    )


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
    data = frame([{"label": name, **at.columns(), "series": series} for name, at, series in rows])
    return Panel(
        "forest",
        data.drop_nulls("estimate"),
        title,
        words.capital(value_label),
        marks={"": 0.0} if zero else {},
    )
