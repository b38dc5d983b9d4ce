"""Whether a cohort's features, or one sample's, are on the scale that the models were trained on.

Biology moves some genes up and others down, mostly within their usual spread. Another unit moves
nearly all of them one way, and another platform moves most of them far.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.contracts.text import say
from auditkit.data.ids import match_features
from auditkit.modelling.frozen import FrozenModels
from auditkit.stats import defined_mean

_MOST_CELLS = 400_000
_SPREAD_RATIO = 4.0
_MANY_FEATURES = 20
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
    known, new = known[np.isfinite(known)], new[np.isfinite(new)]
    if not len(known) or not len(new) or np.isin(np.r_[known, new], _CODES).all():
        return None
    (low, middle, high), (new_low, new_middle, new_high) = (
        np.percentile(values, [1, 50, 99]) for values in (known, new)
    )
    spread = high - low or np.ptp(known) or 1.0
    ratio = (new_high - new_low or np.ptp(new)) / spread
    centred = known.min() >= 0 and (new < 0).mean() > 0.25
    moved = abs(new_middle - middle) > spread
    if centred or moved or not 1 / _SPREAD_RATIO <= ratio <= _SPREAD_RATIO:
        ranges = {"low": low, "high": high, "new_low": new_low, "new_high": new_high}
        return say("scale-ranges", block=block, **ranges)
    return None


def _feature_shift(block: str, known: Floats, new: Floats) -> str | None:
    """How the features' means have moved, each in its own training standard deviations."""
    centres = defined_mean(known)
    deviations = np.sqrt(defined_mean((known - centres) ** 2))
    coded = (np.isin(known, _CODES) | np.isnan(known)).all(axis=0)
    usable = (np.fmax.reduce(known) > np.fmin.reduce(known)) & ~coded
    moves = (defined_mean(new) - centres)[usable] / deviations[usable]
    moves = moves[~np.isnan(moves)]
    if not len(moves) or not _too_far(moves[None], min(len(known), len(new)))[0]:
        return None
    higher = float((moves > 0).mean())
    return say("scale-moves", block=block, distance=float(np.median(abs(moves))), higher=higher)


def _too_far(moves: Floats, samples: int) -> Bools:
    """Judges each row of `moves`, which is the mean of so many samples; fewer get more room."""
    room = 1 / np.sqrt(samples)
    together, distance = abs(np.nanmedian(moves, axis=1)), np.nanmedian(abs(moves), axis=1)
    many = np.isfinite(moves).sum(axis=1) >= _MANY_FEATURES
    # A handful of features may well move together, as the ages and stages of a sicker cohort do.
    return np.where(many, (together > 1 + room) | (distance > 2 + room), distance > 3 + 2 * room)


def shifted_samples(values: Floats, stand_in: Block) -> Bools:
    """Which rows of `values` are on another scale than `like_training` gives; each judged alone."""
    low, centres, high = stand_in.values
    values = np.where(np.isnan(centres), np.nan, values)
    judged = ~(np.isin(values, _CODES) | np.isnan(values)).all(axis=1)
    shifted = np.zeros(len(values), dtype=bool)
    if not judged.any():
        return shifted
    values = values[judged]
    spread = np.ptp(np.nanpercentile(values, [1, 99], axis=1), axis=0)
    usual = np.where(np.isnan(values), np.nan, high), np.where(np.isnan(values), np.nan, low)
    ratio = spread / (np.nanmax(usual[0], axis=1) - np.nanmin(usual[1], axis=1))
    many = np.isfinite(values).sum(axis=1) >= _MANY_FEATURES
    # One sample spans less than a cohort does, so it may be narrower by twice as much.
    stretched = many & ((ratio > _SPREAD_RATIO) | (ratio < 0.5 / _SPREAD_RATIO))
    shifted[judged] = stretched | _too_far(4 * (values - centres) / (high - low), 1)
    return shifted


def like_training(frozen: FrozenModels, model: str) -> dict[str, Block]:
    """Stands in for the training matrix: each feature's centre, and two deviations either side."""
    stand_in = np.full((3, len(frozen.space) + len(frozen.target_features)), np.nan)
    for one in frozen.of(model):
        stand_in[:, one.scaling.features] = one.scaling.centres + np.outer(
            [-2, 0, 2], one.scaling.scales
        )
    return {
        name: Block(("low", "centre", "high"), frozen.space.blocks[name], stand_in[:, span])
        for name, span in frozen.space.spans.items()
    }
