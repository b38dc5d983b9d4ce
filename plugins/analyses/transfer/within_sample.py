"""Ranking the targets within each sample: another task than ranking samples for a target."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt

from auditkit.sdk import (
    MEAN,
    Finding,
    Floats,
    Guardrail,
    Interval,
    Layer,
    Method,
    StudyView,
    Table,
    Text,
    bootstrap_note,
    frame,
    layer_name,
    rounding,
    say,
    size_note,
    stats,
)

from ..ranks import row_agreement, sensitive_end, sensitive_first
from .scenarios import AS_PLANNED, donor_scenarios
from .scope import HeldOutAnalysis, lineage_models

ENDPOINTS = ("spearman", "overlap")
VERDICTS = {1: "gain", 0: "no-gain", -1: "loss"}


class WithinSample(HeldOutAnalysis):
    """Rank correlation and top-set overlap across the targets of each sample."""

    top: PositiveInt = 3
    """How many of the most sensitive targets make a sample's short list."""
    min_targets: int = Field(5, ge=3)
    """A sample with fewer measured targets, or with no more than `top`, is left out."""
    resamples: int = Field(10_000, ge=100)
    """The number of paired bootstrap resamples, where the cohort asks for percentiles."""
    max_omissions: NonNegativeInt = 4
    """If no more samples than this share a donor, each of them is left out in turn."""
    max_targets: PositiveInt = 500
    """With more targets than this, no other treatment of donors is tried."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = stats.main_model(layer, study)
        comparators = [name for name in (MEAN, *lineage_models(layer, study)) if name != model]
        models = [model, *(name for name in comparators if name in layer.predicted)]
        scenarios = donor_scenarios(layer, self.max_omissions)
        varied = layer.role != "holdout" and len(layer.targets) <= self.max_targets
        rows = [
            {"scenario": scenario} | row
            for scenario, part in islice(scenarios, None if varied else 1)
            for row in self._summaries(part, models, study)
        ]
        if not rows or rows[0]["scenario"] != AS_PLANNED:
            return
        results = frame(rows)
        planned = results.filter(scenario=AS_PLANNED)
        note = say(
            "within-sample-size",
            size=size_note(layer),
            scored=rows[0]["samples"],
            fewest=self._fewest,
            intervals=bootstrap_note(self._resampled(layer)),
        )
        yield Method(say("within-sample-method", top=self.top, **sensitive_end(study)))
        yield Table("within_sample_all", results, say("within-sample-all-title"), note, "data")
        yield self._main_table(layer, planned, model, note)
        if len(models) == 1:
            return
        if results.height > planned.height:
            yield Method(say("within-sample-donors-method"))
            yield self._donor_table(results, planned, model, note)

        summaries = {(layer.resampling.intervals, ""): planned}

        def compared(endpoint: str, comparator: str, part: Layer) -> stats.Comparison:
            guessing = "" if part.observed is layer.observed else comparator
            if (kind := (part.resampling.intervals, guessing)) not in summaries:
                summaries[kind] = frame(list(self._summaries(part, models, study)))
            gain, score = Interval(np.nan), None
            if len(summaries[kind]):
                own = summaries[kind].filter(endpoint=endpoint, model=comparator)
                gain = Interval(*own.select("gain", "gain_low", "gain_high").row(0))
            if (gain.low or 0) > 0:
                # Noise gains wherever the comparator's order happens to be wrong in this cohort.
                score = Interval.of(stats.estimate(part, model, "spearman"))
            return stats.Comparison(stats.metric_of(layer, "spearman"), gain, score)

        for endpoint in ENDPOINTS:
            each = {
                name: stats.judge(partial(compared, endpoint, name), layer, versus=name)
                for name in models[1:]
            }
            if weakest := _hardest_to_beat(each):
                hollow = each[weakest].verdict == "artefact" and not each[weakest].doubt
                verdict = "hollow" if hollow else VERDICTS[each[weakest].side]
                yield Guardrail.from_rule(
                    f"within-sample-{endpoint}-{verdict}",
                    where=layer_name(layer),
                    models=[model, weakest],
                    model=model,
                    top=self.top,
                    comparator=weakest,
                    gain=each[weakest].gain,
                    **(sensitive_end(study) if endpoint == "overlap" else {}),
                ).resting_on(each[weakest].gain.p)

    @property
    def _fewest(self) -> int:
        return max(self.min_targets, self.top + 1)

    def _resampled(self, layer: Layer) -> Layer:
        return replace(layer, resampling=replace(layer.resampling, resamples=self.resamples))

    def _summaries(
        self, layer: Layer, models: list[str], study: StudyView
    ) -> Iterator[dict[str, Any]]:
        observed = stats.outcomes(layer)
        cells = np.isfinite(sum((layer.predicted[name] for name in models), observed))
        kept = cells.sum(axis=1) >= self._fewest
        if kept.sum() < max(layer.min_outcomes, 2):
            return
        layer, cells = stats.subset(layer, kept), cells[kept]
        observed = sensitive_first(np.where(cells, observed[kept], np.nan), study)
        scores: Floats = np.array(
            [
                row_agreement(
                    observed,
                    sensitive_first(np.where(cells, layer.predicted[name], np.nan), study),
                    list(layer.targets),
                    self.top,
                )
                for name in models
            ]
        )

        def means_and_gains(weights: Any) -> Floats:
            means = scores @ weights.T / weights.sum(axis=1)
            return np.array([means, means[0] - means])

        plain = means_and_gains(np.ones((1, len(observed))))[..., 0]
        found = stats.resampled(self._resampled(layer), means_and_gains)
        limits = found.limits() if found else np.full((2, *plain.shape), np.nan)
        (means, low, high), gains = np.stack([plain, *limits], axis=1)
        gains = rounding.gap(gains, 0, 1)
        gains[:, 0] = np.nan
        for at in np.ndindex(means.shape):
            yield {
                "samples": len(observed),
                "model": models[at[0]],
                "endpoint": ENDPOINTS[at[1]],
                "estimate": means[at],
                "low": low[at],
                "high": high[at],
            } | dict(zip(("gain", "gain_low", "gain_high"), gains[:, *at], strict=True))

    def _main_table(self, layer: Layer, planned: pl.DataFrame, model: str, note: str) -> Table:
        return Table(
            "within_sample",
            _side_by_side(planned, planned, "model"),
            say("within-sample-title", where=layer_name(layer)),
            say("within-sample-note", note=note, model=model),
            place="supplement" if layer.role == "holdout" else "results",
            headings=self._headings(say("label-gain")),
        )

    def _donor_table(
        self, results: pl.DataFrame, planned: pl.DataFrame, model: str, note: str
    ) -> Table:
        hardest = rounding.sorted_by(planned.filter(endpoint="spearman"), "gain")["model"][0]
        return Table(
            "within_sample_donors",
            _side_by_side(results.filter(model=model), results.filter(model=hardest), "scenario"),
            say("within-sample-donors-title", model=model),
            say("within-sample-donors-note", note=note, hardest=hardest),
            headings=self._headings(say("label-gain-over", hardest=hardest)),
        )

    def _headings(self, gain: Text) -> dict[str, str]:
        return {
            "spearman": say("label-mean-spearman"),
            "spearman_gain": gain,
            "overlap": say("label-top-overlap", top=self.top),
            "overlap_gain": gain,
        }


def _hardest_to_beat(compared: dict[str, stats.Comparison]) -> str | None:
    """Of the comparators with the least favourable verdict, the one with the lowest limit."""
    lows = {name: one.gain.low for name, one in compared.items() if one.gain.low is not None}
    side = min((compared[name].side for name in lows), default=0)
    names = [name for name in lows if compared[name].side == side]
    return rounding.largest(names, lambda name: -lows[name]) if names else None


def _side_by_side(levels: pl.DataFrame, gains: pl.DataFrame, key: str) -> pl.DataFrame:
    """One row for each `key`, with each endpoint's level and gain."""
    parts = [levels.filter(endpoint=ENDPOINTS[0]).select(key)]
    for name in ENDPOINTS:
        renamed = {name: "estimate", f"{name}_low": "low", f"{name}_high": "high"}
        parts.append(levels.filter(endpoint=name).select(**renamed))
        parts.append(gains.filter(endpoint=name).select(pl.col("^gain.*$").name.prefix(f"{name}_")))
    return pl.concat(parts, how="horizontal")
