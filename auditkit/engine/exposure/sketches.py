"""The features of a reading's samples, and the sketch of them that a note keeps.

A sketch holds the ranks of a bounded number of features: some from all over each block, and those
that go most with the outcomes, since only they can carry a look into another study.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from zlib import crc32

import numpy as np

from auditkit.contracts.base import Floats, Ints
from auditkit.engine.exposure import spacings
from auditkit.engine.exposure.private import Array
from auditkit.engine.same_order import chunks

TOP_RANK = 2**16 - 1
NAMINGS = ("label", "name", "place")
HEADING = np.dtype([*((naming, "<u4") for naming in NAMINGS), ("variety", "<f4")])
_QUANTILES = np.linspace(0, 1, 33)
# Each block has room for so many features, or for fewer if it has many rows, and for each target's.
_MOST, _FEWEST, _CELLS, _FOR_A_TARGET = 256, 48, 1 << 21, 8
_GOLDEN = 0.6180339887  # its multiples draw features evenly from all over a block
_COMMON = 0.25  # a mutation that is this common tells samples apart as well as any feature
_FEWEST_SPACED, _MOST_SPACED = 64, 512  # so many of the first features are known by their spacings


@dataclass(frozen=True)
class Sketch:
    samples: int
    headings: Array
    """For each feature, a checksum of each of its `NAMINGS`, and its `variety`."""
    stretches: Array
    columns: Callable[[Ints], Array]
    """The `column_type` records of some features. A note reads only these from the disk."""


def column_type(samples: int) -> np.dtype:
    """A feature's ranks, from 1 to `TOP_RANK` with 0 for a gap, and the ranks of a few values."""
    scale = [("quantiles", "<f4", len(_QUANTILES)), ("their_ranks", "<u2", len(_QUANTILES))]
    return np.dtype([*scale, ("ranks", "<u2", (samples,))])


