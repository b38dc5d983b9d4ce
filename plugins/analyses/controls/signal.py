"""Rank signal measured within folds, and how much of it chance would give."""

from dataclasses import dataclass

import numpy as np

from auditkit.sdk import Floats, Layer, stats

from ..ranks import centred_ranks, codes, paired, without_means

FOLD_DEPENDENCE = 2.0
"""Each fold's outcomes train the other folds' models, so every pair of rows counts twice. Where
there is no signal, that doubles the variance that independent folds would have."""


@dataclass(frozen=True)
class Signal:
    """A mean Spearman correlation, and how far it lies above its mark.

    The mark is the score that chance would give. `excess` holds each row's contribution to the
    score minus the mark, so that a standard error can treat donors as clusters.
    """

    score: float
    excess: Floats

    @property
    def mark(self) -> float:
        return self.score - float(self.excess.sum())


def tested_parts(layer: Layer) -> list[tuple[np.ndarray, Layer]]:
    """Each fold's mask of test rows and its own layer; the whole layer if it has no folds."""
    folds = [(fold.test_rows, stats.fold_layer(layer, fold)) for fold in layer.folds]
    return folds or [(np.ones(len(layer.samples), dtype=bool), layer)]


def signal(layer: Layer, model: str, *, within_strata: bool = False) -> Signal:
    """The mean over folds and targets of Spearman's correlation.

    Its mark is the exact mean of that score when a fold's outcomes are permuted under fixed
    predictions: zero, or within strata what the predictions earn from lineage alone. Pooling the
    folds instead would bias the score downwards and hide a small leak.
    """
    total, scores, excess = 0.0, 0, np.zeros(len(layer.samples))
    for rows, part in tested_parts(layer):
        y, x = (centred_ranks(side) for side in paired(part, model))
        scale = np.sqrt(np.nansum(y**2, axis=0) * np.nansum(x**2, axis=0))
        y = y / np.where(scale > 0, scale, 1)
        total += float(np.nansum(y * x))
        scores += int(np.isfinite(y).any(axis=0).sum())
        if within_strata:
            y, x = (without_means(side, codes(part.samples["stratum"])) for side in (y, x))
        excess[rows] += np.nansum(y * x, axis=1)
    return Signal(total / scores, excess / scores) if scores else Signal(np.nan, excess)


def chance_error(layer: Layer, excess: Floats, *, within_strata: bool = False) -> float:
    """The standard error of the summed `excess` if its mean is zero, with donors as clusters."""
    if within_strata:
        # Removing a mean from n rows leaves n - 1 degrees of freedom.
        strata, sizes = codes(layer.samples["stratum"]), np.full(len(excess), 2)
        for rows, _ in tested_parts(layer):
            sizes[rows] = np.maximum(np.bincount(strata[rows])[strata[rows]], 2)
        excess = excess * np.sqrt(sizes / (sizes - 1))
    by_donor = np.bincount(codes(layer.samples["group"]), excess)
    return float(np.sqrt(FOLD_DEPENDENCE * (by_donor**2).sum()))
