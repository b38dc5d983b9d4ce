"""What the results are bounded to: their samples, their groups and their targets."""

from collections.abc import Iterator

import polars as pl

from auditkit.sdk import (
    CONTINUOUS,
    EVERY_OUTCOME_TYPE,
    MANY_TARGETS,
    Analysis,
    Figure,
    Finding,
    Guardrail,
    Layer,
    Panel,
    StudyView,
    Table,
    development,
    layer_name,
    say,
    selects,
    size_note,
)

from . import rules


class Scope(Analysis):
    """The make-up of each cohort, and the limits that follow from the design."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if layer.part or (layer.role == "development" and not selects(layer, study)):
            return  # the same samples as in the cohort's first layer
        samples = layer.samples.unique("sample", maintain_order=True)
        yield from rules.unknown_donors(
            say("composition-development") if layer.role == "development" else layer_name(layer),
            len(samples),
            int((~samples["group_known"]).sum()),
        )
        if layer.role == "holdout" and layer.outcome_type == CONTINUOUS:
            by_rule = not study.table("panel").is_empty()
            yield from rules.panel(study.panel, len(layer.targets), by_rule=by_rule)
        if samples["stratum"].n_unique() > 1:
            yield from _composition(layer, samples)

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        if (layer := development(study)) is not None and layer.outcome_type == CONTINUOUS:
            targets = len(layer.targets)
            yield Guardrail.from_rule("declared-targets", cohorts=[layer.cohort], targets=targets)


def _composition(layer: Layer, samples: pl.DataFrame) -> Iterator[Finding]:
    table = (
        samples.group_by(pl.col("stratum").replace("", "Not given"))
        .agg(samples=pl.len().cast(pl.Int64), groups=pl.col("group").n_unique().cast(pl.Int64))
        .sort("samples", "stratum", descending=[True, False])
    )
    note = say("composition-note", size=size_note(layer))
    yield Table("composition", table, say("composition-title"), note, place="data")
    if layer.role in ("validation", "exploratory"):
        bars = table.head(MANY_TARGETS).select(label="stratum", value="samples")
        shown = say("composition-panel", shown=len(bars), cut=len(bars) < len(table))
        yield Figure(
            "composition",
            [Panel("bars", bars, shown, say("core-samples"))],
            say("composition-figure-title", cohort=layer.cohort),
            say("composition-figure-caption", size=size_note(layer)),
            place="supplement",
        )
