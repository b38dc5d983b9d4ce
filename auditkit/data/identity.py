"""Finds samples whose profiles are nearly identical, as when one sample has two names.

Raw expression profiles all correlate highly, so each feature's mean is taken out first. A pair
must then correlate closely, and far more closely than either does with its other neighbours:
members of a tight lineage are all near each other, while a copy is near its original alone.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.block import Block
from auditkit.data.ids import match_features
from auditkit.data.neighbours import EXACT, Profiles, close_pairs
from auditkit.data.neighbours import LEAST_FEATURES as LEAST_FEATURES

DISCRETE_SIMILARITY = 0.995
"""For calls such as gain and loss, which unrelated samples share by the chromosome arm."""
_MOST_FEATURES = 3000
_ENOUGH_FEATURES = 600
"""Within one block, where no platform has changed."""
_LEAST_SAMPLES = 6
_SAMPLES_TO_STANDARDISE = 20
_DISCRETE_LEVELS = 10
_HIGHEST_LOGARITHM = 50
_NARROW = 50
_AGREEMENT = 0.8
_OUTSIZED = 10
_ONE_UNIT = 200
"""A block with fewer features may be a clinical table, in which each has a unit of its own."""
_CELLS_IN_CACHE = 2**16
_SCHEMA = pl.Schema({"sample": pl.String, "other": pl.String, "similarity": pl.Float64})


def near_identical(
    a: Block, b: Block, aliases: Path | None = None, *, spare_lookalikes: bool = True
) -> pl.DataFrame:
    """Pairs of a `sample` of `a` and an `other` of `b` that have one profile.

    Without `spare_lookalikes`, as in studies of 0.1.0, a few features can make a pair.
    """
    in_b = match_features(a.features, b.features, aliases)
    in_a = _spaced(np.flatnonzero(in_b >= 0))
    samples, first_other = [*a.samples, *b.samples], len(a.samples)
    everyone = np.vstack([a.values.take(in_a, axis=1), b.values.take(in_b[in_a], axis=1)])
    del a, b  # they may be copies, several times the size of what is searched
    return _named(_twins(everyone, first_other, spare_lookalikes), samples)


def repeated_profiles(block: Block) -> pl.DataFrame:
    """Pairs of a `sample` and an `other` of one block that have one profile, both ways round."""
    block = thinned(block)
    return _named(_twins(block.values, None, spare_lookalikes=True), list(block.samples))


def same_block(a: Block, b: Block) -> bool:
    """Whether two blocks have the same labels, unit and values, gaps included."""
    if (a.samples, a.features, a.unit) != (b.samples, b.features, b.unit):
        return False
    return a.values is b.values or np.array_equal(a.values.view(np.int64), b.values.view(np.int64))


def thinned(block: Block) -> Block:
    """The block, with no more features than finding copies on its own platform needs."""
    columns = np.arange(len(block.features))
    kept = _spaced(columns, _ENOUGH_FEATURES)
    values = block.values.take(kept, axis=1)
    if len(values) and np.median(_unusual_values(values)) < _ENOUGH_FEATURES / 10:
        kept = _spaced(columns)  # sparse calls need more features
        values = block.values.take(kept, axis=1)
    return Block(block.samples, [block.features[at] for at in kept.tolist()], values)


def _spaced(columns: Ints, most: int = _MOST_FEATURES) -> Ints:
    return columns[:: len(columns) // most + 1]


def _named(pairs: pl.DataFrame | None, samples: list[str]) -> pl.DataFrame:
    if pairs is None:
        return _SCHEMA.to_frame()
    names = pl.Series(samples, dtype=pl.String)
    # Rounded, so that a sealed table does not depend on the order of a matrix product's sums.
    columns = [names[pairs["row"]], names[pairs["other"]], pairs["similarity"].round(6)]
    return pl.DataFrame(dict(zip(_SCHEMA, columns, strict=True))).sort("sample", "other")


def _twins(everyone: Floats, second: int | None, spare_lookalikes: bool) -> pl.DataFrame | None:
    """Pairs of a `row` above the row `second` and an `other` from there on; with None, any two."""
    cuts = [] if second is None else [second]
    measured = np.all([np.isfinite(side).any(axis=0) for side in np.split(everyone, cuts)], axis=0)
    if measured.sum() < LEAST_FEATURES:
        return None
    everyone = everyone if measured.all() else everyone.compress(measured, axis=1)
    sides = np.split(everyone, cuts)
    first_other, few = second or 0, len(everyone) < _LEAST_SAMPLES
    if spare_lookalikes and (outsized := _outsized(sides)).max() > 1:
        everyone = everyone / outsized
        sides = np.split(everyone, cuts)
    ranks, telling, discrete = _character(everyone)
    if spare_lookalikes and not few:
        telling &= _unusual_values(everyone) >= LEAST_FEATURES - 1
    rows = np.flatnonzero(telling[: len(sides[0])])
    if not len(rows) or not telling[first_other:].any():
        return None
    with np.errstate(invalid="ignore", divide="ignore"):
        own_units = sides if spare_lookalikes and everyone.shape[1] < _ONE_UNIT else None
        sides = [_logged(side) for side in sides]
        if few:
            pairs = _in_the_same_order(ranks, rows, first_other)
        else:
            views = _views(sides, ranks, own_units)
            found = [close_pairs(view, rows, first_other) for view in views]
            pairs = pl.concat(found).group_by("row", "other").max()
        i, j, alike = (column.to_numpy() for column in pairs)
        kept = telling[j] & ((alike >= DISCRETE_SIMILARITY) | ~(discrete[i] & discrete[j]))
        if spare_lookalikes and kept.any():
            kept &= _agree_throughout(sides, i, j)
    return pairs.filter(kept)


def _in_the_same_order(ranks: Floats, rows: Ints, first_other: int) -> pl.DataFrame:
    """For samples too few to know the features' means."""
    i, j = (at.ravel() for at in np.meshgrid(rows, np.arange(first_other, len(ranks))))
    same = (Profiles(_by_row(ranks)).paired(i, j) > EXACT) & (i != j)
    return pl.DataFrame({"row": i[same], "other": j[same], "similarity": np.ones(same.sum())})


