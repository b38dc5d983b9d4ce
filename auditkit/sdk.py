"""Everything that a plugin imports from the host."""

from auditkit import stats
from auditkit.contracts.analysis import Analysis, Need, StudyView
from auditkit.contracts.base import Bools, Floats, Ints, Plugin, Register, derive_seed
from auditkit.contracts.block import Block
from auditkit.contracts.findings import Figure, Finding, Guardrail, Method, Panel, Table
from auditkit.contracts.layer import Fold, Layer, Resampling, Role
from auditkit.contracts.learner import (
    BlockStatistics,
    Features,
    Fit,
    Learner,
    LinearFit,
    Screen,
    Setting,
    Training,
)
from auditkit.contracts.split import SplitScheme, Units
from auditkit.errors import InputError, PluginError, RefusedError, listing, suggest
from auditkit.hookspecs import hookimpl
from auditkit.jit import kernel
from auditkit.resources import TEMPLATES, registry

__all__ = [
    "TEMPLATES",
    "Analysis",
    "Block",
    "BlockStatistics",
    "Bools",
    "Features",
    "Figure",
    "Finding",
    "Fit",
    "Floats",
    "Fold",
    "Guardrail",
    "InputError",
    "Ints",
    "Layer",
    "Learner",
    "LinearFit",
    "Method",
    "Need",
    "Panel",
    "Plugin",
    "PluginError",
    "RefusedError",
    "Register",
    "Resampling",
    "Role",
    "Screen",
    "Setting",
    "SplitScheme",
    "StudyView",
    "Table",
    "Training",
    "Units",
    "derive_seed",
    "hookimpl",
    "kernel",
    "listing",
    "registry",
    "stats",
    "suggest",
]
