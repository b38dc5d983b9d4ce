import contextvars
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats as scipy
from support_layers import make_layer, simulate, with_folds

from auditkit.sdk import PluginError, RefusedError, Resampling, stats

PERCENTILES = Resampling(seed=1, resamples=200, intervals="percentile")


def training_means(observed, folds, axis=0):
    predicted = np.empty_like(observed)
    for fold in np.unique(folds):
        predicted[folds == fold] = np.nanmean(observed[folds != fold], axis=axis)
    return predicted


@pytest.mark.parametrize("metric", ["spearman", "pearson"])
@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("count", [5, 60], ids=["five folds", "leave one out"])
def test_training_means_score_zero_where_pooling_would_make_them_negative(metric, pooled, count):
    layer, folds = simulate(60, 3, gaps=0.1), np.arange(60) % count
    means = training_means(layer.observed, folds, axis=None if pooled else 0)
    layer = replace(layer, predicted={**layer.predicted, "mean": means}, pooled=pooled)
    assert stats.estimate(layer, "mean", metric).overall < -0.05

    folded = with_folds(layer, rows=folds)
    result = stats.estimate(folded, "mean", metric)
    assert (result.overall, result.low, result.high) == (0, 0, 0)
    assert not result.targets.any() and not result.target_low.any()
    assert np.isnan(stats.estimate(folded, "mean", "calibration_slope").overall)
    real = stats.estimate(replace(folded, pooling="plain"), "model", metric).overall
    assert real == stats.estimate(layer, "model", metric).overall > 0.4


def test_a_pooled_model_that_predicts_one_value_a_sample_is_not_flat_when_one_is_left_out():
    layer = simulate(30, 3)
    predicted = np.repeat(layer.observed.mean(axis=1, keepdims=True), 3, axis=1)
    layer = with_folds(replace(layer, predicted={"m": predicted}, pooled=True), rows=np.arange(30))
    assert stats.estimate(layer, "m", "spearman").overall > 0.3


def test_knowing_each_drugs_mean_flatters_the_pooled_score_and_not_the_drugs_own():
    observed, means = np.array([[0.1, 0.8], [0.2, 0.9]]), np.array([[0.15, 0.85]] * 2)
    layer = make_layer(observed, {"m": means}, pooled=True, min_outcomes=2)
    result = stats.estimate(layer, "m", "pearson")
    assert result.overall == pytest.approx(0.99, abs=0.005)
    assert result.targets.tolist() == [0, 0]


def test_a_target_with_too_few_outcomes_is_left_out_of_the_macro_mean():
    layer = simulate(40, 3)
    layer.observed[9:, 0] = np.nan
    layer.observed[10:, 1] = np.nan
    result = stats.estimate(layer, "model", "spearman")
    assert np.isnan(result.targets).tolist() == [True, False, False]
    assert np.isnan(result.target_low[0])
    assert result.overall == pytest.approx(result.targets[1:].mean())

    nothing = stats.estimate(replace(layer, min_outcomes=41), "model", "spearman")
    assert np.isnan(nothing.overall) and nothing.low is None


def test_differences_are_paired():
    layer = simulate(50, 2, repeats=2, resampling=PERCENTILES)
    result = stats.difference(layer, "model", "lineage", "rmse")
    counts = stats.bootstrap_counts(layer)
    model, lineage = (
        np.sqrt(counts @ (layer.observed - layer.predicted[name]) ** 2 / 50)
        for name in ("model", "lineage")
    )
    assert result.draws == pytest.approx((model - lineage).mean(axis=1))
    assert result.target_high == pytest.approx(np.percentile(model - lineage, 97.5, axis=0))


def test_a_difference_covers_only_what_both_models_predict():
    layer = simulate(50, 3)
    layer.predicted["model"][:, 0] = np.nan
    model, lineage = (stats.estimate(layer, m, "spearman").targets for m in ("model", "lineage"))
    result = stats.difference(layer, "model", "lineage", "spearman")
    assert result.overall == pytest.approx((model - lineage)[1:].mean())


def test_repeats_are_the_mean_of_their_folds_with_no_interval():
    layer = simulate(30, 4, pooled=True)
    squared = (layer.observed - layer.predicted["model"]) ** 2
    repeats = with_folds(layer, targets=[1, 2, 2, 2], repeated=True)
    result = stats.estimate(repeats, "model", "rmse")
    assert result.overall == pytest.approx(
        (np.sqrt(squared[:, :1].mean()) + np.sqrt(squared[:, 1:].mean())) / 2
    )
    assert result.targets == pytest.approx(np.sqrt(squared.mean(axis=0)))
    assert result.low is result.standard_error is None


def test_whole_groups_are_drawn_and_strata_keep_their_counts():
    layer = simulate(60, 1, repeats=2)
    counts = stats.bootstrap_counts(layer)
    first = (layer.samples["stratum"] == "L0").to_numpy()
    assert (counts[:, ::2] == counts[:, 1::2]).all() and (counts.sum(axis=1) == 60).all()
    assert counts[:, first].sum(axis=1).std() > 0

    within = replace(layer, resampling=Resampling(1, "within-strata"))
    assert (stats.bootstrap_counts(within)[:, first].sum(axis=1) == first.sum()).all()


