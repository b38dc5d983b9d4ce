"""The resampled distributions behind an external cohort's interval and p-value."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveInt

from auditkit.sdk import (
    Figure,
    Finding,
    Floats,
    Layer,
    Panel,
    StudyView,
    bootstrap_note,
    histogram,
    layer_name,
    permutation_p,
    say,
    sides,
    size_note,
    stats,
)

from .scope import HeldOutAnalysis


class Distributions(HeldOutAnalysis):
    """Histograms of the macro Spearman's permutation null, and of its bootstrap if it has one."""

    roles = frozenset({"validation", "exploratory"})
    needs = frozenset({"outcomes", "per-target"})

    bins: PositiveInt = 40
    """The number of bars in each histogram."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = stats.main_model(layer, study)
        found, test = (
            stats.estimate(layer, model, "spearman"),
            stats.permutation_test(layer, model, "spearman"),
        )
        if np.isnan(test.p):
            return
        observed: dict[str, float] = {say("label-observed"): test.statistic}
        panels = [self._histogram(test.null, say("label-permutation-null"), observed)]
        if found.draws is not None and found.low is not None and found.high is not None:
            bounds: dict[str, float] = {
                say("label-estimate"): found.overall,
                say("label-lower-limit"): found.low,
                say("label-upper-limit"): found.high,
            }
            panels.insert(0, self._histogram(found.draws, say("label-bootstrap"), bounds))
        yield Figure(
            "distributions",
            panels,
            say("distributions-figure-title", model=model, where=layer_name(layer)),
            say(
                "distributions-caption",
                size=size_note(layer),
                intervals=bootstrap_note(layer) if len(panels) > 1 else None,
                permutations=len(test.null),
                sides=sides(layer),
                p=permutation_p(test.p, len(test.null)),
            ),
        )

    def _histogram(self, draws: Floats, title: str, marks: dict[str, float]) -> Panel:
        bars = histogram(draws, self.bins)
        return Panel("histogram", bars, title, say("label-macro-spearman-correlation"), marks=marks)
