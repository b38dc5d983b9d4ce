"""Finds failed samples whose features and outcomes were both filled in with a number such as 0.

Any model tells them from the rest, and so seems to predict the outcome.
"""

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Bools, Floats
from auditkit.data.neighbours import LEAST_FEATURES
from auditkit.modelling.features import positions
from auditkit.record.matrices import cells_at

_FEATURES, _FEWEST = 600, 2
_FLAT = 0.05  # of the usual spread of a sample's features


def filled_samples(assembly: Assembly, rows: pl.DataFrame, values: Floats) -> list[str]:
    """The samples of `rows` that have a flat profile, and one shared value for every outcome."""
    if not values.size:
        return []
    lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    found = np.zeros(len(rows), dtype=bool)
    for origin in rows["origin"].unique():
        own = np.flatnonzero((rows["origin"] == origin).to_numpy())
        for block in assembly.members[origin].blocks.values():
            if (width := len(block.features)) < LEAST_FEATURES:
                continue
            at = positions(rows["sample"][own], block.samples)
            some = np.arange(0, width, width // _FEATURES + 1)
            flat = own[_is_flat(cells_at(block.values, at, some, np.nan))]
            filled = flat[lowest[flat] == highest[flat]]
            fills, counts = np.unique(lowest[filled], return_counts=True)
            shared = fills[counts >= max(_FEWEST, 0.8 * len(flat))]
            found[filled] |= np.isin(lowest[filled], shared)
    return rows["sample"].filter(found).to_list()


def _is_flat(profiles: Floats) -> Bools:
    """Mutations and other calls have few levels, and a sample may well have none of them."""
    ordered = np.sort(profiles, axis=1)
    levels = (np.diff(ordered, axis=1) > 0).sum(axis=1) + 1
    if np.quantile(levels, 0.75) < LEAST_FEATURES / 2:
        return np.zeros(len(profiles), dtype=bool)
    spread = np.ma.masked_invalid(profiles).std(axis=1).filled(np.nan)
    measured = np.isfinite(profiles).sum(axis=1) >= LEAST_FEATURES
    # One feature in a large unit decides the spread alone, but not the distance between quartiles.
    quartiles = (np.isfinite(profiles).sum(axis=1, keepdims=True) * [0.25, 0.75]).astype(np.intp)
    middle = np.ptp(np.take_along_axis(ordered, quartiles, axis=1), axis=1)
    flat = spread < _FLAT * np.nanquantile(spread, 0.75)
    return measured & flat & (middle <= _FLAT * np.nanquantile(middle, 0.75))
