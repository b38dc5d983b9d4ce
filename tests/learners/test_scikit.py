import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from support_learners import correlated, fit_grid, screened_svr, training_of

from auditkit.sdk import InputError, RefusedError
from auditkit_plugins.learners import Scikit

TRAINING = training_of(*correlated(50, 8))


def test_a_pipeline_of_steps_equals_scikit_learns():
    learner = Scikit(
        estimator=["sklearn.decomposition.PCA", "sklearn.svm.SVR"],
        parameters={"pca__n_components": 3},
        grid={"svr__C": [0.1, 1], "svr__kernel": ["linear", "rbf"]},
    )
    assert learner.imports() == ["sklearn.decomposition.PCA", "sklearn.svm.SVR"]
    assert learner.settings()[1] == {"svr__C": 0.1, "svr__kernel": "rbf"}
    for setting, fit in zip(learner.settings(), fit_grid(learner, TRAINING), strict=True):
        oracle = make_pipeline(PCA(3), SVR()).set_params(**setting).fit(TRAINING.x, TRAINING.y)
        np.testing.assert_allclose(fit.predict(TRAINING), oracle.predict(TRAINING.x))


def test_a_factorys_pipeline_is_fitted_and_frozen():
    learner = Scikit(estimator="support_learners.screened_svr")
    thawed = learner.load(learner.dump(fit_grid(learner, TRAINING)[0]))
    expected = screened_svr().fit(TRAINING.x, TRAINING.y).predict(TRAINING.x)
    np.testing.assert_array_equal(thawed.predict(TRAINING), expected)


def test_a_frozen_model_with_parts_that_the_protocol_lacks_is_refused():
    writer = Scikit(estimator="support_learners.screened_svr")
    frozen = writer.dump(fit_grid(writer, TRAINING)[0])
    with pytest.raises(RefusedError, match="f_regression"):
        Scikit(estimator="sklearn.svm.SVR").load(frozen)


def test_the_seed_decides_unless_the_protocol_gives_one():
    def predictions(seed, **parameters):
        steps = ["sklearn.preprocessing.MinMaxScaler", "sklearn.linear_model.SGDRegressor"]
        learner = Scikit(estimator=steps, parameters=parameters)
        return fit_grid(learner, replace(TRAINING, seed=seed))[0].predict(TRAINING).tolist()

    assert predictions(1) == predictions(1) != predictions(2)
    assert predictions(2, sgdregressor__random_state=1) == predictions(1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_thread_learns_of_its_own_fits_convergence():
    learner = Scikit(estimator="sklearn.linear_model.Lasso", parameters={"alpha": 1e-3})
    limits = [1, 10_000] * 40
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda n: learner.fit(TRAINING, [{"max_iter": n}])[0], limits))
    assert [fit.converged for fit in fits] == [limit > 1 for limit in limits]
    assert not learner.load(learner.dump(fits[0])).converged
    with pytest.raises(InputError):
        learner.fit(TRAINING, [{"max_iter": -1}])
    assert ConvergenceWarning.__init__ is UserWarning.__init__


def test_only_the_learners_own_convergence_warnings_are_silenced():
    options = {"alpha": 1e-3, "max_iter": 1}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        learner = Scikit(estimator="sklearn.linear_model.Lasso", parameters=options)
        assert not fit_grid(learner, TRAINING)[0].converged
        with pytest.raises(ConvergenceWarning):
            Lasso(**options).fit(TRAINING.x, TRAINING.y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "sklearn.svm.SVC"}, "not a regressor"),
        ({"estimator": "sklearn.decomposition.PCA"}, "not a regressor"),
        ({"estimator": ["sklearn.svm.SVR", "sklearn.svm.SVR"]}, "not a transformer"),
        ({"estimator": "sklearn.svm.SVRR"}, "cannot be imported"),
        ({"estimator": "no_such_package.Model"}, "cannot be imported"),
        ({"estimator": "collections.Counter"}, "neither an estimator class"),
        ({"estimator": "math.pi"}, "neither an estimator class"),
        ({"estimator": "sklearn.get_config"}, "function that returns an estimator"),
        ({"estimator": "sklearn.pipeline.Pipeline"}, "without arguments"),
        ({"estimator": "sklearn.svm.SVR", "grid": {"kernal": ["rbf"]}}, 'mean "kernel"'),
    ],
)
def test_what_cannot_be_a_regressor_is_refused_before_any_fit(options, message):
    with pytest.raises(InputError, match=message):
        Scikit(**options).check()


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "sklearn.svm.SVR", "parameters": {"C": -1}},
        {"estimator": "sklearn.neighbors.KNeighborsRegressor", "parameters": {"n_neighbors": 99}},
    ],
)
def test_a_failed_fit_names_the_estimator_and_the_data(options):
    with pytest.raises(InputError, match=r"sklearn\..*50 rows and 8 features"):
        fit_grid(Scikit(**options), TRAINING)
