"""How much of a cohort's rank signal is owed to its lineages."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from auditkit.sdk import (
    Figure,
    Finding,
    Guardrail,
    Interval,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    bootstrap_note,
    frame,
    layer_name,
    rounding,
    say,
    size_note,
    stats,
)

from ..ranks import codes, paired, partial_spearman, signed_rank_p
from .scenarios import one_row_per_donor
from .scope import HeldOutAnalysis, Sensitivity, lineage_models

FEWEST_DESCRIBED = 3
MOST_DRAWN = 15
UNKNOWN = "(no lineage)"


class LineageSensitivity(Sensitivity):
    """Partial Spearman correlations, lineage subgroups, and leaving one lineage out."""

    needs = frozenset({"outcomes", "per-target", "strata"})

    min_samples: int = Field(7, ge=FEWEST_DESCRIBED)
    """A lineage with fewer samples is only described."""
    interval_donors: int = Field(stats.MIN_GROUPS, ge=2)
    """A lineage with fewer donors gets no interval."""
    retained: float = Field(0.5, ge=0, le=1)
    """The signal counts as mostly lineage if adjustment leaves less than this share of it."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model, strata = stats.main_model(layer, study), codes(layer.samples["stratum"])
        primary = stats.estimate(layer, model, "spearman")
        # One lineage leaves nothing to adjust for; one sample in each leaves nothing to rank.
        if np.isnan(primary.overall) or not 1 < strata.max() + 1 < len(strata):
            return
        partial = partial_spearman(*paired(layer, model), strata)
        adjusted = float(stats.defined_mean(partial))
        lineages = self._lineages(layer, model)
        yield Method(
            say(
                "lineage-sensitivity-method",
                min_samples=self.min_samples,
                fewest_described=FEWEST_DESCRIBED,
            )
        )
        yield Table(
            "lineage_adjusted",
            frame(
                {
                    "target": [None, *layer.targets],
                    "spearman": np.r_[primary.overall, primary.targets],
                    "partial": np.r_[adjusted, partial],
                }
            ),
            say("lineage-adjusted-title"),
            say("lineage-adjusted-note", size=size_note(layer)),
            place="data",
        )
        yield Table(
            "lineage_subgroups",
            lineages,
            say("lineage-subgroups-title", model=model),
            say(
                "lineage-subgroups-note",
                size=size_note(layer),
                interval_donors=self.interval_donors,
                intervals=bootstrap_note(layer),
                max_targets=self.max_targets,
                min_samples=self.min_samples,
            ),
            headings={
                "descriptive": say("lineage-subgroups-descriptive", min_samples=self.min_samples),
                "estimate": say("label-within-lineage"),
                "left_out": say("label-without-lineage"),
            },
        )
        yield self._figure(layer, study, adjusted, lineages)
        yield from self._guardrails(layer, model, adjusted, lineages)

    def _lineages(self, layer: Layer, model: str) -> pl.DataFrame:
        names = layer.samples["stratum"].fill_null("").replace("", UNKNOWN)
        scored = stats.only_cells(layer, stats.evaluable(layer, model))
        rows: list[dict[str, Any]] = []
        for name in names.unique():
            inside = (names == name).to_numpy()
            full = bool(inside.sum() >= self.min_samples)
            fewest = min(layer.min_outcomes, self.min_samples) if full else FEWEST_DESCRIBED
            part = replace(stats.subset(scored, inside), min_outcomes=fewest)
            rest = replace(stats.subset(scored, ~inside), min_outcomes=FEWEST_DESCRIBED)
            donors = part.samples["group"].n_unique()
            intervals = donors >= self.interval_donors and len(layer.targets) <= self.max_targets
            within = stats.estimate(part, model, "spearman", intervals=intervals)
            rows.append(
                {
                    "lineage": name,
                    "samples": int(inside.sum()),
                    "donors": donors,
                    "descriptive": not full,
                    **Interval.of(within).columns(),
                    "left_out": stats.estimate(rest, model, "spearman", intervals=False).overall,
                }
            )
        return frame(rows).sort("samples", "lineage", descending=[True, False])

    def _figure(
        self, layer: Layer, study: StudyView, adjusted: float, lineages: pl.DataFrame
    ) -> Figure:
        model, small = stats.main_model(layer, study), len(layer.targets) <= self.max_targets

        def score(part: Layer, name: str, intervals: bool) -> Interval:
            return Interval.of(stats.estimate(part, name, "spearman", intervals=intervals))

        cohort: list[tuple[str, Interval]] = [
            (say("robustness-all", model=model), score(layer, model, True)),
            *((name, score(part, model, small)) for name, part in one_row_per_donor(layer).items()),
            (say("robustness-adjusted"), Interval(adjusted)),
            *(
                (say("robustness-reference", model=name), score(layer, name, True))
                for name in lineage_models(layer, study)
            ),
        ]
        whole = frame([{"label": str(label), **found.columns()} for label, found in cohort])
        subgroups = lineages.drop_nulls("estimate").head(MOST_DRAWN)
        subgroups = subgroups.select(
            pl.format("{} (n = {})", "lineage", "samples").alias("label"), "estimate", "low", "high"
        )
        axis, zero = say("label-macro-spearman-correlation"), {"": 0.0}
        labels = [label for label, _ in cohort]
        panels = [
            Panel("forest", whole, say("label-whole-cohort"), axis, marks=zero, labels=labels)
        ]
        if subgroups.height:
            panels.append(
                Panel("forest", subgroups, say("label-within-lineages"), axis, marks=zero)
            )
        return Figure(
            "robustness",
            panels,
            say("robustness-figure-title", where=layer_name(layer)),
            say(
                "robustness-caption",
                size=size_note(layer),
                intervals=bootstrap_note(layer),
                interval_donors=self.interval_donors,
                most_drawn=MOST_DRAWN,
            ),
            place="supplement" if layer.role == "holdout" else "results",
        )

    def _guardrails(
        self, layer: Layer, model: str, adjusted: float, lineages: pl.DataFrame
    ) -> Iterator[Guardrail]:
        name = layer_name(layer)
        # Without a signal, there is nothing that could "remain" within lineages.
        if (signal := stats.compare(layer, model, 0.0, metric="spearman")).side > 0:
            primary = signal.difference.estimate
            holds = rounding.gap(adjusted, self.retained * primary) >= 0
            yield Guardrail.from_rule(
                "signal-within-lineages" if holds else "signal-between-lineages",
                where=name,
                before=primary,
                after=adjusted,
            )
            omissions = rounding.sorted_by(lineages.drop_nulls("left_out"), "left_out", "lineage")
            if omissions.height:
                least, most = omissions["left_out"][0], omissions["left_out"][-1]
                yield Guardrail.from_rule(
                    "no-lineage-decides"
                    if rounding.gap(least, 0, 1) > 0
                    else "one-lineage-decides",
                    where=name,
                    lineage=omissions["lineage"][0],
                    least=least,
                    most=most,
                )
        if small := int((lineages["samples"] < self.min_samples).sum()):
            yield Guardrail.from_rule(
                "small-lineages",
                where=name,
                small=small,
                lineages=lineages.height,
                fewest=self.min_samples,
            )


