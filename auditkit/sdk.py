"""Everything that a plugin imports from the host."""

from auditkit import rounding, stats
from auditkit.analysis_kit.hypotheses import Question, questions
from auditkit.analysis_kit.layers import (
    LEVEL,
    chosen_by_score,
    development,
    present,
    selects,
)
from auditkit.analysis_kit.notes import (
    bootstrap_note,
    caption,
    favourable_sign,
    layer_name,
    metric_name,
    permutation_p,
    pooling_note,
    resamples_note,
    sides,
    size_note,
)
from auditkit.analysis_kit.panels import MANY_TARGETS, forest, frame, histogram
from auditkit.analysis_kit.rivals import is_constant
from auditkit.atomic import move_into_place, written_whole
from auditkit.contracts import words
from auditkit.contracts.analysis import Analysis, Need, StudyView
from auditkit.contracts.base import Bools, Earlier, Floats, Ints, Plugin, Register, derive_seed
from auditkit.contracts.block import Block
from auditkit.contracts.citation import Citation
from auditkit.contracts.endpoints import Scored
from auditkit.contracts.findings import Figure, Finding, Guardrail, Method, Panel, Table
from auditkit.contracts.interval import Interval
from auditkit.contracts.joint import BlockWeights, JointLearner, LinearFits, StrataLearner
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
from auditkit.contracts.links import Link, apply_link, inverse_link
from auditkit.contracts.metrics import Lanes, Metric, Resamples
from auditkit.contracts.names import (
    BATCH_COLUMNS,
    COVARIATE_BLOCK,
    GAP_COLUMN,
    MEAN,
    TARGET_BLOCK,
    adapted_model,
    fair_fits,
    measured_blocks,
)
from auditkit.contracts.outcomes import (
    BINARY,
    CONTINUOUS,
    EVERY_OUTCOME_TYPE,
    Binary,
    Continuous,
    OutcomeType,
    Survival,
)
from auditkit.contracts.source import (
    FeaturesInRows,
    File,
    Files,
    Long,
    Matrix,
    PerSample,
    Provider,
    Source,
    Wide,
    as_flag,
    labelled,
)
from auditkit.contracts.split import SplitScheme, Units
from auditkit.contracts.text import Text, say, sentences
from auditkit.contracts.transfer import Adapter, PanelRule
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError, PluginError, RefusedError, listing, suggest
from auditkit.grouping import deal_groups, grouped_folds
from auditkit.hookspecs import hookimpl
from auditkit.jit import kernel
from auditkit.protocol.sealed import SealedCohort, SealedModel, SealedPlugin, SealedProtocol
from auditkit.resources import TEMPLATES, registry
from auditkit.stats import descriptive

__all__ = [
    "BATCH_COLUMNS",
    "BINARY",
    "CONTINUOUS",
    "COVARIATE_BLOCK",
    "EVERY_OUTCOME_TYPE",
    "GAP_COLUMN",
    "LEVEL",
    "MANY_TARGETS",
    "MEAN",
    "TARGET_BLOCK",
    "TEMPLATES",
    "Adapter",
    "Analysis",
    "Binary",
    "Block",
    "BlockStatistics",
    "BlockWeights",
    "Bools",
    "Citation",
    "Continuous",
    "Earlier",
    "Features",
    "FeaturesInRows",
    "Figure",
    "File",
    "Files",
    "Finding",
    "Fit",
    "Floats",
    "Fold",
    "Guardrail",
    "InputError",
    "Interval",
    "Ints",
    "JointLearner",
    "Lanes",
    "Layer",
    "Learner",
    "LinearFit",
    "LinearFits",
    "Link",
    "Long",
    "Matrix",
    "Method",
    "Metric",
    "Need",
    "OutcomeType",
    "Panel",
    "PanelRule",
    "PerSample",
    "Plugin",
    "PluginError",
    "Provider",
    "Question",
    "RefusedError",
    "Register",
    "Resamples",
    "Resampling",
    "Role",
    "Scored",
    "Screen",
    "SealedCohort",
    "SealedModel",
    "SealedPlugin",
    "SealedProtocol",
    "Setting",
    "Source",
    "SplitScheme",
    "StrataLearner",
    "StudyView",
    "Survival",
    "Table",
    "Text",
    "Training",
    "Units",
    "Wide",
    "adapted_model",
    "apply_link",
    "as_flag",
    "bootstrap_note",
    "caption",
    "chosen_by_score",
    "column_key",
    "deal_groups",
    "derive_seed",
    "descriptive",
    "development",
    "fair_fits",
    "favourable_sign",
    "forest",
    "frame",
    "grouped_folds",
    "histogram",
    "hookimpl",
    "inverse_link",
    "is_constant",
    "kernel",
    "labelled",
    "layer_name",
    "listing",
    "measured_blocks",
    "metric_name",
    "move_into_place",
    "permutation_p",
    "pooling_note",
    "present",
    "questions",
    "registry",
    "resamples_note",
    "rounding",
    "say",
    "selects",
    "sentences",
    "sides",
    "size_note",
    "stats",
    "suggest",
    "words",
    "written_whole",
]
