"""Says whether measurements are recorded so coarsely that exact scores would give them away."""

from collections.abc import Iterable

import numpy as np

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.names import MEAN

_FULL_PRECISION = 52
"""The binary digits of a score. With the predictions, an RMSE is an equation in the outcomes."""
_GRADES = 4
"""Up to these binary digits, every value can be tried, so that an MAE is a second equation."""


def can_be_solved(recorded: Floats, measured: Ints, scored: Iterable[str], fewest: int) -> bool:
    """Whether the scores of the models `scored` tell as much as some target's outcomes hold.

    Each target has a column of `recorded`, which shows how finely it is measured, and `measured`
    outcomes. With under `fewest` of them it has no score.
    """
    told = _FULL_PRECISION * sum(model != MEAN for model in scored)
    for at in np.flatnonzero((measured >= fewest) & (measured <= 2 * told)):
        bits = _bits_held(recorded[np.isfinite(recorded[:, at]), at])
        if measured[at] * bits <= (2 * told if bits <= _GRADES else told):
            return True
    return False


def _bits_held(values: Floats) -> float:
    """The binary digits that tell one such value from the others that it could have been."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return np.inf
    if np.median(counts) > 1:
        return float(np.log2(len(distinct)))
    for decimals in range(7):
        steps = distinct * 10**decimals
        if np.abs(steps - steps.round()).max() < 1e-6 and np.ptp(steps) > 0.5:
            return float(np.log2(np.ptp(steps) + 1))
    return _FULL_PRECISION
