"""The built-in metrics."""

from auditkit.sdk import Metric, Register, hookimpl

from .concordance import Auroc, HarrellC, UnoC
from .moments import (
    CalibrationIntercept,
    CalibrationSlope,
    MeanAbsoluteError,
    Pearson,
    RootMeanSquaredError,
    RSquared,
)
from .ratios import AdjustedHazardRatio, AdjustedOddsRatio, HazardRatio, OddsRatio
from .risks import Brier, ObservedExpected, ScaledBrier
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
    register("auroc", Auroc)
    register("c_index", HarrellC)
    register("uno_c", UnoC)
    register("brier", Brier)
    register("scaled_brier", ScaledBrier)
    register("observed_expected", ObservedExpected)
    register("odds_ratio", OddsRatio)
    register("adjusted_odds_ratio", AdjustedOddsRatio)
    register("hazard_ratio", HazardRatio)
    register("adjusted_hazard_ratio", AdjustedHazardRatio)
