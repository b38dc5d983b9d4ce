"""The blend for binary and survival endpoints, on the scale of log odds or log hazards.

Its weights and its baseline risk are fitted to the scores of left-out patients, so they calibrate
it as well.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from auditkit.sdk import Floats, Ints, LinearFit, Survival, Training

from ..event_rates import overall_risk
from ..likelihoods import Bernoulli, PartialLikelihood
from .blending import LEAST_SHARE, PRIOR_SPREAD, non_negative
from .patients import Outcomes, Patients
from .risk_ridge import Component, Sample, minimise, tuned_ridge

FEW_FEATURES, EVENTS_FOR_EACH_FEATURE = 10, 100
"""With so few features, or so many events, selecting only adds noise: one ridge is the model."""


def fit_risks(training: Training, runs: Sequence[slice], most_folds: int) -> LinearFit:
    """One endpoint's model. `runs` has the columns of each block."""
    x, patients = training.x, _events_first(training)
    training = replace(training, groups=patients.codes)
    everyone = _sample(training, np.arange(len(x)))
    if not everyone or not x.any() or len(patients.sizes) < 2:
        return overall_risk(training)
    count = min(most_folds, len(patients.sizes))
    fold = patients.codes % count
    folds = [_sample(training, np.flatnonzero(fold != at)) for at in range(count)]
    width = np.count_nonzero(x.any(axis=0))
    events = training.outcome_type.information(training.y) / everyone.rows_per_patient
    if width <= FEW_FEATURES or events >= EVENTS_FOR_EACH_FEATURE * width:
        coefficients = tuned_ridge(x, everyone, folds, fold).coefficients
        intercept = everyone.loss(x @ coefficients).intercept
        return LinearFit(coefficients, intercept, link=training.outcome_type.link)
    ridges = [tuned_ridge(x[:, run], everyone, folds, fold) for run in runs]
    sparse = _few_features(training, everyone, count)
    left_out = np.array([one.left_out for one in (*ridges, sparse)])
    shares = _blend_weights(left_out, everyone)
    dense = [ridge.coefficients * share for ridge, share in zip(ridges, shares, strict=False)]
    coefficients = np.concatenate(dense) + shares[-1] * sparse.coefficients
    intercept = everyone.loss(shares @ left_out).intercept
    return LinearFit(coefficients, intercept, link=training.outcome_type.link)


def _events_first(training: Training) -> Patients:
    """The patients, numbered so that dealing them in turn gives each fold its share of events."""
    codes = Patients.of(training.groups).codes
    spared = np.bincount(codes, training.outcome_type.events(training.y)) == 0
    return Patients(np.argsort(np.argsort(spared, kind="stable"))[codes])


def _sample(training: Training, rows: Ints) -> Sample | None:
    """None if these rows have no event, or for a binary endpoint only events."""
    kind, y = training.outcome_type, training.y[rows]
    if not kind.information(y):
        return None
    likelihood = PartialLikelihood(y) if isinstance(kind, Survival) else Bernoulli(y)
    patients = np.count_nonzero(np.bincount(training.groups[rows]))
    return Sample(rows[likelihood.rows], likelihood, len(rows) / patients)


def _few_features(training: Training, everyone: Sample, folds: int) -> Component:
    """Forward selection against observed less expected events, then scaled by the likelihood."""
    from .sparse import forward_selection  # it imports scipy.sparse, which is slow

    surprises = np.zeros(len(training.y))
    surprises[everyone.rows] = everyone.loss(surprises).residuals
    outcomes = Outcomes.of(replace(training, y=surprises[:, None]))
    selection = forward_selection(training.x, outcomes, folds)
    direction = selection.coefficients.toarray()[0]
    scores = training.x @ direction
    if not (spread := scores.std()):
        return Component(direction, scores)
    # A standard normal prior keeps the slope finite where the scores separate the outcomes.
    design = scores[None] / spread
    (slope,), _ = minimise(design, np.array([len(scores)]), everyone, 1.0, np.zeros(1))
    return Component(direction * slope / spread, selection.left_out[0] * slope / spread)


def _blend_weights(left_out: Floats, everyone: Sample) -> Floats:
    """The likeliest weights, with the prior and the bounds of a continuous outcome's blend."""
    count, scores = len(left_out), left_out[:, everyone.rows]
    least = np.append(np.full(count - 1, LEAST_SHARE / (count - 1)), 0.0)
    pull = everyone.rows_per_patient / PRIOR_SPREAD**2

    def objective(w: Floats) -> float:
        return everyone.likelihood.at(w @ scores).value + pull / 2 * np.square(w - 1 / count).sum()

    w = least
    for _ in range(200):
        loss = everyone.likelihood.at(w @ scores)
        weights = loss.weights * loss.hazards  # for Cox's loss, this overstates the curvature
        centred = scores - (scores @ weights / weights.sum())[:, None]
        gram = centred * weights @ centred.T + pull * np.eye(count)
        cross = scores @ loss.residuals - pull * (w - 1 / count) + gram @ (w - least)
        step = least + non_negative(gram[None], cross[None])[0] - w
        before = loss.value + pull / 2 * np.square(w - 1 / count).sum()
        while np.abs(step).max() > 1e-4 and not objective(w + step) <= before:
            step /= 2
        w = w + step
        if np.abs(step).max() < 1e-9:
            break
    return w
