"""A short checksum of each sample's features, which shows an edit that added samples would hide."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.block import Block
from auditkit.contracts.names import STRATUM_BLOCK
from auditkit.engine.exposure.private import Array
from auditkit.engine.same_order import chunks
from auditkit.modelling.features import positions


def profile_marks(assembly: Assembly, rows: pl.DataFrame) -> dict[str, Array]:
    """By block, 16 bits for each of `rows`. A derived block follows from the others."""
    marks = {STRATUM_BLOCK: _checksums(rows["lineage"].to_list())}
    for origin in rows["origin"].unique():
        own = np.flatnonzero((rows["origin"] == origin).to_numpy())
        for name, block in assembly.members[origin].blocks.items():
            if name not in assembly.derived:
                at = positions(rows["sample"][own], block.samples)
                found = marks.setdefault(name, np.zeros(len(rows), np.uint32))
                found[own[at >= 0]] = _of_samples(block)[at[at >= 0]]
    return {name: (one >> 16).astype(np.uint16) for name, one in marks.items()}


def _of_samples(block: Block) -> Array:
    """A weighted sum of the values' bits. The columns' order does not move it, and nor does a new
    column of zeros and gaps, such as a covariate's new level."""
    weights, sums = _checksums(block.features) | 1, np.zeros(len(block.samples), np.uint32)
    for part in chunks(len(block.samples), len(block.features)):
        values = block.values[part].astype(np.float32)
        bits = np.where(np.abs(values) > 0, values, np.float32(0)).view(np.uint32)
        sums[part] = (bits ^ (bits >> 16)) @ weights
    return sums


def _checksums(names: Sequence[str]) -> Array:
    return np.array([crc32(name.encode()) for name in names], np.uint32)
