"""Ranks, and what is left of a matrix once the means of its strata are removed."""

from math import erfc
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import Bools, Floats, Ints, Layer, StudyView, rounding, stats


def codes(labels: pl.Series) -> Ints:
    """A number from 0 for each distinct label."""
    return labels.fill_null("").rank("dense").to_numpy().astype(np.intp) - 1


def paired(layer: Layer, model: str) -> tuple[Floats, Floats]:
    """Outcomes and predictions, NaN wherever either is, and for targets that are not evaluable."""
    observed, predicted = stats.outcomes(layer), layer.predicted[model]
    kept = np.isfinite(observed + predicted) & stats.evaluable(layer, model)
    return np.where(kept, observed, np.nan), np.where(kept, predicted, np.nan)


def centred_ranks(values: Floats) -> Floats:
    """Each column's midranks less their mean. Gaps stay NaN."""
    # Importing scipy.stats for this would add half a second to a run.
    columns = np.ascontiguousarray(values.T)
    order, places = columns.argsort(axis=-1), np.arange(len(values))
    rising = np.take_along_axis(columns, order, axis=-1)
    starts = np.ones(rising.shape, dtype=bool)
    starts[..., 1:] = rising[..., 1:] != rising[..., :-1]
    first = np.maximum.accumulate(np.where(starts, places, 0), axis=-1)
    ends = np.where(np.roll(starts, -1, axis=-1), places, len(places))
    last = np.minimum.accumulate(ends[..., ::-1], axis=-1)[..., ::-1]
    ranks = np.empty(columns.shape)
    np.put_along_axis(ranks, order, (first + last) / 2 + 1, axis=-1)
    return np.where(np.isnan(values), np.nan, ranks.T) - (np.isfinite(values).sum(axis=0) + 1) / 2


def signed_rank_p(gains: Floats) -> float:
    """Wilcoxon's one-sided p that gains are positive, exact or not by SciPy's default rule."""
    nonzero = gains[gains != 0]
    doubled = (2 * centred_ranks(np.abs(nonzero)) + len(nonzero) + 1).astype(np.intp)
    positive, total = doubled[nonzero > 0].sum(), doubled.sum()
    if len(gains) > (50 if len(np.unique(doubled)) == len(gains) else 13):
        return erfc((2 * positive - total) / np.sqrt(2.0 * doubled @ doubled)) / 2
    ways = np.zeros(total + 1)  # to give the ranks signs, by the sum of the positive ones
    ways[0] = 1
    for rank in doubled:
        ways += np.roll(ways, rank)
    return float(ways[positive:].sum() / ways.sum())


def without_means(values: Floats, strata: Ints) -> Floats:
    """Each column less its mean within each stratum. Equal values leave exact zeros."""
    residuals = np.empty_like(values)
    for stratum in np.unique(strata):
        rows = strata == stratum
        offsets = values[rows] - np.fmin.reduce(values[rows], axis=0)
        residuals[rows] = offsets - stats.defined_mean(offsets)
    return residuals


def partial_spearman(observed: Floats, predicted: Floats, strata: Ints) -> Floats:
    """For each column, the correlation of the ranks' residuals on stratum indicators."""
    y, x = (without_means(centred_ranks(side), strata) for side in (observed, predicted))
    scale = np.sqrt(np.nansum(y**2, axis=0) * np.nansum(x**2, axis=0))
    partial = np.nansum(y * x, axis=0) / np.where(scale > 0, scale, 1)
    return np.where(np.isfinite(y).any(axis=0), rounding.gap(partial, 0, 1), np.nan)


def sensitive_first(values: Floats, study: StudyView) -> Floats:
    """The values with the sign under which the most sensitive are the lowest."""
    return -values if study.higher_is_sensitive else values


def sensitive_end(study: StudyView) -> dict[str, Any]:
    """The value by which a sentence on a short list says "highest" in place of "lowest"."""
    return {"highest": True} if study.higher_is_sensitive else {}


def lowest(values: Floats, names: list[str], count: int) -> Bools:
    """Which `count` cells of each row are the lowest; a tie goes to the earlier name."""
    place = min(count, values.shape[1]) - 1
    boundary = np.partition(values, place, axis=1)[:, [place]]
    chosen = values <= boundary
    for row in np.flatnonzero(chosen.sum(axis=1) > count):
        tied = sorted(np.flatnonzero(values[row] == boundary[row]), key=names.__getitem__)
        chosen[row, tied[count - chosen[row].sum() :]] = False
    return chosen


def row_agreement(
    first: Floats, second: Floats, names: list[str], top: int
) -> tuple[Floats, Floats]:
    """For each row: Spearman's correlation across targets, and the share of `top` sets shared."""
    shared = lowest(first, names, top) & lowest(second, names, top)
    return stats.score("spearman", first.T, second.T), shared.sum(axis=1) / top
