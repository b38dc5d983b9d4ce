import pytest

from auditkit.sdk import stats
from auditkit_plugins.analyses.fusion import rules

SEEDS = rules.Split("drug_held_out", "target", repeated=True)
DATASETS = rules.Split("dataset_held_out", "cohort")


def by_fold(folds, **models):
    return {model: dict(zip(folds, values, strict=True)) for model, values in models.items()}


def told(row, *names):
    return tuple(row.values[name] for name in names)


def test_the_papers_table_2_has_fusion_better_in_four_of_five_splits():
    scores = by_fold(
        [str(20260821 + offset) for offset in range(5)],
        expression=[0.1696, 0.2538, 0.2329, 0.2299, 0.2776],
        fusion=[0.1672, 0.2527, 0.2326, 0.2294, 0.2788],
    )
    row = rules.against_first(SEEDS, stats.METRICS["rmse"], scores, "fusion", "expression")
    assert (row.rule, row.kind) == ("folds-mostly-better", "finding")
    assert told(row, "model", "first", "better", "worse") == ("fusion", "expression", 4, 1)
    assert told(row, "mean", "sd") == pytest.approx((-0.00062, 0.00131), abs=5e-6)


def test_the_papers_table_1_has_fusion_worse_in_every_dataset_and_worst_on_gdsc2():
    scores = by_fold(
        ["CTD2", "GDSC1", "GDSC2"],
        expression=[0.3231, 0.2322, 0.2347],
        fusion=[0.3238, 0.2339, 0.2387],
    )
    row = rules.against_first(DATASETS, stats.METRICS["rmse"], scores, "fusion", "expression")
    assert row.rule == "folds-all-worse"
    assert told(row, "worse", "worst", "worst_difference") == (3, "GDSC2", pytest.approx(0.004))


@pytest.mark.parametrize(
    ("values", "as_error", "as_correlation"),
    [
        ([0.4, 0.4, 0.4], "all-better", "all-worse"),
        ([0.4, 0.4, 0.5], "mostly-better", "mostly-worse"),
        ([0.4, 0.6, 0.6], "mostly-worse", "mostly-better"),
        ([0.4, 0.4, 0.9], "mixed", "mixed"),
        ([0.4, 0.5, 0.6], "even", "even"),
        ([0.5, 0.5, 0.5], "tied", "tied"),
    ],
)
def test_folds_are_counted_in_the_metrics_direction(values, as_error, as_correlation):
    scores = by_fold("abc", first=[0.5] * 3, model=values)
    for metric, rule in (("rmse", as_error), ("spearman", as_correlation)):
        row = rules.against_first(
            SEEDS, stats.METRICS[metric], scores, "model", "first", headline=False
        )
        assert (row.rule, row.kind) == (f"folds-{rule}", "detail")


@pytest.mark.parametrize(
    ("mean", "rule", "kind"),
    [
        ([0.29, 0.19, 0.29], "wins-every-fold", "alert"),
        ([0.29, 0.20, 0.29], "wins-on-average", "alert"),
        ([0.29, 0.19, 0.90], "wins-most-folds", "alert"),
        ([0.29, 0.21, 0.90], "wins-some-folds", "finding"),
        ([0.30, 0.20, 0.30], "trails", "detail"),
    ],
)
@pytest.mark.parametrize(("metric", "sign"), [("rmse", 1), ("r2", -1)])
def test_a_baseline_that_wins_is_an_alert(mean, rule, kind, metric, sign):
    errors = {"mean": mean, "a": [0.3, 0.2, 0.3], "b": [0.4, 0.4, 0.3]}
    scores = by_fold("xyz", **{m: [sign * v for v in values] for m, values in errors.items()})
    row = rules.baseline(DATASETS, stats.METRICS[metric], scores, "mean", ["a", "b"])
    assert (row.rule, row.kind) == (f"baseline-{rule}", kind)


def test_a_model_that_loses_most_folds_but_gains_on_average_is_said_to_do_both():
    scores = by_fold("abc", first=[0.5] * 3, model=[0.1, 0.6, 0.6])
    row = rules.against_first(SEEDS, stats.METRICS["rmse"], scores, "model", "first")
    assert row.rule == "folds-mixed"
    assert told(row, "better", "worse", "better_on_average") == (1, 2, True)


def test_shared_samples_limit_the_claim():
    assert rules.shared_samples(SEEDS, 0, 9000) == []
    [row] = rules.shared_samples(SEEDS, 8999, 9000)
    assert (row.rule, row.kind, row.values["share"]) == (
        "samples-in-training",
        "limit",
        8999 / 9000,
    )


@pytest.mark.parametrize(
    ("shares", "rule"),
    [((1, 1), "complete"), ((0.991, 1), "incomplete"), ((0.989, 1), "differs")],
)
def test_availability(shares, rule):
    assert rules.availability(dict(zip("ab", shares, strict=True))).rule == f"availability-{rule}"


def test_block_correlations():
    assert rules.block_correlations([0.1, -0.69]).rule == "blocks-weakly-correlated"
    assert rules.block_correlations([0.1, -0.7]).rule == "blocks-strongly-correlated"


def test_the_audit_counts_cells_and_distinct_targets():
    row = rules.audit(
        SEEDS, stats.METRICS["rmse"], "fusion", "expression", [("a", -1), ("a", -1), ("b", 1)]
    )
    assert told(row, "better", "worse", "cells", "targets") == (2, 1, 3, 2)
