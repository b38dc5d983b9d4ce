"""Maps a cohort's features onto the training rows', which are known by a summary alone."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats, Ints
from auditkit.modelling.features import FeatureSpace

LEAST_SAMPLES = 10
"""A feature that a cohort measures in fewer samples cannot be aligned, and becomes a gap."""
_LEAST_DISTINCT = 6
"""A feature with fewer values in training is left as it is: moving a mutation call erases it."""
_QUANTILE_CELLS, _LEAST_QUANTILES = 1_000_000, 51
_MOST_QUANTILES = 2_000


@dataclass(frozen=True)
class TrainingSummary:
    """How each feature that can be aligned is distributed over the training rows."""

    moments: pl.DataFrame
    """The columns block, feature, mean and sd."""
    quantiles: Floats | None
    """Features by evenly spaced levels. Where they fit, these are all the sorted values, so an
    export withholds them."""

    @classmethod
    def of(cls, space: FeatureSpace, values: Floats, blocks: Sequence[str]) -> "TrainingSummary":
        """Of these `blocks`, from the training `values`, features by samples."""
        numbers = np.array([at for name in blocks for at in space.spans[name]], dtype=np.intp)
        ordered = values[numbers]
        ordered.sort(axis=1)
        varied = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1) + 1 >= _LEAST_DISTINCT
        ordered = ordered if varied.all() else ordered[varied]
        names = [(name, label) for name in blocks for label in space.blocks[name]]
        table = pl.DataFrame(names, schema={"block": str, "feature": str}, orient="row")
        mean, sd = _moments(ordered)
        return cls(table.filter(varied).with_columns(mean=mean, sd=sd), _quantiles(ordered))

    def aligned(self, space: FeatureSpace, values: Floats, how: str) -> Floats:
        """A cohort's `values`, features by samples, each feature mapped by those very samples."""
        rows, numbers = self._places(space)
        own = values[numbers]
        own[(~np.isnan(own)).sum(axis=1) < LEAST_SAMPLES] = np.nan
        if how == "standardise":
            mean, sd = _moments(own)
            sd[np.fmax.reduce(own, axis=1) == np.fmin.reduce(own, axis=1)] = np.inf
            known = self.moments.select("mean", "sd").to_numpy()[rows]
            own = (own - mean[:, None]) / sd[:, None] * known[:, 1:] + known[:, :1]
        else:
            assert self.quantiles is not None
            levels = _levels(self.quantiles.shape[1])
            for new, row in zip(own, rows, strict=True):
                measured = ~np.isnan(new)
                new[measured] = np.interp(mid_ranks(new[measured]), levels, self.quantiles[row])
        values = values.copy()
        values[numbers] = own
        return values

    def _places(self, space: FeatureSpace) -> tuple[Ints, Ints]:
        """The rows of the summary that `space` has, and their features' numbers there."""
        number = {
            (name, label): at
            for name, labels in space.blocks.items()
            for label, at in zip(labels, space.spans[name], strict=True)
        }
        names = self.moments.select("block", "feature").iter_rows()
        numbers = np.array([number.get(name, -1) for name in names], dtype=np.intp)
        return np.flatnonzero(numbers >= 0), numbers[numbers >= 0]


def mid_ranks(values: Floats) -> Floats:
    """Each value's rank as a share of them all, (rank - 1/2) / n. Ties share their mean rank."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[place] / max(len(values), 1)


def _moments(values: Floats) -> tuple[Floats, Floats]:
    mean, sd = values.mean(axis=1), values.std(axis=1)
    gappy = np.isnan(mean)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # only gaps
        mean[gappy], sd[gappy] = np.nanmean(values[gappy], axis=1), np.nanstd(values[gappy], axis=1)
    return mean, sd


def _levels(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def _quantiles(ordered: Floats) -> Floats:
    """Of each sorted row, whose gaps come last."""
    room = max(_QUANTILE_CELLS // max(len(ordered), 1), _LEAST_QUANTILES)
    levels = _levels(min(ordered.shape[1], room, _MOST_QUANTILES))
    counts = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    place = np.clip(levels * counts - 0.5, 0, counts - 1)
    below = np.take_along_axis(ordered, np.floor(place).astype(np.intp), axis=1)
    above = np.take_along_axis(ordered, np.ceil(place).astype(np.intp), axis=1)
    return below + (above - below) * (place % 1)
