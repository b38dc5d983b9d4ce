"""Weighs each target's component models by their predictions for patients that they left out."""

from collections.abc import Sequence

import numpy as np

from auditkit.sdk import Floats

from .patients import Outcomes

PRIOR_SPREAD = 0.3
"""Weights are drawn towards equal shares, as by a normal prior with this standard deviation."""
LEAST_SHARE = 0.05
"""The ridge models keep this much between them, so that a weak target is still ranked."""


def blend_weights(outcomes: Outcomes, left_out: Sequence[Floats]) -> Floats:
    """Targets by components, of which the sparse model is the last: bounded least squares."""
    count, counts, y = len(left_out), outcomes.counts, outcomes.surprises
    predicted = np.stack(left_out, axis=1)
    weighted = predicted * counts[:, None]
    # A patient's errors are summed, so that repeated samples do not count as more evidence.
    errors = [np.square(outcomes.patients.sums((y - one) * counts)).sum(axis=1) for one in left_out]
    noise = np.min(errors, axis=0) / np.maximum(counts.sum(axis=1), 1)
    pull = (noise + 1e-6) / PRIOR_SPREAD**2
    gram = weighted @ predicted.mT + pull[:, None, None] * np.eye(count)
    cross = (weighted @ y[:, :, None])[..., 0] + pull[:, None] / count
    least = np.append(np.full(count - 1, LEAST_SHARE / max(count - 1, 1)), 0.0)
    return least + non_negative(gram, cross - gram @ least)


def non_negative(gram: Floats, cross: Floats) -> Floats:
    """Minimise `w @ gram @ w / 2 - cross @ w` over each target's `w >= 0`, by pivoting."""
    free, solutions = np.ones(cross.shape, dtype=bool), np.zeros_like(cross)
    pending, identity = np.arange(len(cross)), np.eye(cross.shape[1])
    while len(pending):
        own, matrix, vector = free[pending], gram[pending], cross[pending]
        reduced = np.where(own[:, :, None] & own[:, None], matrix, identity)
        found = np.linalg.solve(reduced, (vector * own)[:, :, None])
        slopes = ((matrix @ found)[..., 0] - vector) / matrix.diagonal(axis1=1, axis2=2)
        solutions[pending] = found[..., 0].clip(min=0)
        wrong = np.where(own, found[..., 0], slopes) < -1e-10
        unsettled = wrong.any(axis=1)
        pending = pending[unsettled]
        free[pending, wrong[unsettled].argmax(axis=1)] ^= True
    return solutions
