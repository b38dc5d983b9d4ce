"""Scores, comparisons, bootstraps and permutation tests. Plugins reach them as `sdk.stats`."""

from auditkit.contracts.metrics import Metric, MetricFacts, NamedMetric
from auditkit.stats.censoring import FollowUp
from auditkit.stats.comparison import Comparison, compare, descriptive, tally
from auditkit.stats.effects import Effect, Ratio, effect, per_deviation
from auditkit.stats.estimates import Estimate, difference, estimate, within_folds
from auditkit.stats.lookup import METRICS, metric_of, metrics_of, rank_metric
from auditkit.stats.metrics import ROUNDING, score
from auditkit.stats.permutation import (
    PermutationTest,
    benjamini_hochberg,
    permutation_sources,
    permutation_test,
)
from auditkit.stats.regression import offset_intercept, regress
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
    "Effect",
    "Estimate",
    "FollowUp",
    "Metric",
    "MetricFacts",
    "NamedMetric",
    "PermutationTest",
    "Ratio",
    "benjamini_hochberg",
    "bootstrap_counts",
    "compare",
    "defined_mean",
    "descriptive",
    "difference",
    "effect",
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
    "offset_intercept",
    "one_standard_error",
    "only_cells",
    "outcomes",
    "per_deviation",
    "percentile_interval",
    "permutation_sources",
    "permutation_test",
    "rank_metric",
    "regress",
    "score",
    "subset",
    "tally",
    "threads",
    "within_folds",
]
