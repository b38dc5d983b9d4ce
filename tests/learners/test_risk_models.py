"""Logistic and Cox regression and their baselines, against independent implementations."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv
from support_learners import events_for, features_of, fit_grid, training_of

from auditkit.sdk import BINARY, Survival
from auditkit_plugins.learners import Cox, KaplanMeier, Logistic, Prevalence
from auditkit_plugins.learners.likelihoods import Bernoulli

FIVE_YEARS = Survival(horizon=5.0)
BOTH = pytest.mark.parametrize(
    ("learner", "kind"), [(Logistic, BINARY), (Cox, FIVE_YEARS)], ids=["logistic", "cox"]
)


def trained_on(kind, rows, columns):
    raw, y = events_for(kind, rows, columns)
    return training_of(raw, y, kind=kind)


def efron(training):
    times, events = Survival.unpack(training.y)
    return sm.PHReg(times, training.x, status=events.astype(int), ties="efron")


def slope_of_mean_loss(training, fit):
    if training.outcome_type == BINARY:
        residuals = expit(training.x @ fit.coefficients + fit.intercept) - training.y
        assert residuals.sum() == pytest.approx(0, abs=1e-7)
        return residuals @ training.x / len(residuals)
    return -efron(training).score(fit.coefficients) / len(training.y)


def test_unpenalised_logistic_is_statsmodels_glm():
    training = trained_on(BINARY, 150, 6)
    (fit,) = fit_grid(Logistic(alpha=0), training)
    expected = sm.GLM(training.y, sm.add_constant(training.x), sm.families.Binomial()).fit()
    assert fit.converged
    np.testing.assert_allclose([fit.intercept, *fit.coefficients], expected.params, atol=1e-7)
    np.testing.assert_allclose(fit.predict(training), expected.fittedvalues, atol=1e-8)


@pytest.mark.parametrize("times", ["tied", "two", "with 0"])
def test_unpenalised_cox_is_statsmodels_with_efrons_ties(times):
    raw, y = events_for(FIVE_YEARS, 150, 4)
    lengths, events = Survival.unpack(y)
    lengths = {"tied": lengths, "two": 1.0 + (lengths > 2), "with 0": lengths - 1}[times]
    training = training_of(raw, Survival.pack(lengths, events), kind=FIVE_YEARS)
    (fit,) = fit_grid(Cox(alpha=0), training)
    assert fit.converged
    np.testing.assert_allclose(fit.coefficients, efron(training).fit().params, atol=1e-6)


def test_a_cox_risk_is_one_less_breslows_survival_at_the_horizon():
    raw, y = events_for(FIVE_YEARS, 120, 3)
    y = FIVE_YEARS.censored(y * np.linspace(0.7, 1.3, len(y)))  # without ties, Efron is Breslow
    training = training_of(raw, y, kind=FIVE_YEARS)
    (fit,) = fit_grid(Cox(alpha=0), training)
    relative = np.exp(training.x @ efron(training).fit().params)
    baseline = sum(1 / relative[np.abs(y) >= time].sum() for time in y[y > 0])
    np.testing.assert_allclose(fit.predict(training), 1 - np.exp(-baseline * relative), atol=1e-6)


@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
def test_penalised_logistic_is_scikit_learns(ratio):
    training = trained_on(BINARY, 80, 10)
    (fit,) = fit_grid(Logistic(alpha=0.03, l1_ratio=ratio), training)
    expected = LogisticRegression(
        C=1 / (0.03 * 80), l1_ratio=ratio, solver="saga", tol=1e-10, max_iter=10**5, random_state=0
    ).fit(training.x, training.y)
    np.testing.assert_allclose(fit.coefficients, expected.coef_[0], atol=1e-4)
    assert fit.intercept == pytest.approx(expected.intercept_[0], abs=1e-4)


def test_a_ridge_cox_model_is_scikit_survivals_with_efrons_ties():
    training = trained_on(FIVE_YEARS, 60, 8)
    (fit,) = fit_grid(Cox(alpha=0.05, l1_ratio=0), training)
    outcomes = Surv.from_arrays(training.y > 0, np.abs(training.y))
    expected = CoxPHSurvivalAnalysis(alpha=0.05 * 60, ties="efron").fit(training.x, outcomes)
    np.testing.assert_allclose(fit.coefficients, expected.coef_, atol=1e-4)


def test_an_elastic_net_cox_model_is_scikit_survivals_without_ties():
    raw, y = events_for(FIVE_YEARS, 60, 8)
    training = training_of(raw, y * np.linspace(0.7, 1, 60), kind=FIVE_YEARS)
    (fit,) = fit_grid(Cox(alpha=0.05, l1_ratio=0.5), training)
    outcomes = Surv.from_arrays(training.y > 0, np.abs(training.y))
    expected = CoxnetSurvivalAnalysis(alphas=[0.05], l1_ratio=0.5, tol=1e-14)
    expected.fit(training.x, outcomes)
    np.testing.assert_allclose(fit.coefficients, expected.coef_[:, 0], atol=1e-4)


@BOTH
@pytest.mark.parametrize(("rows", "columns"), [(300, 8), (50, 400)])
def test_every_penalised_fit_meets_the_conditions_for_an_optimum(learner, kind, rows, columns):
    training = trained_on(kind, rows, columns)
    chosen = learner(alpha=[0.001, 0.01, 0.1, 10], l1_ratio=[0, 0.1, 0.9, 1])
    for setting, fit in zip(chosen.settings(), fit_grid(chosen, training), strict=True):
        w, l1 = fit.coefficients, setting["alpha"] * setting["l1_ratio"]
        slope = slope_of_mean_loss(training, fit) + (setting["alpha"] - l1) * w
        assert fit.converged
        np.testing.assert_allclose(slope[w != 0], -l1 * np.sign(w[w != 0]), atol=3e-5)
        assert (np.abs(slope[w == 0]) <= l1 + 3e-5).all()


@BOTH
def test_the_units_of_features_and_of_time_change_no_risk(learner, kind):
    raw, y = events_for(kind, 60, 150)
    other = Survival(5 * 365.25) if learner is Cox else kind
    days = y * 365.25 if learner is Cox else y
    one = training_of(raw, y, kind=kind)
    two = training_of(raw * np.logspace(-6, 6, 150) + raw[0] * 1e-6, days, kind=other)
    for first, second in zip(fit_grid(learner(), one), fit_grid(learner(), two), strict=True):
        np.testing.assert_allclose(first.predict(one), second.predict(two), atol=1e-8)


@BOTH
def test_a_full_set_of_indicators_predicts_as_one_without_its_first(learner, kind):
    raw, y = events_for(kind, 150, 2)
    levels = np.eye(3)[np.arange(150) % 3]
    full = training_of(np.c_[raw, raw[:, 0], levels, np.ones(150)], y, kind=kind)
    reduced = training_of(np.c_[raw, levels[:, 1:]], y, kind=kind)
    (fit,), (expected,) = (fit_grid(learner(alpha=0), rows) for rows in (full, reduced))
    assert fit.converged
    np.testing.assert_allclose(fit.predict(full), expected.predict(reduced), atol=1e-7)
    np.testing.assert_allclose(fit.coefficients[[0, 2]], expected.coefficients[0] / 2, atol=1e-7)


@BOTH
@pytest.mark.parametrize("cause", ["a perfect feature", "a group without events", "width"])
def test_separation_gives_a_finite_fit_that_has_not_converged(learner, kind, cause):
    raw, y = events_for(kind, 60, 100 if cause == "width" else 2)
    if cause == "a perfect feature":
        raw[:, 0] = y if learner is Logistic else y > 0
    elif cause == "a group without events":
        raw[:, 0] = np.isin(np.arange(60), np.flatnonzero(y <= 0)[:3])
    training = training_of(raw, y, kind=kind)
    penalised, separated = fit_grid(learner(alpha=[0, 0.01], l1_ratio=0.5), training)
    assert penalised.converged
    assert not separated.converged
    (ridge,) = fit_grid(learner(alpha=1 / 60, l1_ratio=0), training)
    np.testing.assert_allclose(separated.coefficients, ridge.coefficients, atol=1e-4)


def test_one_overlapping_pair_is_not_separation():
    raw, y = np.arange(200.0)[:, None], (np.arange(200) >= 100).astype(float)
    y[[99, 100]] = 1, 0
    training = training_of(raw, y, kind=BINARY)
    (fit,) = fit_grid(Logistic(alpha=0), training)
    assert fit.converged
    assert slope_of_mean_loss(training, fit) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("intercept", [-2000.0, 2000.0])
def test_the_logistic_loss_is_right_from_a_distant_intercept(intercept):
    likelihood, scores = Bernoulli(np.array([0.0, 1, 0, 1])), np.array([-900.0, -1, 1, 900])
    loss = likelihood.at(scores, likelihood.at(scores)._replace(intercept=intercept))
    assert (loss.value, loss.intercept) == pytest.approx((2 * np.logaddexp(0, 1), 0), abs=1e-7)


@BOTH
def test_too_few_steps_are_reported(learner, kind):
    for alpha in (0, 0.001):
        fits = fit_grid(learner(alpha=alpha, max_iter=1), trained_on(kind, 80, 5))
        assert not any(fit.converged for fit in fits)


@pytest.mark.parametrize(
    ("learner", "kind", "outcome", "risk"),
    [(Logistic, BINARY, 0.0, 0.05), (Logistic, BINARY, 1.0, 0.95), (Cox, FIVE_YEARS, -2.0, 0.05)],
)
def test_one_class_or_no_event_gives_everyone_one_risk(learner, kind, outcome, risk):
    training = training_of(np.eye(9), [outcome] * 9, kind=kind)
    for fit in fit_grid(learner(alpha=[0, 0.1]), training):
        assert fit.converged
        np.testing.assert_allclose(fit.predict(training), risk)


def test_the_baselines_are_the_prevalence_and_kaplan_meier():
    binary, survival = trained_on(BINARY, 70, 1), trained_on(FIVE_YEARS, 70, 1)
    np.testing.assert_allclose(fit_grid(Prevalence(), binary)[0].predict(binary), binary.y.mean())
    curve = sm.SurvfuncRight(np.abs(survival.y), survival.y > 0)
    risks = fit_grid(KaplanMeier(), survival)[0].predict(survival)
    np.testing.assert_allclose(risks, 1 - curve.surv_prob[-1])


def development_rows(folder, cohort, features):
    names = ("samples", "features", "outcomes")
    tables = [pl.read_csv(folder / f"{name}.csv", infer_schema_length=None) for name in names]
    rows = tables[0].join(tables[1], "sample").join(tables[2], "sample").filter(cohort=cohort)
    return rows.select(features.split()).to_numpy().astype(float), rows


def test_the_published_testicular_model(shared):
    features = "ter_pos preafp prehcg sqpost reduc10"
    raw, rows = development_rows(shared / "data/clinical/testicular", "development", features)
    training = training_of(raw, rows["tum_res"].to_numpy(), kind=BINARY)
    (fit,) = fit_grid(Logistic(alpha=0), training)
    slopes = fit.coefficients / training.scales
    np.testing.assert_allclose(slopes, [0.9955, 0.8592, 0.5541, 0.0737, -0.2644], atol=6e-5)
    assert fit.intercept - slopes @ training.centres == pytest.approx(-0.3016, abs=6e-5)


def test_the_published_rotterdam_model(shared):
    features = "size_20_50 size_over_50 nodes_capped nodes_spline grade3"
    raw, rows = development_rows(shared / "data/clinical/rotterdam-gbsg", "rotterdam", features)
    y = FIVE_YEARS.censored(Survival.pack(rows["rfs_years"], rows["rfs_event"]))
    training = training_of(raw, y, kind=FIVE_YEARS)
    (fit,) = fit_grid(Cox(alpha=0), training)
    published = [0.34184, 0.57355, 0.30397, -0.81117, 0.36171]
    np.testing.assert_allclose(fit.coefficients / training.scales, published, atol=6e-6)
    at_zero = fit.predict(features_of(np.zeros((1, 5)), training))
    np.testing.assert_allclose(1 - at_zero, 0.80381, atol=6e-6)
