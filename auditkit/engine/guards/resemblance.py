"""Judges whether far more samples lie next to a development sample than strangers would.

No single pair proves anything with a few features, with calls, or between assays that agree poorly.
But a whole cohort can. Each kind of profile has its own account of what chance gives.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.data.likeness import (
    FEWEST_FEATURES,
    SURPRISE,
    are_calls,
    divergence,
    some_rows,
    weighted_calls,
    without_repeats,
    z_scores,
)
from auditkit.data.mates import excess_bits
from auditkit.data.neighbours import LEAST_FEATURES
from auditkit.engine.same_order import chunks, ranks_of

_PROBES, _FEWEST, _SHARE_ALIKE, _BITS = 200, 8, 0.1, 16
# A patient's few other samples lie under half as far away as the next sample does.
_MOST_REPLICATES, _NEARER = 4, 0.5
_FEATURES_TO_HALVE = 8  # the share of strangers who do so, which is up to a sixth with 20 genes
_MOST_OF_FEW = 50
_MOST_TIED, _MOST_GAPS = 0.25, 0.2
_REDUNDANT_VALUES = 0.9
_MORE_NEIGHBOURS = 16
_FEW_FACTORS = 8  # with fewer, over one stranger in 16 is `_NEARER` than the next
_FURTHEST = 3  # standard deviations, lest one wild value make two strangers alike
_RATIOS_IN_FEW, _RATIOS_ACROSS = (0.01, 0.03, 0.06, 0.12, 0.25, 0.35, 0.5), (0.5, 0.7, 0.85)
_TIMES_USUAL = 3
_MOST_SEARCHED, _BITS_OF_A_FEW = 5000, 7

Pairs = tuple[Ints, Ints]


@dataclass(frozen=True)
class Comparison:
    """Rows that are tested, and the development rows that they are compared with."""

    origin: Ints
    group: Ints
    tested: Ints
    development: Ints
    most_probes: int = _PROBES

    @cached_property
    def probes(self) -> Ints:
        return self.tested[:: len(self.tested) // self.most_probes + 1]

    def among(self, usable: Bools) -> "Comparison":
        """One usable row for each patient, since two of them are not two pieces of evidence."""
        tested, development = (one[usable[one]] for one in (self.tested, self.development))
        tested, development = (
            np.sort(one[np.unique(self.group[one], return_index=True)[1]])
            for one in (tested, development)
        )
        return replace(self, tested=tested, development=development)

    def neighbours(self, points: Floats, count: int) -> tuple[Ints, Floats]:
        """Each probe's nearest row of another patient, and its `count` least squared distances."""
        others, found, least = points[self.development], [], []
        lengths = np.einsum("ij,ij->i", others, others)
        for part in chunks(len(self.probes), len(others)):
            own = points[self.probes[part]]
            away = lengths - 2 * own @ others.T + np.einsum("ij,ij->i", own, own)[:, None]
            away[self.group[self.probes[part], None] == self.group[self.development]] = np.inf
            found.append(self.development[away.argmin(axis=1)])
            least.append(np.sort(np.partition(away, count - 1, axis=1)[:, :count], axis=1))
        return np.concatenate(found), np.vstack(least).clip(1e-12)

    @property
    def can_tell(self) -> bool:
        return len(self.tested) >= _FEWEST and len(self.development) > _MORE_NEIGHBOURS

    def are_many(self, count: float) -> bool:
        return count >= max(_FEWEST, _SHARE_ALIKE * len(self.probes))


def look_alikes(values: Floats, rows: Comparison) -> Pairs | None:
    """Tested rows, each with the development row that it resembles, if there are too many."""
    if not rows.can_tell:
        return None
    return next(_look_alikes(values, rows), None)


def a_few_look_alikes(values: Floats, rows: Comparison) -> Pairs | None:
    """The same for any number of pairs beyond chance. So few may be relatives, such as the two
    lines of a rare cancer, and matter only if a win rests on them."""
    if not rows.can_tell or not (many := _Many.of(values, _each_cohort(values, rows.origin), rows)):
        return None
    if many.has_few_factors(rows):
        return None
    found, _ = many.standing_out(rows)
    share = len(found) / len(rows.probes)
    if len(found) < 2 or len(rows.probes) * divergence(share, many.chance) < _BITS_OF_A_FEW:
        return None
    return many.standing_out(replace(rows, most_probes=_MOST_SEARCHED))


