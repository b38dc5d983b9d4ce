"""Weighs each target's component models by their predictions for patients that they left out."""

from collections.abc import Sequence

import numpy as np

from auditkit.sdk import Floats

from .patients import Outcomes

PRIOR_SPREAD = 0.3
"""Weights are drawn towards equal shares, as by a normal prior with this standard deviation."""
LEAST_SHARE = 0.05
"""The ridge models keep this much between them, so that a weak target is still ranked."""
SPARSE_HANDICAP = 1.0
"""In log-likelihood: the price of one more weight, as in Akaike's criterion."""


def blend_weights(outcomes: Outcomes, left_out: Sequence[Floats]) -> Floats:
    """Targets by components, of which the sparse model is the last.

    The weights with and without the sparse model are averaged, by how likely each makes the
    left-out outcomes. So a target that no few features carry gets little but ridge.
    """
    counts, y = outcomes.counts, outcomes.surprises
    ridges = len(left_out) - 1
    if not ridges:
        return np.zeros((len(y), 1))
    predicted = np.stack(left_out, axis=1)
    weighted = predicted * counts[:, None]
    gram, cross = weighted @ predicted.mT, (weighted @ y[:, :, None])[..., 0]
    # A patient's errors are summed, so that repeated samples do not count as more evidence.
    errors = [np.square(outcomes.patients.sums((y - one) * counts)).sum(axis=1) for one in left_out]
    noise = np.min(errors, axis=0) / np.maximum(counts.sum(axis=1), 1) + 1e-6
    least = np.append(np.full(ridges, LEAST_SHARE / ridges), 0.0)
    both, dense = _stacked(gram, cross, noise, least), np.zeros_like(cross)
    dense[:, :-1] = _stacked(gram[:, :-1, :-1], cross[:, :-1], noise, least[:-1])
    slopes = 2 * cross - np.einsum("tij,tj->ti", gram, both + dense)
    saved = ((both - dense) * slopes).sum(axis=1)  # the fall in the sum of squared errors
    log_odds = saved / (2 * noise) - SPARSE_HANDICAP
    return dense + (both - dense) * (1 + np.tanh(log_odds / 2))[:, None] / 2


def _stacked(gram: Floats, cross: Floats, noise: Floats, least: Floats) -> Floats:
    """Least squares under the prior, with no weight below its `least`."""
    pull = noise[:, None] / PRIOR_SPREAD**2
    gram = gram + pull[:, :, None] * np.eye(len(least))
    return least + non_negative(gram, cross + pull / len(least) - gram @ least)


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
