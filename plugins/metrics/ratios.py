"""The effects of a prediction on a scored endpoint."""

from auditkit.sdk import stats


class OddsRatio(stats.Ratio):
    """The odds ratio for one standard deviation more of the prediction."""

    title = "odds ratio"
    outcome_types = frozenset({"binary"})


class AdjustedOddsRatio(OddsRatio):
    """The odds ratio for one standard deviation, adjusted for the endpoint's covariates."""

    title = "adjusted odds ratio"
    adjusted = True


class HazardRatio(stats.Ratio):
    """The hazard ratio for one standard deviation more of the prediction."""

    title = "hazard ratio"
    outcome_types = frozenset({"survival"})


class AdjustedHazardRatio(HazardRatio):
    """The hazard ratio for one standard deviation, adjusted for the endpoint's covariates."""

    title = "adjusted hazard ratio"
    adjusted = True
