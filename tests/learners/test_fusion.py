"""Learners for several blocks, on synthetic data with a known answer."""

import itertools

import numpy as np
import pytest
from scipy.stats import zscore
from sklearn import linear_model
from support_learners import correlated, features_of, fit_grid, rmse, training_of, tuned

from auditkit.sdk import InputError
from auditkit_plugins.learners import LateFusion, MissingnessIndicators, ModalityDropout, Ridge

TUNED_RIDGE = Ridge(alpha=[1, 10, 100, 1000, 10_000])


def test_late_fusion_is_a_weighted_mean_of_scikit_learns_ridges():
    blocks = np.repeat([0, 1, 2], [5, 60, 4])
    training = training_of(*correlated(30, 69), blocks=blocks)
    learner = LateFusion(alpha=[1, 50]).for_blocks(["a", "b", "c"])
    ridges = {
        (name, alpha): linear_model.Ridge(alpha).fit(part, training.y).predict(part)
        for name, part in zip("abc", np.split(training.x, [5, 65], axis=1), strict=True)
        for alpha in (1, 50)
    }
    grid = learner.settings()
    assert len({repr(setting) for setting in grid}) == len(grid) == 3 * 2 + 9 * 4 + 3 * 8
    for setting, fit in zip(grid, fit_grid(learner, training), strict=True):
        weights = {name: weight for name in "abc" if (weight := setting[f"weight.{name}"])}
        parts = [ridges[name, setting[f"alpha.{name}"]] for name in weights]
        shares = np.array(list(weights.values()))
        spread = shares @ np.std(parts, axis=1)
        expected = training.y.mean() + spread * shares @ zscore(parts, axis=1)
        assert sum(weights.values()) == 1
        np.testing.assert_allclose(fit.predict(training), expected, atol=1e-10)


@pytest.mark.parametrize(("noise_features", "top"), [(300, None), (1500, 30)])
@pytest.mark.parametrize("seed", range(3))
def test_late_fusion_wins_where_one_block_is_noise(noise_features, top, seed):
    rng = np.random.default_rng(seed)
    raw = rng.normal(size=(600, 20 + noise_features))
    y = raw[:, :20].sum(axis=1) / np.sqrt(20) + 0.7 * rng.normal(size=600)
    problem = raw[:150], y[:150], np.repeat([0, 1], [20, noise_features]), raw[150:], top
    late, setting = tuned(LateFusion().for_blocks(["signal", "noise"]), *problem)
    early, _ = tuned(TUNED_RIDGE, *problem)
    assert setting["weight.noise"] == 0
    assert rmse(late, y[150:]) < 0.85 * rmse(early, y[150:])


def test_a_block_that_the_screen_emptied_does_not_dilute_the_others():
    training = training_of(*correlated(30, 5))
    (ridge,) = fit_grid(Ridge(alpha=3), training)
    _, only_empty, mixed = fit_grid(LateFusion(alpha=3, steps=2, blocks=["a", "b"]), training)
    np.testing.assert_allclose(mixed.coefficients, ridge.coefficients)
    assert not only_empty.coefficients.any()


def test_late_fusion_must_know_the_blocks():
    with pytest.raises(InputError, match="blocks"):
        LateFusion().settings()
    with pytest.raises(InputError, match="blocks"):
        fit_grid(LateFusion(blocks=["a"]), training_of(*correlated(9, 2), blocks=[0, 1]))


@pytest.mark.parametrize("widths", [(3, 4, 2), (3, 40, 2)])
@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_dropout_equals_ridge_on_every_way_of_dropping_blocks(widths, rate):
    raw, y = correlated(20, sum(widths))
    training = training_of(np.exp(raw / 2), y, blocks=np.repeat([0, 1, 2], widths))
    masks = np.array(list(itertools.product([False, True], repeat=3)))
    medians = np.median(training.x, axis=0)
    copies = np.vstack([np.where(mask[training.blocks], medians, training.x) for mask in masks])
    chances = np.repeat(np.where(masks, rate, 1 - rate).prod(axis=1), 20)
    oracle = linear_model.Ridge(alpha=2).fit(copies, np.tile(y, 8), chances)
    (fit,) = fit_grid(ModalityDropout(alpha=2, rate=rate), training)
    np.testing.assert_allclose(fit.coefficients, oracle.coef_, atol=1e-10)
    assert fit.intercept == pytest.approx(oracle.intercept_)


def test_dropout_holds_up_when_the_better_block_is_absent():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=1000)
    raw = cause[:, None] + np.repeat([0.1, 0.8], 5) * rng.normal(size=(1000, 10))
    y = cause + 0.2 * rng.normal(size=1000)
    training = training_of(raw[:500], y[:500], blocks=np.repeat([0, 1], 5))
    raw[:, :5] = np.nan
    new = features_of(raw[500:], training)
    (dropout,), (plain,) = (fit_grid(cls(alpha=1), training) for cls in (ModalityDropout, Ridge))
    assert rmse(dropout.predict(new), y[500:]) < 0.75 * rmse(plain.predict(new), y[500:])


def test_indicators_equal_ridge_with_one_column_for_each_pattern():
    raw, y = correlated(60, 6)
    raw[::3, 1:4] = raw[::5, 5] = np.nan
    training = training_of(raw, y)
    design = np.hstack([training.x, training_of(np.isnan(raw[:, [1, 5]]) * 1.0, y).x])
    (fit,) = fit_grid(MissingnessIndicators(alpha=5), training)
    expected = linear_model.Ridge(alpha=5).fit(design, y).predict(design)
    np.testing.assert_allclose(fit.predict(training), expected, atol=1e-10)


def test_indicators_recover_the_effect_of_a_missing_block():
    rng = np.random.default_rng(0)
    raw, absent = rng.normal(size=(1000, 8)), rng.random(1000) < 0.15
    y = raw[:, 0] + 2 * absent + 0.2 * rng.normal(size=1000)
    raw[absent, 4:] = np.nan
    problem = raw[:500], y[:500], np.zeros(8, dtype=int), raw[500:]
    assert rmse(tuned(MissingnessIndicators(), *problem)[0], y[500:]) < 0.23
    assert rmse(tuned(TUNED_RIDGE, *problem)[0], y[500:]) > 0.6
