import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy
from sklearn import metrics as sklearn
from support_layers import simulate

from auditkit.sdk import Resampling, stats

ORACLES = {
    "spearman": lambda y, x: scipy.spearmanr(y, x).statistic,
    "pearson": lambda y, x: scipy.pearsonr(y, x).statistic,
    "mae": sklearn.mean_absolute_error,
    "rmse": sklearn.root_mean_squared_error,
    "r2": sklearn.r2_score,
    "calibration_intercept": lambda y, x: scipy.linregress(x, y).intercept,
    "calibration_slope": lambda y, x: scipy.linregress(x, y).slope,
}


def oracle(metric, observed, predicted):
    kept = np.isfinite(observed) & np.isfinite(predicted)
    return ORACLES[metric](observed[kept], predicted[kept])


def by_column(metric, observed, predicted):
    return np.array([oracle(metric, y, x) for y, x in zip(observed.T, predicted.T, strict=True)])


@pytest.mark.parametrize("metric", stats.METRICS)
def test_scores_equal_the_libraries_with_ties_and_gaps(metric):
    layer = simulate(60, 5, gaps=0.2, digits=1)
    observed, predicted = layer.observed + 1e4, layer.predicted["model"] + 1e4
    predicted[::7, 1] = np.nan
    expected = by_column(metric, observed, predicted)
    assert stats.score(metric, observed, predicted) == pytest.approx(expected, rel=1e-9)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=30))
def test_spearman_equals_scipy_however_heavy_the_ties(pairs):
    y, x = np.array(pairs, float).T
    expected = oracle("spearman", y, x) if np.ptp(y) and np.ptp(x) else 0.0
    assert stats.score("spearman", y, x) == pytest.approx([expected], abs=1e-12)


@pytest.mark.parametrize("metric", ["spearman", "pearson"])
def test_a_constant_scores_zero_even_with_rounding_noise(metric):
    observed = np.arange(9.0)[:, None]
    predicted = np.column_stack([np.full(9, 0.1), 0.1 + 2e-17 * np.arange(9)])
    assert np.ptp(predicted[:, 1]) > 0
    assert stats.score(metric, observed, predicted).tolist() == [0, 0]
    assert stats.score(metric, predicted[:, :1], observed).tolist() == [0]


def test_undefined_scores_are_nan():
    observed = np.array([[1.0, np.nan], [np.nan, np.nan], [np.nan, np.nan]])
    for metric in stats.METRICS:
        assert np.isnan(stats.score(metric, observed, np.ones((3, 2)))).all()
        assert np.isnan(stats.score(metric, observed[:0], observed[:0])).all()
    assert np.isnan(stats.score("calibration_slope", np.arange(5.0), np.full(5, 0.3)))


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("metric", stats.METRICS)
def test_bootstrap_equals_scoring_each_resample(metric, pooled):
    resampling = Resampling(seed=3, resamples=20, intervals="percentile")
    layer = simulate(45, 3, gaps=0.15, digits=1, repeats=2, pooled=pooled, resampling=resampling)
    observed, predicted = layer.observed, layer.predicted["model"]
    drawn = [np.repeat(np.arange(45), counts) for counts in stats.bootstrap_counts(layer)]
    each = np.array([by_column(metric, observed[rows], predicted[rows]) for rows in drawn])
    if pooled:
        point = oracle(metric, observed, predicted)
        draws = [oracle(metric, observed[rows], predicted[rows]) for rows in drawn]
    else:
        point, draws = by_column(metric, observed, predicted).mean(), each.mean(axis=1)

    result = stats.estimate(layer, "model", metric)
    assert result.overall == pytest.approx(point)
    assert result.draws == pytest.approx(draws)
    assert [result.low, result.high] == pytest.approx(np.percentile(draws, [2.5, 97.5]))
    assert result.standard_error == pytest.approx(np.std(draws, ddof=1))
    assert result.target_low == pytest.approx(np.percentile(each, 2.5, axis=0))
    assert result.target_high == pytest.approx(np.percentile(each, 97.5, axis=0))
