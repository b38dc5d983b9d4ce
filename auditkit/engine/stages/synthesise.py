"""The event `synthesise`: analyses look across the cohorts, once all are evaluated."""

from auditkit.engine.analysing import Scope
from auditkit.engine.view import View


def synthesise(view: View, cohort: str) -> Scope:
    """Calls `on_study`. A finding that names no cohort is about all those that have outcomes."""
    measured = [layer.cohort for layer in view.layers if layer.observed is not None]
    cohorts = measured or [layer.cohort for layer in view.layers]
    return Scope("on_study", "Synthesising", cohorts, layers=None)
