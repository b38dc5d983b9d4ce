"""Lays out a block's measurements or calls so that like samples lie near each other."""

from collections.abc import Sequence

import numpy as np

from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block

FEWEST_FEATURES, MOST_FEATURES = 3, 600
SURPRISE = 4
"""Bits, beyond those that the closest of all pairs of strangers would share."""
_FEWEST_LEVELS, _REDUNDANT_CALLS = 8, 0.8
_ROWS_TO_TELL, _ENOUGH_ROWS = 200, 4096


def most_telling(block: Block) -> Sequence[str]:
    """Features from all over a block or, since most genes seldom mutate, its commonest calls."""
    step = len(block.features) // MOST_FEATURES + 1
    if step == 1 or not are_calls(block.values[:_ROWS_TO_TELL, ::step]).all():
        return block.features[::step]
    calls = (np.abs(block.values) > 0).sum(axis=0)
    rarer = np.minimum(calls, len(block.samples) - calls)
    return [block.features[at] for at in np.argsort(-rarer, kind="stable")[:MOST_FEATURES]]


def z_scores(values: Floats) -> Floats:
    """Z-scores, with 0 in each gap."""
    known = np.isfinite(values)
    count = known.sum(axis=0).clip(1)
    centred = np.where(known, values - values.sum(axis=0, where=known) / count, 0)
    spread = np.sqrt(np.square(centred).sum(axis=0) / count)
    return centred / np.where(spread > 1e-12, spread, np.inf)


def are_calls(values: Floats) -> Bools:
    return (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) + 1 < _FEWEST_LEVELS


def weighted_calls(values: Floats, redundant: float = _REDUNDANT_CALLS) -> Floats:
    """Rows whose dot product is the surprise, in bits, of the calls that two samples share."""
    usual = np.ma.median(np.ma.masked_invalid(some_rows(values)), axis=0).filled(np.nan)
    calls = np.hstack([values > usual, values < usual])
    calls = without_repeats(calls[:, calls.any(axis=0)], redundant)
    return calls * np.sqrt(-np.log2(calls.mean(axis=0)), dtype=np.float32)


def some_rows(values: Floats) -> Floats:
    return values[:: len(values) // _ENOUGH_ROWS + 1].astype(float)


def without_repeats(values: Floats, redundant: float) -> Floats:
    """Less the features that repeat an earlier one, as the genes of one deleted arm do."""
    scaled = z_scores(some_rows(values))
    alike = np.abs(scaled.T @ scaled) > redundant * len(scaled)
    return values[:, ~np.tril(alike, -1).any(axis=1)]


def divergence(share: float, chance: float) -> float:
    """In n trials, chance gives so large a share at most once in 2**(n * this) times."""
    if share <= chance:
        return 0.0
    pairs = ((share, chance), (1 - share, 1 - chance))
    return float(sum(seen * np.log2(seen / expected) for seen, expected in pairs if seen))
