"""Finds one patient's outcomes under several ids, where the profiles differ too much to be copies.

Replicates, and a second assay of the same tumours, pass the identity audit. They give themselves
away when sample after sample has exactly the outcomes of the one that it most resembles.
If the outcomes were measured again too, only the resemblance is left. That is no proof, so the
study runs, but its result is exploratory.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer
from auditkit.data.likeness import FEWEST_FEATURES, MOST_FEATURES, most_telling, z_scores
from auditkit.data.neighbours import LEAST_FEATURES, Profiles
from auditkit.data.patients import with_linked_groups
from auditkit.data.replicates import in_runs
from auditkit.engine.gate import Gate
from auditkit.engine.guards.feature_rows import feature_rows
from auditkit.engine.guards.resemblance import Comparison, a_few_look_alikes, look_alikes
from auditkit.engine.looks.leaning import leans_on
from auditkit.modelling.features import positions

_PROBES, _TARGETS = 200, 50
# Like samples may well share a class, or an assay's limit. So only rare outcomes count.
_RARE = 0.1
_FEWEST, _TIMES_CHANCE, _LEAST_SHARE = 8, 6, 0.5

_SMALL = 5

IN_RUNS = "many samples share their outcomes, as one patient's do"
"""The reason for which a result forfeits its label, if `run_alerts` finds any."""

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


def resemblance_alerts(
    assembly: Assembly,
    name: str,
    rows: pl.DataFrame,
    layers: Sequence[Layer] = (),
    selected: str | None = None,
) -> list[Guardrail]:
    """An alert if many of `rows` each lie far closer to a development sample than others do, or
    if a few do and a win in `layers` rests on them."""
    development = assembly.protocol.development
    if not development or assembly.absent.keys() & development:
        return []
    earlier = len(assembly.rows("development"))
    both = rows if name == "development" else _after_development(assembly, rows)
    both = _small_lineages_as_one(assembly, both, rows, name in ("development", "holdout"))
    origin, group = (both[column].rank("dense").to_numpy() for column in ("origin", "group"))
    compared = Comparison(
        origin, group, np.arange(len(both) - len(rows), len(both)), np.arange(earlier)
    )

    def alert(rule: str, pairs: tuple[Ints, Ints]) -> list[Guardrail]:
        sample, other = (both["sample"][int(side[0])] for side in pairs)
        count = len(pairs[0])
        return [Guardrail.from_rule(rule, name=name, count=count, sample=sample, other=other)]

    for key, block in assembly.members[both["origin"][0]].blocks.items():
        if len(block.features) < FEWEST_FEATURES or not compared.can_tell:
            continue
        values = feature_rows(assembly, both, key, most_telling(block))
        if found := look_alikes(values, compared):
            return alert("samples-resemble-development", found)
        if layers and (found := a_few_look_alikes(values, compared)):
            in_doubt = partial(_rows_among, both["sample"][found[0]])
            if leans_on(assembly.protocol, layers, selected, in_doubt):
                return alert("win-rests-on-look-alikes", found)
    return []


def _rows_among(samples: pl.Series, layer: Layer) -> Bools:
    return np.isin(layer.samples["sample"].to_list(), samples.to_list())[:, None]


def _small_lineages_as_one(
    assembly: Assembly, both: pl.DataFrame, rows: pl.DataFrame, internal: bool
) -> pl.DataFrame:
    """The few samples of a named lineage may well resemble each other. An external cohort needs
    several of it, or the "lineage" could be one cell line."""
    development = assembly.rows("development")
    lineage = development["lineage"]
    small = lineage.filter(development.select(pl.len().over("lineage")).to_series() <= _SMALL)
    if not internal:
        several = rows.filter(pl.col("group").n_unique().over("lineage") > 1)["lineage"]
        small = small.filter(small.is_in(several.implode()))
    if len(both) > len(rows):
        lineage = pl.concat([lineage, rows["lineage"]])
    is_small = lineage.is_in(small.implode()) & (lineage != "")
    both = both.with_columns(group_known=True)
    links = pl.DataFrame({"link": lineage}).with_row_index("row").filter(is_small)
    return with_linked_groups(both, links)


def run_alerts(name: str, rows: pl.DataFrame, values: Floats) -> list[Guardrail]:
    """An alert if samples of no named patient, and of several groups, share their outcomes."""
    unnamed, found = np.flatnonzero(~rows["group_known"].to_numpy()), []
    group = rows["group"].rank("dense").to_numpy()[unnamed]
    columns = values[unnamed, :: values.shape[1] // _TARGETS + 1].T
    for column in columns if len(unnamed) else ():
        order = np.lexsort([group, column])
        new = np.r_[True, (np.diff(column[order]) != 0) | (np.diff(group[order]) != 0)]
        if (runs := in_runs(column[order[new]])).any():
            found.append(unnamed[order[new][runs]])
    if not found or 2 * len(found) < len(columns):
        return []
    samples = rows["sample"][found[0][:2]].to_list()
    return [
        Guardrail.from_rule("outcomes-in-runs", name=name, count=len(found[0]), samples=samples)
    ]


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
    values = feature_rows(assembly, rows, name, features[:: len(features) // MOST_FEATURES + 1])
    for origin in rows["origin"].unique():
        own = (rows["origin"] == origin).to_numpy()
        values[own] = z_scores(values[own])
    return Profiles(values)
