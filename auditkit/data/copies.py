"""Finds rows of calls that were copied, as they are when a rare class is oversampled.

Strangers may well share two or three mutations and no others, so no single pair is proof. But
chance does not give many sets of equal rows that are each improbable.
"""

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.data.likeness import are_calls, some_rows, weighted_calls
from auditkit.data.neighbours import LEAST_FEATURES

_FEWEST_SETS, _IMPROBABLE = 8, 0.01
_TIMES_A_SET = 3
"""A named lineage, or another set, is of about a set's size if it is no more times as large."""


def copied_calls(values: Floats, lineage: Ints) -> Ints | None:
    """For each row, the first row of which it is a copy; None if chance explains the equal rows."""
    if values.shape[1] < LEAST_FEATURES or not are_calls(some_rows(values)).all():
        return None
    _, first, place, sizes = np.unique(np.nan_to_num(values, nan=np.inf), True, True, True, axis=0)
    if (sizes > 1).sum() < _FEWEST_SETS:
        return None
    from scipy.special import gammainc

    calls, own = weighted_calls(values[first]) > 0, lineage[first]
    is_lineage = (own > 0) & (np.bincount(lineage)[own] <= _TIMES_A_SET * sizes)
    repeated = (sizes > 1) & calls.any(axis=1) & ~is_lineage
    by_chance = gammainc(np.maximum(sizes - 1, 1), len(values) * _chances(calls))
    sure = repeated & (by_chance < _IMPROBABLE)
    if sure.sum() < max(_FEWEST_SETS, repeated.sum() / 3):
        return None
    # Where rows were copied, those with commoner calls were too.
    copied, place = repeated & (sizes <= _TIMES_A_SET * sizes[sure].max()), place.ravel()
    return np.where(copied[place], first[place], np.arange(len(values)))


def _chances(calls: Bools) -> Floats:
    """That a stranger has a row's calls: the larger of two estimates, one of which suits the
    levels of categories, and the other a burden of mutations that differs between samples."""
    from scipy.special import gammaln

    shares, burden = calls.mean(axis=0).clip(1e-12), calls.sum(axis=1).astype(int)
    together = calls @ np.log(shares)
    given_burden = together + gammaln(burden + 1) - burden * np.log(shares.sum() or 1)
    return np.exp(np.maximum(together, given_burden).clip(max=0))
