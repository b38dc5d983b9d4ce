"""Guards the jackknife where a score turns on a few patients, as with a rare marker.

If the carriers happen to include no responder, leaving any of them out changes little. The
jackknife would then give a narrow interval around noise.
"""

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import MetricFacts
from auditkit.contracts.outcomes import Survival
from auditkit.contracts.patients import by_patient
from auditkit.memo import remembered
from auditkit.stats import pooling
from auditkit.stats.association import rank_scores
from auditkit.stats.jackknife import MIN_GROUPS
from auditkit.stats.metrics import complete
from auditkit.stats.subsets import defined_mean, group_codes, outcomes

LEAST_EXPECTED_EVENTS = 4
"""With this many expected, a set of patients holds no event in under 2% of cohorts."""
_PLENTY = 25
_SUSPECT = 0.7  # of the variance of shuffled outcomes
_LOPSIDED = 0.2
"""A correlation with this skew on noise has about twice the false wins that it should."""


def _patients_with(layer: Layer, cells: Bools) -> Ints:
    return by_patient(cells, group_codes(layer)[1]).sum(axis=0)


def _patients_with_events(layer: Layer, cells: Bools) -> Ints:
    """For a binary outcome, those of the rarer class."""
    kind, observed = layer.outcome_type, np.where(cells, outcomes(layer), np.nan)
    events = kind.events(observed)
    are_rarer = kind.information(observed) == events.sum(axis=0)
    return _patients_with(layer, np.where(are_rarer, events, cells & ~events))


def information_in(layer: Layer, cells: Bools) -> Ints:
    """Each target's `information`. A few patients' events count once, however many biopsies each
    has; with plenty of patients the count no longer moves an interval."""
    information = layer.outcome_type.information(np.where(cells, outcomes(layer), np.nan))
    if not layer.outcome_type.has_events:
        return information
    patients = _patients_with_events(layer, cells)
    return np.where(patients < _PLENTY, patients, information)


def marks_too_few(layer: Layer, model: str, cells: Bools) -> Bools:
    """The targets whose prediction sets so few patients apart that they may well hold no event."""
    predicted, apart = layer.predicted[model], cells.copy()
    for target in np.flatnonzero(cells.any(axis=0)):
        values, counts = np.unique(predicted[cells[:, target], target], return_counts=True)
        apart[:, target] &= predicted[:, target] != values[counts.argmax()]
    share = _patients_with(layer, apart) / _patients_with(layer, cells).clip(1)
    expected = share * _patients_with_events(layer, cells)
    return (expected > 0) & (expected < LEAST_EXPECTED_EVENTS)


@remembered
def too_few_at_horizon(layer: Layer, metric: str) -> Bools:
    """The targets whose AUROC sets the events against a handful of patients who were followed."""
    if metric != "auroc" or not isinstance(kind := layer.outcome_type, Survival):
        return np.zeros(len(layer.targets), dtype=bool)
    return _patients_with(layer, kind.event_free(outcomes(layer))) < MIN_GROUPS


def unseen_variance(
    layer: Layer, model: str, metric: MetricFacts, columns: Ints, scores: Floats, variance: Floats
) -> Floats:
    """What the `variance` of these targets' correlations lacks of that of shuffled outcomes, where
    predictions and outcomes are both skewed: a mutation, say, and IC50s that are mostly capped."""
    unseen = np.zeros(len(columns))
    if not metric.correlation or layer.outcome_type.has_events:
        return unseen
    observed = outcomes(layer)[:, columns]
    patients = np.isfinite(observed).mean(axis=0) * len(group_codes(layer)[0])
    shuffled = np.square(1 - np.square(scores)) / np.maximum(patients - 1, 1)
    if not len(at := np.flatnonzero((variance > 0) & (variance < _SUSPECT * shuffled))):
        return unseen
    observed, predicted = observed[:, at], layer.predicted[model][:, columns[at]]
    if pooling.centres_folds(layer, metric):
        predicted = pooling.comparable(layer, model, metric, columns[at])
    kept = complete(observed, predicted)
    first, second = (_skew(np.where(kept, one, np.nan), metric) for one in (observed, predicted))
    at = at[np.abs(first * second) > _LOPSIDED * np.sqrt(patients[at])]
    unseen[at] = (shuffled - variance)[at]
    return unseen


def _skew(values: Floats, metric: MetricFacts) -> Floats:
    values = rank_scores(values) if metric.scale_free else values
    centred = values - defined_mean(values)
    squares = centred * centred
    return defined_mean(squares * centred) / np.maximum(defined_mean(squares), 1e-200) ** 1.5
