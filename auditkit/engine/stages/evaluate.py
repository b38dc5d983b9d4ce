"""The event `evaluate`: analyses compare a cohort's sealed predictions with its outcomes."""

from auditkit.engine.analysing import Scope
from auditkit.engine.view import View


def evaluate(view: View, cohort: str) -> Scope:
    """Calls `on_layer` on each of the cohort's layers. Development has one for each split."""
    layers = [layer for layer in view.layers if layer.cohort == cohort]
    return Scope("on_layer", f"Evaluating {cohort}", [cohort], layers)