def _character(values: Floats) -> tuple[Floats, Bools, Bools]:
    """Each row's midranks, whether it says enough to identify a sample, and whether it is discrete.

    Importing scipy.stats for the ranks would add most of a second to `check`.
    """
    ranks, (telling, discrete) = np.empty(values.shape), np.empty((2, len(values)), dtype=bool)
    step = max(_CELLS_IN_CACHE // values.shape[1], 1)
    for rows in (slice(at, at + step) for at in range(0, len(values), step)):
        ranks[rows], telling[rows], discrete[rows] = _character_of_few(values[rows])
    return ranks, telling, discrete


def _character_of_few(values: Floats) -> tuple[Floats, Bools, Bools]:
    with np.errstate(invalid="ignore"):
        calls = values.astype(np.int8)
    # Calls such as 0 and 1 are sorted by counting, several times as fast.
    order = calls.argsort(kind="stable") if (calls == values).all() else values.argsort()
    width = values.shape[1]
    order += np.arange(0, values.size, width)[:, None]
    ordered = values.take(order)
    finite, new = np.isfinite(ordered), np.ones(values.shape, dtype=bool)
    new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(new)
    ties = np.diff(starts, append=values.size)
    ranks, places = np.empty(values.size), starts - starts // width * width
    midranks = np.repeat(places + ties / 2, ties).reshape(values.shape)
    ranks[order] = midranks if finite.all() else np.where(finite, midranks, np.nan)
    commonest = np.maximum.reduceat(ties, np.flatnonzero(places == 0))
    telling = finite.sum(axis=1) - commonest >= LEAST_FEATURES - 1
    return ranks.reshape(values.shape), telling, (new & finite).sum(axis=1) <= _DISCRETE_LEVELS


def _unusual_values(values: Floats) -> Ints:
    """How many of each row's values are not the one that most samples have for that feature."""
    some = np.sort(values[:: len(values) // 200 + 1], axis=0)
    measured = np.isfinite(some).sum(axis=0)
    middle = some[measured // 2, np.arange(some.shape[1])]
    usual = np.where((some == middle).sum(axis=0) > measured / 2, middle, np.nan)
    return (np.isfinite(values) & (values != usual)).sum(axis=1)


def _views(
    sides: list[Floats], ranks: Floats, own_units: list[Floats] | None
) -> Iterator[Profiles]:
    """The profiles with each kind of rescaling undone: linear, monotone, or feature by feature.

    Each view takes the place of the one before, in `ranks`: fresh memory costs more than the sums.
    `own_units` has the sides as they were given, if their features need share no unit.
    """

    def centred_both_ways(values: Floats) -> Profiles:
        _by_row(values, out=values)
        values -= _mean(values, 0)
        return Profiles(values, overwrite=True)

    yield centred_both_ways(ranks)
    yield centred_both_ways(np.concatenate(sides, out=ranks))
    each_side = min(map(len, sides)) >= _SAMPLES_TO_STANDARDISE
    if own_units:
        parts = own_units if each_side else [np.vstack(own_units)]
        yield Profiles(np.concatenate([*map(_by_column, parts)], out=ranks), overwrite=True)
    elif each_side:
        centred = [ranks[: len(sides[0])], ranks[len(sides[0]) :]][: len(sides)]
        for side, out in zip(sides, centred, strict=True):
            np.subtract(side, _mean(side, 0), out=out)
        spreads = [_root_mean_square(side.T).T for side in centred]
        # Weighted, or features that hardly vary would have their noise magnified.
        for side, spread in zip(centred, spreads, strict=True):
            side *= np.sqrt(spreads[0] * spreads[-1]) / spread
        yield Profiles(_by_row(ranks, out=ranks), overwrite=True)


def _agree_throughout(sides: list[Floats], rows: Ints, others: Ints) -> Bools:
    """Whether each pair also agrees when every feature counts alike.

    In a clinical table, platelets and age vary so much more than the rest that they alone would
    decide, and every patient's values stand in the same order.
    """
    if sum(map(len, sides)) < _LEAST_SAMPLES:
        if sides[0].shape[1] >= _NARROW:
            return np.ones(len(rows), dtype=bool)
        return Profiles(_by_row(np.vstack(sides))).paired(rows, others) > EXACT
    variances = [np.nan_to_num(_spread(side.T)) ** 2 for side in sides if len(side) > 1]
    if all(one.sum() ** 2 >= _NARROW * (one**2).sum() for one in variances):
        return np.ones(len(rows), dtype=bool)
    everyone, apart = np.vstack(sides), np.vstack([*map(_by_column, sides)])
    centre, spread = _mean(everyone, 0), _spread(everyone.T).T
    ours, theirs = everyone[rows], everyone[others]
    in_their_unit = _by_row(ours) * _spread(theirs) + _mean(theirs, 1)
    alike = [
        _correlation((one - centre) / spread, (theirs - centre) / spread)
        for one in (ours, in_their_unit)
    ]
    return np.max([*alike, _correlation(apart[rows], apart[others])], axis=0) >= _AGREEMENT


def _correlation(u: Floats, v: Floats) -> Floats:
    """Of each centred row of `u` with the same row of `v`."""
    rows = np.arange(len(u))
    return Profiles(np.vstack([u, v])).paired(rows, rows + len(u))


def _outsized(sides: list[Floats]) -> Floats:
    """What to divide each feature by: 1, unless it dwarfs the others on every side.

    One feature in a unit of its own would otherwise decide every correlation.
    """
    ratios = []
    for side in sides:
        sizes = np.fmax.reduce(np.abs(side[:: len(side) // 200 + 1]), initial=0.0)
        ratios.append(sizes / (np.quantile(sizes, 0.9) or np.inf))
    least = np.min(ratios, axis=0)
    return np.where(least > _OUTSIZED, least, 1.0)


def _logged(values: Floats) -> Floats:
    """Take logarithms of linear values, in which a few abundant genes would decide everything."""
    linear = np.nanmin(values) >= 0 and np.nanmax(values) > _HIGHEST_LOGARITHM
    return np.log1p(values) if linear else values


def _spread(values: Floats) -> Floats:
    return _root_mean_square(values - _mean(values, 1))


def _root_mean_square(values: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", values, values)[:, None] / values.shape[1]
    return np.sqrt(_mean(values**2, 1) if np.isnan(squares).any() else squares)


def _mean(values: Floats, axis: int) -> Floats:
    if not np.isnan(mean := values.mean(axis, keepdims=True)).any():
        return mean
    finite = np.isfinite(values)
    return values.sum(axis, keepdims=True, where=finite) / finite.sum(axis, keepdims=True)


def _by_row(values: Floats, out: Floats | None = None) -> Floats:
    """Standardise each row. A constant row becomes gaps."""
    centred = np.subtract(values, _mean(values, 1), out=out)
    centred /= _root_mean_square(centred)
    return centred


def _by_column(values: Floats) -> Floats:
    return _by_row(values.T).T
