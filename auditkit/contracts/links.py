"""Links turn a linear model's score into its prediction: a value, a probability or a risk."""

from typing import Literal, TypeAlias

import numpy as np

from auditkit.contracts.base import Floats

Link: TypeAlias = Literal["identity", "logit", "cloglog"]
"""With `logit` the score is the log odds. With `cloglog`, the complementary log-log, it is the log
of the cumulative hazard at the horizon, so the intercept holds the baseline hazard."""

_LEAST = 2.0**-52
"""No risk is nearer than this to 0 or 1, so every risk has a finite score."""


def inverse_link(link: Link, scores: Floats) -> Floats:
    """The predictions that a linear model's `scores` stand for."""
    if link == "identity":
        return scores
    odds_or_hazard = np.exp(np.minimum(scores, 100.0))
    if link == "logit":
        risks = odds_or_hazard / (1 + odds_or_hazard)
    elif link == "cloglog":
        risks = -np.expm1(-odds_or_hazard)
    else:
        raise ValueError(f'"{link}" is not a link; choose identity, logit or cloglog.')
    return np.clip(risks, _LEAST, 1 - _LEAST)


def apply_link(link: Link, predictions: Floats) -> Floats:
    """The scores behind `predictions`. They are finite even for a risk of 0 or 1."""
    if link == "identity":
        return predictions
    risks = np.clip(predictions, _LEAST, 1 - _LEAST)
    log_survival = np.log1p(-risks)
    return np.log(risks) - log_survival if link == "logit" else np.log(-log_survival)
