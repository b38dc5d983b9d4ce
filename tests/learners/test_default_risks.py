"""The default model of binary and survival endpoints, against statsmodels' likelihoods."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.duration.hazard_regression import PHReg

from auditkit.sdk import BINARY, Survival, Training, stats
from auditkit_plugins.learners.ridge_blend import RidgeBlend, risks
from auditkit_plugins.learners.ridge_blend.blending import LEAST_SHARE, PRIOR_SPREAD
from auditkit_plugins.learners.ridge_blend.risk_ridge import PENALTIES, Component

KINDS = pytest.mark.parametrize("kind", [BINARY, Survival(6.0)], ids=["binary", "survival"])


def patients(kind, rows, weights, seed=0, copies=1):
    """Synthetic training rows. Times are whole numbers, so that they tie."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, len(weights)))
    death, leaving = (
        np.ceil(random.exponential(6 * np.exp(-x @ weights))),
        random.integers(2, 12, rows),
    )
    y = Survival.pack(np.minimum(death, leaving), death <= leaving)
    y = (random.logistic(size=rows) < x @ weights - 0.5) * 1.0 if kind == BINARY else y
    groups = np.repeat(np.arange(rows), copies)
    x = x[groups]
    return Training(
        x=(x - x.mean(axis=0)) / x.std(axis=0),
        y=kind.censored(y[groups]),
        weights=None,
        groups=groups,
        blocks=np.zeros(len(weights), np.intp),
        centres=x.mean(axis=0),
        scales=x.std(axis=0),
        seed=0,
        outcome_type=kind,
    )


def fitted(training):
    return RidgeBlend().fit(training, [{}])[0]


def likelihood(kind, x, y):
    """The loss and its gradient in the coefficients, of which the last is the intercept."""
    if kind == BINARY:
        x = np.column_stack([x, np.ones(len(x))])
        return lambda w: (np.logaddexp(0, x @ w).sum() - y @ x @ w, (expit(x @ w) - y) @ x)
    cox = PHReg(np.abs(y), x, y > 0, ties="efron")
    return lambda w: (-cox.loglike(w[:-1]), np.append(-cox.score(w[:-1]), 0))


def optimum(kind, x, y, penalty, prior=0.0, bounds=None):
    loss = likelihood(kind, x, y)

    def objective(w):
        (value, gradient), away = loss(w), np.append(w[:-1] - prior, 0)
        return value + penalty / 2 * away @ away, gradient + penalty * away

    start, options = np.zeros(x.shape[1] + 1), {"ftol": 1e-14, "gtol": 1e-7}
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def plain_ridge(training, x):
    """The coefficients and the left-out scores, once a weaker penalty no longer helps."""
    kind, y = training.outcome_type, training.y
    had_event = {group: (y[training.groups == group] > 0).any() for group in training.groups}
    dealt = sorted(had_event, key=lambda group: (not had_event[group], group))
    fold, best = np.array([dealt.index(group) % 5 for group in training.groups]), None
    for penalty in x.shape[1] * PENALTIES * len(y) / len(dealt):
        scores = np.empty(len(y))
        for out in (fold == at for at in range(5)):
            scores[out] = x[out] @ optimum(kind, x[~out], y[~out], penalty)[:-1]
        held = optimum(kind, scores[:, None], y, 0.0, bounds=[(1, 1), (None, None)])
        loss = likelihood(kind, scores[:, None], y)(held)[0]
        if best and loss > best[0] - 0.01:
            break
        best = loss, penalty, scores
    return optimum(kind, x, y, best[1]), best[2]


@KINDS
def test_a_few_covariates_get_a_plain_ridge(kind):
    training = patients(kind, 40, np.array([0.8, -0.5, 0.0]), copies=2)
    expected, fit = plain_ridge(training, training.x)[0], fitted(training)
    assert fit.coefficients == pytest.approx(expected[:-1], abs=1e-5)
    assert fit.link == kind.link
    if kind == BINARY:
        assert fit.intercept == pytest.approx(expected[-1], abs=1e-5)


