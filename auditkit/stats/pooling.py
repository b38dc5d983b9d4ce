"""Decides how a metric that compares rows may compare the predictions of different folds.

A fold's training mean falls as its own outcomes rise, so pooling plain predictions drags a weak
model below chance. A linear model adds that mean to all its predictions alike, and there it is
removed. A model of categories has such a mean for each category, and its ranks are pooled. Taken
from any other model, the mean would write the test rows' outcomes into the predictions: it breaks
a tree's ties in their favour. So such a model is scored within each fold or, where folds are too
small for that, pooled as it is, which errs against it: see `understated`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from auditkit import rounding
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import MetricFacts
from auditkit.contracts.names import MEAN
from auditkit.memo import remembered
from auditkit.stats.blank_rows import tie_blank_rows
from auditkit.stats.resampling import over_chunks
from auditkit.stats.subsets import defined_mean, outcomes

_SLOPE_NOISE, _MORE_SPREAD, _NEARLY_ALL = 1e-3, 1.05, 2 / 3
LEAST_GROUPS_IN_A_FOLD = 5


@dataclass(frozen=True)
class _TrainingFits:
    """`Layer.training_fits` of one model, as folds by targets, with NaN for what is not known."""

    mean: Floats
    spread: Floats
    correlation: Floats
    uneven: Bools
    """The targets whose predictions do not all move alike with the mean, which is then NaN."""
    bent: bool
    """Whether some are so because the model is not linear, and not for saturated risks alone."""


def centres_folds(layer: Layer, metric: MetricFacts) -> bool:
    """Whether this metric is given `centred` predictions, as one that compares rows is."""
    return _pools_folds(layer) and (metric.scale_free or metric.chance is not None)


def _pools_folds(layer: Layer) -> bool:
    return bool(layer.folds) and layer.pooling == "centred"


@remembered
def _unpacked(
    table: pl.DataFrame, model: str, folds: tuple[str, ...], targets: tuple[str, ...]
) -> Floats:
    """One model's rows as statistics by folds by targets. A layer's parts share its table."""
    places = {"fold": folds, "target": targets}
    own = table.filter(model=model).with_columns(
        pl.col(name).cast(pl.String).replace_strict(names, range(len(names)), default=None)
        for name, names in places.items()
    )
    own = own.drop_nulls(list(places))
    found = np.full((3, len(folds), len(targets)), np.nan)
    rows, columns = (own[name].to_numpy().astype(np.intp) for name in places)
    found[:, rows, columns] = own.select("mean", "spread", "correlation").to_numpy().T
    return found


@remembered
def training_fits_of(layer: Layer, model: str) -> _TrainingFits:
    found = np.full((3, len(layer.folds), len(layer.targets)), np.nan)
    if layer.training_fits is not None:
        folds = tuple(fold.name for fold in layer.folds)
        found[:] = _unpacked(layer.training_fits, model, folds, tuple(layer.targets))
    uneven = (np.isnan(found[0]) & np.isfinite(found[1])).any(axis=0)
    not_known_linear = uneven | np.isnan(found).all()
    checks: list[Callable[[Floats, Floats], Bools]] = []
    if layer.outcome_type.has_events and not layer.scored:
        checks.append(_saturated)
    if np.isnan(found).all() and MEAN in layer.predicted:
        # Version 0.1.0 stored nothing of its fold models. A linear one has the outcomes' mean.
        for at, fold in enumerate(layer.folds):
            means = defined_mean(layer.predicted[MEAN][fold.test_rows])
            found[0, at] = np.where(fold.test_targets, means, np.nan)
        checks += [_tied_across_folds, _lacks_means]

    def failed(columns: Ints) -> Bools:
        means = _by_cell(layer, found[0][:, columns], columns)
        predicted = layer.predicted[model][:, columns]
        return np.any([check(predicted, means) for check in checks], axis=0)

    if checks:
        for columns, fails in over_chunks(failed, np.arange(len(layer.targets))):
            uneven[columns] |= fails
    uneven &= ~ranked_targets(layer, model)
    found[0][:, uneven] = np.nan
    return _TrainingFits(
        found[0], found[1], found[2], uneven, bool((uneven & not_known_linear).any())
    )


@remembered
def ranked_targets(layer: Layer, model: str) -> Bools:
    """The targets that have `Fold.ranks`."""
    ranked = np.zeros(len(layer.targets), dtype=bool)
    for fold in layer.folds:
        if model in fold.ranks:
            ranked[fold.test_targets] |= np.isfinite(fold.ranks[model]).any(axis=0)
    return ranked


def _saturated(risks: Floats, means: Floats) -> Bools:
    """Whether a quarter of the risks lie so near 0 or 1 that they hardly follow the mean.

    A risk p moves with its model's intercept in proportion to p(1 - p).
    """
    stuck = risks * (1 - risks) < means * (1 - means) / 4
    return 4 * stuck.sum(axis=0) > np.isfinite(risks).sum(axis=0)


def _tied_across_folds(predicted: Floats, means: Floats) -> Bools:
    """Whether folds with different means gave equal predictions, as trees and neighbours do."""
    order = np.argsort(predicted, axis=0)
    steps = [np.take_along_axis(side, order, axis=0) for side in (predicted, means)]
    apart, means_apart = (np.abs(rounding.gap(side[1:], side[:-1])) for side in steps)
    return ((apart == 0) & (means_apart > 0)).any(axis=0)


def _lacks_means(predicted: Floats, means: Floats) -> Bools:
    """Whether the predictions surely rise by less than the folds' means do."""
    kept = np.isfinite(means + predicted)
    x, y = (np.where(kept, side, np.nan) for side in (means, predicted))
    x, y = np.nan_to_num(x - defined_mean(x)), np.nan_to_num(y - defined_mean(y))
    with np.errstate(divide="ignore", invalid="ignore"):
        scatter = np.square(x).sum(axis=0)
        slope = (x * y).sum(axis=0) / scatter
        error = np.sqrt(np.square(y - slope * x).sum(axis=0) / scatter / (kept.sum(axis=0) - 2))
    # A slope that is surely negative comes from real signal, beside which the means are slight.
    at_most = slope + 3 * error
    return (at_most > -_SLOPE_NOISE) & (at_most < 1 - _SLOPE_NOISE)