@dataclass(frozen=True)
class Features:
    """The samples that were read come first. The rest of their cohort may follow."""

    blocks: Mapping[str, Sequence[str]]
    """The names of each block's features, which are numbered through all the blocks."""
    samples: int
    values: Callable[[Ints], Floats]
    """Some features, by samples."""
    outcomes: Floats
    """Targets by the samples that were read, on a scale on which a correlation makes sense."""
    _ranked: dict[int, Array] = field(default_factory=dict)

    def ranks(self, features: Ints) -> Array:
        """Some features, by samples. Many notes ask for the same ones."""
        if new := [one for one in features.tolist() if one not in self._ranked]:
            self._ranked.update(
                zip(new, _columns(self.values(np.array(new)))["ranks"], strict=True)
            )
        return np.array([self._ranked[one] for one in features.tolist()])

    def named_in(self, sketch: Sketch, naming: str) -> tuple[Ints, Ints]:
        """The features that have the same one of the `NAMINGS` here and in `sketch`, in pairs."""
        (known, first), wanted = self._sorted[naming], sketch.headings[naming]
        at = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        theirs = np.flatnonzero(known[at] == wanted)
        return first[at[theirs]], theirs

    @cached_property
    def sketch(self) -> Sketch:
        columns = np.concatenate(
            [
                _columns(self.values(self.kept[part]))
                for part in chunks(len(self.kept), self.samples)
            ]
        )
        headings = self._headings[self.kept]
        headings["variety"] = _variety(columns["their_ranks"])
        stretches = spacings.stretches(self._spaced, all_of_them=False)
        return Sketch(self.samples, headings, stretches, columns.__getitem__)

    @cached_property
    def stretches(self) -> Array:
        """Their features are places in `kept`."""
        return spacings.stretches(self._spaced, all_of_them=True)

    @cached_property
    def kept(self) -> Ints:
        """The features of the sketch. The blocks take turns, each with its foremost first."""
        room = min(_MOST, max(_FEWEST, _CELLS // self.samples)) + _FOR_A_TARGET * len(self.outcomes)
        ends = np.cumsum([len(names) for names in self.blocks.values()])
        each = [self._foremost(one, room) for one in np.split(np.arange(ends[-1]), ends[:-1])]
        turns = np.concatenate([np.arange(len(one)) for one in each])
        return np.concatenate(each)[np.argsort(turns, kind="stable")]

    def _foremost(self, features: Ints, room: int) -> Ints:
        """Each target's strongest features, in turn with those that tell samples apart."""
        if len(features) <= _FEWEST:
            return features
        # With room for all, only the first few are put in order, for the sake of their spacings.
        step = len(self.outcomes) // _FOR_A_TARGET + 1 if len(features) <= room else 1
        outcomes = _directions(self.outcomes[::step])
        depth, common = room // len(outcomes), np.empty(len(features))
        best: Array = np.zeros((len(outcomes), 0), np.intp)
        sizes: Array = np.zeros((len(outcomes), 0), np.float32)
        for part in chunks(len(features), max(self.samples, len(outcomes))):
            values = self.values(features[part])[:, : outcomes.shape[1]]
            common[part] = (values > np.fmin.reduce(values, axis=1, keepdims=True)).mean(axis=1)
            sizes = np.hstack([sizes, -np.abs(outcomes @ _directions(values).T)])
            best = np.hstack([best, np.tile(part.start + np.arange(len(values)), (len(best), 1))])
            top = np.argpartition(sizes, min(depth, sizes.shape[1]) - 1, axis=1)[:, :depth]
            best, sizes = (np.take_along_axis(one, top, axis=1) for one in (best, sizes))
        best = np.take_along_axis(best, sizes.argsort(axis=1), axis=1)
        scattered = np.arange(len(features)) * _GOLDEN % 1
        telling = np.lexsort([scattered, -common.clip(max=_COMMON)])
        turn = np.empty(len(features))
        turn[telling] = np.arange(len(features)) * max(2, room / _MOST * 2)
        np.minimum.at(turn, best.T.ravel(), np.arange(best.size))
        return features[np.argsort(turn, kind="stable")[:room]]

    @cached_property
    def _spaced(self) -> Floats:
        count = min(_FEWEST_SPACED + 2 * len(self.outcomes), _MOST_SPACED)
        return self.values(self.kept[: min(count, max(_FOR_A_TARGET, _CELLS // 4 // self.samples))])

    @cached_property
    def _headings(self) -> Array:
        each = []
        for block, names in self.blocks.items():
            headings = np.zeros(len(names), HEADING)
            # KRAS (3845) is KRAS.
            headings["name"] = [crc32(one.partition(" (")[0].casefold().encode()) for one in names]
            headings["label"] = headings["name"] ^ crc32(block.encode())
            headings["place"] = np.arange(len(names)) ^ crc32(b"%d" % len(names))
            each.append(headings)
        return np.concatenate(each)

    @cached_property
    def _sorted(self) -> dict[str, tuple[Array, Ints]]:
        return {one: np.unique(self._headings[one], return_index=True) for one in NAMINGS}


def quantiles_of(values: Floats) -> Array:
    """Those that a sketch would keep of each row."""
    return _columns(values)["quantiles"]


def _columns(values: Floats) -> Array:
    """Tied values share their middle rank, so a rank is a percentile in any cohort."""
    order = values.argsort(axis=1)
    ordered, place = np.take_along_axis(values, order, axis=1), np.arange(values.shape[1])
    measured = (~np.isnan(values)).sum(axis=1, keepdims=True).clip(1)
    steps = np.pad(ordered[:, 1:] != ordered[:, :-1], [(0, 0), (1, 1)], constant_values=True)
    below = np.maximum.accumulate(np.where(steps[:, :-1], place, 0), axis=1)
    above = np.maximum.accumulate(np.where(steps[:, :0:-1], place, 0), axis=1)[:, ::-1]
    middle = (below + len(place) - above) / (2 * measured)
    ranks = np.where(np.isnan(ordered), 0, 1 + middle * (TOP_RANK - 1)).astype(np.uint16)
    columns = np.zeros(len(values), column_type(len(place)))
    np.put_along_axis(columns["ranks"], order, ranks, axis=1)
    some = np.rint(_QUANTILES * (measured - 1)).astype(np.intp)
    columns["quantiles"] = np.take_along_axis(ordered, some, axis=1)
    columns["their_ranks"] = np.take_along_axis(ranks, some, axis=1)
    return columns


def _directions(values: Floats) -> Array:
    """Rows whose dot products are correlations."""
    rows, measured = values.astype(np.float32), np.isfinite(values)
    rows -= rows.sum(axis=1, keepdims=True, where=measured) / measured.sum(1, keepdims=True).clip(1)
    rows[~measured] = 0
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1e-30)[:, None]


def _variety(ranks_of_quantiles: Array) -> Floats:
    """1 for a continuous feature, 1/32 for a mutation, and 0 for a constant."""
    return (np.diff(ranks_of_quantiles, axis=1) > 0).mean(axis=1)
