"""Finds the blend of earlier outcomes that comes closest to a new one, on the same samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Floats
from auditkit.engine.exposure import Look, Shared
from auditkit.engine.same_order import unit_length

_MOST_CELLS = 1 << 25  # beyond which older outcomes are not fetched
_SHORTLIST = 50
_SAMPLES_FOR_EACH_TERM = 5
_MOST_PICKED, _SIZES, _PICKED = 256, 16, 0.5
_STAND_IN, _BEYOND_CHANCE = 0.7, 15

Columns = NDArray[np.float32]
"""Columns by samples, each centred and of length 1, with 0 in its gaps."""


@dataclass(frozen=True)
class Blend:
    terms: Floats
    """Samples by the earlier columns that it is made of."""
    values: Floats
    stands_in: bool
    """True if the new outcome is little else, as a mean of earlier targets is."""


def earlier_columns(earlier: Sequence[tuple[Look, Shared]], samples: int) -> Columns:
    """The outcomes that were read, and the means that an author might have been led to."""
    found: dict[str, Columns] = {}
    for look, shared in reversed(earlier):
        if shared.earlier and look.note not in found:
            rows, ranks = shared.earlier()
            own = np.zeros((len(ranks), samples), np.float32)
            own[:, rows] = unit_length(ranks)
            found[look.note] = np.vstack([own, *_means(own, look.leaders)])
        if sum(one.size for one in found.values()) > _MOST_CELLS:
            break
    return np.vstack([np.zeros((0, samples), np.float32), *found.values()])


def _means(columns: Columns, leaders: Sequence[int]) -> Iterator[Columns]:
    """Of all targets, and of the two, three and more that were predicted best."""
    if len(columns) > 1:
        sums = np.vstack([columns.sum(axis=0), columns[list(leaders)].cumsum(axis=0)[1:]])
        yield sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)


def picked_blend(outcome: Floats, columns: Columns, guides: Floats) -> Blend | None:
    """The mean of the columns that go most with, or against, one of the `guides`, if the outcome
    is such a mean. It then follows that mean even with the guide held fixed.

    `outcome` is centred, with NaN in its gaps. A guide is a row of predictions or of a feature.
    """
    measured, most = np.isfinite(outcome), min(len(columns) // 2, _MOST_PICKED)
    sizes = np.unique(np.geomspace(1, max(most, 1), _SIZES).round().astype(int)) - 1
    luck = _BEYOND_CHANCE + 2 * np.log(len(guides))  # one guide's means are much alike
    for guide in guides if most > 1 else ():
        order = np.argsort(columns @ guide.astype(np.float32))
        low, high = (columns[side[:most]].cumsum(axis=0)[sizes] for side in (order, order[::-1]))
        means = np.vstack([low, high, high - low])[:, measured].T.astype(float)
        fixed = np.column_stack([np.ones(len(means)), guide[measured]])
        rest = np.column_stack([outcome[measured], means])
        rest -= fixed @ np.linalg.lstsq(fixed, rest, rcond=None)[0]
        rest /= np.linalg.norm(rest, axis=0).clip(1e-9)
        shares = np.square(rest[:, 0] @ rest[:, 1:]).clip(max=0.999)
        best = int(shares.argmax())
        if shares[best] >= _PICKED**2 and -len(means) * np.log1p(-shares[best]) > luck:
            return Blend(means[:, [best]], means[:, best], stands_in=True)
    return None


def closest_blend(outcome: Floats, columns: Columns, marginal: Floats) -> Blend:
    """Forward selection, for as long as a column adds more than the best of so many would by luck.

    `outcome` is centred, with NaN in its gaps. `marginal` is its product with each column.
    """
    measured = np.isfinite(outcome)
    shortlist = columns[np.argsort(-np.abs(marginal))[:_SHORTLIST]][:, measured].T.astype(float)
    rest, left = shortlist - shortlist.mean(axis=0), outcome[measured]
    count, luck = len(left), 2 * np.log(len(columns))
    chosen: list[int] = []
    while len(chosen) < count // _SAMPLES_FOR_EACH_TERM and left @ left > 1e-9:
        explained = np.square(left @ rest) / np.square(rest).sum(axis=0).clip(1e-6) / (left @ left)
        best = int(explained.argmax())
        if -count * np.log1p(-min(explained[best], 0.999)) <= luck + 1e-9:
            break
        chosen.append(best)
        step = rest[:, best] / np.linalg.norm(rest[:, best])
        left, rest = left - step * (step @ left), rest - np.outer(step, step @ rest)
    unexplained = max(float(left @ left / np.square(outcome[measured]).sum()), 1e-9)
    evidence = -count * np.log(unexplained) - len(chosen) * luck
    stands_in = unexplained <= 1 - _STAND_IN**2 and evidence > _BEYOND_CHANCE
    return Blend(shortlist[:, chosen], outcome[measured] - left, bool(stands_in))
