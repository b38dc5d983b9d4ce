"""Whether a stricter coverage gate would have let the same models through."""

from collections.abc import Iterator
from typing import Annotated

import polars as pl
from pydantic import Field

from auditkit.sdk import (
    Analysis,
    Finding,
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

from .scope import external


def coverage_of(layer: Layer, study: StudyView) -> pl.DataFrame:
    """The rows of the table `coverage` for the layer's main model."""
    table = study.table("coverage")
    if table.is_empty():
        return table
    return table.filter(cohort=layer.cohort, model=stats.main_model(layer, study))


class CoverageThresholds(Analysis):
    """How many frozen models each external cohort could use under other coverage gates."""

    by_default = True

    thresholds: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(
        (0.8, 0.9, 0.95), min_length=1
    )
    """The shares of a model's features that a cohort might be required to measure."""

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        limits = {f"at_{100 * one:g}".replace(".", "_"): one for one in sorted(self.thresholds)}
        rows, guardrails, cohorts = [], [], []
        for layer in external(study):
            if (table := coverage_of(layer, study)).is_empty():
                continue
            # Version 0.1.0 gated on the plain share, and sealed no other.
            shares = table.select(pl.coalesce("^weighted$", "finite")).to_series().to_numpy()
            eligible = {
                name: int((rounding.gap(shares, one) >= 0).sum()) for name, one in limits.items()
            }
            span = {"lowest": shares.min(), "highest": shares.max()}
            rows.append({"compared": layer.cohort, "models": len(shares)} | span | eligible)
            cohorts.append(layer.cohort)
            lost = int(table["passed"].sum()) - min(eligible.values())
            guardrails.append(
                Guardrail.from_rule(
                    "coverage-fragile" if lost > 0 else "coverage-robust",
                    cohorts=[layer.cohort],
                    cohort=layer.cohort,
                    lowest=shares.min(),
                    strictest=max(self.thresholds),
                    lost=lost,
                    total=len(shares),
                )
            )
        if not rows:
            return
        yield Method(say("coverage-method", gates=list(limits.values())))
        yield Table(
            "coverage_thresholds",
            frame(rows),
            say("coverage-thresholds-title"),
            say("coverage-thresholds-note"),
            headings={
                "compared": say("label-cohort"),
                "lowest": say("label-lowest-coverage"),
                "highest": say("label-highest-coverage"),
            }
            | {name: say("coverage-eligible", gate=one) for name, one in limits.items()},
            cohorts=cohorts,
        )
        yield from guardrails
