"""Records the predictions that a reference could only guess.

Without a sample's lineage, or without the marker, a reference predicts an average. A model that
merely restates the reference would beat it there, so `stats.judge` asks for a lead elsewhere too.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Ints
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK, measured_blocks
from auditkit.modelling.dataset import POOLED, Dataset, Profiles
from auditkit.modelling.frozen import FrozenModels
from auditkit.record.findings import write_table
from auditkit.record.matrices import constants

GUESSES = "guesses"

Inputs = tuple[str, Sequence[int], Ints]
"""A model, some of its targets, and the measured features that their fits read."""


def offered_inputs(assembly: Assembly, data: Dataset) -> Iterator[Inputs]:
    """What the references may read in cross-validation."""
    for model in assembly.protocol.references:
        blocks = measured_blocks(assembly.protocol.models[model].blocks)
        own = np.array([at for block in blocks for at in data.space.spans[block]], dtype=np.intp)
        listed = data.listed.get(model)
        if listed is None or listed.offered is None:
            yield model, [POOLED], own
            continue
        for at, name in enumerate(data.targets) if listed.offered.by_target else [(POOLED, None)]:
            named = np.union1d(listed.offered.of(name), listed.kept.of(name))
            yield model, [at], named[np.isin(named, own)]


def frozen_inputs(assembly: Assembly, frozen: FrozenModels) -> Iterator[Inputs]:
    """What the references' final fits read."""
    for model in (name for name in assembly.protocol.references if name in frozen.names):
        for group in frozen.groups(model):
            used = group.scaling.features
            yield model, [one.target for one in group.members], used[frozen.measurable[used]]


def find_guesses(
    assembly: Assembly,
    inputs: Iterator[Inputs],
    data: Profiles,
    rows: pl.DataFrame,
    targets: Sequence[str],
) -> list[pl.DataFrame]:
    """The samples that lack all of a fit's inputs, with its target unless it serves them all."""
    has_lineage, found = rows["lineage"].is_in(list(assembly.lineages)).to_numpy(), []
    for model, own, features in inputs:
        blocks = assembly.protocol.models[model].blocks
        if not blocks or TARGET_BLOCK in blocks:
            continue
        known = np.isfinite(data.values[features]).sum(axis=0)[data.column] > 0
        known = known | (has_lineage & (STRATUM_BLOCK in blocks))
        # A fit that knows nothing of any sample is a constant, and is judged as one.
        if known.any() and not known.all():
            every = POOLED in own or len(own) == len(targets)
            named = [None] if every else [targets[at] for at in own]
            names = pl.Series("target", named, pl.String)
            samples = rows.filter(~known).select(*constants(model=model), "origin", "sample")
            found.append(samples.join(names.to_frame(), how="cross"))
    return found


def write_guesses(folder: Path, cohort: str, found: Sequence[pl.DataFrame]) -> None:
    if found:
        table = pl.concat(found).select(*constants(cohort=cohort), pl.all())
        write_table(folder, GUESSES, table)