def can_score_folds_apart(groups: int, folds: int) -> bool:
    """Whether this many groups make folds that are large enough to be scored one by one."""
    return groups >= LEAST_GROUPS_IN_A_FOLD * folds


def has_large_folds(layer: Layer) -> bool:
    return can_score_folds_apart(layer.samples["group"].n_unique(), len(layer.folds))


def scored_within_folds(layer: Layer, model: str) -> Bools:
    """The targets that have no mean to remove, if the folds are large enough to be scored apart.

    Where lineages or cohorts are held out it is all targets: pooled, their few means would decide.
    """
    apart = has_large_folds(layer)
    return (training_fits_of(layer, model).uneven | (layer.by in ("stratum", "cohort"))) & apart


def understated(layer: Layer, model: str, metric: MetricFacts) -> bool:
    """Whether a model that is not linear had to be pooled as predicted, and so may score too low.

    Saturated risks are pooled so too, but beside their spread the folds' means are slight.
    """
    if not centres_folds(layer, metric) or layer.repeated or layer.by in ("target", "class"):
        return False
    apart = has_large_folds(layer)
    return not apart and training_fits_of(layer, model).bent


def trained_directions(layer: Layer, model: str, metric: MetricFacts) -> Floats:
    """For each target, the side of chance on which a clear score must lie, or 0 for either.

    A model that learned from its training rows cannot truly run the other way. But leaving out one
    row moves it against that row, and with rare mutations nothing else may tell the rows apart. One
    that ran backwards, as a booster that overshoots does, turns every such pull into a lead.
    """
    is_pooled = centres_folds(layer, metric) and layer.resampling.intervals != "percentile"
    if not is_pooled or metric.chance is None:
        return np.zeros(len(layer.targets))
    backwards = defined_mean(training_fits_of(layer, model).correlation) < 0
    return np.where(backwards, -1.0, 0.0 if has_large_folds(layer) else 1.0)


def usual_direction(directions: Floats) -> Floats:
    """That of a mean over targets with these `trained_directions`."""
    return np.sign(np.median(directions)) if len(directions) else np.zeros(())


def drifts_with_its_folds(layer: Layer, model: str) -> Bools:
    """The targets whose predictions, pooled as they are, rise with the outcomes but vary more than
    any one fold's model does. They then differ mostly by which rows were left out.
    """
    fits = training_fits_of(layer, model)
    if not fits.bent or has_large_folds(layer):
        return np.zeros(len(layer.targets), dtype=bool)
    predicted, observed = layer.predicted[model], layer.outcome_type.as_numbers(outcomes(layer))
    x, y = (one - defined_mean(one) for one in (predicted, observed))
    is_wider = np.sqrt(defined_mean(x * x)) > _MORE_SPREAD * defined_mean(fits.spread)
    return fits.uneven & is_wider & (defined_mean(x * y) > 0)


def comparable(
    layer: Layer, model: str, metric: MetricFacts, columns: Ints, *, resampled: bool = False
) -> Floats:
    """The predictions for a metric that `centres_folds`; if `resampled`, those for its interval.

    A model of categories gives a rank metric its ranks, and any other its `standardised` values.
    """
    values = (standardised if resampled else _without_means)(layer, model, columns)
    if (at := ranked_targets(layer, model)[columns]).any():
        own = columns[at]
        if metric.scale_free:
            values[:, at] = np.where(np.isnan(values[:, at]), np.nan, fold_ranks(layer, model, own))
        elif not resampled:
            scaled = standardised(layer, model, own)
            values[:, at] = np.where(np.isnan(scaled), values[:, at], scaled)
    return values


