"""A model of markers, stages or lineages keeps its ties when folds are pooled."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata, spearmanr
from support_series import RIDGE, cohort, run
from support_study import Lab, guardrail_rows, overall

from auditkit.engine.sealed_layers import layers_of
from auditkit.modelling.fold_ranks import _mean_over_ties, mid_ranks
from auditkit.record.study import Record
from auditkit.sdk import BINARY, CONTINUOUS, Survival, stats
from auditkit.stats.training_variance import least_error
from auditkit_plugins.learners.means import StratumMean
from benchmarks.fold_pooling import CASES, ROWS, Case, cross_validated


def scores(layer, metric=None):
    return stats.estimate(layer, "model", metric or layer.metric, intervals=False).targets


def without_ranks(layer):
    return replace(layer, folds=[replace(fold, ranks={}) for fold in layer.folds])


def test_mid_ranks_count_each_value_as_often_as_it_occurs():
    random = np.random.default_rng(0)
    values, counts = random.integers(5, size=(9, 3)) / 7, random.integers(1, 4, size=(9, 3))
    for own, repeats, found in zip(values.T, counts.T, mid_ranks(values, counts).T, strict=True):
        expected = (rankdata(np.repeat(own, repeats)) - 0.5) / repeats.sum()
        assert np.repeat(found, repeats) == pytest.approx(expected)


@pytest.mark.parametrize(("lineages", "count"), [(2, ROWS), (4, 10), (20, ROWS)])
def test_a_lineage_reference_scores_zero_on_noise(lineages, count):
    case = Case(lineages=lineages, learner=StratumMean())
    layer, _ = cross_validated(case, CONTINUOUS, count, 0.0, seed=1, targets=800)
    for metric in ("spearman", "pearson"):
        assert -0.035 < scores(layer, metric).mean() < 0.02
    if lineages < 20:
        assert scores(without_ranks(layer)).mean() < -0.06


@pytest.mark.parametrize("kind", [CONTINUOUS, BINARY, Survival(1.0)], ids=lambda kind: kind.name)
def test_a_marker_with_signal_is_not_beaten_by_itself_with_noise(kind):
    layer, _ = cross_validated(CASES["binary-marker"], kind, 10, 0.7, 2, targets=10, rival=True)
    predicted, metric = layer.predicted["model"], stats.metric_of(layer)
    marker = (predicted > predicted.mean(axis=0)).astype(float)
    assert scores(layer) == pytest.approx(stats.score(metric, layer.observed, marker))
    assert stats.score(metric, layer.observed, stats.centred(layer, "model")) == pytest.approx(
        scores(layer)
    )
    assert stats.compare(layer, "rival", "model").side <= 0
    assert scores(without_ranks(layer)).mean() < scores(layer).mean() - 0.02


@pytest.mark.parametrize("name", ["shrunken", "default"])
def test_a_model_of_continuous_features_only_loses_its_training_means(name):
    layer, _ = cross_validated(CASES[name], CONTINUOUS, 5, 0.5, seed=3, targets=1)
    y, x = layer.observed[:, 0], layer.predicted["model"][:, 0].copy()
    for fold in layer.folds:
        x[fold.test_rows] -= y[fold.train_rows].mean()
    assert scores(layer)[0] == pytest.approx(spearmanr(y, x).statistic)


def test_held_out_lineages_are_scored_one_by_one():
    layer, _ = cross_validated(CASES["default"], CONTINUOUS, 5, 0.5, seed=4, targets=1)
    y, x = layer.observed[:, 0], layer.predicted["model"][:, 0]
    each = [spearmanr(y[fold.test_rows], x[fold.test_rows]).statistic for fold in layer.folds]
    assert scores(replace(layer, by="stratum"))[0] == pytest.approx(np.mean(each))


def test_leaving_one_out_widens_a_weak_markers_interval_as_far_as_its_score_varies():
    case = Case([0.3], learner=StratumMean())
    layer, _ = cross_validated(case, CONTINUOUS, ROWS, 0.0, seed=5, targets=300)
    found = stats.estimate(layer, "model", "spearman")
    assert found.standard_error == pytest.approx(found.targets.std() / np.sqrt(300), rel=0.25)


def test_nothing_beats_a_model_that_folds_too_small_to_score_understate(tmp_path):
    lab = Lab(tmp_path, n=24, genes=6, targets=1, signal=3.0)
    lab.keys["cohorts"] = {"discovery": lab.discovery.keys("development")}
    lab.keys["model"] = {"screen": "none", "learner": "ridge"}
    forest = {"name": "random-forest", "n_estimators": [2]}
    lab.keys["references"] = {
        "trees": {"blocks": ["expression"], "features": ["G4", "G5"], "learner": forest}
    }
    lab.keys["splits"] = {"one": {"name": "leave-one-out"}}
    study = lab.run()
    assert [row.values["model"] for row in guardrail_rows(study, "folds-too-small")] == ["trees"]
    [layer] = layers_of(Record(study.folder), "development")
    assert stats.compare(layer, "expression", "trees").verdict == "unclear"
    assert stats.compare(layer, "trees", "expression").verdict == "behind"
    assert stats.difference(layer, "expression", "trees", "spearman").low > 0
    assert stats.compare(layer, "expression", "trees", metric="rmse").verdict == "better"
    assert stats.compare(layer, "expression", "mean").verdict == "better"


def test_plain_pooling_gives_no_win_over_a_marker_that_is_the_whole_truth():
    case = replace(CASES["binary-marker"], markers=[0.5])
    layer, _ = cross_validated(case, CONTINUOUS, ROWS, 0.5, 0, rival=True)
    plain = replace(layer, pooling="plain")
    assert stats.difference(plain, "rival", "model", "spearman").low > 0
    assert stats.compare(plain, "rival", "model").side <= 0
    assert stats.compare(plain, "model", 0.0).verdict == "better"


@pytest.mark.parametrize("signal", [0, 0.8])
def test_the_luckiest_of_many_features_is_not_confirmed_by_leaving_one_out(signal):
    layer, _ = cross_validated(CASES["best-of-300"], CONTINUOUS, ROWS, signal, seed=0, targets=60)
    wins = np.mean(stats.estimate(layer, "model", "spearman").target_low > 0)
    assert wins > 0.9 if signal else wins <= 0.05
    if not signal:
        blind = replace(layer, training_fits=layer.training_fits.drop("search"))
        assert np.mean(stats.estimate(blind, "model", "spearman").target_low > 0) > 0.1


def test_a_marker_that_most_samples_do_not_express_keeps_its_zeros_tied():
    class MostlyZero(Case):
        def draw(self, random, rows):
            x = np.where(random.random(rows) < 0.6, 0, random.uniform(1, 5, rows))
            return x[:, None], (x - x.mean()) / x.std()

    case = MostlyZero(learner=CASES["default"].learner)
    layer, truths = cross_validated(case, CONTINUOUS, ROWS, 0.6, seed=0)
    found = stats.estimate(layer, "model", "spearman", intervals=False).overall
    assert found == pytest.approx(truths().mean(), abs=0.06)


def mutation_study(x, outcomes, split):
    study = run(
        "study",
        {"lines": cohort("y", "development", outcomes, expression=x)},
        model={"screen": {"name": "correlation", "top": 1}, "learner": RIDGE["model"]["learner"]},
        candidates=RIDGE["candidates"],
        splits={"one": split},
        require_blocks="any",
    )
    return overall(study, "development")


@pytest.mark.usefixtures("in_a_new_folder")
def test_private_mutations_score_exactly_zero_when_one_is_left_out(normal):
    outcomes = {f"D{at}": np.exp(2 * normal(30)) for at in range(8)}
    found = mutation_study(np.tile(np.eye(30), 2), outcomes, {"name": "leave-one-out"})
    assert found["estimate"] == 0


@pytest.mark.usefixtures("in_a_new_folder")
def test_the_best_of_many_rare_markers_of_noise_scores_near_zero(normal):
    counts = np.random.default_rng(0).poisson(np.exp(2.5 * normal(50, 60) - 5)).astype(float)
    outcomes = {f"D{at}": normal(50) for at in range(100)}
    found = mutation_study(counts, outcomes, {"name": "group-kfold", "folds": 5})
    assert found["low"] < 0 < found["high"] and abs(found["estimate"]) < 0.05


def test_small_folds_give_no_interval_to_a_score_that_runs_against_its_training_rows():
    layer, _ = cross_validated(CASES["shrunken"], CONTINUOUS, ROWS, 0.9, seed=0, targets=1)
    backwards = replace(layer, observed=-layer.observed)
    assert stats.estimate(backwards, "model", "spearman").high is None
    fits = layer.training_fits.with_columns(correlation=-pl.col("correlation"))
    assert stats.estimate(replace(backwards, training_fits=fits), "model", "spearman").high < 0
    assert stats.estimate(layer, "model", "spearman").low > 0
    assert stats.estimate(replace(layer, training_fits=fits), "model", "spearman").low is None


@pytest.mark.usefixtures("in_a_new_folder")
def test_a_booster_that_overshoots_is_not_confirmed_by_leaving_one_out(normal):
    steps = {"n_estimators": 2, "learning_rate": 3.0, "max_depth": 1}
    booster = "sklearn.ensemble.GradientBoostingRegressor"
    outcomes, calls = {f"D{at}": normal(40) for at in range(12)}, (normal(40, 5) > 0) * 1.0
    study = run(
        "study",
        {"lines": cohort("y", "development", outcomes, expression=calls)},
        model={
            "screen": "none",
            "learner": {"name": "sklearn", "estimator": booster, "parameters": steps},
        },
        candidates=RIDGE["candidates"],
        splits={"one": {"name": "leave-one-out"}},
    )
    found = overall(study, "development")
    assert found["estimate"] > 0.2 and found["low"] is None
    assert guardrail_rows(study, "ran-backwards")


@pytest.mark.parametrize("bootstrap", ["groups", "within-strata"])
def test_small_held_out_lineages_are_left_out_whole_for_the_interval(bootstrap):
    layer, _ = cross_validated(CASES["shrunken"], CONTINUOUS, 20, 0.0, seed=0, targets=1)
    lineage = np.arange(ROWS) % 20
    layer = replace(
        layer,
        by="stratum",
        samples=layer.samples.with_columns(stratum=pl.Series(lineage).cast(pl.String)),
        resampling=replace(layer.resampling, bootstrap=bootstrap),
    )
    omitted = stats.jackknife.row_counts(layer)[1:] == 0
    assert sorted(tuple(lineage[rows]) for rows in omitted) == [(at,) * 4 for at in range(20)]


def test_thousands_of_targets_do_not_turn_the_bias_of_pooling_into_skill():
    case = Case([0.3] * 3, learner=CASES["default"].learner)
    layer, _ = cross_validated(case, CONTINUOUS, 5, 0.0, seed=0, targets=2000)
    found = stats.estimate(layer, "model", "pearson")
    assert 1.3 * found.targets.std() / np.sqrt(2000) < found.standard_error <= 1 / ROWS
    assert found.low < 0 < found.high
    gaps = np.random.default_rng(0).random(layer.observed.shape) < 0.75
    fewer = replace(layer, observed=np.where(gaps, np.nan, layer.observed))
    for one, least in ((fewer, 1 / 20), (without_ranks(fewer), 0.5 / 20)):
        assert least_error(one, "model", stats.metric_of(one), 2) == pytest.approx(least, rel=0.02)


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize(("lines", "genes", "measured"), [(40, 10, 1), (200, 20, 0.08)])
def test_mutations_do_not_run_backwards_on_a_screen_of_noise(lines, genes, measured):
    random = np.random.default_rng(lines + genes)
    calls, y = (random.random((lines, genes)) < 0.1) * 1.0, random.normal(size=(lines, 600)).T
    y[random.random(y.shape) > measured] = np.nan
    keys = cohort("y", "development", {f"D{at}": one for at, one in enumerate(y)}, expression=calls)
    found = overall(run("study", {"lines": keys}, **RIDGE), "development")
    assert found["low"] < 0 < found["high"] and abs(found["estimate"]) < 0.05


@pytest.mark.usefixtures("in_a_new_folder")
def test_repeats_do_not_confirm_the_luckiest_of_many_features(normal):
    model = {"screen": {"name": "correlation", "top": 1}, "learner": RIDGE["model"]["learner"]}
    outcomes = {f"D{at}": normal(40) for at in range(20)}
    study = run(
        "study",
        {"lines": cohort("y", "development", outcomes, expression=normal(40, 100))},
        splits={"many": {"name": "group-kfold", "repeats": 4}},
        **RIDGE | {"model": model},
    )
    [layer] = layers_of(Record(study.folder), "development")
    blind = replace(layer, training_fits=layer.training_fits.drop("search"))
    own, usual = (stats.estimate(one, "expression", "spearman") for one in (layer, blind))
    assert own.standard_error > 1.15 * usual.standard_error


def test_averaging_over_ties_leaves_equal_values_exactly_as_they_were():
    ranks = np.repeat([[0.2], [0.7]], [3, 2], axis=0)
    values = np.array([[0.1], [0.1], [0.1], [0.25], [0.75]])
    assert _mean_over_ties(values, ranks).ravel().tolist() == [0.1, 0.1, 0.1, 0.5, 0.5]
