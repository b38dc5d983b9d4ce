import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import linear_model
from support_learners import correlated, features_of, fit_grid, training_of
from support_study import Lab

from auditkit.sdk import InputError
from auditkit_plugins.learners import Mean, Ridge, StratumMean


@pytest.mark.parametrize("shape", [(50, 10), (30, 30), (10, 50)])
@pytest.mark.parametrize("weighted", [False, True])
def test_ridge_equals_scikit_learns(shape, weighted):
    weights = 1.0 + np.arange(shape[0]) % 4 if weighted else None
    training = training_of(*correlated(*shape), weights=weights)
    fits = fit_grid(Ridge(alpha=[0.1, 100, 1, 1]), training)
    for alpha, fit in zip([100, 1, 0.1], fits, strict=True):
        oracle = linear_model.Ridge(alpha=alpha).fit(training.x, training.y, weights)
        np.testing.assert_allclose(fit.coefficients, oracle.coef_, atol=1e-10)
        assert fit.intercept == pytest.approx(oracle.intercept_)


@pytest.mark.parametrize("shape", [(50, 10), (10, 50)])
def test_a_vanishing_penalty_on_copied_columns_gives_least_squares(shape):
    raw, y = correlated(*shape)
    training = training_of(np.hstack([raw, raw]), y)
    (fit,) = fit_grid(Ridge(alpha=1e-30), training)
    oracle = linear_model.LinearRegression().fit(raw, y)
    np.testing.assert_allclose(fit.predict(training), oracle.predict(raw), atol=1e-7)


def test_stratum_mean_counts_each_patient_once():
    strata = np.eye(4)[:, :3]  # the third is absent from training, the fourth has no column
    training = training_of(
        strata[[0, 0, 0, 0, 1, 1]], [1, 2, 3, 10, 4, 14], groups=[7, 7, 7, 1, 2, 3]
    )
    (fit,) = fit_grid(StratumMean(), training)
    overall = (2 + 10 + 4 + 14) / 4
    assert fit.predict(features_of(strata, training)) == pytest.approx([6, 9, overall, overall])


def test_stratum_mean_with_a_patient_in_two_strata_and_one_in_none():
    strata = np.eye(3)[:, :2]
    training = training_of(strata[[0, 0, 1, 1, 2]], [1, 3, 9, 11, 20], groups=[0, 1, 1, 2, 3])
    (fit,) = fit_grid(StratumMean(), training)
    assert fit.predict(features_of(strata, training)) == pytest.approx([2, 10, 38 / 4])


def test_stratum_mean_refuses_other_features():
    with pytest.raises(InputError, match=r'blocks = \["stratum"\]'):
        fit_grid(StratumMean(), training_of(*correlated(10, 3)))


def test_means_of_many_targets_fitted_together_equal_those_fitted_apart(tmp_path, monkeypatch):
    lab = Lab(tmp_path, gaps=0.1)
    lab.keys["references"]["lineage"]["learner"] = "stratum-mean"
    apart = lab.run("apart").table("predictions")
    for learner in (Mean, StratumMean):
        monkeypatch.setattr(learner, "fewest_targets", 2)
        monkeypatch.setattr(learner, "fit", None)
    together = lab.run("together").table("predictions")
    assert set(together["model"]) == {"expression", "lineage", "mean"}
    assert together.drop("predicted").equals(apart.drop("predicted"))
    np.testing.assert_allclose(together["predicted"], apart["predicted"], atol=1e-12)


def test_a_lineage_ridge_from_totals_equals_one_fitted_for_each_target(tmp_path, monkeypatch):
    lab = Lab(tmp_path, gaps=0.1, targets=5)
    made = lab.discovery
    tissues = ["", "Rare", *made.samples["tissue"][2:]]  # one row in no stratum, and one alone
    made.samples = made.samples.with_columns(tissue=pl.Series(tissues))
    made.y += 2 * (made.samples["tissue"] == "Lung").to_numpy()[:, None]
    made.y[made.samples["tissue"].to_numpy() == "Skin", 3] = np.nan
    made.y[12:, 4] = np.nan
    made.write()
    lab.keys["references"]["lineage"]["learner"]["alpha"] = [0.01, 30, 3000]
    lab.keys["outcome"]["primary_metric"] = "pearson"
    together = lab.run("together")
    monkeypatch.setattr("auditkit.modelling.joint.fits_by_strata", lambda data, recipe: False)
    monkeypatch.setattr(Ridge, "fit_strata", None)
    apart = lab.run("apart")
    assert together.table("settings").filter(model="lineage")["value"].n_unique() > 1
    for name in ("predictions", "settings", "fits", "training_fits", "features", "models"):
        assert_frame_equal(together.table(name), apart.table(name), rel_tol=1e-9, abs_tol=1e-11)
