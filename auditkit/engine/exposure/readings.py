"""Outcomes as a study read them, and the rule for when two readings are the same measurement."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.engine.same_order import Agreement, Ranks, agreement, nearest, ranks_of

_LEVELS = 255  # a rank is kept in one byte
_PROBES = 256  # targets that are looked for by their values, whatever their names

# Evidence that is needed, in bits. Three events among 60 samples give 15.
_BITS_OF_ALL, _BITS_IN_SAME_FILE, _BITS_OF_ONE = 10, 3, 12
# A second measurement agrees less than a corrected or reprocessed copy does.
_MANY_LEVELS, _BITS_OF_NEAR_COPY = 20, 30
_NEAR_COPY, _NEAR_COPY_OF_CLASSES = 0.99, 0.93


@dataclass(frozen=True)
class Reading:
    samples: Sequence[str]
    targets: Sequence[str]
    values: Floats
    """Samples by targets, with NaN where not measured."""
    files: Sequence[str] = ()
    """The digests of the files that hold the values."""
    profiles: Sequence[Sequence[str]] = ()
    """For each block, a digest of each sample's features, which outlasts a change of its id."""
    held_back: Sequence[str] = ()
    """Samples that the study has, but did not read: its holdout."""

    @cached_property
    def ranks(self) -> Ranks:
        """Targets by samples. Where there are over 255 distinct values, neighbours share a rank."""
        ranks = ranks_of(self.values.T)
        levels = ranks.max(axis=1, keepdims=True, initial=_LEVELS)
        return ((ranks * _LEVELS + levels - 1) // levels).astype(np.uint8)


@dataclass(frozen=True)
class Shared:
    """What a reading has in common with an earlier one."""

    samples: int
    targets: int
    """Those whose values had been read. With 0, the earlier one read others of these samples."""
    samples_left_out: int = 0
    targets_left_out: int = 0
    same_targets: bool = False


def read_before(
    new: Ranks, old: Ranks, columns: Ints, old_columns: Ints, *, same_file: bool
) -> Bools:
    """Which targets of `new` are in `old`, on the same samples. The columns pair them by name."""
    found = np.zeros(len(new), dtype=bool)
    if not len(columns) and len(new) == len(old):
        columns = old_columns = np.arange(len(new))
    named = agreement(new[columns], old[old_columns])
    if _all_alike(named, _BITS_IN_SAME_FILE if same_file else _BITS_OF_ALL):
        found[columns] = True
    else:
        found[columns] = _each_alike(named, tests=len(columns))
    if not found.any():
        probes = np.arange(0, len(new), len(new) // _PROBES + 1)
        closest = agreement(new[probes], old[nearest(new[probes], old)])
        found[probes] = _each_alike(closest, tests=len(probes) * len(old))
    return found


def _all_alike(pairs: Agreement, needed: float) -> bool:
    """Whether the pairs are the same values, on the evidence of all of them together."""
    varies = pairs.fewer_levels > 1
    if not varies.any():
        return False
    correlation, bits = pairs.correlation[varies], pairs.bits[varies]
    one_direction = abs(np.sign(correlation).sum()) == len(correlation)
    if one_direction and not pairs.breaks.any() and bits.sum() >= needed:
        return True
    levels = pairs.fewer_levels[varies]
    near = np.abs(correlation) >= np.where(levels > 2, _NEAR_COPY, _NEAR_COPY_OF_CLASSES)
    return bool(np.mean(near & ((levels >= _MANY_LEVELS) | (bits >= _BITS_OF_NEAR_COPY))) > 0.5)


def _each_alike(pairs: Agreement, tests: int) -> Bools:
    """Among many pairs, a true replicate agrees by luck about twice as easily as noise does."""
    in_order = pairs.breaks <= pairs.fewer_levels // _MANY_LEVELS  # a corrected value makes one
    return in_order & (pairs.bits >= _BITS_OF_ONE + 2 * np.log2(max(tests, 1)))
