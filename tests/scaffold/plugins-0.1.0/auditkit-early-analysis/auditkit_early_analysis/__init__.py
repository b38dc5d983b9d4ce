"""The analysis early-analysis."""

from collections.abc import Iterator

import polars as pl
from pydantic import Field

from auditkit import sdk


class EarlyAnalysisAnalysis(sdk.Analysis):
    """Which targets are predicted well enough to follow up."""

    # The host calls `on_layer` only for layers of these roles that meet these needs.
    roles = frozenset({"holdout", "validation", "exploratory"})
    needs = frozenset({"outcomes", "per-target"})

    threshold: float = Field(0.3, ge=-1, le=1)
    """The Spearman correlation that a target's interval must lie above."""

    def on_layer(self, layer: sdk.Layer, study: sdk.StudyView) -> Iterator[sdk.Finding]:
        found = sdk.stats.estimate(layer, sdk.stats.main_model(layer, study), "spearman")
        columns = {"estimate": found.targets, "low": found.target_low, "high": found.target_high}
        targets = pl.DataFrame({"target": layer.targets, **columns}).drop_nans()
        targets = targets.with_columns(passed=pl.col("low") > self.threshold)
        note = f"{len(layer.samples)} samples; 95% bootstrap intervals over whole groups."
        yield sdk.Table("early_analysis_targets", targets, "Targets to follow up", note)
        yield sdk.Guardrail(
            observed=f"In {layer.cohort}, {targets['passed'].sum()} of {len(targets)} targets "
            f"have an interval above {self.threshold}.",
            permitted="Any such target is worth a closer look.",
            not_supported="A claim about one target: the intervals are not adjusted for number.",
        )


@sdk.hookimpl
def register_analyses(register: sdk.Register[sdk.Analysis]) -> None:
    register("early-analysis", EarlyAnalysisAnalysis)
