"""Spearman's rank correlation, with compiled fast paths for resamples and permutations."""

import numpy as np

from auditkit.sdk import Bools, Floats, Ints, Lanes, Metric, Resamples

from .moments import Pearson
from .rank_kernels import permuted_spearman, weighted_spearman


class Spearman(Metric):
    """Spearman's rank correlation; tied values take their mean rank."""

    title = "Spearman correlation"
    better = 1
    chance = 0.0
    scale_free = True
    smooth = True
    value_range = (-1.0, 1.0)

    def score(self, observed: Floats, predicted: Floats, weights: Floats) -> float:
        return Pearson().score(midranks(observed, weights), midranks(predicted, weights), weights)

    def score_resamples(self, resamples: Resamples) -> Floats:
        kept = resamples.complete
        x, x_order = _sorted(resamples.predicted, kept)
        y, y_order = _sorted(resamples.observed, kept)
        sizes = np.where(resamples.constant, 0, kept.sum(axis=1))  # skips constant predictions
        rows = np.arange(x.shape[1]) if resamples.rows is None else resamples.rows
        scores = np.empty((len(x), resamples.size))
        weighted_spearman(x, y, x_order, y_order, sizes, rows, resamples.counts, scores)
        return scores

    def score_permutations(self, observed: Floats, predicted: Floats, sources: Lanes) -> Floats:
        measured = np.isfinite(observed)
        x, x_order = _sorted(predicted, np.isfinite(predicted))
        y, y_order = _sorted(observed, measured)
        scores = np.empty((len(x), sources.shape[0] * sources.shape[2]))
        permuted_spearman(x, y, x_order, y_order, measured.sum(axis=1), sources, scores)
        return scores


def midranks(values: Floats, weights: Floats) -> Floats:
    """The mean rank of each value, if each row were repeated as often as its weight says."""
    _, places = np.unique(values, return_inverse=True)
    tied = np.bincount(places, weights)
    return (np.cumsum(tied) - (tied - 1) / 2)[places]


def _sorted(values: Floats, kept: Bools) -> tuple[Floats, Ints]:
    """The values with infinity in the cells that are not kept, and each target's sorting order."""
    values = np.ascontiguousarray(np.where(kept, values, np.inf), dtype=np.float64)
    return values, np.argsort(values, axis=1)