def _look_alikes(values: Floats, rows: Comparison) -> Iterator[Pairs]:
    graded = _each_cohort(values, rows.origin)
    if many := _Many.of(values, graded, rows):
        yield from _in_many(many, rows, values)
    if FEWEST_FEATURES <= (continuous := graded.any(axis=0)).sum() <= _MOST_OF_FEW:
        yield from _in_few(values[:, continuous], rows)


def _each_cohort(values: Floats, origin: Ints) -> Floats:
    """The features that are no calls, standardised within each cohort."""
    found = np.zeros(values.shape)
    for one in np.unique(origin):
        cells = np.ix_(origin == one, ~are_calls(some_rows(values[origin == one])))
        found[cells] = z_scores(values[cells]).clip(-_FURTHEST, _FURTHEST)
    return found


@dataclass(frozen=True)
class _Many:
    """Profiles of so many features that strangers are all about equally far away."""

    values: Floats
    chance: float = 1e-9
    """The share of strangers that stand out all the same."""
    least_shared: float = -np.inf
    """The dot product that a pair must reach."""

    @classmethod
    def of(cls, values: Floats, graded: Floats, rows: Comparison) -> "_Many | None":
        continuous = graded.any(axis=0)
        if (count := continuous.sum()) >= LEAST_FEATURES:
            many = cls(graded, chance=_NEARER ** (count / _FEATURES_TO_HALVE))
        elif (~continuous).sum() >= LEAST_FEATURES:
            strangers = np.log2(len(rows.tested) * len(rows.development))
            many = cls(weighted_calls(values[:, ~continuous]), least_shared=strangers + SURPRISE)
        else:
            return None
        return many if many.with_usable_development(rows).can_tell else None

    @cached_property
    def usable(self) -> Bools:
        return np.count_nonzero(self.values, axis=1) > 0

    @cached_property
    def points(self) -> Floats:
        return self.values / np.where(self.usable, np.linalg.norm(self.values, axis=1), 1)[:, None]

    def with_usable_development(self, rows: Comparison) -> Comparison:
        return replace(rows, development=rows.development[self.usable[rows.development]])

    def has_few_factors(self, rows: Comparison) -> bool:
        """Whether so few factors drive the features that strangers often stand out after all.

        Only the neighbours beyond any replicates are asked.
        """
        if np.isfinite(self.least_shared):
            return False
        _, away = self.with_usable_development(rows).neighbours(self.points, _MORE_NEIGHBOURS)
        return _dimensions(away, _MOST_REPLICATES + 1) < _FEW_FACTORS

    def standing_out(self, rows: Comparison) -> Pairs:
        rows, values = self.with_usable_development(rows), self.values
        nearest, away = rows.neighbours(self.points, _MOST_REPLICATES + 1)
        away = away.clip(max=2)  # unrelated
        alike = (away[:, :-1] < _NEARER * away[:, 1:]).any(axis=1)
        alike &= np.einsum("ij,ij->i", values[rows.probes], values[nearest]) >= self.least_shared
        # A sample that is the nearest to many stands for a lineage.
        alike &= np.bincount(nearest, alike)[nearest] <= _MOST_REPLICATES
        return rows.probes[alike], nearest[alike]


def _in_many(many: _Many, rows: Comparison, values: Floats) -> Iterator[Pairs]:
    found = many.standing_out(rows)
    if rows.are_many(len(found[0]) - int(many.chance * len(rows.probes))):
        if many.has_few_factors(rows):
            # Here even the chance difference between two cohorts' means can part a pair.
            for one in (many, replace(many, values=_each_cohort(values, 0 * rows.origin))):
                yield from _closer_than_scattered(one.points, one.with_usable_development(rows))
        else:
            yield found
    for origin in np.unique(rows.origin[rows.tested]):
        own, others = rows.tested[rows.origin[rows.tested] == origin], rows.development
        across = replace(rows, tested=own, development=others[rows.origin[others] != origin])
        if (across := across.among(many.usable)).can_tell:
            yield from _across_cohorts(many.points, across)


