"""Links the samples of a reading to those of a note by their features, whatever their ids.

Features are paired by name, by the spacing of their values, or by place. Two samples are *mates*
if each is the other's nearest, and under half as far away as the next. Strangers are mates now and
then, but no more often than two samples of one cohort are. So the cohorts are linked only if mates
are commoner between them than within one, by Fisher's exact test. One or two features cannot show
that, but their order alone pairs the samples, and the outcomes must then agree exactly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from auditkit.contracts.base import Bools, Ints
from auditkit.data.mates import Points, excess_bits, mates, two_nearest
from auditkit.engine.exposure import spacings
from auditkit.engine.exposure.private import Array
from auditkit.engine.exposure.sketches import NAMINGS, TOP_RANK, Features, Sketch
from auditkit.engine.same_order import Ranks, agreement, nearest

_BITS = 24  # strangers pass one test less than once in 2**24 times
_ENOUGH_VARIETY, _MOST_FEATURES = 16, 192
_NEARER, _FEWEST_MATES = 0.25, 5  # of squared distances
_PROBES, _CELLS_TO_TEST, _CELLS_TO_LINK, _REFITS = 128, 1 << 21, 1 << 25, 3
_LEVELS_FOR_A_BREAK = 10  # a wrong pair makes one
_FEWEST_TURNS, _MOST_TARGETS, _MOST_SAMPLES = 12, 64, 256


@dataclass(frozen=True)
class Link:
    """Samples are numbered as in `Features`, so some may not have been read."""

    rows: Ints
    old_rows: Ints
    missing: Ints
    """The note's samples that would have been linked, had they come back."""


def link(
    ours: Features,
    theirs: Sketch,
    outcomes: Ranks,
    old_outcomes: Callable[[Ints], Ranks],
    read: int,
) -> Link | None:
    """`old_outcomes` gives the ranks of some of the note's first `read` samples."""
    stretches = spacings.matches(ours.stretches, theirs.stretches)
    for features, old_features in _shared_features(ours, theirs, stretches):
        columns, new = theirs.columns(old_features), ours.ranks(features)
        old = columns["ranks"]
        same = _same_ranks(new, old)
        # Ranks lie on a grid, where even strangers meet exactly if the features say the same thing.
        grid = (
            1.5 * theirs.headings["variety"][old_features].sum() / min(len(new.T), len(old.T)) ** 2
        )
        for scaled in _on_old_scale(ours, features, columns):
            if _have_mates(_points(scaled), _points(old), grid):
                return _linked(scaled, old, same)
        for rows, old_rows in (same, _in_stretches(ours, theirs, stretches, old_features)):
            both = np.flatnonzero((rows < outcomes.shape[1]) & (old_rows < read))[:_MOST_SAMPLES]
            if len(both) > _FEWEST_TURNS and _outcomes_agree(
                outcomes[:, rows[both]], old_outcomes(old_rows[both]), new[:, rows[both]]
            ):
                return Link(rows, old_rows, missing=rows[:0])
    return None


def _shared_features(
    ours: Features, theirs: Sketch, stretches: tuple[Array, Array]
) -> Iterator[tuple[Ints, Ints]]:
    """The ways to pair features, each cut down to a few that tell samples apart best."""
    label, name, place = (ours.named_in(theirs, naming) for naming in NAMINGS)
    spaced, old_spaced = spacings.features_alike(*stretches)
    tried = set()
    for features, old in (label, name, (ours.kept[spaced], old_spaced), place):
        variety = theirs.headings["variety"][old]
        best = np.argsort(-variety, kind="stable")[:_MOST_FEATURES]
        best = best[(variety[best] > 0) & (variety[best].cumsum() <= _ENOUGH_VARIETY)]
        if len(best) and (pairs := (*features[best], *old[best])) not in tried:
            tried.add(pairs)
            yield features[best], old[best]


def _on_old_scale(ours: Features, features: Ints, columns: Array) -> Iterator[Array]:
    """Ranks outlast a rescaling. The values themselves outlast any choice of samples."""
    yield (ranks := ours.ranks(features))
    each = zip(ours.values(features), columns["quantiles"], columns["their_ranks"], strict=True)
    yield np.where(ranks > 0, [np.interp(*one) for one in each], 0)


def _points(ranks: Array) -> Points:
    """Samples by centred percentiles, with a gap in the middle."""
    return np.where(ranks > 0, ranks / np.float32(TOP_RANK) - 0.5, 0).astype(np.float32).T