def test_no_interval_where_resamples_could_hardly_differ():
    for repeats, missing in ((5, True), (4, False)):
        layer = simulate(20, 1, repeats=repeats, resampling=PERCENTILES)
        assert (stats.estimate(layer, "model", "spearman").low is None) == missing
    layer = simulate(20, 1, resampling=replace(PERCENTILES, bootstrap="within-strata"))
    alone = replace(layer, samples=layer.samples.with_columns(stratum="sample"))
    assert stats.estimate(alone, "model", "spearman").low is None


def test_results_depend_on_neither_threads_nor_row_order():
    layer = simulate(40, 70, gaps=0.1, repeats=2)

    def results(layer, threads):
        stats.threads.set(threads)
        found = [stats.estimate(layer, "model", metric) for metric in ("spearman", "r2")]
        limits = [[one.low, one.high, *one.target_low] for one in found]
        return np.concatenate([*limits, stats.permutation_test(layer, "model").null])

    alone = contextvars.copy_context().run(results, layer, 1)
    assert (contextvars.copy_context().run(results, replace(layer), 3) == alone).all()
    assert results(stats.subset(layer, np.arange(40)[::-1]), 1) == pytest.approx(alone)


def test_a_layer_remembers_its_bootstrap_and_a_changed_copy_does_not():
    layer = simulate(resampling=PERCENTILES)
    draws = stats.estimate(layer, "model", "spearman").draws
    assert stats.estimate(layer, "model", "spearman").draws is draws
    flipped = replace(layer, observed=-layer.observed)
    assert stats.estimate(flipped, "model", "spearman").draws == pytest.approx(-draws)


def test_group_means_pair_predictions_with_the_outcomes_that_exist_and_keep_ties():
    observed = np.array([[1.0], [3.0], [np.nan], [5.0]])
    predicted = {"model": np.array([[2.0], [4.0], [90.0], [6.0]]), "mean": np.full((4, 1), 0.1)}
    means = stats.group_means(make_layer(observed, predicted, groups="aaab"))
    assert means.observed.ravel().tolist() == [2, 5]
    assert means.predicted["model"].ravel().tolist() == [3, 6]
    complete = stats.group_means(make_layer(np.ones((4, 1)), predicted, groups="aaab"))
    assert complete.predicted["mean"].ravel().tolist() == [0.1, 0.1]


def test_a_subset_keeps_its_folds_aligned():
    layer = with_folds(simulate(40, 2), rows=np.arange(40) % 2)
    fold = stats.fold_layer(stats.subset(layer, np.arange(40) >= 10), "1")
    assert (fold.predicted["model"] == layer.predicted["model"][11::2]).all()
    assert (fold.observed == layer.observed[11::2]).all()


def test_errors_on_another_scale_and_locked_layers_are_refused():
    with pytest.raises(PluginError, match="another scale"):
        stats.estimate(simulate(rank_only=True), "model", "rmse")
    with pytest.raises(PluginError, match="no open outcomes"):
        stats.estimate(replace(simulate(), observed=None), "model", "spearman")


def test_the_organoid_papers_scores_select_expression_alone():
    published = {
        "expression": (0.4071, 0.3893, 0.4232),
        "copy_number": (0.4081, 0.3894, 0.4243),
        "mutation": (0.4073, 0.3908, 0.4235),
        "all_omics": (0.4031, 0.3864, 0.4184),
    }
    scores = {name: score for name, (score, _, _) in published.items()}
    errors = {name: (high - low) / 3.92 for name, (_, low, high) in published.items()}
    assert stats.one_standard_error(scores, errors, 1) == "expression"
    assert stats.one_standard_error(scores, dict.fromkeys(scores, 0.0009), 1) == "copy_number"


def test_the_selection_rule_minds_direction_and_missing_scores():
    scores = {"broken": np.nan, "simple": 0.30, "complex": 0.25}
    assert stats.one_standard_error(scores, dict.fromkeys(scores, 0.04), -1) == "complex"
    assert stats.one_standard_error(scores, dict.fromkeys(scores, 0.06), -1) == "simple"
    with pytest.raises(RefusedError, match="No candidate has a score"):
        stats.one_standard_error({"broken": np.nan}, {"broken": np.nan}, 1)


def test_intervals_cover_with_repeated_donors_and_would_not_without_the_clusters():
    random, truth = np.random.default_rng(5), 6 / np.pi * np.arcsin(0.5 / 2)
    donors, covered = np.arange(180) // 3, []
    for seed in range(200):
        x, noise = random.normal(size=(2, 60, 2))[:, donors]
        y = 0.5 * x + np.sqrt(0.75) * noise
        layers = (
            make_layer(y, {"m": x}, groups=groups, resampling=Resampling(seed, resamples=256))
            for groups in (donors, None)
        )
        results = [stats.estimate(layer, "m", "spearman") for layer in layers]
        covered.append([result.low <= truth <= result.high for result in results])
    clustered, naive = np.sum(covered, axis=0)
    assert scipy.binomtest(clustered, 200, 0.95).pvalue > 0.01
    assert naive < 170
