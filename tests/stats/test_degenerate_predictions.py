"""Predictions that hardly vary earn neither a score nor a narrow interval from noise."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from support_layers import make_layer, with_folds

from auditkit.sdk import BINARY, MEAN, stats


@pytest.mark.parametrize("carried", [0, 1])
def test_a_training_mean_is_removed_only_from_predictions_that_carry_it(carried):
    observed, own = np.random.default_rng(0).normal(size=(2, 40, 1))
    folds = np.arange(40) % 20
    means = np.array([observed[folds != fold].mean(axis=0) for fold in folds])
    predicted = {"model": 1e-3 * own + carried * means, MEAN: means}
    layer = with_folds(make_layer(observed, predicted), rows=folds)
    expected = spearmanr(observed, own).statistic
    assert stats.estimate(layer, "model", "spearman").overall == pytest.approx(expected, abs=0.15)


def test_ties_stay_tied_where_nothing_was_stored_of_the_fold_models():
    events, calls = (np.random.default_rng(0).random((2, 60, 1)) < 0.25).astype(float)
    predicted = {"model": calls, MEAN: (events.sum() - events) / 59}
    layer = make_layer(events, predicted, outcome_type=BINARY, metric="auroc")
    found = stats.estimate(with_folds(layer, rows=np.arange(60)), "model", "auroc")
    assert found.overall == pytest.approx(roc_auc_score(events, calls))


@pytest.mark.parametrize(("carriers", "has_interval"), [(10, False), (100, True)])
def test_a_marker_whose_carriers_may_hold_no_event_gets_no_interval(carriers, has_interval):
    events = (np.arange(400) % 14 == 13).astype(float)[:, None]
    marker = -(np.arange(400) < carriers).astype(float)[:, None]
    layer = make_layer(events, {"model": marker}, outcome_type=BINARY, metric="auroc")
    found = stats.estimate(layer, "model", "auroc")
    assert (found.low is not None) == np.isfinite(found.target_low[0]) == has_interval
    assert stats.compare(layer, "model", 0.5).verdict != "better"
