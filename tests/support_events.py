"""Synthetic binary and survival outcomes, with ties and censoring."""

import numpy as np
from support_layers import make_layer

from auditkit.sdk import BINARY, MEAN, Survival

SURVIVAL = Survival(horizon=2.0)


def patients(kind, rows=150, *, signal=1.0, seed=0, digits=1):
    """Outcomes, and risks that are a little miscalibrated. Rounding to `digits` makes ties."""
    random = np.random.default_rng(seed)
    marker = random.normal(size=rows).round(digits)
    risks = 1 / (1 + np.exp(0.4 - 0.8 * marker))
    if kind == BINARY:
        return (random.logistic(size=rows) < signal * marker - 0.5).astype(float), risks
    times = random.exponential(3 * np.exp(-signal * marker)).round(digits)
    leaving = random.uniform(0.2, 5, rows).round(digits)
    return Survival.pack(np.minimum(times, leaving), times <= leaving), risks


def risk_layer(kind, rows=150, *, signal=1.0, seed=0, digits=1, **fields):
    """An external cohort with one endpoint, predicted by "model" and by a constant risk."""
    observed, risks = patients(kind, rows, signal=signal, seed=seed, digits=digits)
    defaults = {"cohort": "clinic", "role": "validation", "metric": kind.metrics[0]}
    predicted = {"model": risks[:, None], MEAN: np.full((rows, 1), 0.4)}
    return make_layer(observed[:, None], predicted, outcome_type=kind, **defaults | fields)
