"""Rules that choose a panel of targets on development rows."""

from auditkit.sdk import PanelRule, Register, hookimpl

from .rules import MostPredictable, MostVariable


@hookimpl
def register_panels(register: Register[PanelRule]) -> None:
    register("most-variable", MostVariable)
    register("most-predictable", MostPredictable)
