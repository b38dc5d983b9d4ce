"""Synthetic training rows, prepared as the engine prepares them."""

import numpy as np
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

from auditkit.sdk import CONTINUOUS, Features, Survival, Training


def training_of(
    raw, y, *, weights=None, groups=None, blocks=None, y_scatter=0.0, seed=1, kind=CONTINUOUS
):
    """Impute and standardise `raw`."""
    missing = np.isnan(raw)
    filled = np.where(missing, np.nanmedian(raw, axis=0), raw) if missing.any() else raw
    centres = np.average(filled, axis=0, weights=weights) if raw.size else np.zeros(0)
    constant = np.ptp(filled, axis=0) == 0
    centres = np.where(constant, filled[0], centres)
    variances = np.average((filled - centres) ** 2, axis=0, weights=weights) if raw.size else 1.0
    scales = np.where(constant, 1.0, np.sqrt(variances))
    return Training(
        x=np.ascontiguousarray((filled - centres) / scales),
        missing=missing if missing.any() else None,
        y=np.asarray(y, dtype=float),
        weights=weights,
        y_scatter=y_scatter,
        groups=np.arange(len(y)) if groups is None else np.asarray(groups),
        blocks=np.zeros(raw.shape[1], dtype=np.intp) if blocks is None else np.asarray(blocks),
        centres=centres,
        scales=scales,
        seed=seed,
        outcome_type=kind,
    )


def features_of(raw, training):
    """New rows on the scale of `training`; gaps get the training median."""
    missing = np.isnan(raw)
    x = (raw - training.centres) / training.scales
    x = np.where(missing, np.median(training.x, axis=0), x)
    return Features(x, missing if missing.any() else None)


def correlated(rows, columns, seed=0):
    """Features that share a few factors, and an outcome that depends on those."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(rows, 5))
    raw = factors @ rng.normal(size=(5, columns)) + rng.normal(size=(rows, columns))
    return raw, 3 + 0.2 * factors[:, 0] - 0.1 * factors[:, 1] + 0.2 * rng.normal(size=rows)


def events_for(kind, rows, columns, seed=0):
    """Correlated features, with binary outcomes or with tied and censored survival times."""
    raw, levels = correlated(rows, columns, seed)
    rng = np.random.default_rng(seed + 1)
    times = np.ceil(rng.exponential(4 * np.exp(3 * (3 - levels))))
    if not isinstance(kind, Survival):
        return raw, (times <= 2).astype(float)
    ends = rng.integers(1, 10, rows)
    return raw, kind.censored(kind.pack(np.minimum(times, ends), times <= ends))


def fit_grid(learner, training):
    return learner.fit(training, learner.settings())


def tuned(learner, raw, y, blocks, new, top=None):
    """Predict `new` after tuning on five folds, each screened to `top` features a block.

    Returns the predictions and the chosen setting.
    """
    settings, blocks = learner.settings(), np.asarray(blocks)

    def predictions(rows, test, grid):
        kept = np.arange(raw.shape[1])
        if top:
            strength = np.abs(y[rows] @ training_of(raw[rows], y[rows]).x)
            ranked = np.argsort(-strength)
            kept = np.concatenate([ranked[blocks[ranked] == b][:top] for b in np.unique(blocks)])
        training = training_of(raw[rows][:, kept], y[rows], blocks=blocks[kept])
        features = features_of(test[:, kept], training)
        return np.array([fit.predict(features) for fit in learner.fit(training, grid)])

    folds = np.arange(len(y)) % 5
    errors = sum(
        ((predictions(folds != k, raw[folds == k], settings) - y[folds == k]) ** 2).sum(axis=1)
        for k in range(5)
    )
    best = settings[np.argmin(errors)]
    return predictions(folds >= 0, new, [best])[0], best


def rmse(predicted, observed):
    return float(np.sqrt(np.mean((predicted - observed) ** 2)))


def screened_svr():
    """A factory, as a protocol may name one."""
    return make_pipeline(SelectKBest(f_regression, k=3), SVR())
