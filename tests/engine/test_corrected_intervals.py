"""Pooling folds in whole studies, the papers' methods by name, and studies of version 0.1.0."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support_stored import WAITING, copy_stored
from support_study import Lab, guardrail_rows, overall

from auditkit.engine.sealed_layers import layers_of
from auditkit.record.study import Record

SHRUNKEN = {"name": "ridge", "alpha": 1e5}


def noise_study(folder, learner, **split):
    lab = Lab(folder, n=60, genes=41, targets=40, signal=0)
    lab.keys["cohorts"] = {"discovery": lab.discovery.keys("development")}
    lab.keys |= {"model": {"screen": "none", "learner": learner}, "references": {}}
    lab.keys["splits"]["nested"] |= {"folds": 5, **split}
    study = lab.run()
    return lab, study, layers_of(Record(study.folder), "development")[0]


def macro(observed, predicted):
    return np.mean([spearmanr(y, x)[0] for y, x in zip(observed.T, predicted.T, strict=True)])


def test_training_means_leave_the_score_and_stay_in_the_sealed_predictions(tmp_path):
    lab, study, layer = noise_study(tmp_path, SHRUNKEN)
    rows = lab.discovery.rows(layer.samples["sample"])
    x, y = lab.discovery.x[rows], layer.observed
    plain, centred = np.empty((2, *y.shape))
    for fold in layer.folds:
        train, test = fold.train_rows, fold.test_rows
        model = make_pipeline(StandardScaler(), Ridge(1e5)).fit(x[train], y[train])
        plain[test] = model.predict(x[test])
        centred[test] = plain[test] - y[train].mean(axis=0)
    assert layer.predicted["expression"] == pytest.approx(plain)
    row = overall(study, "development")
    assert row["estimate"] == pytest.approx(macro(y, centred))
    assert macro(y, plain) < -0.15 < row["low"] < 0 < row["high"]


def test_the_papers_pooling_is_there_by_name_and_is_reported(tmp_path):
    _, study, layer = noise_study(tmp_path, SHRUNKEN, pooling="plain")
    expected = macro(layer.observed, layer.predicted["expression"])
    assert overall(study, "development")["estimate"] == pytest.approx(expected)
    assert guardrail_rows(study, "pooling-plain")


def test_a_model_without_an_intercept_gains_nothing_from_the_outcomes_means(tmp_path):
    learner = {"name": "sklearn", "estimator": "sklearn.linear_model.Ridge"}
    learner["parameters"] = {"alpha": 1e5, "fit_intercept": False}
    _, study, layer = noise_study(tmp_path, learner)
    assert macro(layer.observed, layer.predicted["expression"] - layer.predicted["mean"]) > 0.15
    row = overall(study, "development")
    assert row["low"] < 0 < row["high"]


def test_a_study_sealed_by_0_1_0_gets_the_corrected_intervals_and_says_so(tmp_path):
    study = copy_stored(WAITING, tmp_path).run(unlock=True)
    [layer] = layers_of(Record(study.folder), "holdout")
    assert layer.resampling.intervals == "jackknife"
    said = study.table("guardrails").filter(rule="intervals-corrected")
    assert dict(said.select("cohort", "evidence").rows()) == {
        "holdout": "internal confirmation",
        "organoids": "blinded validation",
    }
    later = study.table("metrics").filter(pl.col("cohort") != "development").drop_nulls("low")
    assert len(later) and later.select(pl.col("estimate").is_between("low", "high").all()).item()


@pytest.mark.parametrize("signal", [0, 3])
def test_the_selected_of_five_noises_is_marked_down_and_a_clear_winner_is_not(tmp_path, signal):
    lab = Lab(tmp_path, seed=2, targets=1, genes=10, signal=signal)
    del lab.keys["cohorts"]["other"], lab.keys["cohorts"]["discovery"]["holdout"]
    del lab.keys["references"]
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 1}}
    lab.keys["candidates"] = {
        f"pair{at}": {"blocks": ["expression"], "features": lab.discovery.genes[at : at + 2]}
        for at in range(8, -1, -2)
    }
    lab.keys["analyses"]["candidates"] = True
    table = lab.run().table("candidates")
    [best] = table.filter("selected").to_dicts()
    optimism = best["estimate"] - best["corrected"]
    if signal:
        assert best["model"] == "pair0" and optimism == pytest.approx(0, abs=1e-6)
    else:
        assert table["estimate"].mean() - 1e-9 <= best["corrected"] < best["estimate"]
