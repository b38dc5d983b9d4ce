"""Finds one patient's outcomes under several ids, where the profiles differ too much to be copies.

Replicates, and a second assay of the same tumours, pass the identity audit. They give themselves
away when sample after sample has exactly the outcomes of the one that it most resembles.
If the outcomes were measured again too, only the resemblance is left. That is no proof, so the
study runs, but its result is exploratory.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.findings import Guardrail
from auditkit.data.ids import match_features
from auditkit.data.neighbours import LEAST_FEATURES, Profiles
from auditkit.engine.gate import Gate
from auditkit.modelling.features import positions
from auditkit.record.matrices import cells_at

_PROBES, _FEATURES, _TARGETS = 200, 600, 50
# Like samples may well share a class, or an assay's limit. So only rare outcomes count.
_RARE = 0.1
_FEWEST, _TIMES_CHANCE, _LEAST_SHARE = 8, 6, 0.5
# A patient's few other samples lie under half as far away as the next sample does.
_MOST_REPLICATES, _NEARER, _SHARE_ALIKE = 4, 0.5, 0.1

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
    both = _after_development(assembly, rows)
    stacked = np.vstack([known, values[:, at >= 0]])
    return _repeats(assembly, both, stacked, np.arange(len(known), len(both)), len(known))


def resemblance_alerts(assembly: Assembly, name: str, rows: pl.DataFrame) -> list[Guardrail]:
    """An alert if many of `rows` each lie far closer to a development sample than others do."""
    development = assembly.protocol.development
    if not development or assembly.absent.keys() & development:
        return []
    earlier = len(assembly.rows("development"))
    both = rows if name == "development" else _after_development(assembly, rows)
    probes = np.arange(len(both) - len(rows), len(both), len(rows) // _PROBES + 1)
    group = both["group"].rank("dense").to_numpy()
    for block in assembly.members[both["origin"][0]].blocks if earlier > 2 * _FEWEST else ():
        if (profiles := _profiles(assembly, both, block, continuous=True)) is None:
            continue
        found: Pairs = []
        for part, similar in profiles.against(probes, slice(earlier)):
            similar[group[part, None] == group[:earlier]] = 0
            away = np.sort(1 - similar.clip(0, 1), axis=1)[:, : _MOST_REPLICATES + 1]
            alike = (away[:, :-1] < _NEARER * away[:, 1:]).any(axis=1)
            nearest = similar.argmax(axis=1)[alike]
            found += zip(both["sample"][part[alike]], both["sample"][nearest], strict=True)
        if len(found) >= max(_FEWEST, _SHARE_ALIKE * len(probes)):
            (sample, other), rule = found[0], "samples-resemble-development"
            return [
                Guardrail.from_rule(rule, name=name, count=len(found), sample=sample, other=other)
            ]
    return []


def _after_development(assembly: Assembly, rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(
        one.select(pl.col("origin", "sample", "group").cast(pl.String))
        for one in (assembly.rows("development"), rows)
    )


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


def _profiles(
    assembly: Assembly, rows: pl.DataFrame, name: str, *, continuous: bool = False
) -> Profiles | None:
    """Some of a block's features, standardised within each cohort; None if it has too few.

    With `continuous`, calls do not count: strangers who share a rare mutation look much alike.
    """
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
        if continuous:
            levels = (np.diff(np.sort(part.filled(np.nan), axis=0), axis=0) > 0).sum(axis=0) + 1
            values[np.ix_(own, levels < _FEWEST)] = 0
    if continuous and values.any(axis=0).sum() < LEAST_FEATURES:
        return None
    return Profiles(values)
