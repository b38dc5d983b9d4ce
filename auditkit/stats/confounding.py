"""What can give a model a lead although it tells nothing of any one patient's outcome."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Fold, Layer
from auditkit.contracts.names import BATCH_COLUMNS
from auditkit.contracts.outcomes import Survival
from auditkit.memo import remembered
from auditkit.stats.association import rank_scores
from auditkit.stats.metrics import complete
from auditkit.stats.subsets import defined_mean, group_codes, means_by_group, only_cells, outcomes

_PATIENTS_IN_A_BATCH = 2  # on average; fewer leave little to compare


def batches_of(layer: Layer) -> Iterator[str]:
    """The columns of the samples that divide the layer into cohorts or batches."""
    most = len(group_codes(layer)[0]) // _PATIENTS_IN_A_BATCH
    for column in () if layer.pooled else ("origin", *BATCH_COLUMNS):
        if column in layer.samples.columns and 1 < layer.samples[column].n_unique() <= most:
            yield column


@remembered
def within_batches(layer: Layer, column: str) -> Layer:
    """The layer with every batch moved to the same mean prediction, and mean measured outcome.
    Samples of no known batch are left out, since they may differ as the batches do."""
    if (unknown := layer.samples[column].is_null().to_numpy()).any():
        layer = only_cells(layer, ~unknown[:, None])
    batch = layer.samples[column].cast(pl.String).fill_null("").rank("dense").to_numpy() - 1
    observed = outcomes(layer)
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


def _offsets(values: Floats, cells: Bools, batch: Ints) -> Floats:
    """For each cell, how far the mean of its batch lies from that of all batches."""
    known = np.where(cells, values, np.nan)
    return np.nan_to_num(means_by_group(known, batch) - defined_mean(known))[batch]


@remembered
def follow_up_trend(layer: Layer, model: str) -> float:
    """How strongly early censoring goes with the predictions, in standard errors of a log-rank
    test for trend. Kaplan-Meier weights for censoring assume that it does not."""
    if not isinstance(kind := layer.outcome_type, Survival):
        return 0.0
    observed, predicted, found = outcomes(layer), layer.predicted[model], [0.0]
    for at, kept in enumerate(complete(observed, predicted).T):
        times = kind.censored(observed[kept, at])
        leaving = Survival().martingale_residuals(np.where(kind.event_free(times), times, -times))
        ranks = rank_scores(predicted[kept, at, None])[:, 0]
        if spread := np.linalg.norm(leaving) * np.linalg.norm(ranks):
            found.append(abs(leaving @ ranks) / spread * np.sqrt(kept.sum()))
    return float(max(found))
