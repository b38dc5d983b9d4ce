"""How much of what a fit relies on was measured.

A feature counts by its share of the variance of the fit's predictions, were the features
independent. In a linear fit that is the share of its squared standardised coefficient.
"""

import numpy as np

from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.learner import Features, Fit, LinearFit

_PROBES = 64
_MOST_CELLS = 4_000_000


def covered_share(fit: Fit, gaps: Bools, measurable: Bools) -> Floats:
    """For each row of `gaps` (samples by the fit's features), the share that is left, 0 to 1.

    `measurable` marks the features that come from a cohort's files. If the fit relies on none of
    them, nothing is lost.
    """
    if not gaps.any():
        return np.ones(len(gaps))
    if type(fit) is LinearFit:
        weights = np.square(fit.coefficients)
        lost, whole = gaps.astype(float) @ weights, weights[measurable].sum()
    else:
        patterns, inverse = np.unique(gaps, axis=0, return_inverse=True)
        changes = _squared_changes(fit, np.vstack([patterns, measurable]))
        lost, whole = changes[inverse.ravel()], changes[-1]
    return np.clip(1 - lost / whole, 0, 1) if whole > 0 else np.ones(len(gaps))


def _squared_changes(fit: Fit, patterns: Bools) -> Floats:
    """How far each pattern of gaps moves the predictions for some made-up standardised profiles.

    The profiles are always the same, so a sample's share does not depend on its company.
    """
    probes = np.random.default_rng(0).normal(size=(_PROBES, patterns.shape[1]))
    complete = fit.predict(Features(probes))
    step, changes = max(1, _MOST_CELLS // probes.size), []
    for start in range(0, len(patterns), step):
        missing = np.repeat(patterns[start : start + step], _PROBES, axis=0)
        x = np.where(missing, 0.0, np.tile(probes, (len(missing) // _PROBES, 1)))
        predicted = fit.predict(Features(x, missing)).reshape(-1, _PROBES)
        changes.append(np.square(predicted - complete).mean(axis=1))
    return np.concatenate(changes)
