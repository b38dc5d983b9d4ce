"""The event `forecast`: what analyses can say of a cohort that is sealed and still locked."""

from auditkit.engine.analysing import Scope
from auditkit.engine.view import View


def forecast(view: View, cohort: str) -> Scope:
    """Calls `before_unlock` on the cohort's layer, whose outcomes are yet to come."""
    layers = [layer for layer in view.layers if layer.cohort == cohort]
    title = f"Forecasting {cohort}"
    return Scope("before_unlock", title, [cohort], layers, awaits_outcomes=True)
