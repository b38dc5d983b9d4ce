"""Only a linear model has its training mean removed; any other is scored within folds."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from support_study import ONLY_METRICS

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


def on_noise(folder, learner, y, split, markers=1):
    """The development layer of a study, with its outcomes and predictions."""
    block = auditkit.Block(IDS, [f"G{at}" for at in range(markers)], MARKERS[:, :markers])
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


def test_leaving_one_out_does_not_break_a_trees_ties(tmp_path):
    layer, y, x = on_noise(tmp_path, TREE, EVENTS, ONE_OUT)
    flattered = roc_auc_score(y, x - layer.predicted["mean"][:, 0])
    found = stats.estimate(layer, "model", "auroc").overall
    assert found == pytest.approx(roc_auc_score(y, x)) and found < flattered - 0.2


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
