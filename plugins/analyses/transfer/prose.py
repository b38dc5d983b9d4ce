"""Phrases that only these analyses need."""

from collections.abc import Sequence

from auditkit.sdk import Layer

from ..common import Interval, size_note


def over_targets(interval: Interval) -> str:
    """Resampling a fixed panel gives no confidence interval for new samples, so say so."""
    return interval.text().replace("95% CI", "95% interval over targets")


def sizes_note(layers: Sequence[Layer]) -> str:
    return "Cohorts: " + "; ".join(f"{layer.cohort}, {size_note(layer)}" for layer in layers)
