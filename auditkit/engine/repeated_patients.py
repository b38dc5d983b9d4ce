"""Finds one patient's outcomes under several ids, where the profiles differ too much to be copies.

Replicates, and a second assay of the same tumours, pass the identity audit. They give themselves
away when sample after sample has exactly the outcomes of the one that it most resembles.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats, Ints
from auditkit.data.ids import match_features
from auditkit.data.neighbours import LEAST_FEATURES, Profiles
from auditkit.engine.gate import Gate
from auditkit.modelling.features import positions
from auditkit.record.matrices import cells_at

_PROBES, _FEATURES, _TARGETS = 200, 600, 50
# Like samples may well share a class, or an assay's limit. So only rare outcomes count.
_RARE = 0.1
_FEWEST, _TIMES_CHANCE, _LEAST_SHARE = 8, 6, 0.5

Pairs = list[tuple[str, str]]


def repeats_within_development(assembly: Assembly, values: Floats) -> Pairs:
    """Development samples of different groups that look like one patient's."""
    rows = assembly.rows("development")
    return _repeats(assembly, rows, values, np.arange(len(rows)), len(rows))


def repeats_of_development(
    assembly: Assembly, rows: pl.DataFrame, targets: Sequence[str], values: Floats
) -> Pairs:
    """Samples that were just unlocked, each with the development sample that it repeats."""
    development = assembly.protocol.development
    if not development or assembly.absent.keys() & development:
        return []
    at = positions(targets, assembly.targets)
    known = Gate(assembly).development()[:, at[at >= 0]]
    both = pl.concat(
        one.select(pl.col("origin", "sample", "group").cast(pl.String))
        for one in (assembly.rows("development"), rows)
    )
    stacked = np.vstack([known, values[:, at >= 0]])
    return _repeats(assembly, both, stacked, np.arange(len(known), len(both)), len(known))


def _repeats(
    assembly: Assembly, rows: pl.DataFrame, values: Floats, asked: Ints, earlier: int
) -> Pairs:
    """Of the rows `asked`, those that repeat one of the first `earlier` rows."""
    if not values.size:
        return []
    some = np.nan_to_num(values[:, :: values.shape[1] // _TARGETS + 1], nan=np.inf)
    outcome = np.unique(some, axis=0, return_inverse=True)[1].ravel()
    group = rows["group"].rank("dense").to_numpy().astype(np.int64)
    own = np.unique(outcome * (len(rows) + 1) + group, return_inverse=True)[1]
    alike, in_own_group = (
        np.bincount(codes[:earlier], minlength=len(rows))[codes] for codes in (outcome, own)
    )
    chance = (alike - in_own_group) / earlier
    probes = asked[(chance[asked] > 0) & (chance[asked] <= _RARE)]
    if len(probes) < _FEWEST:
        return []
    probes = probes[:: len(probes) // _PROBES + 1]
    needed = max(_FEWEST, _TIMES_CHANCE * chance[probes].sum(), _LEAST_SHARE * len(probes))
    for block in assembly.members[rows["origin"][0]].blocks:
        if (profiles := _profiles(assembly, rows, block)) is None:
            continue
        found: Pairs = []
        for part, similar in profiles.against(probes, slice(earlier)):
            similar[group[part, None] == group[:earlier]] = -np.inf
            nearest = similar.argmax(axis=1)
            same = (outcome[part] == outcome[nearest]) & (similar.max(axis=1) > 0)
            found += zip(rows["sample"][part[same]], rows["sample"][nearest[same]], strict=True)
        if len(found) >= needed:
            return found
    return []


def _profiles(assembly: Assembly, rows: pl.DataFrame, name: str) -> Profiles | None:
    """Some of a block's features, standardised within each cohort; None if it has too few."""
    features = assembly.members[rows["origin"][0]].blocks[name].features
    if len(features) < LEAST_FEATURES:
        return None
    features = features[:: len(features) // _FEATURES + 1]
    values = np.zeros((len(rows), len(features)))
    for origin in rows["origin"].unique():
        if (block := assembly.members[origin].blocks.get(name)) is None:
            continue
        own = (rows["origin"] == origin).to_numpy()
        at = positions(rows["sample"].filter(own), block.samples)
        part = np.ma.masked_invalid(
            cells_at(block.values, at, match_features(features, block.features), np.nan)
        )
        values[own] = ((part - part.mean(axis=0)) / part.std(axis=0)).filled(0)
    return Profiles(values)
