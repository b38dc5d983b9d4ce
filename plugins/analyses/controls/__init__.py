"""Checks that a protocol asks for by name: negative controls, residual performance and power."""

from auditkit.sdk import Analysis, Register, hookimpl

from .negative import NegativeControls
from .power import Power
from .residual import ResidualPerformance


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("negative-controls", NegativeControls)
    register("residual-performance", ResidualPerformance)
    register("power", Power)
