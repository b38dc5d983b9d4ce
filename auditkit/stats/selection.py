"""Selects a candidate, and names the main model and the lineage references of a study."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from auditkit import rounding
from auditkit.contracts.analysis import StudyView
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import STRATUM_BLOCK
from auditkit.errors import RefusedError
from auditkit.memo import remembered
from auditkit.stats.estimates import estimate
from auditkit.stats.jackknife import rests_on_targets
from auditkit.stats.lookup import metric_of
from auditkit.stats.resampling import generator
from auditkit.stats.subsets import fold_layer, models, with_default_methods

SELECTIONS = 4000
"""How many simulated selections measure the optimism."""


def one_standard_error(
    scores: Mapping[str, float], errors: Mapping[str, float], better: int
) -> str:
    """The first of `scores` that is within the best one's standard error of the best."""
    gains = {name: better * value for name, value in scores.items() if not math.isnan(value)}
    if not gains:
        raise RefusedError(
            "No candidate has a score, so none can be selected. Check that some target has "
            "at least outcome.min_outcomes measured samples."
        )
    best = rounding.largest(gains, key=gains.__getitem__)
    margin = errors[best] if errors[best] and errors[best] > 0 else 0.0
    return next(name for name in gains if rounding.gap(gains[name], gains[best] - margin) >= 0)


def selection_error(layer: Layer, model: str) -> float:
    """The standard error that selection uses: from sampling the scored rows, or 0 if unknown.

    Seeded repeats are not resampled, so the spread of their folds gives it.
    """
    if layer.repeated and len(layer.folds) > 1:
        parts = (fold_layer(layer, fold) for fold in layer.folds)
        scores = [estimate(part, model, layer.metric, intervals=False).overall for part in parts]
        return float(np.std(scores, ddof=1) / np.sqrt(len(scores)))
    found = estimate(_with_fixed_targets(layer), model, layer.metric)
    if found.uncertainty is None or found.low is None:
        return 0.0
    return float(np.sqrt(found.uncertainty.sampling_variance))


@remembered
def _with_fixed_targets(layer: Layer) -> Layer:
    """Selection needs the samples' noise even where held-out targets allow no interval."""
    return replace(layer, by=None) if rests_on_targets(layer) else layer


def selection_optimism(layer: Layer, study: StudyView, model: str) -> float:
    """By how much being selected flatters the model's score in development; otherwise 0.

    A further split scores the same outcomes, so it has at least the luck of the one that selected.
    """
    if layer.role != "development" or model != study.selected:
        return 0.0
    place = layer.role, layer.part, layer.metric
    first = next((one for one in study.layers if (one.role, one.part, one.metric) == place), layer)
    layers = [layer] if first.split == layer.split else [first, layer]
    # Verdicts rest on the default methods, and others may give no standard error to work from.
    return max(
        _optimism(one, tuple(name for name in study.candidates if name in models(one)), model)
        for one in map(with_default_methods, layers)
    )


def optimism_of_the_best(layer: Layer, model: str, metric: str) -> float:
    """The same in another metric, as if that chose it among the models that score no better."""
    own = replace(with_default_methods(layer), metric=metric)
    gains = {
        name: metric_of(own).better * estimate(own, name, metric, intervals=False).overall
        for name in models(own)
    }
    return _optimism(own, tuple(name for name in gains if gains[name] <= gains[model]), model)


@remembered
def _optimism(layer: Layer, candidates: Sequence[str], selected: str) -> float:
    """Noise with the scores' own covariance is added to them for selecting, and subtracted for
    scoring. The two sets are then independent, as if the choice had been made on other samples."""
    every = {name: estimate(_with_fixed_targets(layer), name, layer.metric) for name in candidates}
    found = {name: one for name, one in every.items() if one.standard_error is not None}
    if len(found) < 2 or selected not in found:
        return 0.0
    gains = metric_of(layer).better * np.array([one.overall for one in found.values()])
    errors = np.array([one.standard_error for one in found.values()])
    deviations = np.array([one.uncertainty.deviations for one in found.values() if one.uncertainty])
    own = np.sqrt(np.square(deviations).sum(axis=1))
    deviations *= (errors / np.where(own > 0, own, 1))[:, None]
    noise = generator(layer, "selection").normal(size=(SELECTIONS // 2, deviations.shape[1]))
    noise = np.vstack([noise, -noise]) @ deviations.T
    seen = gains + noise
    threshold = seen.max(axis=1) - own[seen.argmax(axis=1)]
    chosen = (rounding.gap(seen, threshold[:, None]) >= 0).argmax(axis=1)
    # Choosing by score does no worse than choosing at random.
    honest = max((gains - noise)[np.arange(len(noise)), chosen].mean(), gains.mean())
    return max(float(rounding.gap(gains[list(found).index(selected)], honest, errors.max())), 0.0)


def lineage_references(study: StudyView) -> list[str]:
    """The references that see the stratum and nothing else."""
    return [name for name, blocks in study.references.items() if list(blocks) == [STRATUM_BLOCK]]


def main_model(layer: Layer, study: StudyView) -> str:
    """The selected candidate, else the first one, else the first model that is no reference."""
    present = models(layer)
    others = [name for name in present if name not in study.references]
    preferred = (study.selected, *study.candidates, *others, *present)
    return next(name for name in preferred if name is not None and name in present)
