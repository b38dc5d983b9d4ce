"""A few features of every sample, sealed so that later cohorts can be audited without the files."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.members import StudyCohort, included
from auditkit.cohorts.overlap import rows_of_block
from auditkit.contracts.block import Block
from auditkit.data.identity import LEAST_FEATURES
from auditkit.data.ids import match_features
from auditkit.record.study import Entry, Record
from auditkit.threads import side_by_side

SKETCH_FEATURES = 500
# These are values of single samples, so they lie where an export withholds them.
_FOLDER = "outcomes/sketch"


def _stem(cohort: str) -> str:
    """A cohort's name is the author's own text, so it never stands in a path."""
    return f"{_FOLDER}/{hashlib.sha256(cohort.encode()).hexdigest()[:16]}"


def write_sketch(folder: Path, record: Record, member: StudyCohort) -> None:
    """One table for each block, with a row for each sample and a column for each feature kept."""
    if record.ledger.format == 1:
        return

    def write(numbered: tuple[int, str]) -> None:
        number, name = numbered
        block = rows_of_block(member.blocks[name], included(member.listed))
        if not block.samples:
            return
        varying = np.flatnonzero(np.fmax.reduce(block.values) > np.fmin.reduce(block.values))
        kept = varying[:: len(varying) // (SKETCH_FEATURES + 1) + 1].tolist()
        labels = [f"{name}/{block.features[at]}" for at in kept]
        values = pl.DataFrame(block.values[:, kept].astype(np.float32), labels, orient="row")
        table = pl.DataFrame({"sample": block.samples}).hstack(values if kept else [])
        (folder / _FOLDER).mkdir(parents=True, exist_ok=True)
        table.write_parquet(folder / f"{_stem(member.name)}.{number}.parquet", statistics=False)

    side_by_side(write, enumerate(member.blocks, 1))


def read_sketch(record: Record, entry: Entry, cohort: str) -> dict[str, Block]:
    blocks = {}
    for file in record.ledger.files(entry):
        if file.rsplit(".", 2)[0] == _stem(cohort) and record.holds(entry, file):
            table = pl.read_parquet(record.ledger.checked(entry, file).read_bytes())
            if columns := [column.partition("/") for column in table.columns[1:]]:
                features = [label for _, _, label in columns]
                values = table.drop("sample").to_numpy().astype(float)
                blocks[columns[0][0]] = Block(table["sample"].to_list(), features, values)
    return blocks


def serves(sketch: Mapping[str, Block], member: StudyCohort, block: str) -> bool:
    """Whether a sketch shares enough features with a cohort's block to be compared with it."""
    if block not in sketch:
        return False
    found = match_features(member.blocks[block].features, sketch[block].features, member.aliases)
    return bool((found >= 0).sum() >= min(LEAST_FEATURES, len(sketch[block].features)))
