"""Unpenalised logistic and Cox regression on a few columns, under many weightings at once.

These fits measure predictions, as in a calibration slope or an odds ratio. They predict nothing.
Weights are rows by weightings, and a row of weight 3 counts as three copies of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from auditkit.contracts.base import Floats
from auditkit.contracts.outcomes import OutcomeType, Survival
from auditkit.stats.censoring import FollowUp

Derivatives: TypeAlias = Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]
"""From the rows' linear scores and weights to each weighting's log-likelihood, its gradient and
its information matrix."""

_MOST_STEPS = 100
_LONGEST_STEP = 5.0
_SETTLED = 1e-10
"""A fit ends when a step would add less than this to its log-likelihood."""


@dataclass(frozen=True)
class Coefficients:
    """Weightings by columns. NaN where the data give no finite estimate, as under separation."""

    values: Floats
    errors: Floats
    """Standard errors, from the information matrix."""
    intercepts: Floats
    """The logistic intercept for each weighting; 0 for Cox's model, which has none."""


def regress(
    outcome_type: OutcomeType,
    observed: Floats,
    columns: Floats,
    weights: Floats | None = None,
    *,
    start: Coefficients | None = None,
) -> Coefficients:
    """Logistic regression with an intercept, or Cox's with Efron's ties, on rows without gaps.

    A column that separates the outcomes, or that other columns determine, leaves the other
    coefficients valid. A `start` from one like fit saves time.
    """
    weights = np.ones((len(observed), 1)) if weights is None else weights
    centre, spread = columns.mean(axis=0), columns.std(axis=0)
    varies = spread > 1e-12 * np.abs(centre)
    scale = np.where(varies, spread, 1.0)
    x, width = (columns - centre) / scale * varies, columns.shape[1]
    first = np.zeros(width + 1)
    if start is not None and np.isfinite(start.values).all():
        first = np.append(start.values[0] * scale, start.intercepts[0] + start.values[0] @ centre)
    if isinstance(outcome_type, Survival):
        fitted, errors = _newton(_cox(FollowUp(outcome_type, observed), x), x, weights, first[:-1])
        return Coefficients(fitted / scale, errors / scale, np.zeros(len(fitted)))
    x = np.column_stack([x, np.ones(len(x))])
    fitted, errors = _newton(_logistic(observed, x, 0.0), x, weights, first)
    values = fitted[:, :-1] / scale
    # With one class only the intercept runs away, and no slope means anything.
    values[(observed @ weights == 0) | ((1 - observed) @ weights == 0)] = np.nan
    return Coefficients(values, errors[:, :-1] / scale, fitted[:, -1] - values @ centre)


def offset_intercept(observed: Floats, log_odds: Floats, weights: Floats) -> Floats:
    """The logistic intercept for each weighting, with the slope on `log_odds` fixed at 1."""
    ones = np.ones((len(observed), 1))
    return _newton(_logistic(observed, ones, log_odds[:, None]), ones, weights, np.zeros(1))[0][
        :, 0
    ]


def _newton(
    derivatives: Derivatives, x: Floats, weights: Floats, first: Floats
) -> tuple[Floats, Floats]:
    """The coefficients and their standard errors. A step that loses likelihood is halved."""
    fitted = np.tile(first, (weights.shape[1], 1))
    step, variances = np.zeros_like(fitted), np.full_like(fitted, np.inf)
    best, active = np.full(len(fitted), -np.inf), np.arange(len(fitted))
    for _ in range(_MOST_STEPS):
        trial = fitted[active] + step[active]
        with np.errstate(all="ignore"):
            value, gradient, information = derivatives(x @ trial.T, weights[:, active])
        gained = value >= best[active] - 1e-9 * (1 + np.abs(value))
        gained &= np.isfinite(information).all(axis=(1, 2))
        moved, gradient, information = active[gained], gradient[gained], information[gained]
        step[active[~gained]] /= 2
        fitted[moved], best[moved] = trial[gained], value[gained]
        # The small ridge keeps a singular matrix invertible, and gives it a telling variance.
        ridge = 1e-14 * (1 + np.trace(information, axis1=1, axis2=2))
        inverse = np.linalg.inv(information + ridge[:, None, None] * np.eye(len(first)))
        full = np.einsum("ljk,lk->lj", inverse, gradient)
        longest = np.abs(full).max(axis=1, keepdims=True)
        step[moved] = full * _LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)
        settled = np.sum(full * gradient, axis=1) < _SETTLED
        variances[moved[settled]] = np.einsum("ljj->lj", inverse[settled])
        active = np.setdiff1d(active, moved[settled])
        if not len(active):
            break
    # A coefficient on its way to infinity takes long steps even when the likelihood has settled.
    finite = (np.abs(step) < 1e-2) & (variances > 0) & (variances < 1e6)
    return np.where(finite, fitted + step, np.nan), np.sqrt(np.where(finite, variances, np.nan))


def _scatter(x: Floats, weights: Floats) -> Floats:
    """For each weighting, the weighted sum of the rows' outer products."""
    return np.stack([weights.T @ (x * column[:, None]) for column in x.T], axis=1)


def _logistic(y: Floats, x: Floats, offset: Floats | float) -> Derivatives:
    def derivatives(scores: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        scores = scores + offset
        smaller_odds = np.exp(-np.abs(scores))
        larger = 1 / (1 + smaller_odds)
        smaller = smaller_odds * larger
        value = weights * (y[:, None] * scores - np.maximum(scores, 0) + np.log(larger))
        residuals = weights * (y[:, None] - np.where(scores > 0, larger, smaller))
        return value.sum(axis=0), residuals.T @ x, _scatter(x, weights * larger * smaller)

    return derivatives


def _cox(follow_up: FollowUp, x: Floats) -> Derivatives:
    events = follow_up.events[:, None]

    def derivatives(scores: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        scores = scores - scores.max(axis=0)
        risks, dying = weights * np.exp(scores), weights * events
        deaths = follow_up.by_time(dying)
        # Efron gives each of d tied events a term, in which a further 1/d of them has gone.
        most = deaths.max(axis=1).astype(np.intp)
        at, ends = np.repeat(np.arange(len(most)), most), np.cumsum(most)
        turn = (np.arange(len(at)) - (ends - most)[at])[:, None]
        counted = turn < deaths[at]
        gone = counted * turn / np.maximum(deaths[at], 1)

        def at_risk(values: Floats) -> Floats:
            tied = follow_up.by_time(values * events)[at]
            return np.cumsum(follow_up.by_time(values), axis=0)[at] - gone * tied

        def by_time(terms: Floats) -> Floats:
            sums = np.zeros_like(deaths)
            if len(at):
                sums[most > 0] = np.add.reduceat(terms, (ends - most)[most > 0], axis=0)
            return sums

        totals = np.where(counted, at_risk(risks), 1.0)
        jumps = counted / totals
        hazards = np.cumsum(by_time(jumps)[::-1], axis=0)[::-1][follow_up.place]
        expected = risks * (hazards - events * by_time(gone * jumps)[follow_up.place])
        means = np.stack([at_risk(risks * column[:, None]) * jumps for column in x.T])
        value = np.sum(dying * scores, axis=0) - np.log(totals).sum(axis=0)
        information = _scatter(x, expected) - np.einsum("jtl,ktl->ljk", means, means)
        return value, (dying - expected).T @ x, information

    return derivatives
