"""Deals whole groups into parts that are balanced by stratum."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from auditkit.contracts.base import Bools, Ints, derive_seed
from auditkit.contracts.split import Units
from auditkit.errors import InputError

RARE_BELOW = 5


def deal_groups(
    units: Units, shares: Sequence[float], seed: int, rare_below: int = RARE_BELOW
) -> Ints:
    """Each unit's part. Strata with fewer than `rare_below` units are balanced as one."""
    stratum_sizes, sizes = Counter(units.strata), Counter(units.groups)
    if len(sizes) < len(shares):
        raise InputError(
            f"{len(sizes)} groups cannot be split {len(shares)} ways. "
            "Ask for fewer folds, or add samples."
        )
    stratum_of: dict[str, str] = {}
    for group, stratum in zip(units.groups, units.strata, strict=True):
        stratum_of.setdefault(group, stratum if stratum_sizes[stratum] >= rare_below else "")
    # Large groups go first, so that the small ones of their stratum can even the parts out.
    order = sorted(sizes, key=lambda g: (stratum_of[g], -sizes[g], derive_seed(seed, g), g))
    # Plain lists: on a handful of parts, NumPy's calls would take most of the time.
    owed, empty, part_of = [0.0] * len(shares), set(range(len(shares))), {}
    for dealt, group in enumerate(order):
        size = sizes[group]
        owed = [before + share * size for before, share in zip(owed, shares, strict=True)]
        rounded = [round(one * 1e9) for one in owed]
        last_chance = len(order) - dealt <= len(empty)
        part = part_of[group] = min(empty) if last_chance else rounded.index(max(rounded))
        owed[part] -= size
        empty.discard(part)
    return np.array([part_of[group] for group in units.groups], dtype=np.intp)


def grouped_folds(
    units: Units, folds: int, seed: int, rare_below: int = RARE_BELOW
) -> dict[str, Bools]:
    """The test units of folds "1", "2" and so on."""
    parts = deal_groups(units, [1 / folds] * folds, seed, rare_below)
    return {str(fold + 1): parts == fold for fold in range(folds)}
