"""Knows a cohort again by how its features go with its outcomes, whatever its ids and order.

A few calls and a yes-or-no outcome tell no one patient from another. But in new patients each
correlation moves by its sampling error, and in the same ones it hardly moves at all.
"""

import numpy as np

from auditkit.contracts.base import Bools, Ints
from auditkit.engine.same_order import Ranks, unit_length

_CHANCE, _FEWEST = 1e-5, 5
_STRONGEST = 0.8  # a stronger correlation varies too little to tell cohorts apart


def same_associations(new: tuple[Ranks, Ranks], old: tuple[Ranks, Ranks]) -> Bools:
    """Which new targets are old ones. Each pair holds a cohort's targets and the same features."""
    from scipy.special import chdtr

    features = unit_length(new[1]).astype(float)
    now, then = (
        (unit_length(targets) @ unit_length(own).T).clip(-0.999, 0.999)
        for targets, own in (new, old)
    )
    then = then[_uncommon(old[0]) >= _FEWEST]
    carriers = np.minimum(_uncommon(new[1]), _uncommon(old[1]))
    found = np.zeros(len(now), dtype=bool)
    for at in np.flatnonzero(_uncommon(new[0]) >= _FEWEST) if len(then) else ():
        if not (kept := (np.abs(now[at]) < _STRONGEST) & (carriers > 0)).any():
            continue
        freedom = kept.sum() ** 2 / np.square(features[kept] @ features[kept].T).sum()
        gaps = np.arctanh(now[at, kept]) - np.arctanh(np.vstack([then, -then])[:, kept])
        distance = np.square(gaps).mean(axis=1).min() * features.shape[1] / 2
        # The rarer a call, the fewer values its correlation takes, and the likelier a coincidence.
        distance += np.mean(1 / (24 * carriers[kept]))
        found[at] = chdtr(freedom, freedom * distance) * 2 * len(now) * len(then) < _CHANCE
    return found


def _uncommon(columns: Ranks) -> Ints:
    """For each column, how many samples have another value than its commonest."""
    counts = (np.bincount(one, minlength=2)[1:] for one in columns)
    return np.array([one.sum() - one.max() for one in counts])
