"""Whether a cohort's features, or one sample's, are on the scale that the models were trained on.

Biology moves some genes up and others down, mostly within their usual spread. Another unit moves
nearly all of them one way, and another platform moves most of them far.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.block import Block
from auditkit.contracts.text import say
from auditkit.data.ids import match_features
from auditkit.modelling.dataset import Profiles
from auditkit.modelling.frozen import FrozenModels
from auditkit.stats import defined_mean

_MOST_CELLS = 400_000
_SPREAD_RATIO = 4.0
_STRETCH = 1.3
_MANY_FEATURES = 20
_ENOUGH_TO_POOL = 200
"""Among so many features, one in a unit of its own cannot move the 1st or 99th percentile far."""
_ENOUGH_FOR_A_RANGE = 10
_CODES = (-1, 0, 1, 2)
"""Calls of mutation or copy number, which have no scale."""


def scale_shifts(
    external: Mapping[str, Block], training: Mapping[str, Block], aliases: Path | None = None
) -> Iterator[tuple[str, str]]:
    """Each block that is in another unit or from another platform, and how that shows."""
    for name in (name for name in training if name in external):
        ours, theirs = training[name], external[name]
        columns = match_features(ours.features, theirs.features, aliases)
        shared = np.flatnonzero(columns >= 0)
        rows = max(len(ours.samples), len(theirs.samples))
        shared = shared[:: 1 + len(shared) // max(_MOST_CELLS // rows, 2 * _MANY_FEATURES)]
        known, new = ours.values[:, shared], theirs.values[:, columns[shared]]
        if how := _gross_shift(name, known, new) or _feature_shift(name, known, new):
            yield name, how


def _gross_shift(block: str, known: Floats, new: Floats) -> str | None:
    """How the values differ as a whole, as linear values do from their logarithms."""
    both = np.asarray(np.isfinite(known).any(axis=0) & np.isfinite(new).any(axis=0))
    # A few features mostly settle that they are not all calls.
    if not both.any() or all(_are_calls(known[:, :n], new[:, :n]).all() for n in (8, None)):
        return None
    if one_by_one := both.sum() < _ENOUGH_TO_POOL:
        both[both] = _in_another_unit(known[:, both], new[:, both])
        if not both.any():
            return None
        known, new = known[:, both], new[:, both]
    known, new = known[np.isfinite(known)], new[np.isfinite(new)]
    (low, middle, high), (new_low, new_middle, new_high) = (
        np.percentile(values, [1, 50, 99]) for values in (known, new)
    )
    spread = high - low or np.ptp(known) or 1.0
    ratio = (new_high - new_low or np.ptp(new)) / spread
    centred = low >= 0 and (new < 0).mean() > 0.25
    moved = abs(new_middle - middle) > spread
    if one_by_one or centred or moved or not 1 / _SPREAD_RATIO <= ratio <= _SPREAD_RATIO:
        ranges = {"low": low, "high": high, "new_low": new_low, "new_high": new_high}
        return say("scale-ranges", block=block, **ranges)
    return None


def _in_another_unit(known: Floats, new: Floats) -> Bools:
    """The features that show a shift of the block, each judged in its own unit; or else none.

    It takes a third of the features. Among a few, which need share no unit, one is enough if its
    values are many times larger or smaller.
    """
    (low, middle, high), (new_low, new_middle, new_high) = (
        np.nanpercentile(values, [1, 50, 99], axis=0) for values in (known, new)
    )
    judged = (high > low) & ~_are_calls(known, new)
    spread = np.where(judged, high - low, np.nan)
    ratio = (new_high - new_low) / spread
    if len(new) < _ENOUGH_FOR_A_RANGE:
        ratio = np.maximum(ratio, 1)
    shifted = (ratio > _SPREAD_RATIO) | (ratio < 1 / _SPREAD_RATIO)
    shifted |= abs(new_middle - middle) > spread
    if len(judged) >= _MANY_FEATURES:
        shifted |= judged & (low >= 0) & ((new < 0).mean(axis=0) > 0.25)
    if 3 * shifted.sum() > judged.sum():
        return shifted
    stretched = (ratio > 2 * _SPREAD_RATIO) | (ratio < 1 / (2 * _SPREAD_RATIO))
    return stretched & ((new_middle < low) | (new_middle > high)) & (len(judged) < _MANY_FEATURES)


def _are_calls(known: Floats, new: Floats) -> Bools:
    """The features that hold calls: the usual codes, or the same few values on both sides."""

    def levels(values: Floats) -> Ints:
        return (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) + 1

    both = np.vstack([known, new])
    coded = (np.isin(both, _CODES) | np.isnan(both)).all(axis=0)
    if coded.all():
        return np.asarray(coded)
    count = levels(both)
    return np.asarray(coded | ((count <= len(_CODES)) & (count == levels(known))))


def _feature_shift(block: str, known: Floats, new: Floats) -> str | None:
    """How the features' means have moved, each in its own training standard deviations."""
    (centres, deviations), (new_centres, new_deviations) = _moments(known), _moments(new)
    coded = (np.isin(known, _CODES) | np.isnan(known)).all(axis=0) | _are_calls(known, new)
    usable = (np.fmax.reduce(known) > np.fmin.reduce(known)) & ~coded
    if not (usable := usable & ~np.isnan(new_centres)).any():
        return None
    centres, deviations = centres[usable], deviations[usable]
    moves = (new_centres[usable] - centres) / deviations
    if _too_far(moves[None], min(len(known), len(new)))[0]:
        higher, distance = float((moves > 0).mean()), float(np.median(abs(moves)))
        return say("scale-moves", block=block, distance=distance, higher=higher)
    # A logarithm to another base scales the features' means and their deviations alike.
    if len(moves) >= _MANY_FEATURES and _scatter(centres) > np.median(deviations):
        between = _scatter(new_centres[usable]) / _scatter(centres)
        within = float(np.median(new_deviations[usable] / deviations))
        if min(between, within) > _STRETCH or max(between, within) < 1 / _STRETCH:
            return say("scale-stretched", block=block, factor=within)
    return None


