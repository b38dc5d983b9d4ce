"""Repeated k-fold cross-validation: scores are averaged, and repeats are not taken for new data."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support_study import Lab, overall

from auditkit.contracts import split
from auditkit.engine.sealed_layers import layers_of
from auditkit.record.study import Record
from auditkit.sdk import stats


@pytest.fixture(scope="module")
def repeated(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("repeats"), genes=6, targets=1, signal=0.25)
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 1.0}}
    one = {"blocks": ["expression"], "features": ["G0"]}
    lab.keys["candidates"] = {"one": one, **lab.keys["candidates"]}
    del lab.keys["references"], lab.keys["cohorts"]["other"]
    lab.keys["cohorts"]["discovery"]["holdout"] = 0
    lab.keys["splits"]["nested"]["repeats"] = 3
    lab.keys["analyses"]["candidates"] = True
    return lab, lab.run()


def test_the_score_is_the_mean_of_scikit_learns_score_in_each_repeat(repeated):
    lab, study = repeated
    made, splits = lab.discovery, study.table("splits").filter(pl.col("inner_fold").is_null())
    y, plain, centred = made.y[:, 0], np.empty((3, 80)), np.empty((3, 80))
    for (fold,), own in splits.group_by("fold"):
        train, test = (made.rows(own.filter(part=part)["unit"]) for part in ("train", "test"))
        fit = make_pipeline(StandardScaler(), Ridge()).fit(made.x[train], y[train])
        at = int(fold[1]) - 1, test
        plain[at] = fit.predict(made.x[test])
        centred[at] = plain[at] - y[train].mean()
    scores = [spearmanr(one, y)[0] for one in centred]
    assert len(set(scores)) == 3
    assert overall(study, "development")["estimate"] == pytest.approx(np.mean(scores))
    errors = np.sqrt(((plain - y) ** 2).mean(axis=1))
    assert overall(study, "development", metric="rmse")["estimate"] == pytest.approx(errors.mean())
    assert study.table("metrics")["fold"].drop_nulls().n_unique() == 9
    assert study.table("selection")["score"][1] == pytest.approx(np.mean(scores))
    assert study.replay().ok


def test_repeating_the_same_folds_narrows_no_interval(repeated):
    [layer] = layers_of(Record(repeated[1].folder), "development")
    once, thrice = (
        stats.estimate(replace(layer, further_repeats=more), "expression", "spearman")
        for more in ([], [layer.folds] * 2)
    )
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))
    assert once.low < once.overall < once.high


def test_the_selected_candidates_optimism_is_removed(repeated):
    [row] = repeated[1].table("candidates").filter("selected").to_dicts()
    assert row["corrected"] < row["estimate"]


def test_a_part_of_the_layer_keeps_every_repeat(repeated):
    [layer] = layers_of(Record(repeated[1].folder), "development")
    rows = np.arange(80) % 2 == 0
    each = (stats.subset(one, rows) for one in stats.each_repeat(layer))
    scores = [stats.estimate(one, "one", "rmse").overall for one in each]
    together = stats.estimate(stats.subset(layer, rows), "one", "rmse").overall
    assert together == pytest.approx(np.mean(scores))


@pytest.mark.parametrize(
    ("tested", "valid"),
    [("01 2 0 12", True), ("01 2 0", False), ("0 0 12 12", False), ("01 20 12", False)],
)
def test_each_repeat_must_be_finished_before_the_next(tested, valid):
    folds = {str(at): np.isin(list("012"), list(one)) for at, one in enumerate(tested.split())}
    assert split.tests_in_turn(folds) == valid
