"""Outcomes as a study read them, and the rule for when two readings are the same measurement."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.engine.exposure.private import Array
from auditkit.engine.exposure.sketches import Features
from auditkit.engine.same_order import Agreement, Ranks, agreement, nearest, ranks_of, unit_length

_LEVELS = 255  # a rank is kept in one byte
_PROBES = 256  # targets that are looked for by their values, whatever their names

# Evidence that is needed, in bits. Three events among 60 samples give 15.
_BITS_OF_ALL, _BITS_IN_SAME_FILE, _BITS_OF_ONE = 10, 3, 12
# A second measurement agrees less than a corrected or reprocessed copy does.
_MANY_LEVELS, _BITS_OF_NEAR_COPY = 20, 30
_NEAR_COPY, _NEAR_COPY_OF_CLASSES = 0.99, 0.93
_REPLACED = 0.7  # a cut into classes leaves a higher correlation
# From this rank correlation on, an outcome stands in for another: whatever fits one fits both.
STAND_IN = 0.5
_A_SUMMARY = 0.7
# Weaker correlations are told of, if this share of the targets has one.
_WEAK, _WEAK_SHARE = 0.3, 0.2
_BEYOND_CHANCE = 15  # a chi-squared that one pair of unrelated outcomes reaches once in 10,000


@dataclass(frozen=True)
class Reading:
    samples: Sequence[str]
    targets: Sequence[str]
    values: Floats
    """Samples by targets, with NaN where not measured."""
    files: Sequence[str] = ()
    """The digests of the files that hold the values."""
    features: Features | None = None
    """By which the samples are known again, if their ids change."""
    unread: Sequence[str] = ()
    """The rest of their cohort, whose features follow theirs."""
    held_back: Sequence[str] = ()
    """Samples that the study has, but did not read: its holdout."""
    files_beside: Sequence[str] = ()
    """The digests of the outcome files of all the study's cohorts."""
    profiles: Mapping[str, Array] = field(default_factory=dict)
    """See `profile_marks`."""
    aliases: tuple[Sequence[str], Sequence[int]] = ((), ())
    """The samples' patients and their ids at other providers, and the row of each."""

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
    values_left_out: bool = False
    """Whether some values that had been read are now blank, in samples and targets that remain."""
    narrowed: bool = False
    """Whether a sample that had an outcome then, of any target, is gone or has a gap now."""
    features_edited: bool = False
    """Whether a sample has other features, or another lineage, than it had."""
    known: Collection[str] = field(default=(), compare=False)
    """The names that those targets have now, as far as they are known."""
    echoes: Collection[str] = field(default=(), compare=False)
    """Targets that were added beside the same ones as before, and that correlate with those."""
    replaced: bool = False
    """Whether a target has other values under its old name, while others have the same."""
    swapped: bool = False
    """Whether these outcomes were features then, and the outcomes of then are features now."""
    copied: bool = True
    """False if the targets only correlate with earlier ones, as a second measurement does."""
    correlated: bool = False
    """Whether the earlier values tell something of these, if only weakly."""
    by_number: bool = False
    """Whether only ids such as 1, 2, 3 in another file say that the samples are the same."""
    in_doubt: bool = False
    """Whether nothing bears those ids out. Such a look counts only if a lead rests on it."""
    earlier: Callable[[], tuple[Ints, Ranks]] | None = field(default=None, compare=False)
    """Fetches the rows that were paired, `Reading.unread` included, and their earlier ranks."""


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
    return found if found.any() else copies_in(new, old)


def copies_in(new: Ranks, old: Ranks) -> Bools:
    """Which columns of `new` are in `old`, whatever their names. Of thousands, some are tried."""
    found, probes = np.zeros(len(new), dtype=bool), np.arange(0, len(new), len(new) // _PROBES + 1)
    closest = agreement(new[probes], old[nearest(new[probes], old)])
    found[probes] = _each_alike(closest, tests=len(probes) * len(old))
    return found


def any_replaced(new: Ranks, old: Ranks) -> bool:
    """Whether a target of `new` is no longer the one at the same place in `old`."""
    differs = (new != old).any(axis=1)
    pairs = agreement(new[differs], old[differs])
    return bool(((pairs.fewer_levels > 1) & (np.abs(pairs.correlation) < _REPLACED)).any())


def has_new_gaps(new: Ranks, old: Ranks, found: Bools, columns: Ints, old_columns: Ints) -> bool:
    """Whether a target that `read_before` found has lost values. The columns pair them by name."""
    if found[columns].any():
        ours, theirs = new[columns[found[columns]]], old[old_columns[found[columns]]]
    else:
        ours = new[found][:: found.sum() // _PROBES + 1]
        theirs = old[nearest(ours, old)]
    return bool(((ours == 0) & (theirs > 0)).any())


def correlations_beyond_chance(new: Ranks, old: Ranks) -> Floats:
    """For each target of `new`, the size of its strongest correlation with any target of `old`,
    or 0 if chance could give that. Among thousands of targets, a few stand for their neighbours."""
    step = len(new) // _PROBES + 1
    ours = new[::step]
    theirs = old[nearest(ours, old)]
    both = (ours > 0) & (theirs > 0)
    size = np.abs(agreement(ours, theirs).correlation).astype(float)
    # A rare event tells as much as a few samples for each case, however many others there are.
    uncommon = [
        [one.size - np.bincount(one, minlength=1).max() for one in (a[kept], b[kept])]
        for a, b, kept in zip(ours, theirs, both, strict=True)
    ]
    samples = np.minimum(both.sum(axis=1), 4 * np.min(uncommon, axis=1))
    evidence = -(samples - 2) * np.log1p(-(size.clip(max=0.95) ** 2))
    needed = _BEYOND_CHANCE + 2 * np.log(len(ours) * len(old))
    return np.where(evidence > needed, size, 0).repeat(step)[: len(new)]


def summarise(new: Ranks, old: Ranks) -> Bools:
    """Which targets of `new` are a summary of all of `old`, such as each sample's best response."""
    if len(old) < 3:
        return np.zeros(len(new), dtype=bool)
    scaled = np.ma.masked_array(unit_length(old), old == 0)
    each = (scaled.mean(axis=0), scaled.min(axis=0), scaled.max(axis=0), scaled.std(axis=0))
    summaries = ranks_of(np.array([np.ma.filled(one, np.nan) for one in each], float))
    return correlations_beyond_chance(new, summaries) >= _A_SUMMARY


def measured_again(new: Ranks, old: Ranks) -> bool:
    """Whether targets of the same names, taken together, correlate beyond chance.

    However weakly each one does, a choice among many of them carries over to their mean.
    """
    products = unit_length(new) * unit_length(old)
    by_sample, pairs = products.sum(axis=0, dtype=float), products.any(axis=1).sum()
    # The first allows for targets that are alike, and the second for rare events that never meet.
    variance = max(len(by_sample) * by_sample.var(), pairs / len(by_sample))
    return bool(by_sample.sum() ** 2 > _BEYOND_CHANCE * variance)


def tell_something(correlations: Floats) -> bool:
    """Whether earlier outcomes with these `correlations_beyond_chance` are worth a mention."""
    return bool(correlations.max() >= STAND_IN or np.mean(correlations >= _WEAK) >= _WEAK_SHARE)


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
