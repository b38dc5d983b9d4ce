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
    stats,
)

from ..common import frame, number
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
        which = "the cases" if focus == ALL_CASES else f"the {focus} cases"
        note = (
            f"Each of {means['targets']:,} targets has one median over {which} of "
            f"{layer.cohort}, and one in each other cohort. All are outputs of one frozen model, "
            "so they share the targets' training means."
        )
        yield Method(
            "The targets' median projections were compared with their median predictions in each "
            "other external cohort, and with their training means, by two-sided Spearman "
            "correlations."
        )
        points = pl.concat(
            frame({"target": layer.targets, "x": others[name], "y": own, "series": name})
            for name in found["compared"]
        )
        axes = f"Median projection in {layer.cohort}", "Median prediction in the other cohort"
        yield Figure(
            "target_hierarchy",
            [Panel("scatter", points.drop_nulls(), "Targets", *axes, diagonal=True)],
            f"Target hierarchy in {layer.cohort} and in the other cohorts",
            f"{note} The diagonal marks equal outputs, not agreement with any measurement.",
            cohorts=cohorts,
        )
        yield Table(
            "target_hierarchy",
            results,
            f"Concordance of the target hierarchy in {layer.cohort}",
            f"{note} The p-values are two-sided.",
            headings={"compared": "Compared with"},
            cohorts=cohorts,
        )
        pairs = found.select("compared", "spearman").rows()
        yield Guardrail.from_rule(
            "target-hierarchy",
            cohorts=cohorts,
            where=layer.cohort,
            others=", ".join(f"{number(rho)} with {name}" for name, rho in pairs),
            baseline=number(results["spearman"].to_numpy()[-1]),
        )
