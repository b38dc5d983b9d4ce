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
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    rounding,
    stats,
)

from ..common import (
    Interval,
    bootstrap_note,
    frame,
    layer_name,
    number,
    p_text,
    size_note,
)
from ..ranks import codes, paired, partial_spearman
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
    interval_donors: int = Field(30, ge=2)
    """A lineage with fewer donors gets no interval: its bootstrap would be too narrow."""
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
            "Partial Spearman correlations removed lineage means from the ranks of outcomes and "
            "predictions. The macro Spearman correlation was also estimated without each lineage "
            f"in turn, and within each lineage of at least {self.min_samples} samples; lineages "
            f"below that size were only described, if they had {FEWEST_DESCRIBED} or more."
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
            "Spearman correlation before and after adjustment for lineage",
            f"{size_note(layer)}. The row without a target is the mean over targets.",
            place="data",
        )
        yield Table(
            "lineage_subgroups",
            lineages,
            f"Macro Spearman correlation of {model} within each lineage and without it",
            f"{size_note(layer)}. Lineages of at least {self.interval_donors} donors have "
            f"{bootstrap_note(layer)} (for panels of up to {self.max_targets:,} targets); those "
            f"under {self.min_samples} samples are only described. No allowance is made for "
            "the number of subgroups.",
            headings={
                "descriptive": f"Under {self.min_samples} samples",
                "estimate": "Within the lineage",
                "left_out": "Without the lineage",
            },
        )
        yield self._figure(layer, study, adjusted, lineages)
        yield from self._guardrails(layer, primary.overall, adjusted, lineages)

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

        def row(label: str, part: Layer, name: str, intervals: bool) -> dict[str, Any]:
            found = stats.estimate(part, name, "spearman", intervals=intervals)
            return {"label": label, **Interval.of(found).columns()}

        cohort = [
            row(f"{model}, all samples", layer, model, True),
            *(row(name, part, model, small) for name, part in one_row_per_donor(layer).items()),
            {"label": "Adjusted for lineage", "estimate": adjusted},
            *(
                row(f"Reference: {name}", layer, name, True)
                for name in lineage_models(layer, study)
            ),
        ]
        subgroups = lineages.drop_nulls("estimate").head(MOST_DRAWN)
        subgroups = subgroups.select(
            pl.format("{} (n = {})", "lineage", "samples").alias("label"), "estimate", "low", "high"
        )
        panels = [
            Panel("forest", data, title, "Macro Spearman correlation", marks={"": 0.0})
            for title, data in (("Whole cohort", frame(cohort)), ("Within lineages", subgroups))
            if data.height
        ]
        return Figure(
            "robustness",
            panels,
            f"Robustness of the rank signal in {layer_name(layer)}",
            f"{size_note(layer)}; bars are {bootstrap_note(layer)}. The lineage-adjusted estimate "
            f"and lineages under {self.interval_donors} donors have none. At most the "
            f"{MOST_DRAWN} largest lineages are drawn.",
            place="supplement" if layer.role == "holdout" else "results",
        )

    def _guardrails(
        self, layer: Layer, primary: float, adjusted: float, lineages: pl.DataFrame
    ) -> Iterator[Guardrail]:
        name = layer_name(layer)
        if rounding.gap(primary, 0, 1) > 0:
            holds = rounding.gap(adjusted, self.retained * primary) >= 0
            yield Guardrail.from_rule(
                "signal-within-lineages" if holds else "signal-between-lineages",
                where=name,
                before=number(primary),
                after=number(adjusted),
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
                    least=number(least),
                    most=number(most),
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
    """A one-sided Wilcoxon signed-rank test of the targets' gains over each lineage reference."""

    roles = frozenset({"validation", "exploratory"})
    needs = frozenset({"outcomes", "per-target"})

    alpha: float = Field(0.05, gt=0, lt=1)
    """The level of the test."""
    min_targets: int = Field(5, ge=2)
    """With fewer evaluable targets the test is not run: four can never give p < 0.05."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = stats.main_model(layer, study)
        rows: list[dict[str, Any]] = []
        for reference in lineage_models(layer, study):
            gains = stats.difference(layer, model, reference, "spearman", intervals=False).targets
            gains = gains[np.isfinite(gains)]
            gains = np.sign(gains) * rounding.tied(np.abs(gains), 1)  # the test ranks their sizes
            if len(gains) >= self.min_targets and gains.any():
                from scipy.stats import wilcoxon

                rows.append(
                    {
                        "reference": reference,
                        "targets": len(gains),
                        "better": int((gains > 0).sum()),
                        "median_gain": float(np.median(gains)),
                        "p": float(wilcoxon(gains, alternative="greater").pvalue),
                    }
                )
        if not rows:
            return
        yield Method(
            "In each external cohort, the targets' differences in Spearman correlation from each "
            "lineage reference were tested with a one-sided Wilcoxon signed-rank test."
        )
        yield Table(
            "lineage_gain",
            frame(rows),
            f"Gain of {model} over lineage, target by target",
            f"{size_note(layer)}. One-sided Wilcoxon signed-rank test. It treats targets as "
            "independent, though they share their samples.",
            headings={"better": "Targets with a gain"},
        )
        weakest = rounding.largest(rows, lambda row: row["p"])
        yield Guardrail.from_rule(
            "targets-gain" if weakest["p"] < self.alpha else "targets-gain-unclear",
            where=layer_name(layer),
            model=model,
            **weakest | {"p": p_text(weakest["p"])},
        )
