"""The default learner against a plain implementation, which refits for each patient left out."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.special import softmax
from scipy.stats import spearmanr

from auditkit.sdk import Training
from auditkit_plugins.learners.ridge_blend import RidgeBlend, dense, sparse


def training_of(x, y, groups, blocks=None):
    blocks = np.zeros(x.shape[1], int) if blocks is None else blocks
    unscaled = {"centres": np.zeros(x.shape[1]), "scales": np.ones(x.shape[1])}
    return Training(x=x, y=y, weights=None, groups=groups, blocks=blocks, seed=0, **unscaled)


def standard(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def line(x, y, penalty=0.0):
    """The intercept, and then the coefficients."""
    centred = x - x.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + penalty * np.eye(x.shape[1]), y @ centred)
    return np.r_[y.mean() - x.mean(axis=0) @ slopes, slopes]


def at(model, x):
    return model[0] + x @ model[1:]


def plain_ridge(x, y, groups):
    least = np.inf
    for tried, penalty in enumerate(x.shape[1] * dense.PENALTIES, 1):
        held = np.empty(len(y))
        for own in groups == np.unique(groups)[:, None]:
            held[own] = at(line(x[~own], y[~own], penalty), x[own])
        if (error := np.square(y - held).sum()) < least:
            least, best = error, (line(x, y, penalty), held)
        elif tried >= dense.ALWAYS_TRIED:
            break
    return best


def plain_steps(x, y):
    """Each step's model."""
    listed, chosen = np.argsort(-np.abs((y - y.mean()) @ x))[: sparse.SHORTLIST], []

    def error(columns):
        return np.square(y - at(line(x[:, columns], y), x[:, columns])).sum()

    while len(chosen) < min(len(listed), sparse.MOST_STEPS):
        chosen.append(min(set(listed) - set(chosen), key=lambda one: error([*chosen, one])))
        model = np.zeros(1 + x.shape[1])
        model[np.r_[0, 1 + np.array(chosen)]] = line(x[:, chosen], y)
        yield model


def plain_selection(x, y, groups):
    folds = groups % 5 == np.arange(5)[:, None]
    means, most, best_step = np.array([y[~own].mean() for own in folds])[groups % 5], -np.inf, 0
    for step, models in enumerate(
        zip(*(plain_steps(x[~own], y[~own]) for own in folds), strict=True)
    ):
        held = sum(at(model, x) * own for model, own in zip(models, folds, strict=True)) - means
        if (merit := held @ (y - means) / np.linalg.norm(held)) > most:
            mean_model = np.mean(models, axis=0)
            mean_model[0] -= np.mean([y[~own].mean() for own in folds])
            most, best_step, best = merit, step, (mean_model, held)
        if step - best_step == sparse.PATIENCE:
            break
    return best


def plain_blend(x, outcomes, groups, blocks):
    known = ~np.isnan(outcomes)
    x, y, groups = x[known], standard(outcomes[known]), groups[known]
    others = np.array([y[groups != one].mean() for one in groups])
    models, held = [], []
    for own in blocks == np.unique(blocks)[:, None]:
        model, predicted = plain_ridge(x[:, own], y, groups)
        models.append(np.zeros(1 + len(own)))
        models[-1][np.r_[True, own]] = model
        held.append(predicted - others)
    model, predicted = plain_selection(x, y, groups)
    models, held = [*models, model], np.array([*held, predicted])
    noise = min(np.square(np.bincount(groups, y - others - one)).sum() for one in held) / len(y)
    noise, ridges = noise + 1e-6, len(models) - 1

    def stacked(count):
        pull, least = np.sqrt(noise) / 0.3, [0.05 / ridges] * ridges + [0]
        design = np.vstack([held[:count].T, pull * np.eye(count)])
        wanted = np.r_[y - others, np.full(count, pull / count)]
        weights = lsq_linear(design, wanted, (least[:count], np.inf), "bvls").x
        return np.pad(weights, (0, len(models) - count))

    options = np.array([stacked(ridges), stacked(ridges + 1)])
    chances = softmax(-np.square(y - others - options @ held).sum(axis=1) / (2 * noise) - [0, 1])
    blend = chances @ options @ models * outcomes[known].std()
    blend[0] += outcomes[known].mean()
    return blend


