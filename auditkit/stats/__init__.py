"""Scores, comparisons, intervals and permutation tests. Plugins reach them as `sdk.stats`."""

from auditkit.contracts.metrics import Metric, MetricFacts, NamedMetric
from auditkit.multiplicity import after_tries, holm
from auditkit.stats.association import Associations, associations, outcome_scores
from auditkit.stats.censoring import FollowUp
from auditkit.stats.comparison import (
    FOLLOW_UP,
    GUESSES,
    OWN_FIT,
    Comparison,
    compare,
    compare_layers,
    descriptive,
    judge,
    on_common_targets,
    tally,
)
from auditkit.stats.confounding import follow_up_trend, named_batches
from auditkit.stats.effects import (
    Effect,
    Ratio,
    effect,
    effect_in,
    effects_by_arm,
    interactions_allowing_for,
    scored_effect,
)
from auditkit.stats.estimates import Estimate, difference, estimate, within_folds
from auditkit.stats.jackknife import MIN_GROUPS, has_interval, resampled
from auditkit.stats.lookup import METRICS, metric_of, metrics_of, rank_metric
from auditkit.stats.metrics import ROUNDING, score
from auditkit.stats.permutation import (
    PermutationTest,
    benjamini_hochberg,
    permutation_sources,
    permutation_test,
)
from auditkit.stats.pooling import centred, centres_folds
from auditkit.stats.regression import offset_intercept, regress
from auditkit.stats.resampling import bootstrap_counts, over_chunks, threads
from auditkit.stats.selection import (
    lineage_references,
    main_model,
    one_standard_error,
    selection_error,
    selection_optimism,
)
from auditkit.stats.subsets import (
    defined_mean,
    each_repeat,
    evaluable,
    flat_in_folds,
    fold_layer,
    group_means,
    has_lineages,
    models,
    only_cells,
    outcomes,
    subset,
)
from auditkit.stats.uncertainty import percentile_interval

__all__ = [
    "FOLLOW_UP",
    "GUESSES",
    "METRICS",
    "MIN_GROUPS",
    "OWN_FIT",
    "ROUNDING",
    "Associations",
    "Comparison",
    "Effect",
    "Estimate",
    "FollowUp",
    "Metric",
    "MetricFacts",
    "NamedMetric",
    "PermutationTest",
    "Ratio",
    "after_tries",
    "associations",
    "benjamini_hochberg",
    "bootstrap_counts",
    "centred",
    "centres_folds",
    "compare",
    "compare_layers",
    "defined_mean",
    "descriptive",
    "difference",
    "each_repeat",
    "effect",
    "effect_in",
    "effects_by_arm",
    "estimate",
    "evaluable",
    "flat_in_folds",
    "fold_layer",
    "follow_up_trend",
    "group_means",
    "has_interval",
    "has_lineages",
    "holm",
    "interactions_allowing_for",
    "judge",
    "lineage_references",
    "main_model",
    "metric_of",
    "metrics_of",
    "models",
    "named_batches",
    "offset_intercept",
    "on_common_targets",
    "one_standard_error",
    "only_cells",
    "outcome_scores",
    "outcomes",
    "over_chunks",
    "percentile_interval",
    "permutation_sources",
    "permutation_test",
    "rank_metric",
    "regress",
    "resampled",
    "score",
    "scored_effect",
    "selection_error",
    "selection_optimism",
    "subset",
    "tally",
    "threads",
    "within_folds",
]
