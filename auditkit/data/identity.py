"""Finds samples whose profiles are nearly identical, as when one sample has two names.

Raw expression profiles all correlate highly, so each feature's mean is taken out first. A pair
must then correlate closely, and far more closely than either does with its other neighbours:
members of a tight lineage are all near each other, while a copy is near its original alone.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.data.ids import match_features

SIMILARITY = 0.95
DISCRETE_SIMILARITY = 0.995
"""For calls such as gain and loss, which unrelated samples share by the chromosome arm."""
LEAST_FEATURES = 20
_MOST_FEATURES = 3000
_LEAST_SAMPLES = 6
_SAMPLES_TO_STANDARDISE = 20
_DISCRETE_LEVELS = 10
_HIGHEST_LOGARITHM = 50
_NEIGHBOUR = 4
"""The neighbour to compare with. Nearer ones may be further copies."""
_NEARER = 0.2
_SCHEMA = pl.Schema({"sample": pl.String, "other": pl.String, "similarity": pl.Float64})


def near_identical(a: Block, b: Block, aliases: Path | None = None) -> pl.DataFrame:
    """Pairs of a `sample` of `a` and an `other` of `b` that have one profile."""
    x, y = _shared_features(a, b, aliases)
    if x.shape[1] < LEAST_FEATURES or not len(x) or not len(y):
        return _SCHEMA.to_frame()
    (x_telling, x_discrete), (y_telling, y_discrete) = _character(x), _character(y)
    needed = np.where(x_discrete[:, None] & y_discrete, DISCRETE_SIMILARITY, SIMILARITY)
    best = np.zeros(needed.shape)
    with np.errstate(invalid="ignore", divide="ignore"):
        if len(x) + len(y) < _LEAST_SAMPLES:
            # Too few to know the features' means, so only the very same order counts.
            alike = _correlation(_by_row(_ranks(x)), _by_row(_ranks(y)))
            best[alike > 1 - 1e-9] = 1
        else:
            for u, v in _views(x, y):
                alike = _correlation(u, v)
                best = np.maximum(best, alike * _stands_out(alike, alike >= needed, u, v))
    twins = np.argwhere((best >= needed) & x_telling[:, None] & y_telling).tolist()
    pairs = [(a.samples[i], b.samples[j], best[i, j]) for i, j in twins]
    found = pl.DataFrame(pairs, schema=_SCHEMA, orient="row")
    # Rounded, so that a sealed table does not depend on the order of a matrix product's sums.
    return found.with_columns(pl.col("similarity").round(6)).sort("sample", "other")


def _shared_features(a: Block, b: Block, aliases: Path | None) -> tuple[Floats, Floats]:
    in_b = match_features(a.features, b.features, aliases)
    in_a = np.flatnonzero(in_b >= 0)
    in_a = in_a[:: len(in_a) // _MOST_FEATURES + 1]
    x, y = a.values[:, in_a], b.values[:, in_b[in_a]]
    measured = np.isfinite(x).any(axis=0) & np.isfinite(y).any(axis=0)
    return x[:, measured], y[:, measured]


def _character(values: Floats) -> tuple[Bools, Bools]:
    """Whether each profile says enough to identify a sample, and whether it is discrete."""
    counts = [np.unique(row[np.isfinite(row)], return_counts=True)[1] for row in values]
    telling = [count.sum() - count.max(initial=0) >= LEAST_FEATURES - 1 for count in counts]
    return np.array(telling), np.array([len(count) <= _DISCRETE_LEVELS for count in counts])


def _views(x: Floats, y: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The profiles with each kind of rescaling undone: linear, monotone, or feature by feature."""
    x, y = _logged(x), _logged(y)
    for u, v in ((x, y), (_ranks(x), _ranks(y))):
        u, v = _by_row(u), _by_row(v)
        centre = _mean(np.vstack([u, v]), 0)
        yield u - centre, v - centre
    if min(len(x), len(y)) >= _SAMPLES_TO_STANDARDISE:
        # Weighted, or features that hardly vary would have their noise magnified.
        weight = np.sqrt(_spread(x.T) * _spread(y.T)).T
        yield _by_row(_by_row(x.T).T * weight), _by_row(_by_row(y.T).T * weight)


def _logged(values: Floats) -> Floats:
    """Take logarithms of linear values, in which a few abundant genes would decide everything."""
    linear = np.nanmin(values) >= 0 and np.nanmax(values) > _HIGHEST_LOGARITHM
    return np.log1p(values) if linear else values


def _spread(values: Floats) -> Floats:
    return np.sqrt(_mean((values - _mean(values, 1)) ** 2, 1))


def _mean(values: Floats, axis: int) -> Floats:
    return np.nansum(values, axis, keepdims=True) / np.isfinite(values).sum(axis, keepdims=True)


def _by_row(values: Floats) -> Floats:
    """Standardise each row. A constant row becomes gaps."""
    return (values - _mean(values, 1)) / _spread(values)


def _ranks(values: Floats) -> Floats:
    """Midranks by row. Importing scipy.stats for them would add most of a second to `check`."""
    ranks = np.full(values.shape, np.nan)
    for row, out in zip(values, ranks, strict=True):
        finite = np.isfinite(row)
        _, level, counts = np.unique(row[finite], return_inverse=True, return_counts=True)
        out[finite] = (np.cumsum(counts) - counts / 2)[level]
    return ranks


def _correlation(u: Floats, v: Floats) -> Floats:
    """Correlate centred rows over the features that both have; 0 if those are too few."""
    u_has, v_has = np.isfinite(u).astype(float), np.isfinite(v).astype(float)
    u, v = np.nan_to_num(u), np.nan_to_num(v)
    if u_has.all() and v_has.all():
        return np.nan_to_num(u @ v.T / np.sqrt(np.outer((u**2).sum(1), (v**2).sum(1))))
    alike = np.nan_to_num(u @ v.T / np.sqrt((u**2 @ v_has.T) * (u_has @ (v**2).T)))
    return alike * (u_has @ v_has.T >= LEAST_FEATURES)


def _stands_out(alike: Floats, close: Bools, u: Floats, v: Floats) -> Bools:
    """Those of the close pairs that are far nearer than the neighbours of either."""
    rows, columns = np.flatnonzero(close.any(axis=1)), np.flatnonzero(close.any(axis=0))
    result = close & (alike > 1 - 1e-9)
    if len(rows):
        everyone = np.vstack([u, v])
        # The nearest of all is the profile itself.
        u_far, v_far = (
            1 - np.sort(_correlation(some, everyone), axis=1)[:, -1 - _NEIGHBOUR]
            for some in (u[rows], v[columns])
        )
        pairs = np.ix_(rows, columns)
        result[pairs] |= close[pairs] & (
            1 - alike[pairs] < _NEARER * np.minimum.outer(u_far, v_far)
        )
    return result
