from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model
from support_learners import correlated, fit_grid, training_of

from auditkit.sdk import InputError
from auditkit_plugins.learners import ElasticNet, elastic_net


def relative_gap(training, setting, fit):
    """The duality gap of the equivalent lasso on augmented rows, over the outcome's scatter."""
    rows, columns = training.x.shape
    l1 = rows * setting["alpha"] * setting["l1_ratio"]
    x = np.vstack([training.x, np.sqrt(rows * setting["alpha"] - l1) * np.eye(columns)])
    y = np.r_[training.y - fit.intercept, np.zeros(columns)]
    residual = y - x @ fit.coefficients
    dual = residual * l1 / max(l1, np.abs(residual @ x).max())
    primal = residual @ residual / 2 + l1 * np.abs(fit.coefficients).sum()
    return (primal - (y @ y - (y - dual) @ (y - dual)) / 2) / (y @ y)


def test_the_default_grid_is_the_papers_in_its_order_of_ties():
    assert [(s["alpha"], s["l1_ratio"]) for s in ElasticNet().settings()] == [
        (alpha, ratio) for alpha in (0.1, 0.01, 0.001) for ratio in (0.1, 0.5, 0.9)
    ]


def with_spread(spread):
    raw, y = correlated(60, 12)
    return training_of(raw, spread * y / y.std())


@pytest.mark.parametrize(
    ("spread", "written", "unit"),
    [
        (0.03, False, 1),
        (4.5, False, 1),
        (30, False, 100),
        (1e-6, True, 1),
        (3000, True, 1),
        (3e-7, False, 1e-6),
        (3000, False, 1e4),
    ],
)
def test_only_the_default_grid_rescales_and_only_an_extreme_outcome(spread, written, unit):
    training, keys = with_spread(spread), {"alpha": [0.001, 0.01, 0.1]} if written else {}
    learner = ElasticNet(**keys, tol=1e-12)
    for setting, fit in zip(learner.settings(), fit_grid(learner, training), strict=True):
        oracle = linear_model.ElasticNet(**setting, tol=1e-12, max_iter=10**6)
        oracle.fit(training.x, training.y / unit)
        np.testing.assert_allclose(fit.coefficients, unit * oracle.coef_, atol=1e-6 * spread)


@pytest.mark.parametrize("edge", elastic_net.ORDINARY)
def test_folds_on_either_side_of_the_ordinary_range_are_fitted_alike(edge):
    below, above = (fit_grid(ElasticNet(), with_spread(edge * by)) for by in (0.999, 1.001))
    for one, other in zip(below, above, strict=True):
        np.testing.assert_allclose(one.coefficients, other.coefficients, atol=0.01 * edge)


@pytest.mark.parametrize("shape", [(120, 40), (40, 60), (20, 400)])
def test_fits_equal_scikit_learns(shape):
    training = training_of(*correlated(*shape))
    learner = ElasticNet(alpha=[0.1, 0.01], l1_ratio=[0.1, 0.9, 1], tol=1e-11)
    for setting, fit in zip(learner.settings(), fit_grid(learner, training), strict=True):
        oracle = linear_model.ElasticNet(**setting, tol=1e-11, max_iter=10**6)
        oracle.fit(training.x, training.y)
        assert fit.converged
        np.testing.assert_allclose(fit.coefficients, oracle.coef_, atol=1e-7)
        assert fit.intercept == pytest.approx(oracle.intercept_)


@pytest.mark.parametrize("shape", [(60, 20), (20, 60)])
def test_without_a_lasso_share_it_is_ridge(shape):
    training = training_of(*correlated(*shape))
    ridge, mixed = fit_grid(ElasticNet(alpha=0.05, l1_ratio=[0, 0.5]), training)
    oracle = linear_model.Ridge(alpha=0.05 * shape[0]).fit(training.x, training.y)
    np.testing.assert_allclose(ridge.coefficients, oracle.coef_, atol=1e-10)
    assert relative_gap(training, {"alpha": 0.05, "l1_ratio": 0.5}, mixed) <= 1e-4


@settings(max_examples=150)
@given(
    rows=st.integers(2, 60),
    columns=st.sampled_from([1, 2, 7, 40, 120, 350]),
    flaw=st.sampled_from(["copied", "nearly copied", "constant", "binary", "summed", "rows"]),
    scale=st.sampled_from([1e-3, 1.0, 100.0]),
    seed=st.integers(0, 1000),
)
def test_singular_problems_meet_the_gap_rule(rows, columns, flaw, scale, seed):
    raw, y = correlated(rows, columns, seed)
    half = columns // 2
    if flaw == "binary":
        raw = (raw > 2).astype(float)
    elif flaw == "rows":
        raw[rows // 2 :] = raw[: rows - rows // 2]
    elif half:
        raw[:, -half:] = {
            "copied": -raw[:, :half],
            "nearly copied": raw[:, :half] + 1e-7 * raw[:, -half:],
            "constant": 5.0,
            "summed": raw[:, :half] + raw[:, :1],
        }[flaw]
    training, learner = (
        training_of(raw, scale * y),
        ElasticNet(l1_ratio=[0.1, 0.9, 1], rescale=False),
    )
    for setting, fit in zip(learner.settings(), fit_grid(learner, training), strict=True):
        assert fit.converged
        assert relative_gap(training, setting, fit) <= 1.001e-4
        assert not fit.coefficients[np.ptp(raw, axis=0) == 0].any()


@pytest.mark.parametrize("shape", [(60, 50), (20, 400)])
@pytest.mark.parametrize("options", [{"max_iter": 1}, {"tol": 1e-300}])
def test_a_fit_that_misses_its_tolerance_says_so(shape, options):
    training = training_of(*correlated(*shape))
    learner = ElasticNet(alpha=[1e-3, 1e-4, 1e-5], **options)
    assert not all(fit.converged for fit in fit_grid(learner, training))


@pytest.mark.parametrize("shape", [(150, 101), (25, 401)])
def test_bits_depend_on_neither_alignment_nor_threads(shape):
    training = training_of(*correlated(*shape))

    def bits(offset):
        x = np.empty(training.x.size + offset)[offset:].reshape(shape)
        y = np.empty(shape[0] + offset)[offset:]
        x[:], y[:] = training.x, training.y
        fits = fit_grid(ElasticNet(), replace(training, x=x, y=y))
        return np.array([[*fit.coefficients, fit.intercept] for fit in fits]).tobytes()

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(bits, range(16))) == {bits(0)}


def test_a_model_too_dense_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(elastic_net, "MOST_FEATURES", 150)
    training = training_of(*correlated(30, 300))
    assert fit_grid(ElasticNet(alpha=0.1, l1_ratio=0.9), training)[0].converged
    with pytest.raises(InputError, match="more than 150 features"):
        fit_grid(ElasticNet(alpha=0.01, l1_ratio=1e-4), training)
