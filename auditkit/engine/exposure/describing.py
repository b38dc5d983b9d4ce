"""Describes outcomes that were just read, in the form in which readings are compared."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from zlib import crc32

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats
from auditkit.contracts.block import Block
from auditkit.contracts.outcomes import Survival
from auditkit.engine.exposure import Reading
from auditkit.engine.same_order import ranks_of
from auditkit.modelling.features import positions

_PROFILE_FEATURES = 32
# Strangers could share their ranks in fewer features than these, or in features of few values.
_RANKED_FEATURES, _FEWEST_LEVELS = 6, 12


def reading_of(
    assembly: Assembly, rows: pl.DataFrame, targets: Sequence[str], values: Floats
) -> Reading:
    members = [assembly.members[origin] for origin in rows["origin"].unique(maintain_order=True)]
    blocks = dict.fromkeys(block for member in members for block in member.blocks)
    return Reading(
        rows["sample"].to_list(),
        *ordered_columns(assembly, targets, values),
        files=sorted({digest for member in members for digest in member.outcome_digests}),
        profiles=[
            _profile_digests(assembly, rows, block, profiles)
            for profiles in (_some_ranks, _some_values)
            for block in blocks
        ],
        files_beside=[
            one for member in assembly.members.values() for one in member.outcome_digests
        ],
    )


def ordered_columns(
    assembly: Assembly, targets: Sequence[str], values: Floats
) -> tuple[list[str], Floats]:
    """The outcomes, with survival as a time and a status, whose order no horizon changes."""
    timed = [at for at, t in enumerate(targets) if isinstance(assembly.keys.type_of(t), Survival)]
    if not timed:
        return list(targets), values
    times, events = Survival.unpack(values[:, timed])
    columns = np.hstack([values, np.where(np.isnan(times), np.nan, events)])
    columns[:, timed] = times
    return [*targets, *(f"the status of {targets[at]}" for at in timed)], columns


def _some_values(block: Block) -> Floats:
    chosen = np.argsort(block.features)[:: len(block.features) // _PROFILE_FEATURES + 1]
    return block.values[:, chosen]


def _some_ranks(block: Block) -> Floats:
    """Ranks outlast a rescaling. Features are drawn by name, so others may come and go."""
    drawn = np.argsort([crc32(name.encode()) for name in block.features])[:_PROFILE_FEATURES]
    ranks = ranks_of(block.values[:, drawn].T)
    ranks = ranks[ranks.max(axis=1, initial=0) >= _FEWEST_LEVELS][:_RANKED_FEATURES]
    return (
        ranks.T.astype(float)
        if len(ranks) == _RANKED_FEATURES
        else np.zeros((len(block.samples), 1))
    )


def _profile_digests(
    assembly: Assembly, rows: pl.DataFrame, name: str, profiles: Callable[[Block], Floats]
) -> list[str]:
    """A digest of some of each sample's features, or a blank if others share them."""
    digests = [""] * len(rows)
    for (origin,), own in rows.with_row_index("_row").group_by("origin"):
        if (block := assembly.members[str(origin)].blocks.get(name)) is None:
            continue
        values = profiles(block).astype(np.float32)
        hashed = [hashlib.sha256(profile.tobytes()).hexdigest() for profile in values]
        counts = Counter(hashed)
        for row, at in zip(own["_row"], positions(own["sample"], block.samples), strict=True):
            if at >= 0 and counts[hashed[at]] == 1:
                digests[row] = hashed[at]
    return digests
