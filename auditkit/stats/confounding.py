"""What can give a model a lead although it tells nothing of any one patient's outcome."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Fold, Layer
from auditkit.contracts.names import BATCH_COLUMNS, GAP_COLUMN
from auditkit.contracts.outcomes import Survival
from auditkit.memo import remembered
from auditkit.stats.association import outcome_scores, rank_scores
from auditkit.stats.metrics import complete
from auditkit.stats.pooling import centred
from auditkit.stats.subsets import (
    defined_mean,
    evaluable,
    fold_layer,
    group_codes,
    means_by_group,
    only_cells,
    outcomes,
)
from auditkit.stats.uncertainty import MOST_TRAINING_SHARE

_PATIENTS_IN_A_BATCH = 2  # on average; fewer leave little to compare
_MOST_TARGETS, _PASSES = 256, 10


def batches_of(layer: Layer) -> Iterator[str]:
    """The columns of the samples that divide the layer into cohorts, batches or kinds of gap."""
    for column in () if layer.pooled else ("origin", *BATCH_COLUMNS, GAP_COLUMN):
        if column in layer.samples.columns and _batch_names(layer, column).n_unique() > 1:
            yield column


def has_small_batches(layer: Layer, column: str) -> bool:
    """Whether they hold too few patients for all to be compared within their own."""
    return layer.samples[column].n_unique() > len(group_codes(layer)[0]) // _PATIENTS_IN_A_BATCH


def _batch_names(layer: Layer, column: str) -> pl.Series:
    """Where batches are small, those of one patient count as one, lest they hide a large one."""
    names = pl.col(column).cast(pl.String)
    if has_small_batches(layer, column):
        alone = pl.col("group").n_unique().over(column) == 1
        names = pl.when(alone & names.is_not_null()).then(pl.lit("\t")).otherwise(names)
    return layer.samples.select(names.alias(column)).to_series()


def named_batches(layer: Layer) -> pl.Series:
    """One name for the samples that share all their batches; "" if one of those is unknown."""
    columns = [_batch_names(layer, one) for one in batches_of(layer) if one in BATCH_COLUMNS]
    joined = pl.concat_str(pl.lit("all"), *columns, separator="\t").fill_null("")
    return layer.samples.with_columns(batch=joined)["batch"]


@remembered
def within_batches(layer: Layer, column: str) -> Layer:
    """The layer with every batch moved to the same mean prediction, and mean measured outcome.
    Samples of no known batch are left out, since they may differ as the batches do."""
    if (unknown := layer.samples[column].is_null().to_numpy()).any():
        layer = only_cells(layer, ~unknown[:, None])
    batch, observed = _codes(layer, column), outcomes(layer)
    shifts = {
        model: _offsets(values, complete(observed, values), batch)
        for model, values in layer.predicted.items()
    }

    def moved(fold: Fold) -> Fold:
        cells = np.ix_(fold.test_rows, fold.test_targets)
        predicted = {model: one - shifts[model][cells] for model, one in fold.predicted.items()}
        return replace(fold, predicted=predicted, ranks={})

    if layer.outcome_type.can_average:
        observed = observed - _offsets(observed, np.isfinite(observed), batch)
    return replace(
        layer,
        predicted={model: one - shifts[model] for model, one in layer.predicted.items()},
        observed=observed,
        folds=list(map(moved, layer.folds)),
        further_repeats=[list(map(moved, folds)) for folds in layer.further_repeats],
    )


@remembered
def stratified_lead(
    layer: Layer, model: str, other: str | None, columns: tuple[str, ...], target: str | None
) -> tuple[float, float]:
    """A model's rank correlation, less the other's, with the batches of all these columns held
    fixed at once; and its standard error.

    Moving batches to one mean is not enough for a marker. Where it is rare, its many non-carriers
    then still rank apart from those of a batch where it is common.
    """
    at = np.flatnonzero(evaluable(layer, model) & [target in (None, one) for one in layer.targets])
    at, batches = at[:: len(at) // _MOST_TARGETS + 1], [_codes(layer, one) for one in columns]
    predicted = [centred(layer, one, at) for one in (model, other) if one]
    cells = np.isfinite(sum(predicted, outcomes(layer)[:, at]))
    for column in columns:
        cells &= layer.samples[column].is_not_null().to_numpy()[:, None]

    def unit_residuals(scores: Floats) -> Floats:
        scores = np.where(cells, scores, np.nan)
        for batch in batches * (1 if len(batches) < 2 else _PASSES):
            scores = scores - _offsets(scores, cells, batch)
        scores = np.nan_to_num(scores - defined_mean(scores))
        return scores / np.where((size := np.linalg.norm(scores, axis=0)) > 1e-9, size, np.inf)

    y = unit_residuals(outcome_scores(layer.outcome_type, outcomes(layer)[:, at]))
    first, *second = (unit_residuals(rank_scores(one)) for one in predicted)
    terms = np.bincount(group_codes(layer)[1], ((first - sum(second)) * y).mean(axis=1))
    freedom = max(len(terms) - 1 - sum(one.max() for one in batches), 1)
    widening = (1 + MOST_TRAINING_SHARE * bool(layer.folds)) * len(terms) / freedom
    return float(terms.sum()), float(np.sqrt(widening * len(terms)) * terms.std())


def _codes(layer: Layer, column: str) -> Ints:
    return _batch_names(layer, column).fill_null("").rank("dense").to_numpy() - 1


def _offsets(values: Floats, cells: Bools, batch: Ints) -> Floats:
    """For each cell, how far the mean of its batch lies from that of all batches."""
    known = np.where(cells, values, np.nan)
    return np.nan_to_num(means_by_group(known, batch) - defined_mean(known))[batch]


@remembered
def follow_up_trend(layer: Layer, model: str, column: int | None = None) -> float:
    """How strongly early censoring goes with the predictions, in standard errors of a log-rank
    test for trend. Kaplan-Meier weights for censoring assume that it does not."""
    if not isinstance(kind := layer.outcome_type, Survival):
        return 0.0
    if layer.repeated:
        return fmean(follow_up_trend(fold_layer(layer, one), model, column) for one in layer.folds)
    observed, predicted, found = outcomes(layer), layer.predicted[model], [0.0]
    cells = complete(observed, predicted)
    for at in range(len(layer.targets)) if column is None else [column]:
        kept = cells[:, at]
        times = kind.censored(observed[kept, at])
        leaving = Survival().martingale_residuals(np.where(kind.event_free(times), times, -times))
        ranks = rank_scores(predicted[kept, at, None])[:, 0]
        if spread := np.linalg.norm(leaving) * np.linalg.norm(ranks):
            found.append(abs(leaving @ ranks) / spread * np.sqrt(kept.sum()))
    return float(max(found))
