"""What the engine may expect of any built-in learner of continuous outcomes."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from support_learners import correlated, features_of, fit_grid, training_of

from auditkit.sdk import Features, InputError, LinearFit
from auditkit_plugins.learners import register_learners

CLASSES = {}
register_learners(CLASSES.__setitem__)
OPTIONS = {
    "elastic-net": {"tol": 1e-12},
    "sklearn": {"estimator": "sklearn.tree.ExtraTreeRegressor", "grid": {"max_depth": [2, 3]}},
    "random-forest": {"n_estimators": [3, 6]},
    "gradient-boosting": {"n_estimators": [3, 6]},
    "late-fusion": {"blocks": ["a", "b"], "alpha": [1, 30], "steps": 2},
}
LEARNERS = {
    name: cls(**OPTIONS.get(name, {}))
    for name, cls in CLASSES.items()
    if "continuous" in cls.outcome_types and name != "fixed"  # which, by design, learns nothing
}
ON_ANY_FEATURES = [name for name in LEARNERS if name != "stratum-mean"]


def gappy(rows, columns):
    raw, y = correlated(rows, columns)
    raw[::4, columns // 2 :] = np.nan
    return raw, y, np.arange(columns) * 2 // columns


@pytest.mark.parametrize("name", LEARNERS)
def test_without_features_it_predicts_the_mean(name):
    training = training_of(np.zeros((3, 0)), [1.0, 2.0, 6.0])
    for fit in fit_grid(LEARNERS[name], training):
        np.testing.assert_allclose(fit.predict(Features(np.zeros((2, 0)))), [3, 3])


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("rows", [1, 3, 7])
def test_a_constant_outcome_is_predicted_exactly(name, rows):
    training = training_of(np.eye(2)[np.arange(rows) % 2], [0.1] * rows, blocks=[0, 1])
    for fit in fit_grid(LEARNERS[name], training):
        assert fit.converged
        assert fit.predict(features_of(np.eye(2), training)).tolist() == [0.1, 0.1]


@pytest.mark.parametrize("name", ON_ANY_FEATURES)
def test_constant_features_give_the_mean(name):
    training = training_of(np.ones((2, 4)), [1.0, 2.0], blocks=[0, 0, 1, 1])
    for fit in fit_grid(LEARNERS[name], training):
        predicted = fit.predict(Features(np.eye(4)))
        assert np.ptp(predicted) == 0
        assert predicted[0] == pytest.approx(1.5, abs=0.5 if name == "random-forest" else 1e-9)


@pytest.mark.parametrize("name", [name for name in ON_ANY_FEATURES if name != "sklearn"])
def test_moles_and_nanomoles_give_the_same_model(name):
    raw, y, blocks = gappy(40, 8)
    predicted = []
    for unit in (2.0**-30, 2.0**12):  # powers of two round alike, so trees break ties alike
        training = training_of(raw, unit * y, blocks=blocks)
        predicted.append(
            [fit.predict(training) / unit for fit in fit_grid(LEARNERS[name], training)]
        )
    np.testing.assert_allclose(*predicted, atol=1e-6)


@pytest.mark.parametrize("name", ON_ANY_FEATURES)
def test_one_setting_fits_as_in_the_grid_and_survives_freezing(name):
    raw, y, blocks = gappy(40, 8)
    learner, training = LEARNERS[name], training_of(raw, y, blocks=blocks)
    training.x.flags.writeable = training.y.flags.writeable = False
    for setting, fit in zip(learner.settings(), fit_grid(learner, training), strict=True):
        (alone,) = learner.fit(training, [setting])
        if not isinstance(alone, LinearFit):
            alone = learner.load(learner.dump(alone))
        np.testing.assert_allclose(alone.predict(training), fit.predict(training), atol=1e-9)
        assert alone.predict(Features(training.x[:0])).shape == (0,)
    assert learner.describe()


@pytest.mark.parametrize("name", [name for name in LEARNERS if LEARNERS[name].collapses])
@pytest.mark.parametrize("columns", [6, 70])
def test_collapsed_rows_fit_as_repeated_rows(name, columns):
    raw, y, blocks = gappy(20, columns)
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 4, 20)
    owner = np.repeat(np.arange(20), counts)
    noisy = y[owner] + rng.normal(size=len(owner))
    repeated = training_of(raw[owner], noisy, blocks=blocks, groups=owner)
    means, first = np.bincount(owner, repeated.y) / counts, np.cumsum(counts) - 1
    collapsed = replace(
        repeated,
        x=repeated.x[first],
        missing=repeated.missing[first],
        y=means,
        weights=counts.astype(float),
        y_scatter=((repeated.y - means[owner]) ** 2).sum(),
        groups=np.arange(20),
    )
    new = features_of(raw + rng.normal(size=raw.shape), repeated)
    learner = LEARNERS[name]
    for one, other in zip(fit_grid(learner, repeated), fit_grid(learner, collapsed), strict=True):
        np.testing.assert_allclose(one.predict(new), other.predict(new), atol=1e-7)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("ridge", {"alpha": bad}) for bad in (0, -1, [], True, "1", np.inf, np.nan)),
        ("elastic-net", {"l1_ratio": [0.5, 1.5]}),
        ("elastic-net", {"tol": 0}),
        ("logistic", {"alpha": -1}),
        ("modality-dropout", {"rate": 1}),
        ("random-forest", {"n_estimators": 2.5}),
        ("sklearn", {"estimator": "SVR"}),
        ("sklearn", {"estimator": "a.B", "parameters": {"C": 1}, "grid": {"C": [2]}}),
    ],
)
def test_bad_options_are_refused(name, options):
    with pytest.raises(ValidationError):
        CLASSES[name](**options)


def test_a_huge_grid_is_refused_before_it_is_built():
    grid = {name: list(range(100)) for name in "abcde"}
    with pytest.raises(InputError, match="10,000,000,000 settings"):
        CLASSES["sklearn"](estimator="a.B", grid=grid).settings()
    with pytest.raises(InputError, match="Lower steps"):
        CLASSES["late-fusion"]().for_blocks(list("abcdefgh")).settings()
