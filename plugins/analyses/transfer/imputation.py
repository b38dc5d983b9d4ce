"""Whether the values given to absent features change what the frozen model says."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from auditkit.sdk import (
    Bools,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    StudyView,
    Table,
    frame,
    rounding,
    say,
    stats,
)

from ..ranks import row_agreement, sensitive_end, sensitive_first
from .cases import ByCondition, complete_targets
from .contrasts import mann_whitney
from .coverage import coverage_of
from .scope import EXTERNAL

FILLS: dict[Literal["zero", "mean"], str] = {"zero": "Zero", "mean": "Training mean"}


class Imputation(ByCondition):
    """Predictions with absent features set to zero or the training mean, not the median."""

    roles = EXTERNAL
    reads_inputs = True

    top: PositiveInt = 3
    """How many of the most sensitive targets make a profile's short list."""
    fdr: float = Field(0.05, gt=0, lt=1)
    """The false discovery rate for the repeated contrasts of a projection."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        coverage = coverage_of(layer, study)
        if coverage.is_empty() or (coverage["finite"] == 1).all():
            return
        sealed = layer.predicted[stats.main_model(layer, study)]
        if not (columns := complete_targets(sealed)):
            return
        sealed, targets = sealed[:, columns], [layer.targets[column] for column in columns]
        refilled = {fill: study.predict(layer, fill)[:, columns] for fill in FILLS}
        rows = []
        for fill, values in refilled.items():
            levels = {"Samples": (sealed, values)}
            if layer.role == "projection":
                old, new = (self.cases(layer, one).values for one in (sealed, values))
                levels |= {f"{name} cases": (old[name], new[name]) for name in old}
            rows += [
                {"fill": FILLS[fill], "profiles": name}
                | self._changes(
                    sensitive_first(before, study), sensitive_first(after, study), targets
                )
                for name, (before, after) in levels.items()
            ]
        results = frame(rows)
        yield Method(say("imputation-method"))
        yield Table(
            "imputation",
            results,
            say("imputation-title", cohort=layer.cohort),
            say("imputation-note", targets=len(targets)),
            headings={
                "mean_change": say("label-mean-absolute-change"),
                "largest_change": say("label-largest-change"),
                "spearman": say("label-mean-spearman"),
                "kept": say("imputation-kept", top=self.top, **sensitive_end(study)),
            },
        )
        yield _target_shifts(layer, coverage, targets, sealed, refilled)
        if layer.role == "projection":
            yield from self._contrasts(layer, sealed, refilled)
        samples = results.filter(profiles="Samples")
        changed = (samples["n"] - samples["kept"]).max()
        yield Guardrail.from_rule(
            "imputation-matters" if changed else "imputation-stable",
            cohort=layer.cohort,
            largest=samples["largest_change"].to_numpy().max(),
            changed=changed,
            samples=len(sealed),
            top=self.top,
            **sensitive_end(study),
        )

    def _changes(self, sealed: Floats, other: Floats, targets: list[str]) -> dict[str, Any]:
        change = np.abs(rounding.gap(other, sealed, np.abs(sealed).max()))
        spearman, overlap = row_agreement(sealed, other, targets, min(self.top, len(targets)))
        return {
            "n": len(sealed),
            "mean_change": change.mean(),
            "largest_change": change.max(),
            "spearman": float(stats.defined_mean(spearman)),
            "kept": int((overlap == 1).sum()),
        }

    def _contrasts(
        self, layer: Layer, sealed: Floats, refilled: dict[Any, Floats]
    ) -> Iterator[Table]:
        def contrast(values: Floats) -> tuple[Floats, Bools]:
            cases = self.cases(layer, values)
            focus, control = cases.values[self.case], cases.values[self.control]
            q = stats.benjamini_hochberg(mann_whitney(focus, control, cases.pairs)[0])
            return np.median(focus, axis=0) - np.median(control, axis=0), q < self.fdr

        if self.cases(layer, sealed).control is None:
            return
        before, found = contrast(sealed)
        rows, size = [], np.nanmax(np.abs(sealed))
        for fill, values in refilled.items():
            after, still = contrast(values)
            rows.append(
                {
                    "fill": FILLS[fill],
                    "discoveries": int(still.sum()),
                    "verdicts_changed": int((still != found).sum()),
                    "largest_change": np.abs(rounding.gap(after, before, size)).max(),
                }
            )
        yield Table(
            "imputation_contrasts",
            frame(rows),
            say("imputation-contrasts-title", case=self.case, control=self.control),
            say(
                "imputation-contrasts-note",
                discoveries=found.sum(),
                targets=len(found),
                fdr=self.fdr,
            ),
            headings={
                "discoveries": say("imputation-contrasts-discoveries", fdr=self.fdr),
                "largest_change": say("label-largest-change-difference"),
            },
        )


def _target_shifts(
    layer: Layer,
    coverage: pl.DataFrame,
    targets: list[str],
    sealed: Floats,
    refilled: dict[Any, Floats],
) -> Table:
    scale = np.abs(sealed).max(axis=0)
    shifts = {
        f"shift_{fill}": rounding.gap(values, sealed, scale).mean(axis=0)
        for fill, values in refilled.items()
    }
    absent = coverage.select("target", absent=pl.col("features") - pl.col("present"))
    table = frame({"target": targets} | shifts).join(absent, "target", "left")
    table = table.with_columns(size=pl.col("shift_zero").abs())
    table = rounding.sorted_by(table, "size", "target", descending=[True, False])
    return Table(
        "imputation_targets",
        table.select("target", "absent", *shifts),
        say("imputation-targets-title", cohort=layer.cohort),
        say("imputation-targets-note", samples=len(sealed)),
        place="supplement" if layer.role == "projection" else "data",
        headings={
            "absent": say("label-absent-features"),
            "shift_zero": say("label-shift-zero"),
            "shift_mean": say("label-shift-training-mean"),
        },
    )
