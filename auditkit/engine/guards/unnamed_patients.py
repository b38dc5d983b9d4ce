"""Finds patients that no column names, but that the ids or a few clinical values show.

P12_1 and P12_2 may be two biopsies, and two rows of the same age and BMI may be one patient's.
That is no proof. It counts once set after set of such samples has the same outcomes too, while
the set next to it has others.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.names import BATCH_COLUMNS
from auditkit.data.likeness import are_calls, z_scores
from auditkit.engine.guards.feature_rows import feature_rows
from auditkit.stats.association import rank_scores

_STEMS = (r"^(.+)[-_. ][^-_. ]+$", r"^(\D*\d+)\D")  # less its last part; up to its first number
_FEWEST_SETS, _LARGEST_SET, _MOST_SETS = 8, 16, 1000
_MOST_FEATURES, _TARGETS = 64, 16
# Intraclass correlations. Strangers with the same clinical values may well have like outcomes.
_BY_ID, _BY_VALUES = 0.4, 0.95
_CHANCE, _FEWEST_APART, _LIKE_STRANGERS = 1e-4, 6, 0.25

Sets = tuple[Ints, Ints, float]
"""Each row's set or -1, each set's neighbour, and how alike one patient's outcomes would be."""


def samples_of_one_patient(assembly: Assembly, rows: pl.DataFrame, values: Floats) -> list[str]:
    """Those of one such set, or none if the outcomes `values` bear no sets out."""
    apart = rows.select(~pl.col("group_known") & pl.col("group").is_first_distinct()).to_series()
    rows, values = rows.filter(apart), values[apart.to_numpy(), :: values.shape[1] // _TARGETS + 1]
    if len(rows) < 2 * _FEWEST_SETS:
        return []
    named = (one for one in ("origin", "stratum", *BATCH_COLUMNS) if one in rows.columns)
    kinds = rows.select(pl.struct(named).rank("dense")).to_series().to_numpy()
    for sets in (*_by_id(rows), *_by_values(assembly, rows)):
        agree = [_agree(one, kinds, *sets) for one in rank_scores(values).T]
        if any(agree) and 2 * agree.count(True) >= len(agree) - agree.count(None):
            return rows["sample"].filter(sets[0] == 0).to_list()
    return []


def _small_sets(codes: Ints) -> Ints | None:
    """`codes` numbered anew, with -1 for the rows that are in no small set."""
    sizes = np.bincount(codes)
    small = np.flatnonzero((sizes > 1) & (sizes <= _LARGEST_SET))[:_MOST_SETS]
    if len(small) < _FEWEST_SETS:
        return None
    return np.where(np.isin(codes, small), np.searchsorted(small, codes), -1)


def _by_id(rows: pl.DataFrame) -> Iterator[Sets]:
    """A table that was numbered by response or by tissue has like neighbours, too."""
    for pattern in _STEMS:
        stem = pl.col("sample").cast(pl.String).str.extract(pattern).fill_null(pl.col("sample"))
        in_order = pl.struct("origin", length=stem.str.len_chars(), stem=stem).rank("dense")
        codes = rows.select(in_order).to_series().to_numpy()
        if (sets := _small_sets(codes)) is not None:
            yield sets, np.r_[1, : sets.max()], _BY_ID


def _by_values(assembly: Assembly, rows: pl.DataFrame) -> Iterator[Sets]:
    """Where every value is a class, many patients share them all."""
    for name, block in assembly.members[rows["origin"][0]].blocks.items():
        if not 0 < len(block.features) <= _MOST_FEATURES:
            continue
        values = z_scores(feature_rows(assembly, rows, name, block.features))
        codes = pl.DataFrame(values).select(pl.struct(pl.all()).rank("dense")).to_series()
        if (sets := _small_sets(codes.to_numpy())) is None:
            continue
        own = values[sets >= 0][np.unique(sets[sets >= 0], return_index=True)[1]]
        if not are_calls(own).all():
            distances = np.square(own).sum(axis=1) - 2 * own @ own.T
            np.fill_diagonal(distances, np.inf)
            yield sets, distances.argmin(axis=1), _BY_VALUES


def _agree(outcome: Floats, kinds: Ints, sets: Ints, neighbours: Ints, least: float) -> bool | None:
    """Whether the outcome varies far less within sets than between neighbours, beyond what named
    lineages and batches explain. None if too few sets measure it."""
    from scipy.special import fdtrc

    kept = np.isfinite(outcome) & (sets >= 0)
    outcome, kinds, sets = outcome[kept], kinds[kept], sets[kept]
    sizes = np.bincount(sets, minlength=len(neighbours))
    paired = (sizes > 1) & (sizes[neighbours] > 0)
    if paired.sum() < _FEWEST_SETS:
        return None
    outcome = outcome - (np.bincount(kinds, outcome) / np.bincount(kinds).clip(1))[kinds]
    means = np.bincount(sets, outcome, len(sizes)) / sizes.clip(1)
    freedom = len(outcome) - np.count_nonzero(sizes)
    within = np.square(outcome - means[sets]).sum() / freedom + 1e-9
    steps = (means - means[neighbours])[paired]
    between = np.mean(np.square(steps) / (1 / sizes[paired] + 1 / sizes[neighbours][paired]))
    of_patients = (between - within) / sizes[paired].mean()
    return bool(
        np.count_nonzero(np.abs(steps) > 1e-6) >= _FEWEST_APART
        and of_patients >= max(least * (of_patients + within), _LIKE_STRANGERS * outcome.var())
        and fdtrc(paired.sum() / 1.5, freedom, between / within) < _CHANCE  # pairs overlap
    )
