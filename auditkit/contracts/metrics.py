"""The metrics, and what may be said of each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """A measure of agreement between observed and predicted values."""

    name: str
    title: str
    better: int
    """+1 if higher is better, -1 if lower is, 0 if neither."""
    rank: bool = False
    """True if it stays valid when outcomes and predictions are on different scales."""
    correlation: bool = False
    """True if a constant prediction scores 0."""


METRICS = {
    metric.name: metric
    for metric in (
        Metric("spearman", "Spearman correlation", 1, rank=True, correlation=True),
        Metric("pearson", "Pearson correlation", 1, correlation=True),
        Metric("mae", "MAE", -1),
        Metric("rmse", "RMSE", -1),
        Metric("r2", "R²", 1),
        Metric("calibration_intercept", "calibration intercept", 0),
        Metric("calibration_slope", "calibration slope", 0),
    )
}
