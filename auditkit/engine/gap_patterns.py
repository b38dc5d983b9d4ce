"""Sorts a cohort's samples by which of their values are missing.

Poor samples may have both more gaps and worse outcomes. Filled gaps then tell a model which those
are, although every measured value is noise. So a win must hold within these patterns, as batches.
"""

from pathlib import Path

import numpy as np
import polars as pl

from auditkit import rounding
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.names import COVARIATE_BLOCK, GAP_COLUMN, measured_blocks
from auditkit.modelling.dataset import Profiles
from auditkit.protocol.schema import ProtocolKeys
from auditkit.record.findings import write_table
from auditkit.record.matrices import constants

GAP_PATTERNS = "gap_patterns"
_MOST_FEATURES, _MOST_COMPONENTS, _MOST_BINS, _SAMPLES_FOR_A_BIN = 300, 4, 6, 25


def write_gap_patterns(
    folder: Path, keys: ProtocolKeys, cohort: str, data: Profiles, rows: pl.DataFrame
) -> None:
    """Writes nothing if all the samples have the same gaps."""
    if not keys.gap_patterns:
        return
    assays = data.space.numbers_of(set(measured_blocks(data.space.blocks)) - {COVARIATE_BLOCK})
    gaps = np.isnan(data.values[assays[np.isnan(data.means[assays])]])[:, data.column]
    if len(gaps := gaps[gaps.any(axis=1) & ~gaps.all(axis=1)]):
        patterns = _patterns(gaps[:: len(gaps) // _MOST_FEATURES + 1].astype(float))
        table = rows.select(*constants(cohort=cohort), "origin", "sample", pattern=patterns)
        write_table(folder, GAP_PATTERNS, table)


def with_gap_patterns(rows: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """The rows for which `table` was written, with its column."""
    return rows.with_columns(table["pattern"].cast(pl.String).alias(GAP_COLUMN))


def _patterns(gaps: Floats) -> Ints:
    """Bins along the first principal component, halved along each later one that stands out."""
    left = gaps - gaps.mean(axis=1, keepdims=True)
    by_chance = np.sqrt(left.var(axis=1).max()) * np.sqrt(left.shape).sum()
    patterns = _binned(_from_0_to_1(scores := _leading_component(left)))
    for _ in range(_MOST_COMPONENTS - 1):
        left = left - np.outer(left @ scores, scores)
        if np.linalg.norm(left) <= by_chance:
            break
        if np.linalg.norm(left @ (scores := _leading_component(left))) <= by_chance:
            break
        patterns = 2 * patterns + (_from_0_to_1(scores) > 0.5 + 1e-6)
    return patterns


def _leading_component(centred: Floats) -> Floats:
    """The samples' scores. A fixed start settles their sign, and any tie between components."""
    scores = np.sqrt(np.arange(1, len(centred) + 1)) @ centred
    for _ in range(20):
        scores = centred.T @ (centred @ scores)
        scores /= np.linalg.norm(scores) or 1
    return scores


def _from_0_to_1(scores: Floats) -> Floats:
    return rounding.tied(((scores - scores.min()) / (np.ptp(scores) or 1))[:, None], 1)[:, 0]


def _binned(scores: Floats) -> Ints:
    """Cut both evenly and at quantiles, to set apart a few poor samples as well as many grades."""
    bins = int(np.clip(len(scores) // _SAMPLES_FOR_A_BIN, 2, _MOST_BINS))
    shares = np.searchsorted(np.sort(scores), scores) / len(scores)
    return np.sum([((bins - 1e-6) * one).astype(np.int64) for one in (scores, shares)], axis=0)