def _have_mates(new: Points, old: Points, grid: float) -> bool:
    few, many = sorted((new, old), key=len)
    if len(few) < _FEWEST_MATES:
        return False
    probes = few[_spread(len(few), np.clip(_CELLS_TO_TEST // len(many), _PROBES // 4, _PROBES))]
    closest, first, second = two_nearest(probes, many)
    controls = _spread(len(many), 4 * len(probes))
    for nearer in (_NEARER, _NEARER**3):  # the second, for a cohort that has replicates of its own
        found = len(np.unique(closest[first + grid * nearer / _NEARER < nearer * second]))
        if excess_bits(found, len(probes), 0, len(controls)) < _BITS:
            return False
        _, own, next_own = two_nearest(many[controls], many, but=controls)
        usual = int((own + grid * nearer / _NEARER < nearer * next_own).sum())
        if excess_bits(found, len(probes), usual, len(controls)) >= _BITS:
            return True
    return False


def _linked(new: Array, old: Array, same: tuple[Ints, Ints]) -> Link:
    """The mates, after the first ones have shown how each feature's scale has moved."""
    distinct = _alone(old)
    if len(same[0]) == distinct.sum():
        return Link(*same, missing=same[0][:0])
    theirs, most = _points(old), _CELLS_TO_LINK // max(len(new.T), len(old.T))
    asked, old_asked = np.arange(len(new.T)), np.arange(len(old.T))
    if len(asked) < len(old_asked):
        asked = _spread(len(asked), most)
    else:
        old_asked = _spread(len(old_asked), most)
    scaled = new
    for _ in range(_REFITS):
        rows, old_rows = mates(_points(scaled[:, asked]), theirs[old_asked], _NEARER)
        rows, old_rows = asked[rows], old_asked[old_rows]
        scaled = np.array(
            [_refitted(a, a[rows], b[old_rows]) for a, b in zip(new, old, strict=True)]
        )
    missing = np.setdiff1d(old_asked[distinct[old_asked]], old_rows)
    return Link(rows, old_rows, missing if len(asked) == len(new.T) else missing[:0])


def _refitted(ranks: Array, of_mates: Array, of_old_mates: Array) -> Array:
    both = (of_mates > 0) & (of_old_mates > 0)
    ours, theirs = (np.sort(np.r_[one[both], 0, TOP_RANK]) for one in (of_mates, of_old_mates))
    levels, counts = np.unique(ours, return_counts=True)
    return np.interp(ranks, levels, theirs[counts.cumsum() - counts // 2 - 1])


def _spread(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)


def _digests(ranks: Array) -> Array:
    return np.cumprod(np.full(len(ranks), 0x9E3779B97F4A7C15, np.uint64)) @ ranks


def _alone(ranks: Array) -> Bools:
    """The samples that have features, and share them with no other."""
    _, kind, count = np.unique(_digests(ranks), return_inverse=True, return_counts=True)
    return (count[kind] == 1) & ranks.any(axis=0)


def _same_ranks(new: Array, old: Array) -> tuple[Ints, Ints]:
    if not np.isin(old[0, :_PROBES], new[0], kind="table").any():
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    _, rows, old_rows = np.intersect1d(_digests(new), _digests(old), return_indices=True)
    alone = _alone(new)[rows] & _alone(old)[old_rows] if len(rows) else slice(0)
    return rows[alone], old_rows[alone]


def _in_stretches(
    ours: Features, theirs: Sketch, stretches: tuple[Array, Array], old_features: Ints
) -> tuple[Ints, Ints]:
    """The samples whose values are spaced alike, unless two stretches disagree on them."""
    (new, old), found = stretches, [np.zeros((2, 0), np.intp)]
    for feature, old_feature in zip(*spacings.features_alike(new, old), strict=True):
        if old_feature in old_features:
            own = (new["feature"] == feature) & (old["feature"] == old_feature)
            [ranks] = ours.ranks(ours.kept[[feature]])
            [old_ranks] = theirs.columns(np.array([old_feature]))["ranks"]
            sides = (ranks, new[own]), (old_ranks, old[own])
            found.append(np.array([spacings.samples_in(*side) for side in sides]))
    pairs = np.hstack(found)
    rows, old_rows = np.unique(pairs[:, (pairs >= 0).all(axis=0)], axis=1)
    agreed = (np.bincount(rows)[rows] == 1) & (np.bincount(old_rows)[old_rows] == 1)
    return rows[agreed], old_rows[agreed]


def _outcomes_agree(new: Ranks, old: Ranks, features: Array) -> bool:
    """Whether some target has the very same order, which the features do not explain.

    Strangers who are paired by a strong marker have like outcomes too. But along the marker, their
    outcomes do not turn up and down at the same places.
    """
    new = new[:: len(new) // _MOST_TARGETS + 1]
    closest = old[nearest(new, old)]
    found = agreement(new, closest)
    alike = found.bits >= _BITS + np.log2(len(new) * len(old))
    alike &= found.breaks <= found.fewer_levels // _LEVELS_FOR_A_BREAK
    orders = features.argsort(axis=1)
    return any(
        min(
            _turns(one[order][(a > 0)[order] & (b > 0)[order]])
            for one in (a, b)
            for order in orders
        )
        >= _FEWEST_TURNS
        for a, b in zip(new[alike], closest[alike], strict=True)
    )


def _turns(ranks: Ranks) -> int:
    steps = np.sign(np.diff(ranks.astype(int)))
    return int(np.count_nonzero(np.diff(steps[steps != 0])))
