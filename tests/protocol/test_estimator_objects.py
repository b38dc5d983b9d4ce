"""From Python, an estimator object is sealed as the import path and parameters that rebuild it."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor, StackingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVR
from support_study import Lab

import auditkit
from auditkit.errors import InputError
from auditkit.protocol.document import Document


def written(**keys):
    text = Document.of_values({"learner": {"name": "sklearn", **keys}}).text
    learner = Document.parse(text, "sealed", None).values["learner"]
    return {key: value for key, value in learner.items() if key != "name"}


@pytest.mark.parametrize(
    ("given", "path", "parameters"),
    [
        (SVR, "sklearn.svm.SVR", None),
        (SVR(C=np.float64(3)), "sklearn.svm.SVR", {"C": 3.0}),
        (SimpleImputer(), "sklearn.impute.SimpleImputer", None),
        (
            RandomForestRegressor(max_features=1),
            "sklearn.ensemble.RandomForestRegressor",
            {"max_features": 1},
        ),
        (
            MLPRegressor(hidden_layer_sizes=(8, 4)),
            "sklearn.neural_network.MLPRegressor",
            {"hidden_layer_sizes": [8, 4]},
        ),
        (
            make_pipeline(PCA(4), PCA(2), Ridge()),
            ["sklearn.decomposition.PCA"] * 2 + ["sklearn.linear_model.Ridge"],
            {"pca-1__n_components": 4, "pca-2__n_components": 2},
        ),
    ],
)
def test_an_object_is_written_as_its_public_path_and_changed_parameters(given, path, parameters):
    found = written(estimator=given)
    assert (found["estimator"], found.get("parameters")) == (path, parameters)


def test_a_grid_may_use_the_pipelines_own_names_and_overrides_the_object():
    pipeline = Pipeline([("reduce", PCA(3)), ("fit", SVR(C=5))])
    found = written(estimator=pipeline, grid={"fit__C": [1, 2]})
    assert (found["parameters"], found["grid"]) == ({"pca__n_components": 3}, {"svr__C": [1, 2]})


def local_estimator():
    class Local(Ridge):
        pass

    return Local()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (local_estimator(), "could not find it again"),
        (lambda: Ridge(), "could not find it again"),
        (BaggingRegressor(Ridge()), "parameter estimator"),
        ([SelectKBest(f_regression), Ridge()], "parameter score_func"),
        ([MinMaxScaler((-1, 1)), Ridge()], "parameter feature_range"),
        (LogisticRegression(class_weight={0: 1, 1: 3}), "parameter class_weight"),
        (RandomForestRegressor(max_features=None), "parameter max_features"),
        (StackingRegressor([("ridge", Ridge())]), "built from other objects"),
    ],
)
def test_what_could_not_be_rebuilt_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        written(estimator=given)


def test_the_study_is_unlocked_and_replayed_without_the_object(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab, estimator = Lab(tmp_path, genes=5, targets=1), make_pipeline(PCA(3), SVR(C=0.3))
    lab.keys["model"] = {"screen": "none", "learner": estimator}
    lab.keys["cohorts"]["discovery"]["holdout"] = 0
    del lab.keys["references"]
    auditkit.run(lab.keys, lab.out, report=False)
    study = auditkit.Study(lab.out).unlock("other", report=False)
    fit = make_pipeline(StandardScaler(), estimator).fit(lab.discovery.x, lab.discovery.y[:, 0])
    sealed = study.table("predictions").filter(cohort="other", model="expression").sort("sample")
    assert sealed["predicted"].to_numpy() == pytest.approx(fit.predict(lab.external.x), abs=1e-6)
    assert auditkit.Study(lab.out).replay().ok
