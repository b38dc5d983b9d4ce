"""Puts development cohorts' outcomes on one scale, by maps learned from development rows."""

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats


def harmonised(
    method: str | None, values: Floats, rows: pl.DataFrame, known: Floats, known_rows: pl.DataFrame
) -> Floats:
    """`values` as z-scores or mid-ranks among their own cohort's `known` outcomes."""
    if method in (None, "keep"):
        return values
    result = np.full_like(values, np.nan)
    for origin in rows["origin"].unique():
        own = (rows["origin"] == origin).to_numpy()
        reference = known[(known_rows["origin"] == origin).to_numpy()]
        reference = np.sort(reference[~np.isnan(reference)])
        if method == "zscore":
            result[own] = (values[own] - reference.mean()) / (reference.std() or 1.0)
        else:
            below = np.searchsorted(reference, values[own], "left")
            through = np.searchsorted(reference, values[own], "right")
            result[own] = (below + through) / (2 * len(reference))
    return np.where(np.isnan(values), np.nan, result)
