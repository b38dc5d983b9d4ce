"""Classifiers and trees for binary outcomes, and what the conformance kit asks of risk models."""

from typing import ClassVar

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from support_learners import events_for, fit_grid, training_of

from auditkit.sdk import BINARY, CONTINUOUS, InputError, LinearFit
from auditkit.testing import ConformanceError, check_plugin, checks_for
from auditkit_plugins.learners import GradientBoosting, Logistic, RandomForest, Scikit

TRAINING = training_of(*events_for(BINARY, 80, 4), kind=BINARY)
TREES = {"n_estimators": 5, "min_samples_leaf": 5, "max_features": 0.3}
BAYES = Scikit(estimator="sklearn.naive_bayes.GaussianNB")
PAIRS = [
    (RandomForest(**TREES), RandomForestClassifier(**TREES, random_state=1)),
    (
        GradientBoosting(**TREES),
        GradientBoostingClassifier(**TREES, learning_rate=0.05, random_state=1),
    ),
    (BAYES, GaussianNB()),
]


@pytest.mark.parametrize(("learner", "classifier"), PAIRS, ids=["forest", "boosting", "sklearn"])
def test_a_frozen_fit_gives_scikit_learns_probabilities(learner, classifier):
    learner = learner.for_outcomes(BINARY)
    (fit,) = fit_grid(learner, TRAINING)
    expected = classifier.fit(TRAINING.x, TRAINING.y).predict_proba(TRAINING.x)[:, 1]
    np.testing.assert_allclose(learner.load(learner.dump(fit)).predict(TRAINING), expected)
    (fit,) = fit_grid(learner, training_of(np.eye(4), np.zeros(4), kind=BINARY))
    np.testing.assert_allclose(fit.predict(TRAINING), 0.1)


@pytest.mark.parametrize(
    ("estimator", "kind", "cause"),
    [
        ("sklearn.svm.SVR", BINARY, "not a classifier"),
        ("sklearn.svm.LinearSVC", BINARY, "no probabilities"),
        ("sklearn.naive_bayes.GaussianNB", CONTINUOUS, "not a regressor"),
    ],
)
def test_an_estimator_for_other_outcomes_is_refused_before_any_fit(estimator, kind, cause):
    with pytest.raises(InputError, match=cause):
        Scikit(estimator=estimator).for_outcomes(kind).check()


def test_the_kit_tries_the_types_that_a_learner_and_its_options_suit():
    def tried(learner):
        return {check.trial.outcome_type.name for check in checks_for(learner)}

    assert tried(RandomForest()) == {"continuous", "binary"}
    assert tried(BAYES) == {"binary"}


def test_the_kit_notices_log_odds_given_as_probabilities():
    class Unlinked(Logistic):
        """Forgets its link."""

        outcome_types: ClassVar[frozenset[str]] = frozenset({"binary"})

        def fit(self, training, settings):
            return [LinearFit(f.coefficients, f.intercept) for f in super().fit(training, settings)]

    with pytest.raises(ConformanceError, match="Unlinked-binary-finite_predictions"):
        check_plugin(Unlinked(alpha=0.1, l1_ratio=0.5))