class LineageGain(HeldOutAnalysis):
    """Counts the targets that gain over each lineage reference, and tests their mean gain."""

    roles = frozenset({"validation", "exploratory"})
    needs = frozenset({"outcomes", "per-target"})

    alpha: float = Field(0.05, gt=0, lt=1)
    """The level of the test."""
    min_targets: int = Field(5, ge=2)
    """With fewer evaluable targets they are not counted."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = stats.main_model(layer, study)
        rows: list[dict[str, Any]] = []
        for reference in lineage_models(layer, study):
            gains = stats.difference(layer, model, reference, "spearman", intervals=False).targets
            gains = gains[np.isfinite(gains)]
            gains = np.sign(gains) * rounding.tied(np.abs(gains), 1)  # the test ranks their sizes
            if len(gains) >= self.min_targets and gains.any():
                rows.append(
                    {
                        "reference": reference,
                        "targets": len(gains),
                        "better": int((gains > 0).sum()),
                        "median_gain": float(np.median(gains)),
                        "p": signed_rank_p(gains),
                        "verdict_p": _mean_gain_p(layer, model, reference),
                    }
                )
        if not rows:
            return
        yield Method(say("lineage-gain-method"))
        yield Table(
            "lineage_gain",
            frame(rows),
            say("lineage-gain-title", model=model),
            say("lineage-gain-note", size=size_note(layer)),
            headings={
                "better": say("label-targets-gain"),
                "p": say("label-wilcoxon-p"),
                "verdict_p": say("label-verdict-p"),
            },
        )
        weakest = rounding.largest(rows, lambda row: row["verdict_p"])
        yield Guardrail.from_rule(
            "targets-gain" if weakest["verdict_p"] < self.alpha else "targets-gain-unclear",
            where=layer_name(layer),
            models=[model, weakest["reference"]],
            model=model,
            **weakest | {"p": weakest["verdict_p"]},
        ).resting_on(weakest["verdict_p"], level=self.alpha)


def _mean_gain_p(layer: Layer, model: str, reference: str) -> float:
    """One-sided. Targets share their samples, so it is the samples that are resampled."""
    compared = stats.compare(layer, model, reference, metric="spearman")
    if np.isnan(compared.p) or compared.verdict == "artefact":
        return 1.0
    return compared.p / 2 if compared.gain.estimate > 0 else 1 - compared.p / 2
