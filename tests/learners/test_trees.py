import io

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from support_learners import correlated, features_of, fit_grid, rmse, training_of

from auditkit.sdk import InputError
from auditkit_plugins.learners import GradientBoosting, RandomForest, Ridge


@pytest.mark.parametrize(
    ("cls", "oracle"),
    [(RandomForest, RandomForestRegressor), (GradientBoosting, GradientBoostingRegressor)],
)
def test_frozen_predictions_equal_scikit_learns(cls, oracle):
    raw, y = correlated(120, 6)
    training = training_of(raw[:80].round(), y[:80], seed=2**32 - 1)
    new = features_of((2 * raw[80:]).round() / 2, training)  # many lie on a threshold
    learner = cls(n_estimators=[4, 9], min_samples_leaf=[1, 5])
    for setting, fit in zip(learner.settings(), fit_grid(learner, training), strict=True):
        expected = oracle(**setting, random_state=training.seed).fit(training.x, training.y)
        thawed = learner.load(learner.dump(fit))
        np.testing.assert_allclose(thawed.predict(new), expected.predict(new.x), atol=1e-12)


@pytest.mark.parametrize("learner", [RandomForest(n_estimators=40), GradientBoosting()])
def test_trees_learn_a_curve_that_ridge_cannot(learner):
    rng = np.random.default_rng(0)
    raw = rng.uniform(-2, 2, size=(800, 4))
    y = raw[:, 0] ** 2 + 0.2 * rng.normal(size=800)
    training = training_of(raw[:400], y[:400])
    new, spread = features_of(raw[400:], training), y[400:].std()
    assert rmse(fit_grid(learner, training)[-1].predict(new), y[400:]) < 0.6 * spread
    assert rmse(fit_grid(Ridge(), training)[0].predict(new), y[400:]) > 0.95 * spread


def test_a_pickled_or_damaged_model_is_not_loaded():
    learner = RandomForest(n_estimators=2)
    frozen = learner.dump(fit_grid(learner, training_of(*correlated(30, 3)))[0])
    pickled = io.BytesIO()
    np.savez(pickled, **dict(np.load(io.BytesIO(frozen))) | {"roots": np.array([{}])})
    for damaged in (pickled.getvalue(), frozen[:100], b""):
        with pytest.raises(InputError, match="damaged"):
            learner.load(damaged)
