"""Rules that choose a panel of targets on development rows, and the optimism that this causes."""

from auditkit.sdk import Analysis, PanelRule, Register, hookimpl

from .optimism import PanelOptimism
from .rules import MostPredictable, MostVariable


@hookimpl
def register_panels(register: Register[PanelRule]) -> None:
    register("most-variable", MostVariable)
    register("most-predictable", MostPredictable)


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("panel-optimism", PanelOptimism)
