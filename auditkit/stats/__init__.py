"""Metrics, cluster bootstraps and permutation tests. Plugins reach them as `sdk.stats`."""

from auditkit.contracts.metrics import METRICS, Metric
from auditkit.stats.estimates import Estimate, difference, estimate, within_folds
from auditkit.stats.metrics import score
from auditkit.stats.permutation import (
    PermutationTest,
    benjamini_hochberg,
    permutation_sources,
    permutation_test,
)
from auditkit.stats.resampling import bootstrap_counts, percentile_interval, threads
from auditkit.stats.selection import lineage_references, main_model, one_standard_error
from auditkit.stats.subsets import (
    defined_mean,
    evaluable,
    flat_in_folds,
    fold_layer,
    group_means,
    models,
    only_cells,
    outcomes,
    subset,
)

__all__ = [
    "METRICS",
    "Estimate",
    "Metric",
    "PermutationTest",
    "benjamini_hochberg",
    "bootstrap_counts",
    "defined_mean",
    "difference",
    "estimate",
    "evaluable",
    "flat_in_folds",
    "fold_layer",
    "group_means",
    "lineage_references",
    "main_model",
    "models",
    "one_standard_error",
    "only_cells",
    "outcomes",
    "percentile_interval",
    "permutation_sources",
    "permutation_test",
    "score",
    "subset",
    "threads",
    "within_folds",
]
