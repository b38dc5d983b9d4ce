"""Whether a projection orders the targets as the other cohorts' predictions do."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.sdk import (
    MEAN,
    Figure,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    frame,
    say,
    stats,
)

from .cases import ALL_CASES, ByCondition
from .evidence import aligned
from .pooling import agreement
from .scope import external


class Hierarchy(ByCondition):
    """Concordance of a projection's target medians with those of the other external cohorts."""

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        for layer in external(study):
            # Predictions made elsewhere have no training means to set the hierarchy against.
            if layer.role == "projection" and MEAN in layer.predicted:
                yield from self._compare(layer, study)

    def _medians(self, layer: Layer, model: str, targets: Layer) -> Floats:
        values = layer.predicted[model]
        if layer.role == "projection":
            cases = self.cases(layer, values)
            values = cases.values[cases.focus]
        medians = np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)
        return aligned(medians, layer, targets.targets)

    def _compare(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = stats.main_model(layer, study)
        own = self._medians(layer, model, layer)

        def row(name: str, medians: Floats) -> dict[str, object]:
            result = zip(("targets", "spearman", "p"), agreement(own, medians), strict=True)
            return {"projection": layer.cohort, "compared": name, **dict(result)}

        others = {
            other.cohort: self._medians(other, model, layer)
            for other in external(study)
            if other is not layer
        }
        means = row("Training means", self._medians(layer, MEAN, layer))
        results = frame([*(row(name, medians) for name, medians in others.items()), means])
        found = results.head(len(others)).drop_nulls("spearman")
        if found.is_empty():
            return
        cohorts = [layer.cohort, *found["compared"]]
        focus = self.cases(layer, layer.predicted[model]).focus
        note = say(
            "target-hierarchy-medians",
            targets=means["targets"],
            condition=None if focus == ALL_CASES else focus,
            cohort=layer.cohort,
        )
        yield Method(say("hierarchy-method"))
        points = pl.concat(
            frame({"target": layer.targets, "x": others[name], "y": own, "series": name})
            for name in found["compared"]
        )
        axes = (
            say("label-median-projection", cohort=layer.cohort),
            say("label-median-prediction-elsewhere"),
        )
        title = say("label-targets")
        labels = [say("cohort-label", cohort=name) for name in found["compared"]]
        yield Figure(
            "target_hierarchy",
            [Panel("scatter", points.drop_nulls(), title, *axes, diagonal=True, labels=labels)],
            say("target-hierarchy-figure-title", cohort=layer.cohort),
            say("target-hierarchy-caption", note=note),
            cohorts=cohorts,
        )
        yield Table(
            "target_hierarchy",
            results,
            say("target-hierarchy-title", cohort=layer.cohort),
            say("target-hierarchy-note", note=note),
            headings={"compared": say("label-compared")},
            cohorts=cohorts,
        )
        pairs = found.select("compared", "spearman").rows()
        yield Guardrail.from_rule(
            "target-hierarchy",
            cohorts=cohorts,
            cohort=layer.cohort,
            others=[say("correlation-with", rho=rho, cohort=name) for name, rho in pairs],
            baseline=results["spearman"].to_numpy()[-1],
        )
