"""Scores, comparisons, bootstraps and permutation tests. Plugins reach them as `sdk.stats`."""

from auditkit.contracts.metrics import Metric, MetricFacts, NamedMetric
from auditkit.stats.comparison import Comparison, compare, descriptive, tally
from auditkit.stats.estimates import Estimate, difference, estimate, within_folds
from auditkit.stats.lookup import METRICS, metric_of, metrics_of, rank_metric
from auditkit.stats.metrics import ROUNDING, score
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
    "ROUNDING",
    "Comparison",
    "Estimate",
    "Metric",
    "MetricFacts",
    "NamedMetric",
    "PermutationTest",
    "benjamini_hochberg",
    "bootstrap_counts",
    "compare",
    "defined_mean",
    "descriptive",
    "difference",
    "estimate",
    "evaluable",
    "flat_in_folds",
    "fold_layer",
    "group_means",
    "lineage_references",
    "main_model",
    "metric_of",
    "metrics_of",
    "models",
    "one_standard_error",
    "only_cells",
    "outcomes",
    "percentile_interval",
    "permutation_sources",
    "permutation_test",
    "rank_metric",
    "score",
    "subset",
    "tally",
    "threads",
    "within_folds",
]
