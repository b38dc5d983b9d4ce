"""The names of models and blocks that the host supplies itself."""

from collections.abc import Iterable

MEAN = "mean"
"""The reference that every study has."""
IMPORTED = "imported"
"""The model of predictions that were made elsewhere."""
STRATUM_BLOCK = "stratum"
"""The lineage, as indicators."""
BATCH_COLUMNS = (
    *("plate", "batch", "chip", "run", "lane", "slide", "flowcell", "experiment", "platform"),
    *("site", "centre", "center", "hospital", "lab", "study", "dataset"),
)
"""Columns that a source may add to its samples. A win must then hold within their batches."""
COVARIATE_BLOCK = "covariates"
"""Columns of the samples' table, with text as indicators."""
TARGET_BLOCK = "target_features"
"""It describes targets, so it has no rows of samples."""


def measured_blocks(names: Iterable[str]) -> list[str]:
    """The blocks that come from a cohort's files, each once."""
    return [name for name in dict.fromkeys(names) if name not in (STRATUM_BLOCK, TARGET_BLOCK)]


def adapted_model(model: str, adapter: str) -> str:
    """The name of a model's predictions from features that an adapter has moved."""
    return f"{model}+{adapter}"


def default_fit(model: str) -> str:
    """The name of the reference that gives a model's features to the default learner."""
    return f"{model} (default fit)"
