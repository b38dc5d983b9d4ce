"""The built-in metrics."""

from auditkit.sdk import Metric, Register, hookimpl

from .moments import (
    CalibrationIntercept,
    CalibrationSlope,
    MeanAbsoluteError,
    Pearson,
    RootMeanSquaredError,
    RSquared,
)
from .spearman import Spearman


@hookimpl
def register_metrics(register: Register[Metric]) -> None:
    register("spearman", Spearman)
    register("pearson", Pearson)
    register("mae", MeanAbsoluteError)
    register("rmse", RootMeanSquaredError)
    register("r2", RSquared)
    register("calibration_intercept", CalibrationIntercept)
    register("calibration_slope", CalibrationSlope)