def _across_cohorts(points: Floats, rows: Comparison) -> Iterator[Pairs]:
    """Between assays a patient's other sample may be only a little nearer than the next. Strangers
    stand out like that no more often between two cohorts than within each."""
    nearest, away = rows.neighbours(points, 2)
    ratios = away[:, 0] / away[:, 1]
    if not rows.are_many(len(np.unique(nearest[ratios < max(_RATIOS_ACROSS)]))):
        return
    within = [
        np.divide(*replace(rows, tested=own, development=own).neighbours(points, 2)[1].T)
        for own in (rows.tested, rows.development)
    ]
    for ratio in _RATIOS_ACROSS:
        alike = np.flatnonzero(ratios < ratio)
        alike = alike[np.sort(np.unique(nearest[alike], return_index=True)[1])]
        usual = [one < ratio for one in within]
        by_chance = len(ratios) * max(one.mean() for one in usual)
        pooled = np.concatenate(usual)
        if (
            rows.are_many(len(alike) - by_chance)
            and len(alike) >= _TIMES_USUAL * by_chance
            and excess_bits(len(alike), len(ratios), int(pooled.sum()), len(pooled)) >= _BITS
        ):
            yield rows.probes[alike], nearest[alike]


def _in_few(values: Floats, rows: Comparison) -> Iterator[Pairs]:
    """A few continuous features, as percentiles of each cohort and then of all of them."""
    ranks = ranks_of(values.T)
    tied = np.array([np.bincount(one, minlength=2)[1:].max() for one in ranks])
    gaps = (ranks == 0).mean(axis=1)
    values = values[:, (tied <= _MOST_TIED * len(values)) & (gaps <= _MOST_GAPS)]
    usable = (~np.isfinite(values)).sum(axis=1) == 0
    if values.shape[1] < FEWEST_FEATURES or not (rows := rows.among(usable)).can_tell:
        return
    for cohorts in (rows.origin, np.zeros_like(rows.origin))[: len(np.unique(rows.origin))]:
        points = np.zeros(values.shape)
        for one in np.unique(cohorts[usable]):
            own = usable & (cohorts == one)
            points[own] = _percentiles(values[own])
        kept = without_repeats(points[usable], _REDUNDANT_VALUES)
        if kept.shape[1] >= FEWEST_FEATURES:
            points = np.zeros((len(values), kept.shape[1]))
            points[usable] = kept
            yield from _closer_than_scattered(points, rows)


def _percentiles(values: Floats) -> Floats:
    """Ties are broken by lot, so that patients who merely share rounded values do not coincide."""
    lots = np.random.RandomState(len(values)).random_sample(values.shape)
    return (np.lexsort([lots, values], axis=0).argsort(axis=0) + 0.5) / len(values)


def _dimensions(away: Floats, first: int) -> float:
    """From how the squared distances grow between the `first` nearest neighbour and the last.

    In d dimensions, the log of the distance grows by 1 / (k * d) from the kth to the next.
    """
    growth = np.log(away[:, -1] / away[:, first - 1]).mean() / 2
    return float((1 / np.arange(first, away.shape[1])).sum() / max(growth, 1e-9))


def _closer_than_scattered(points: Floats, rows: Comparison) -> Iterator[Pairs]:
    """Among points that are scattered in d dimensions, the nearest lies within a share s of the
    distance to the next with probability s**d. The further neighbours show what d is."""
    nearest, away = rows.neighbours(points, _MORE_NEIGHBOURS)
    dimensions = min(_dimensions(away, _MOST_REPLICATES), points.shape[1])
    among_themselves = np.isin(rows.probes, rows.development).all()
    for others in range(1, _MOST_REPLICATES + 1):
        ratios = away[:, others - 1] / away[:, others]
        # Within development, each of a patient's samples finds the others.
        patients = len(ratios) / (others + 1 if among_themselves else 1)
        power = dimensions / 2 * (others if among_themselves else 1)
        for ratio in _RATIOS_IN_FEW:
            alike, chance = np.flatnonzero(ratios < ratio), ratio**power
            share = len(np.unique(nearest[alike])) / len(ratios)
            excess = len(alike) - chance * len(ratios)
            if rows.are_many(excess) and patients * divergence(share, chance) >= _BITS:
                closest = alike[np.argsort(ratios[alike], kind="stable")[: int(excess)]]
                yield rows.probes[closest], nearest[closest]