@pytest.mark.parametrize(
    ("widths", "sizes", "complement"),
    [((45, 3), [1, 2, 3], True), ((45,), [1, 2, 3], False), ((3,), [1, 6], False)],
)
def test_it_equals_a_plain_implementation(widths, sizes, complement, monkeypatch):
    monkeypatch.setattr(dense, "_complement_is_quicker", lambda *_: complement)
    rng, blocks = np.random.default_rng(0), np.repeat(np.arange(len(widths)), widths)
    groups = rng.permutation(np.repeat(np.arange(15), np.resize(sizes, 15)))
    x = standard(rng.normal(size=(len(groups), len(blocks))))
    y = np.c_[x.mean(axis=1), x[:, 0] - x[:, -1], 0 * x[:, 0]] + 0.3 * rng.normal(size=(len(x), 3))
    y[:2, 1], y[::3, 2] = np.nan, np.nan
    fits = RidgeBlend().fit_all(training_of(x, y, groups, blocks))
    plain = np.array([plain_blend(x, one, groups, blocks) for one in y.T])
    np.testing.assert_allclose(np.c_[fits.intercepts, fits.coefficients()], plain, atol=1e-8)


def test_a_shortlist_has_the_best_features_of_its_folds_training_rows():
    rng = np.random.default_rng(1)
    x, y, groups = standard(rng.normal(size=(50, 900))), rng.normal(size=(50, 1)), np.arange(50)
    outcomes = sparse.Outcomes.of(training_of(x, y, groups))
    [(_, listed)] = sparse._shortlists(x, outcomes, groups % 5, 5)
    for fold, own in enumerate(listed):
        rows = groups % 5 != fold
        best = np.argsort(-np.abs(outcomes.values[0, rows] @ x[rows]))[: sparse.SHORTLIST]
        assert len(np.intersect1d(own, best)) >= sparse.SHORTLIST - 1


def test_noise_with_repeated_patients_stays_at_chance():
    """Rows that are left out singly would find their twins, and the model would trust noise."""
    rng, groups = np.random.default_rng(2), np.repeat(np.arange(40), 3)
    x = standard(rng.normal(size=(40, 300))[groups] + 0.1 * rng.normal(size=(120, 300)))
    y = rng.normal(size=(40, 60))[groups] + 0.1 * rng.normal(size=(120, 60))
    new, unseen = rng.normal(size=(200, 300)), rng.normal(size=(200, 60))
    honest, leaky = (
        RidgeBlend().fit_all(training_of(x, y, codes)).predict(new)
        for codes in (groups, np.arange(120))
    )
    assert honest.var(axis=0).mean() < min(0.1, leaky.var(axis=0).mean() / 2)
    assert (
        abs(np.mean([spearmanr(a, b)[0] for a, b in zip(honest.T, unseen.T, strict=True)])) < 0.03
    )


def test_a_target_that_teaches_nothing_gets_its_mean():
    rng, groups = np.random.default_rng(3), np.arange(20) // 4
    x, y = standard(rng.normal(size=(20, 150))), np.full((20, 3), np.nan)
    y[:, 0], y[:4, 1], y[:8, 2] = 0.1, [1, 2, 3, 6], rng.normal(size=8)
    training = training_of(x, y, groups)
    predicted = RidgeBlend().fit_all(training).predict(x)
    np.testing.assert_allclose(predicted[:, :2], np.tile([0.1, 3], (20, 1)))
    [alone] = RidgeBlend().fit(replace(training, y=y[:, 2]), [{}])
    np.testing.assert_allclose(alone.predict(training), predicted[:, 2])


@pytest.mark.parametrize(("width", "highest"), [(101, 10**6), (3000, 10**6), (3000, 4)])
def test_a_shortlist_takes_the_earlier_of_tied_features(width, highest):
    sums = np.random.default_rng(4).integers(-highest, highest, (3, 2, width)).astype(np.float32)
    listed = np.empty((2, 3, sparse.SHORTLIST), np.intp)
    sparse._list_highest(sums, listed, np.empty((4, width), np.int32))
    ranked = np.argsort(-np.abs(sums.sum(axis=0) - sums), kind="stable")[..., : sparse.SHORTLIST]
    np.testing.assert_array_equal(listed, np.sort(ranked).transpose(1, 0, 2))


@pytest.mark.parametrize(("features", "silent"), [(6, 6), (60, 30), (90, 90)])
def test_a_target_measured_where_features_are_silent_stays_on_its_scale(features, silent):
    rng = np.random.default_rng(0)
    x, y = rng.normal(5, 1, (80, features)), rng.normal(size=(80, 30))
    x[:20, :silent], y[20:] = rng.normal(1, 0.02, (20, silent)), np.nan
    x = standard(x)
    predicted = RidgeBlend().fit_all(training_of(x, y, np.arange(80))).predict(x)
    assert np.abs(predicted).max() < 3 * np.nanmax(np.abs(y))
