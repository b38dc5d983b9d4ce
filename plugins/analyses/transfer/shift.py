"""How far the cohorts lie apart in the features that the frozen model uses."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import polars as pl
from pydantic import PositiveFloat

from auditkit.sdk import (
    Analysis,
    Figure,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    development,
    frame,
    measured_blocks,
    rounding,
    say,
    sentences,
)

from .contrasts import principal_components, standardised_differences
from .scope import cohort_sizes, external

CURVE_POINTS = 101
MOST_CURVES = 6


class DomainShift(Analysis):
    """Principal components and standardised mean differences between the cohorts."""

    by_default = True
    reads_inputs = True

    thresholds: tuple[PositiveFloat, PositiveFloat] = (1.0, 2.0)
    """The share of features whose absolute difference exceeds each of these is reported."""
    substantial: PositiveFloat = 0.5
    """A cohort has shifted if its median absolute difference from development exceeds this."""

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        training, cohorts = development(study), external(study)
        if training is None or not cohorts or (used := study.table("models")).is_empty():
            return
        used = used.filter(cohort="external", model=study.selected)
        used = used.select(pl.col("block", "feature").cast(pl.String)).unique()
        for block in measured_blocks(used["block"].unique().sort()):
            labels = set(used.filter(block=block)["feature"])
            yield from self._block([training, *cohorts], block, labels, study)

    def _block(
        self, layers: Sequence[Layer], block: str, labels: set[str], study: StudyView
    ) -> Iterator[Finding]:
        values = {}
        for layer in layers:
            found = study.features(layer, block)
            matrix = found.values[:, [label in labels for label in found.features]]
            once = layer.samples["sample"].is_first_distinct().to_numpy()
            matrix = matrix[once & np.isfinite(matrix).any(axis=1)]
            if len(matrix) > 1:
                values[layer.cohort] = matrix
        if len(values) < 2:
            return
        shared = np.all([np.isfinite(one).sum(axis=0) > 1 for one in values.values()], axis=0)
        values = {name: matrix[:, shared] for name, matrix in values.items()}
        shifts = {}
        for first, second in combinations(values, 2):
            sizes = np.abs(standardised_differences(values[second], values[first]))
            if np.isfinite(sizes).any():
                shifts[second, first] = sizes[np.isfinite(sizes)]
        if not shifts:
            return
        yield Method(say("shift-method"))
        # No cross-validated score is involved, so the label is that of the external cohorts.
        cohorts = [name for name in values if name != layers[0].cohort]
        note = say(
            "domain-shift-features",
            sizes=cohort_sizes([layer for layer in layers if layer.cohort in values]),
            features=len(labels),
            block=block,
            compared=shared.sum(),
        )
        if aligned := [name for name in cohorts if _is_aligned(study, name)]:
            note = sentences(note, say("domain-shift-before-aligning", names=aligned))
        yield Figure(
            f"domain_shift_{block}",
            [self._curves(shifts), _components(values)],
            say("domain-shift-figure-title", block=block),
            note,
            cohorts=cohorts,
        )
        rows = [
            {"block": block, "compared": name, "against": other, "features": len(sizes)}
            | {"median": np.median(sizes)}
            | {
                f"share_{i}": _share_above(sizes, limit)
                for i, limit in enumerate(self.thresholds, 1)
            }
            for (name, other), sizes in shifts.items()
        ]
        yield Table(
            "domain_shift",
            frame(rows),
            say("domain-shift-title", block=block),
            say("domain-shift-note", note=note),
            headings={"compared": say("label-cohort"), "median": say("label-median-smd")}
            | {
                f"share_{i}": say("label-share-over", limit=limit)
                for i, limit in enumerate(self.thresholds, 1)
            },
            cohorts=cohorts,
        )
        for (name, other), sizes in shifts.items():
            # The model never saw an aligned cohort's shift; `features-aligned` is its limit.
            if other == layers[0].cohort and name not in aligned:
                yield Guardrail.from_rule(
                    "domain-shifted"
                    if rounding.gap(np.median(sizes), self.substantial) > 0
                    else "domain-similar",
                    cohorts=[name],
                    cohort=name,
                    block=block,
                    median=np.median(sizes),
                    share=_share_above(sizes, self.thresholds[0]),
                    limit=self.thresholds[0],
                )

    def _curves(self, shifts: dict[tuple[str, str], Floats]) -> Panel:
        drawn = list(shifts.items())[:MOST_CURVES]
        reach = max(1.25 * max(self.thresholds), *(np.quantile(one, 0.98) for _, one in drawn))
        x = np.linspace(0, reach, CURVE_POINTS)
        labels = [say("cohort-against", cohort=name, other=other) for (name, other), _ in drawn]
        curves = pl.concat(
            frame(
                {
                    "x": x,
                    "y": [1 - _share_above(sizes, limit) for limit in x],
                    "series": str(label),
                }
            )
            for label, (_, sizes) in zip(labels, drawn, strict=True)
        )
        marks: dict[str, float] = {say("label-smd", limit=one): one for one in self.thresholds}
        axes = say("label-cumulative-share-features"), say("label-absolute-smd")
        title = say("label-standardised-mean-differences")
        return Panel("lines", curves, title, *axes, marks=marks, labels=labels)


def _is_aligned(study: StudyView, cohort: str) -> bool:
    return bool(study.protocol.get("cohorts", {}).get(cohort, {}).get("align"))


def _components(values: dict[str, Floats]) -> Panel:
    scores, shares = principal_components(np.vstack(list(values.values())))
    labels = {name: say("cohort-label", cohort=name) for name in values}
    series = [str(labels[name]) for name, matrix in values.items() for _ in matrix]
    points = frame({"x": scores[:, 0], "y": scores[:, 1], "series": series})
    y_label, x_label = (say("label-component", number=i + 1, share=shares[i]) for i in (1, 0))
    title = say("label-principal-components")
    return Panel("scatter", points, title, y_label, x_label, labels=[*labels.values()])


def _share_above(sizes: Floats, limit: float) -> float:
    return float(np.mean(rounding.gap(sizes, limit, 1) > 0))
