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
from auditkit.contracts.block import Block
from auditkit.contracts.findings import Guardrail
from auditkit.data.ids import match_features
from auditkit.data.neighbours import LEAST_FEATURES, Profiles
from auditkit.engine.gate import Gate
from auditkit.engine.guards.resemblance import (
    FEWEST_FEATURES,
    Comparison,
    are_calls,
    look_alikes,
    standardised,
)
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
    origin, group = (both[column].rank("dense").to_numpy() for column in ("origin", "group"))
    compared = Comparison(
        origin, group, np.arange(len(both) - len(rows), len(both)), np.arange(earlier)
    )
    for key, block in assembly.members[both["origin"][0]].blocks.items():
        if len(block.features) < FEWEST_FEATURES or not compared.can_tell:
            continue
        if found := look_alikes(_values(assembly, both, key, _most_telling(block)), compared):
            sample, other = (both["sample"][int(side[0])] for side in found)
            rule, count = "samples-resemble-development", len(found[0])
            return [Guardrail.from_rule(rule, name=name, count=count, sample=sample, other=other)]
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


def _profiles(assembly: Assembly, rows: pl.DataFrame, name: str) -> Profiles | None:
    """Some of a block's features, standardised within each cohort; None if it has too few."""
    features = assembly.members[rows["origin"][0]].blocks[name].features
    if len(features) < LEAST_FEATURES:
        return None
    values = _values(assembly, rows, name, features[:: len(features) // _FEATURES + 1])
    for origin in rows["origin"].unique():
        own = (rows["origin"] == origin).to_numpy()
        values[own] = standardised(values[own])
    return Profiles(values)


def _most_telling(block: Block) -> Sequence[str]:
    """Features from all over a block or, since most genes seldom mutate, its commonest calls."""
    step = len(block.features) // _FEATURES + 1
    if step == 1 or not are_calls(block.values[:_PROBES, ::step]).all():
        return block.features[::step]
    calls = (np.abs(block.values) > 0).sum(axis=0)
    rarer = np.minimum(calls, len(block.samples) - calls)
    return [block.features[at] for at in np.argsort(-rarer, kind="stable")[:_FEATURES]]


def _values(assembly: Assembly, rows: pl.DataFrame, name: str, features: Sequence[str]) -> Floats:
    values = np.full((len(rows), len(features)), np.nan)
    for origin in rows["origin"].unique():
        if (block := assembly.members[origin].blocks.get(name)) is not None:
            own = (rows["origin"] == origin).to_numpy()
            at = positions(rows["sample"].filter(own), block.samples)
            values[own] = cells_at(
                block.values, at, match_features(features, block.features), np.nan
            )
    return values
