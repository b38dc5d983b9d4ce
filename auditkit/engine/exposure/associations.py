"""Knows a cohort again by how its features go with its outcomes, whatever its ids and order.

A few calls and a yes-or-no outcome tell no one patient from another. But in new patients each
correlation moves by its sampling error, and in the same ones it hardly moves at all.
"""

import numpy as np

from auditkit.contracts.base import Bools
from auditkit.engine.same_order import Ranks, unit_length

_CHANCE = 1e-5
_STRONGEST = 0.8  # a stronger correlation varies too little to tell cohorts apart


def same_associations(new: tuple[Ranks, Ranks], old: tuple[Ranks, Ranks]) -> Bools:
    """Which new targets are old ones. Each pair holds a cohort's targets and the same features."""
    from scipy.special import chdtr

    features = unit_length(new[1]).astype(float)
    now, then = (
        (unit_length(targets) @ unit_length(own).T).clip(-0.999, 0.999)
        for targets, own in (new, old)
    )
    # The rarer a call, the fewer values its correlation can take, and the likelier a coincidence.
    carriers = [len(own) - np.unique(own, return_counts=True)[1].max() for own in new[1]]
    samples, found = features.shape[1], np.zeros(len(now), dtype=bool)
    for at, own in enumerate(now):
        kept = (np.abs(own) < _STRONGEST) & (np.array(carriers) > 0)
        if not kept.any():
            continue
        products = features[kept] @ features[kept].T
        freedom = kept.sum() ** 2 / np.square(products).sum()
        gaps = np.arctanh(own[kept]) - np.arctanh(np.vstack([then, -then])[:, kept])
        distance = np.square(gaps).mean(axis=1).min() * samples / 2
        distance += np.mean(1 / (24 * np.array(carriers)[kept]))
        found[at] = chdtr(freedom, freedom * distance) * 2 * len(now) * len(then) < _CHANCE
    return found
