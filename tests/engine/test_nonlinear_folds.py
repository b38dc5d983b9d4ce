"""Only a linear model has its training mean removed; any other is scored within folds."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from support_study import ONLY_METRICS, guardrail_rows

import auditkit
from auditkit.engine.sealed_layers import layers_of
from auditkit.record.study import Record
from auditkit.sdk import stats

RANDOM = np.random.default_rng(5)
IDS = [f"S{at:03}q" for at in RANDOM.permutation(60)]
MARKERS, VALUES = RANDOM.normal(size=(60, 25)), RANDOM.normal(size=60)
EVENTS = (RANDOM.permutation(60) < 18).astype(int)
FIVE, ONE_OUT = {"name": "group-kfold", "folds": 5}, {"name": "leave-one-out"}


def scikit(estimator, **parameters):
    return {"name": "sklearn", "estimator": f"sklearn.{estimator}", "parameters": parameters}


TREE = scikit("tree.DecisionTreeClassifier")


def on_noise(folder, learner, y, split, markers=1, features=MARKERS):
    """The development layer of a study, with its outcomes and predictions."""
    block = auditkit.Block(IDS, [f"G{at}" for at in range(markers)], features[:, :markers])
    cohort = {"role": "development", "source": "table", "samples": pl.DataFrame({"sample": IDS})}
    cohort |= {"features": {"genes": block}, "outcomes": pl.DataFrame({"sample": IDS, "A": y})}
    protocol = {
        "title": "Noise",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "response" if y is EVENTS else "auc", "targets": ["A"]},
        "endpoints": {"A": {"type": "binary"}} if y is EVENTS else {},
        "cohorts": {"first": cohort},
        "model": {"screen": "none", "learner": learner},
        "candidates": {"model": {"blocks": ["genes"]}},
        "splits": {"folds": split},
        "analyses": ONLY_METRICS,
    }
    study = auditkit.run(protocol, folder / "study", report=False, workers=1)
    layer = layers_of(Record(study.folder), "development")[0]
    return layer, layer.observed[:, 0], layer.predicted["model"][:, 0]


def rank_correlation(y, x):
    return spearmanr(y, x).statistic


@pytest.mark.parametrize(
    ("learner", "y", "markers", "oracle"),
    [
        (TREE, EVENTS, 1, roc_auc_score),
        (scikit("kernel_ridge.KernelRidge", kernel="rbf", gamma=0.5), VALUES, 9, rank_correlation),
        ({"name": "logistic", "alpha": 1e-3, "l1_ratio": 0}, EVENTS, 25, roc_auc_score),
    ],
    ids=["tied", "without a level", "saturated"],
)
def test_a_model_with_no_mean_to_remove_is_scored_within_folds(
    tmp_path, learner, y, markers, oracle
):
    layer, y, x = on_noise(tmp_path, learner, y, FIVE, markers)
    folds = [fold.test_rows for fold in layer.folds if np.ptp(y[fold.test_rows])]
    scores, sizes = [oracle(y[rows], x[rows]) for rows in folds], np.sum(folds, axis=1)
    found = stats.estimate(layer, "model", layer.metric)
    assert found.overall == pytest.approx(np.average(scores, weights=sizes))
    assert found.low < stats.metric_of(layer).chance < found.high


def test_leaving_one_out_pools_a_tree_as_predicted_and_says_so(tmp_path):
    layer, y, x = on_noise(tmp_path, TREE, EVENTS, ONE_OUT)
    assert guardrail_rows(auditkit.Study(tmp_path / "study"), "folds-too-small")
    assert stats.estimate(layer, "model", "auroc").overall == pytest.approx(roc_auc_score(y, x))


@pytest.mark.parametrize(
    ("learner", "split"),
    [({"name": "ridge", "alpha": 1}, ONE_OUT), (scikit("tree.DecisionTreeRegressor"), FIVE)],
)
def test_a_strong_binary_marker_scores_what_the_marker_itself_does(tmp_path, learner, split):
    marker = (MARKERS[:, :1] > 0.5).astype(float)
    layer, y, x = on_noise(tmp_path, learner, VALUES + 2 * marker[:, 0], split, features=marker)
    marker = x > x.mean()
    assert stats.estimate(layer, "model", "spearman").overall == pytest.approx(
        rank_correlation(y, marker)
    )
    pearson = stats.estimate(layer, "model", "pearson").overall
    assert pearson == pytest.approx(np.corrcoef(y, marker)[0, 1], abs=0.01)
    assert rank_correlation(y, x) < rank_correlation(y, marker) - 0.05


@pytest.mark.parametrize(
    ("learner", "y"),
    [
        (scikit("linear_model.Ridge", alpha=1e5), VALUES),
        (scikit("linear_model.LogisticRegression", C=1e-3), EVENTS),
    ],
)
def test_any_librarys_linear_model_has_its_training_mean_removed(tmp_path, learner, y):
    layer, y, x = on_noise(tmp_path, learner, y, FIVE, markers=9)
    removed, means = x - stats.centred(layer, "model")[:, 0], layer.predicted["mean"][:, 0]
    assert removed - removed.mean() == pytest.approx(means - means.mean(), abs=1e-3)
    assert np.ptp(removed) > 0.01
