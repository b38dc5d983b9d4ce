"""The resampled distributions behind an external cohort's interval and p-value."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveInt

from auditkit.sdk import Figure, Finding, Floats, Layer, Panel, StudyView, stats

from ..common import (
    bootstrap_note,
    histogram,
    layer_name,
    p_text,
    sides,
    size_note,
)
from .scope import HeldOutAnalysis


class Distributions(HeldOutAnalysis):
    """Histograms of the bootstrap and permutation distributions of the macro Spearman."""

    roles = frozenset({"validation", "exploratory"})
    needs = frozenset({"outcomes", "per-target"})

    bins: PositiveInt = 40
    """The number of bars in each histogram."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = stats.main_model(layer, study)
        found, test = stats.estimate(layer, model, "spearman"), stats.permutation_test(layer, model)
        if found.draws is None or found.low is None or found.high is None or np.isnan(test.p):
            return
        bounds = {"Estimate": found.overall, "Lower limit": found.low, "Upper limit": found.high}
        yield Figure(
            "distributions",
            [
                self._histogram(found.draws, "Bootstrap", bounds),
                self._histogram(test.null, "Permutation null", {"Observed": test.statistic}),
            ],
            f"Resampled macro Spearman correlation of {model} in {layer_name(layer)}",
            f"{size_note(layer)}. The limits are {bootstrap_note(layer)}. The null comes from "
            f"{len(test.null):,} permutations of donors' mean outcomes within lineages "
            f"({sides(layer)} {p_text(test.p)}); it keeps what lineage explains, so it need not "
            "centre on zero. The observed value is that of the donor means.",
        )

    def _histogram(self, draws: Floats, title: str, marks: dict[str, float]) -> Panel:
        bars = histogram(draws, self.bins)
        return Panel("histogram", bars, title, "Macro Spearman correlation", marks=marks)
