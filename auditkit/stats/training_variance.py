"""What cross-validation adds to a score's variance, since each fold trains the others' models."""

import numpy as np

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.layer import Layer, folds_per_repeat
from auditkit.contracts.metrics import NamedMetric
from auditkit.stats.pooling import (
    centres_folds,
    fold_ranks,
    ranked_targets,
    standardised,
    training_fits_of,
)
from auditkit.stats.resampling import over_chunks
from auditkit.stats.subsets import defined_mean, evaluable, flat_in_folds, outcomes
from auditkit.stats.uncertainty import MOST_TRAINING_SHARE

_FULL_SEARCH, _MOST_DOUBLINGS = 30, 3.5
_POOLING_BIAS = 0.25  # of the metric's range


def training_shares(
    layer: Layer, model: str, columns: Ints, repeats: int = 1
) -> tuple[Floats, float]:
    """The share by which training widens a cross-validated score's variance: for each of some
    targets, and for their mean.

    What a model learned from noise ties each fold's score to the other folds' outcomes, and so
    counts twice. That is all that it learned, less the part of its training correlation that it
    surely keeps in new rows. A mean over targets is the surer, the less their luck is shared.
    """
    fit = np.nan_to_num(defined_mean(training_fits_of(layer, model).correlation[:, columns]), nan=1)
    group_count, searching = layer.samples["group"].n_unique(), _searching(layer, model, repeats)

    def measured(chunk: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        observed = layer.outcome_type.as_numbers(outcomes(layer)[:, chunk])
        predicted = standardised(layer, model, chunk)
        groups = np.clip(np.isfinite(observed + predicted).sum(axis=0), 1, group_count)
        terms = _correlation_terms(observed, predicted)
        return terms.sum(axis=0), 2 / np.sqrt(groups), terms.std(axis=0), terms.sum(axis=1)

    *by_target, by_row = zip(*(found for _, found in over_chunks(measured, columns)), strict=True)
    kept, luck, spreads = map(np.concatenate, by_target)
    shared_luck = np.sum(by_row, axis=0).std() / spreads.sum() if spreads.any() else 1.0

    def shares(allowance: Floats) -> Floats:
        surely_kept = (kept - searching * allowance) / np.maximum(fit, 1e-9)
        return searching * MOST_TRAINING_SHARE * (1 - np.clip(surely_kept, 0, 1))

    unsure = ranked_targets(layer, model)[columns] & (kept < luck)
    least = np.zeros(len(columns))
    if unsure.any():
        least[unsure] = _reversal_shares(layer, model, columns[unsure])
    by_itself, in_the_mean = (np.maximum(shares(one), least) for one in (luck, luck * shared_luck))
    return by_itself, float(in_the_mean.mean())


def least_error(layer: Layer, model: str, metric: NamedMetric, share: float) -> float:
    """The least standard error of a pooled score, for a model whose training adds this `share`.

    Pooling leaves a bias of the order of one over the patients, which no number of targets averages
    away. Thousands of them would otherwise make it look like skill, or like a model that runs
    backwards. Pooled ranks leave twice as much, and a constant prediction none.
    """
    low, high = metric.plugin.value_range
    if not centres_folds(layer, metric) or not np.isfinite(high - low):
        return 0.0
    measured = np.isfinite(outcomes(layer)[:, evaluable(layer)])
    patients = layer.samples["group"].n_unique() * measured.sum() / max(measured.size, 1)
    on_noise = _POOLING_BIAS * (high - low) / max(patients, 1)
    biased = (1 + ranked_targets(layer, model)) * ~flat_in_folds(layer, model, False)
    scored = evaluable(layer, model)
    of_targets = biased[scored].sum() / max(scored.sum(), 1)
    return float(on_noise * of_targets * min(share / MOST_TRAINING_SHARE, 1))


def _searching(layer: Layer, model: str, repeats: int) -> float:
    """How many times more training adds to the variance, if a model selects features in many folds.

    The luckiest of many features of noise stays the luckiest without a few rows, so those rows
    confirm it. Repeats average the luck of the folds away, but not that. The factor was set by
    simulation: see `benchmarks.fold_pooling`.
    """
    if layer.training_fits is None or "search" not in layer.training_fits.columns:
        return 1.0
    search = max(layer.training_fits.filter(model=model)["search"].drop_nulls(), default=1.0)
    doublings = np.clip(np.log2(folds_per_repeat(layer.folds) / 5), 0, _MOST_DOUBLINGS)
    doublings += 1 - 1 / repeats
    return float(1 + doublings * min(np.log(search) / np.log(_FULL_SEARCH), 1))


def _reversal_shares(layer: Layer, model: str, columns: Ints) -> Floats:
    """What a weak model of categories adds to a variance, even where no category changed places.

    If two nearly tie, each fold's outcomes reverse their order against that fold, and the score
    plunges. The variance of that grows with the share of tied pairs, and the root of the folds.
    """
    ranks = np.where(
        np.isnan(outcomes(layer)[:, columns]), np.nan, fold_ranks(layer, model, columns)
    )
    sizes = (np.unique(own[np.isfinite(own)], return_counts=True)[1] for own in ranks.T)
    tied = [(own * (own - 1)).sum() / max(own.sum() ** 2, 1) for own in sizes]
    return np.sqrt(len(layer.folds)) * np.array(tied)


def _correlation_terms(observed: Floats, predicted: Floats) -> Floats:
    """What each row adds to its column's correlation."""
    kept = np.isfinite(observed + predicted)
    y, x = (np.where(kept, side, np.nan) for side in (observed, predicted))
    y, x = np.nan_to_num(y - defined_mean(y)), np.nan_to_num(x - defined_mean(x))
    scale = np.sqrt((y * y).sum(axis=0) * (x * x).sum(axis=0))
    return y * x / np.where(scale > 0, scale, np.inf)
