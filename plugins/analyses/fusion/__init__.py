"""Analyses of pooled tasks, and of splits that hold out targets or whole datasets."""

from auditkit.sdk import Analysis, Register, hookimpl

from .blocks import Availability, BlockCorrelations
from .folds import FoldScores
from .targets import TargetAudit


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("fold-scores", FoldScores)
    register("target-audit", TargetAudit)
    register("availability", Availability)
    register("block-correlations", BlockCorrelations)