def fold_ranks(layer: Layer, model: str, columns: Ints) -> Floats:
    """`Fold.ranks`. A fold that has none gets the ranks that normal predictions would have."""
    from scipy.special import ndtr

    predicted, fits = layer.predicted[model][:, columns], training_fits_of(layer, model)
    ranks = np.full(predicted.shape, np.nan)
    for fold in layer.folds:
        if model in fold.ranks:
            ranks[fold.test_rows] = fold.ranks[model][:, columns]
    if (lacking := np.isnan(ranks) & np.isfinite(predicted)).any():
        mean, spread = (_by_cell(layer, by[:, columns], columns) for by in (fits.mean, fits.spread))
        normal = ndtr(np.nan_to_num((predicted - mean) / np.where(spread > 0, spread, np.inf)))
        # Beside ranks that are nearly all equal, any other would only tell which fold it is from.
        known = np.isfinite(ranks)
        at_middle = (ranks == 0.5).sum(axis=0) > _NEARLY_ALL * known.sum(axis=0)
        ranks[lacking] = np.where(at_middle, 0.5, normal)[lacking]
    return ranks


def centred(layer: Layer, model: str, columns: Ints | None = None) -> Floats:
    """A model's predictions with every fold moved to the same training mean, target by target.

    Without folds, with `pooling = "plain"`, or with no mean to remove, they are left as they are.
    Those of a model of categories are then dealt out in the order of its ranks, with their ties.
    """
    columns = np.arange(len(layer.targets)) if columns is None else columns
    values = _without_means(layer, model, columns)
    if _pools_folds(layer) and len(at := np.flatnonzero(ranked_targets(layer, model)[columns])):
        for column, ranks in zip(at, fold_ranks(layer, model, columns[at]).T, strict=True):
            rows = np.isfinite(values[:, column])
            _, level, sizes = np.unique(ranks[rows], return_inverse=True, return_counts=True)
            middles = np.cumsum(sizes) - 1 - sizes // 2
            values[rows, column] = np.sort(values[rows, column])[middles][level]
    return values


def _without_means(layer: Layer, model: str, columns: Ints) -> Floats:
    predicted = layer.predicted[model][:, columns]
    if not _pools_folds(layer):
        return predicted
    fits = training_fits_of(layer, model)
    means, constant = fits.mean[:, columns], fits.spread[:, columns] == 0
    offsets = rounding.gap(predicted, np.nan_to_num(_by_cell(layer, means, columns)))
    constant &= ~fits.uneven[columns]
    offsets[(_by_cell(layer, constant, columns) == 1) & np.isfinite(offsets)] = 0.0
    return _with_blanks_tied(layer, model, columns, offsets) + np.nan_to_num(defined_mean(means))


def _with_blanks_tied(layer: Layer, model: str, columns: Ints, offsets: Floats) -> Floats:
    fits = training_fits_of(layer, model)
    linear = ~(fits.uneven | ranked_targets(layer, model))[columns]
    tie_blank_rows(layer, offsets, np.where(linear, defined_mean(fits.spread[:, columns]), np.nan))
    return offsets


def centred_together(layer: Layer, model: str) -> Floats:
    """As `centred`, for the score of a pooled task: each fold has one mean over all targets."""
    fits = training_fits_of(layer, model)
    if fits.uneven.any():
        return layer.predicted[model]
    means = np.nan_to_num(defined_mean(fits.mean.T))
    each = np.repeat(means[:, None], len(layer.targets), axis=1)
    by_cell = _by_cell(layer, each, np.arange(len(layer.targets)))
    return rounding.gap(layer.predicted[model], by_cell) + means.mean()


def standardised(layer: Layer, model: str, columns: Ints) -> Floats:
    """`centred` predictions with the same spread in every fold; NaN where a fold's are constant.

    Their pooled score estimates the mean score of the fold models. Unequal spreads would bias it:
    a fold's model is boldest when the other folds agree, and so when its own rows do not.
    """
    predicted, fits = _without_means(layer, model, columns), training_fits_of(layer, model)
    level = np.nan_to_num(defined_mean(fits.mean[:, columns]))
    offsets, spreads = predicted - level, fits.spread[:, columns]
    if np.isnan(fits.spread).all():
        if np.isnan(fits.mean).all() or min(fold.test_rows.sum() for fold in layer.folds) < 5:
            return predicted
        squares = np.array([defined_mean(offsets[fold.test_rows] ** 2) for fold in layer.folds])
        spreads = np.sqrt(squares)
    spreads = np.where(spreads > 0, spreads, np.nan)
    scaled = offsets / _by_cell(layer, spreads, columns) * defined_mean(spreads)
    scaled = _with_blanks_tied(layer, model, columns, scaled)
    return np.where(fits.uneven[columns], predicted, scaled + level)


def _by_cell(layer: Layer, by_fold: np.ndarray, columns: Ints) -> Floats:
    """For each cell, the value of the fold that tests it."""
    values = np.full((len(layer.samples), len(columns)), np.nan)
    for fold, own in zip(layer.folds, by_fold, strict=True):
        tested = fold.test_targets[columns]
        values[np.ix_(fold.test_rows, tested)] = own[tested]
    return values
