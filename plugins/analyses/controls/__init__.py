"""Checks that not every study needs: negative controls, residual performance and power."""

from auditkit.sdk import Analysis, Register, hookimpl

from .hypothesis_power import HypothesisPower
from .negative import NegativeControls
from .power import Power
from .residual import ResidualPerformance


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("negative-controls", NegativeControls)
    register("residual-performance", ResidualPerformance)
    register("power", Power)
    register("hypothesis-power", HypothesisPower)
