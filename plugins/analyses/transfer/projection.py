"""What the frozen model says of a cohort that has no outcomes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from auditkit.sdk import (
    Figure,
    Finding,
    Guardrail,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    derive_seed,
    rounding,
    stats,
    words,
)

from ..common import MANY_TARGETS, frame
from ..ranks import lowest
from .cases import ALL_CASES, ByCondition, Cases, complete_targets
from .contrasts import mann_whitney, median_difference


class Projection(ByCondition):
    """Case-level projections, their contrast between conditions, and their target hierarchy."""

    roles = frozenset({"projection"})

    resamples: int = Field(5000, ge=100)
    """The number of resamples of cases within each condition."""
    fdr: float = Field(0.05, gt=0, lt=1)
    """The false discovery rate for the contrasts."""
    top: PositiveInt = 3
    """How many of the lowest targets make a case's short list."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        yield Guardrail.from_rule(
            "projection", where=layer.cohort, samples=words.count(len(layer.samples), "sample")
        )
        predicted = layer.predicted[stats.main_model(layer, study)]
        if not (columns := complete_targets(predicted)):
            return
        cases = self.cases(layer, predicted[:, columns])
        targets, focus = [layer.targets[column] for column in columns], cases.values[cases.focus]
        results = frame(
            {
                "target": targets,
                "median": np.median(focus, axis=0),
                "in_top": lowest(focus, targets, self.top).sum(axis=0),
            }
            | self._contrast(cases, layer)
        )
        results = rounding.sorted_by(results, "median", "target")
        note = f"Model outputs, not measurements: {_sizes(layer, cases)}."
        yield Method("In a projection cohort, samples were averaged within donor and condition.")
        if cases.control:
            note += (
                f" Differences are {cases.focus} minus {cases.control} medians, with 95% "
                f"percentile intervals from {self.resamples:,} resamples of cases within each "
                "condition; q is from two-sided Mann–Whitney tests."
            )
            yield from self._contrast_findings(layer, cases, results)
        yield self._figure(layer, study, cases, results, note)
        yield Table(
            "projection",
            results,
            f"Projected {words.spaced(study.measure)} in {layer.cohort}",
            note + f" Cliff's δ is positive where {cases.focus} is lower." * bool(cases.control),
            headings={
                "median": "Median" if cases.focus == ALL_CASES else f"{cases.focus} median",
                "in_top": f"{cases.focus} cases with it among the lowest {self.top}",
                "control_median": f"{cases.control} median",
                "estimate": "Difference",
                "cliffs_delta": "Cliff's δ",
            },
        )

    def _contrast(self, cases: Cases, layer: Layer) -> dict[str, np.ndarray]:
        if cases.control is None:
            return {}
        focus, control = cases.values[cases.focus], cases.values[cases.control]
        seed = derive_seed(layer.resampling.seed, "cases")
        estimate, low, high = median_difference(focus, control, self.resamples, seed)
        p, delta = mann_whitney(focus, control)
        return {
            "control_median": np.median(control, axis=0),
            "estimate": estimate,
            "low": low,
            "high": high,
            "cliffs_delta": delta,
            "p": p,
            "q": stats.benjamini_hochberg(p),
        }

    def _contrast_findings(
        self, layer: Layer, cases: Cases, results: pl.DataFrame
    ) -> Iterator[Finding]:
        yield Method(
            f"The projections of {cases.focus} and {cases.control} cases were compared by the "
            f"difference of medians, with {self.resamples:,} resamples of cases within each "
            "condition, by Cliff's δ, and by two-sided Mann–Whitney tests adjusted by the "
            "Benjamini–Hochberg procedure."
        )
        differing = int((results["q"] < self.fdr).sum())
        values: dict[str, Any] = {
            "where": layer.cohort,
            "case": cases.focus,
            "control": cases.control,
        }
        yield Guardrail.from_rule(
            "projections-differ" if differing else "projections-do-not-differ",
            count=differing,
            total=words.count(results.height, "target"),
            fdr=self.fdr,
            **values,
        )
        if cases.shared_donors:
            donors = words.count(cases.shared_donors, "donor")
            yield Guardrail.from_rule("projection-paired", donors=donors, **values)

    def _figure(
        self, layer: Layer, study: StudyView, cases: Cases, results: pl.DataFrame, note: str
    ) -> Figure:
        shown, label = results.head(MANY_TARGETS), f"projected {words.spaced(study.measure)}"
        title = "All cases" if cases.focus == ALL_CASES else f"{cases.focus} cases"
        bars = shown.select(label="target", value="median")
        panels = [Panel("bars", bars, title, f"Median {label}")]
        if cases.control:
            passed, failed = (pl.lit(f"q {sign} {self.fdr:g}") for sign in "<≥")
            series = pl.when(pl.col("q") < self.fdr).then(passed).otherwise(failed)
            data = shown.select("estimate", "low", "high", label="target", series=series)
            title = f"{cases.focus} minus {cases.control}"
            panels.append(Panel("forest", data, title, "Difference of medians", marks={"": 0.0}))
        if results.height > MANY_TARGETS:
            note += f" The {MANY_TARGETS} lowest of {results.height:,} targets are drawn."
        return Figure("projection", panels, f"Projections in {layer.cohort}", note)


def _sizes(layer: Layer, cases: Cases) -> str:
    parts = [
        words.count(len(values), "case" if name == ALL_CASES else f"{name} case")
        for name, values in cases.values.items()
    ]
    return f"n = {words.count(len(layer.samples), 'sample')}, averaged into {', '.join(parts)}"
