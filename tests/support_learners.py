"""Synthetic training rows, prepared as the engine prepares them."""

import numpy as np

from auditkit.sdk import Features, Training


def training_of(raw, y, *, weights=None, groups=None, blocks=None, y_scatter=0.0, seed=1):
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


def fit_grid(learner, training):
    return learner.fit(training, learner.settings())