@KINDS
def test_blocks_are_blended_as_a_plain_implementation_does(kind, monkeypatch):
    training = patients(kind, 24, np.r_[1.5, -1.0, np.full(28, 0.15)])
    training = replace(training, blocks=np.repeat([0, 1], [2, 28]))
    # Forward selection has its own tests; one feature stands in for it here.
    marker = Component(np.eye(30)[0] / 2, training.x[:, 0] / 2)
    monkeypatch.setattr(risks, "_few_features", lambda *_: marker)
    ridges = [plain_ridge(training, x) for x in np.split(training.x, [2], axis=1)]
    left_out = np.column_stack([*(scores for _, scores in ridges), marker.left_out])
    bounds = [(LEAST_SHARE / 2, None)] * 2 + [(0, None), (None, None)]
    shares = optimum(kind, left_out, training.y, PRIOR_SPREAD**-2, 1 / 3, bounds)
    expected = np.concatenate(
        [w[:-1] * share for (w, _), share in zip(ridges, shares, strict=False)]
    )
    fit = fitted(training)
    assert fit.coefficients == pytest.approx(expected + shares[2] * marker.coefficients, abs=1e-5)
    if kind == BINARY:
        assert fit.intercept == pytest.approx(shares[-1], abs=1e-5)


def in_new_patients(kind, seed):
    """The lead over the best dense ridge, the calibration slope, and observed/expected."""
    everyone = patients(kind, 1700, np.r_[1.2, -1.0, np.zeros(298)], seed)
    first = {name: getattr(everyone, name)[:200] for name in ("x", "y", "groups")}
    fit, x, y = fitted(replace(everyone, **first)), everyone.x[200:], everyone.y[200:]
    gram, cross = first["x"].T @ first["x"], kind.as_numbers(first["y"]) @ first["x"]
    ridges = [np.linalg.solve(gram + size * np.eye(300), cross) for size in (1e2, 1e3, 1e4)]
    scores = np.array([fit.coefficients, *ridges]) @ x.T
    own, *dense = np.corrcoef(scores, 1.2 * x[:, 0] - x[:, 1])[-1, :-1]
    slope = stats.regress(kind, y, scores[:1].T).values.item()
    observed = stats.FollowUp(kind, y).risk(np.ones((len(y), 1))).item()
    return own - max(dense), slope, observed / fit.predict(everyone)[200:].mean()


@KINDS
def test_two_markers_among_many_are_found_and_calibrated(kind):
    # With 200 patients one study's slope varies by about 0.2, so calibration is a mean.
    leads, slopes, ratios = np.transpose([in_new_patients(kind, seed) for seed in range(8)])
    assert leads.min() > 0.15
    assert slopes.mean() == pytest.approx(1, abs=0.15)
    assert ratios.mean() == pytest.approx(1, abs=0.07)


@KINDS
def test_repeated_patients_teach_nothing_about_noise(kind):
    once, thrice = (patients(kind, 50, np.zeros(200), copies=copies) for copies in (1, 3))
    as_strangers = replace(thrice, groups=np.arange(150))
    sizes = [np.linalg.norm(fitted(one).coefficients) for one in (once, thrice, as_strangers)]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.15) and sizes[2] > 2 * sizes[1]


@KINDS
@pytest.mark.parametrize("width", [0, 1, 40])
@pytest.mark.parametrize("events", [0, 1, 2, 6, 12])
def test_rare_events_and_separation_give_finite_risks(kind, width, events):
    training = patients(kind, 12, np.zeros(width))
    order = np.argsort(np.argsort(training.x[:, 0])) if width else np.arange(12)
    y = (order < events) * 1.0 if kind == BINARY else Survival.pack(1 + order / 4, order < events)
    predicted = fitted(replace(training, y=y)).predict(training)
    assert ((predicted >= 0) & (predicted <= 1)).all()
