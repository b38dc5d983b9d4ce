"""Ties the samples about which a fold's linear model knows nothing.

A sample whose mutations nobody else has gets the prediction of a wild type. That value moves less
than the training mean does from fold to fold, so once the mean is removed, what is left of it rises
with the tested outcomes, and noise would score.
"""

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Floats
from auditkit.contracts.layer import Layer

_SHARE = 1 / 3  # fewer such samples barely move a correlation
_FEWEST_APART = 3  # an extreme outcome or two move their own folds further
_CLOSE, _FURTHEST = 1.5, 5  # in units of how far one fold's outcomes usually move a prediction


def tie_blank_rows(layer: Layer, offsets: Floats, spreads: Floats) -> None:
    """Changes `offsets`, the predictions less their folds' means. `spreads` gives each column's
    spread in the training rows, or NaN to leave it alone."""
    groups = layer.samples["group"].n_unique()
    drift = spreads / np.sqrt(groups * len(layer.folds))
    if groups < 2 * len(layer.folds):  # as in leave-one-out, where no two rows share a model
        at = np.flatnonzero(drift > 0)
        at = at[_share_within(offsets[:, at], _CLOSE * drift[at]) >= _SHARE]
    else:
        at = np.flatnonzero((drift > 0) & (_share_tied(layer, offsets) >= _SHARE**2))
    # A model of a few lineages ties rows too, but tells new rows apart as much as its own.
    at = at[np.nanstd(offsets[:, at], axis=0) < spreads[at] / 2]
    own = offsets[:, at]
    middle = np.nanmedian(own, axis=0)
    apart = np.abs(own - middle) >= _FURTHEST * drift[at]
    apart &= apart.sum(axis=0) >= _FEWEST_APART
    offsets[:, at] = np.where(apart | np.isnan(own), own, middle)


def _share_within(values: Floats, distance: Floats) -> Floats:
    near = np.abs(values - np.nanmedian(values, axis=0)) < distance
    return near.sum(axis=0) / np.isfinite(values).sum(axis=0)


def _share_tied(layer: Layer, offsets: Floats) -> Floats:
    """Of the pairs of patients that follow each other in a fold."""
    first = layer.samples["group"].is_first_distinct().to_numpy()
    each = (offsets[fold.test_rows & first] for fold in layer.folds)
    gaps = np.vstack([rounding.gap(own[1:], own[:-1]) for own in each])
    return (gaps == 0).sum(axis=0) / np.isfinite(gaps).sum(axis=0).clip(1)
