"""What the frozen model says of a cohort in which no outcome is scored."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from auditkit.sdk import (
    MANY_TARGETS,
    Figure,
    Finding,
    Guardrail,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    Text,
    derive_seed,
    frame,
    rounding,
    say,
    sentences,
    stats,
)

from ..ranks import lowest, sensitive_end, sensitive_first
from .cases import ALL_CASES, ByCondition, Cases, complete_targets
from .contrasts import mann_whitney, median_difference

_FEWEST_FOR_LIMITS = 5
"""With fewer cases of a condition, the percentiles of a median cover less than 90%."""


class Projection(ByCondition):
    """Case-level projections, their contrast between conditions, and their target hierarchy."""

    roles = frozenset({"projection"})

    resamples: int = Field(5000, ge=100)
    """The number of resamples of cases within each condition."""
    fdr: float = Field(0.05, gt=0, lt=1)
    """The false discovery rate for the contrasts."""
    top: PositiveInt = 3
    """How many of the most sensitive targets make a case's short list."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        yield Guardrail.from_rule("projection", cohort=layer.cohort, samples=len(layer.samples))
        predicted = layer.predicted[stats.main_model(layer, study)]
        if not (columns := complete_targets(predicted)):
            return
        cases = self.cases(layer, predicted[:, columns])
        targets, focus = [layer.targets[column] for column in columns], cases.values[cases.focus]
        results = frame(
            {
                "target": targets,
                "median": np.median(focus, axis=0),
                "in_top": lowest(sensitive_first(focus, study), targets, self.top).sum(axis=0),
            }
            | self._contrast(cases, layer)
        )
        results = rounding.sorted_by(
            results, "median", "target", descending=[study.higher_is_sensitive, False]
        )
        note = _sizes(layer, cases)
        yield Method(say("projection-method"))
        if cases.control:
            contrast = say(
                "projection-contrast",
                case=cases.focus,
                control=cases.control,
                resamples=self.resamples,
            )
            note = sentences(note, contrast)
            yield from self._contrast_findings(layer, cases, results)
        yield self._figure(layer, study, cases, results, note)
        condition = _condition(cases.focus)
        yield Table(
            "projection",
            results,
            say("projection-title", measure=study.measure, cohort=layer.cohort),
            say("projection-note", note=note, case=cases.focus, control=cases.control),
            headings={
                "median": say("label-median", condition=condition),
                "in_top": say(
                    "projection-in-top", condition=condition, top=self.top, **sensitive_end(study)
                ),
                "control_median": say("label-median", condition=cases.control),
                "estimate": say("label-difference"),
                "cliffs_delta": say("label-cliffs-delta"),
            },
        )

    def _contrast(self, cases: Cases, layer: Layer) -> dict[str, np.ndarray]:
        if cases.control is None:
            return {}
        focus, control = cases.values[cases.focus], cases.values[cases.control]
        seed = derive_seed(layer.resampling.seed, "cases")
        estimate, low, high = median_difference(focus, control, self.resamples, seed, cases.pairs)
        if min(len(focus), len(control)) < _FEWEST_FOR_LIMITS:
            low = high = np.full_like(estimate, np.nan)
        p, delta = mann_whitney(focus, control, cases.pairs)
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
            say(
                "projection-contrast-method",
                case=cases.focus,
                control=cases.control,
                resamples=self.resamples,
            )
        )
        differing = int((results["q"] < self.fdr).sum())
        values: dict[str, Any] = {
            "cohort": layer.cohort,
            "case": cases.focus,
            "control": cases.control,
        }
        yield Guardrail.from_rule(
            "projections-differ" if differing else "projections-do-not-differ",
            count=differing,
            total=results.height,
            fdr=self.fdr,
            **values,
        )
        if donors := len(cases.pairs):
            yield Method(say("projection-pairs-method", donors=donors, **values))

    def _figure(
        self, layer: Layer, study: StudyView, cases: Cases, results: pl.DataFrame, note: str
    ) -> Figure:
        shown = results.head(MANY_TARGETS)
        title = say("label-cases", condition=_condition(cases.focus))
        bars = shown.select(label="target", value="median")
        panels = [Panel("bars", bars, title, say("label-median-projected", measure=study.measure))]
        if cases.control:
            labels = [say("label-q", below=below, fdr=self.fdr) for below in (True, False)]
            passed, failed = (pl.lit(str(label)) for label in labels)
            series = pl.when(pl.col("q") < self.fdr).then(passed).otherwise(failed)
            data = shown.select("estimate", "low", "high", label="target", series=series)
            title = say("label-case-minus-control", case=cases.focus, control=cases.control)
            axis = say("label-difference-medians")
            panels.append(Panel("forest", data, title, axis, marks={"": 0.0}, labels=labels))
        if results.height > MANY_TARGETS:
            drawn = say(
                "projection-drawn",
                drawn=MANY_TARGETS,
                targets=results.height,
                **sensitive_end(study),
            )
            note = sentences(note, drawn)
        return Figure(
            "projection", panels, say("projection-figure-title", cohort=layer.cohort), note
        )


def _condition(name: str) -> str | None:
    """A condition's name, or None for the one that stands for all cases."""
    return None if name == ALL_CASES else name


def _sizes(layer: Layer, cases: Cases) -> Text:
    each = [
        say("cases", cases=len(values), several=len(values) > 1, condition=_condition(name))
        for name, values in cases.values.items()
    ]
    return say("projection-sizes", samples=len(layer.samples), each=each)