def _scatter(centres: Floats) -> float:
    """Their standard deviation, with the outermost at their neighbours' values."""
    ordered = np.sort(centres)
    outer = 1 + len(ordered) // 100
    return float(ordered.clip(ordered[outer], ordered[-1 - outer]).std())


def _moments(values: Floats) -> tuple[Floats, Floats]:
    centres = defined_mean(values)
    return centres, np.sqrt(defined_mean((values - centres) ** 2))


def _too_far(moves: Floats, samples: int) -> Bools:
    """Judges each row of `moves`, which is the mean of so many samples; fewer get more room."""
    room = 1 / np.sqrt(samples)
    together, distance = abs(np.nanmedian(moves, axis=1)), np.nanmedian(abs(moves), axis=1)
    many = np.isfinite(moves).sum(axis=1) >= _MANY_FEATURES
    # A handful of features may well move together, as the ages and stages of a sicker cohort do.
    return np.where(many, (together > 1 + room) | (distance > 2 + room), distance > 3 + 2 * room)


def shifted_samples(values: Floats, stand_in: Block, ranges: Floats) -> Bools:
    """Which rows of `values` are on another scale than `like_training` gives; each judged alone.

    `ranges` has each feature's least and greatest training value, or NaN where they are unknown.
    """
    low, centres, high = stand_in.values
    values = np.where(np.isnan(centres), np.nan, values)
    judged = ~(np.isin(values, _CODES) | np.isnan(values)).all(axis=1)
    shifted = np.zeros(len(values), dtype=bool)
    if not judged.any():
        return shifted
    values = values[judged]
    count = np.isfinite(values).sum(axis=1)
    within = ((values >= ranges[0]) & (values <= ranges[1])).sum(axis=1)
    usual = np.where(np.isnan(values), np.nan, low), np.where(np.isnan(values), np.nan, high)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = _width(values, values, count) / _width(*usual, count)
    stretched = (count >= _MANY_FEATURES) & (ratio > _SPREAD_RATIO) & (within < 0.9 * count)
    # A few dozen genes can all be silent in one sample, so it takes more to call it too narrow.
    stretched |= (count >= 5 * _MANY_FEATURES) & (ratio < 1 / _SPREAD_RATIO**2)
    # The genes of one programme move together in a rare lineage, but within the training range.
    moved = _too_far(4 * (values - centres) / (high - low), 1) & (within < 0.75 * count)
    shifted[judged] = stretched | moved
    return shifted


def _width(lows: Floats, highs: Floats, count: Ints) -> Floats:
    """For each row of `count` values: from its lows to its highs, less the outermost hundredth."""
    rows, outer = np.arange(len(count)), np.minimum(1 + count // 100, count // 2)
    return np.sort(highs, axis=1)[rows, count - 1 - outer] - np.sort(lows, axis=1)[rows, outer]


def training_ranges(frozen: FrozenModels, model: str) -> Floats:
    """Each feature's least and greatest training value, worked back from its limits."""
    ranges = np.full((2, len(frozen.measurable)), np.nan)
    for scaling in (one.scaling for one in frozen.groups(model)):
        if scaling.lows is not None and scaling.highs is not None:
            width = (scaling.highs - scaling.lows) / 3
            slack = 1e-9 * width
            ranges[:, scaling.features] = (
                scaling.lows + width - slack,
                scaling.highs - width + slack,
            )
    return ranges


def out_of_range(frozen: FrozenModels, model: str, data: Profiles, minimum: float) -> str | None:
    """How the features that most fits rely on lie beyond their limits, as ages in days would."""
    failed: list[int] = []
    for one in frozen.groups(model):
        scaling, measurable = one.scaling, frozen.measurable[one.scaling.features]
        if scaling.lows is None or scaling.highs is None:
            continue
        values = data.values[scaling.features[measurable]].T
        outside = (values < scaling.lows[measurable]) | (values > scaling.highs[measurable])
        beyond = np.zeros((1, len(measurable)), dtype=bool)
        beyond[0, measurable] = outside.sum(axis=0) > np.isfinite(values).sum(axis=0) / 2
        if count := int((one.covered_shares(beyond, measurable) < minimum).sum()):
            failed += [scaling.features[beyond[0]][0]] * count
    if len(failed) <= len(frozen.of(model)) / 2:
        return None
    labels = [label for labels in frozen.space.blocks.values() for label in labels]
    return say("scale-beyond-limits", features=[labels[at] for at in dict.fromkeys(failed)])


def like_training(frozen: FrozenModels, model: str) -> dict[str, Block]:
    """Stands in for the training matrix: each feature's centre, and two deviations either side."""
    stand_in = np.full((3, len(frozen.space) + len(frozen.target_features)), np.nan)
    for one in frozen.groups(model):
        stand_in[:, one.scaling.features] = one.scaling.centres + np.outer(
            [-2, 0, 2], one.scaling.scales
        )
    return {
        name: Block(("low", "centre", "high"), frozen.space.blocks[name], stand_in[:, span])
        for name, span in frozen.space.spans.items()
    }
