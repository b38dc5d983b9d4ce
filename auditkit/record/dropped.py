"""Cohorts that were unlocked and then dropped. Their results stay in every account of the study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from auditkit.contracts.findings import Guardrail, Table
from auditkit.contracts.interval import Interval
from auditkit.contracts.text import say
from auditkit.record.findings import SealedFinding


@dataclass(frozen=True)
class DroppedCohort:
    name: str
    entry: int
    """The amendment that dropped it."""
    selected: str | None
    scores: pl.DataFrame
    """Each model's row of `metrics` for the primary metric, as it was last evaluated."""


def dropped_findings(cohorts: Sequence[DroppedCohort]) -> Iterator[SealedFinding]:
    """An alert for each cohort, and one table of their scores."""
    for cohort in cohorts:
        yield SealedFinding(_alert(cohort), "engine", seq=cohort.entry)
    if scores := [cohort.scores for cohort in cohorts if len(cohort.scores)]:
        columns = ("cohort", "model", "metric", "estimate", "low", "high", "evidence")
        frame = pl.concat(scores, how="diagonal_relaxed").select(columns)
        table = Table(
            "dropped_cohorts", frame, say("dropped-title"), say("dropped-note"), "results"
        )
        yield SealedFinding(table, "engine", seq=cohorts[-1].entry)


def _alert(cohort: DroppedCohort) -> Guardrail:
    scores = sorted(cohort.scores.to_dicts(), key=lambda row: row["model"] != cohort.selected)
    if not scores or (row := scores[0])["estimate"] is None:
        return Guardrail.from_rule("cohort-dropped-unscored", name=cohort.name, entry=cohort.entry)
    return Guardrail.from_rule(
        "cohort-dropped",
        name=cohort.name,
        entry=cohort.entry,
        model=row["model"],
        score=Interval(row["estimate"], row["low"], row["high"]),
        metric=row["metric"],
        label=row["evidence"],
    )
