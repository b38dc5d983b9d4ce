"""Allows for the number of tests that were made."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.05
"""The level at which p-values and false discovery rates are judged."""


def after_tries(p: float, tries: int) -> float:
    """A p-value that allows for the tries before it, and for any that would have followed.

    The squares' reciprocals add up to 1.64, so the chance of a false win is bounded without
    knowing when the author would have stopped.
    """
    return min(p * tries**2, 1.0)


def holm(p: NDArray[np.float64] | Sequence[float]) -> NDArray[np.float64]:
    """P-values adjusted by Holm's method. A NaN stays one, and is not counted among the tests."""
    p = np.asarray(p, dtype=np.float64)
    order = np.argsort(p)[: np.sum(~np.isnan(p))]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
