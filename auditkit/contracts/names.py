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
GAP_COLUMN = "pattern of missing values"
"""A column of a layer's samples, if they differ in their gaps. A win must hold within it too."""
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


def fair_fits(model: str) -> tuple[str, str]:
    """The names of the references that may fit a baseline's features again."""
    return f"{model} (default fit)", f"{model} (boosted fit)"
