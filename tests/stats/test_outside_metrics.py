"""Metrics that define `score` alone, under each way of resampling."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kendalltau
from support_layers import simulate

from auditkit import sdk
from auditkit.contracts.outcomes import CONTINUOUS
from auditkit.sdk import stats

FEW = sdk.Resampling(seed=1, resamples=20, permutations=30, intervals="percentile")


class Concordance(sdk.Metric):
    """Kendall's tau, moved so that chance is one half."""

    title = "concordance"
    better = 1
    chance = 0.5
    scale_free = True

    def score(self, observed, predicted, weights):
        rows = np.repeat(np.arange(len(weights)), weights.astype(int))
        return 0.5 + kendalltau(observed[rows], predicted[rows]).statistic / 2


def judged_by(layer, plugin):
    metric = stats.NamedMetric.of("outside", plugin, CONTINUOUS)
    return replace(layer, metric="outside", metrics={**stats.METRICS, "outside": metric})


def oracle(observed, predicted):
    kept = np.isfinite(observed)
    return 0.5 + kendalltau(observed[kept], predicted[kept]).statistic / 2


def test_a_pooled_bootstrap_scores_the_cells_of_the_drawn_rows():
    layer = judged_by(
        simulate(30, 3, gaps=0.2, repeats=2, pooled=True, resampling=FEW), Concordance()
    )
    drawn = [np.repeat(np.arange(30), counts) for counts in stats.bootstrap_counts(layer)]
    expected = [oracle(layer.observed[rows], layer.predicted["model"][rows]) for rows in drawn]
    assert stats.estimate(layer, "model", "outside").draws == pytest.approx(expected)


def test_a_two_sided_test_measures_from_chance_and_a_constant_scores_it():
    layer = judged_by(simulate(30, 1, signal=0, seed=3, gaps=0.1, resampling=FEW), Concordance())
    y, x = layer.observed[:, 0], layer.predicted["model"][:, 0]
    null = np.array([oracle(y[moved], x) for moved in stats.permutation_sources(layer, 30)])
    test = stats.permutation_test(layer, "model")
    assert test.null == pytest.approx(null)
    assert test.p == pytest.approx(
        (1 + np.sum(abs(null - 0.5) >= abs(oracle(y, x) - 0.5) - 1e-12)) / 31
    )
    assert stats.estimate(layer, "mean", "outside").overall == 0.5
    assert stats.permutation_test(layer, "mean").p == 1


def test_a_two_sided_test_of_an_error_doubles_the_smaller_tail():
    layer = simulate(60, 2, resampling=FEW)
    assert stats.permutation_test(layer, "model", "rmse", alternative="greater").p == 1 / 31
    assert stats.permutation_test(layer, "model", "rmse").p == 2 / 31


def test_an_unknown_metric_is_an_error_and_never_anothers_value():
    layer = simulate(20, 1)
    for call in (
        lambda: stats.score("kappa", layer.observed, layer.observed),
        lambda: stats.estimate(layer, "model", "kappa"),
        lambda: stats.permutation_test(layer, "model", "kappa"),
    ):
        with pytest.raises(sdk.PluginError, match='No metric is named "kappa"'):
            call()
    assert "kappa" not in stats.METRICS
    with pytest.raises(TypeError):
        stats.METRICS["kappa"] = stats.METRICS["spearman"]


def test_a_metric_that_fails_is_named():
    class Broken(Concordance):
        def score(self, observed, predicted, weights):
            raise ZeroDivisionError("no pairs")

    with pytest.raises(sdk.PluginError, match=r'"outside" failed.*no pairs'):
        stats.estimate(judged_by(simulate(20, 1), Broken()), "model", "outside")
