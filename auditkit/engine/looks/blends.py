"""Finds the blend of earlier outcomes that comes closest to a new one, on the same samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Floats, Ints
from auditkit.engine.exposure import Look, Shared
from auditkit.engine.same_order import unit_length

_MOST_CELLS = 1 << 25  # beyond which older outcomes are not fetched
_SHORTLIST = 50
_SAMPLES_FOR_EACH_TERM, _FEWEST_KNOWN = 5, 10
_MOST_PICKED, _SIZES, _PICKED = 256, 48, 0.5
_STAND_IN = 0.7
_BEYOND_CHANCE, _SUSPECT = 15, 6  # chi-squared values

Columns = NDArray[np.float32]
"""Columns by samples, each centred and of length 1, with 0 in its gaps."""


@dataclass(frozen=True)
class Blend:
    terms: Floats
    """Samples by the earlier columns that it is made of."""
    values: Floats
    stands_in: bool
    """True if the new outcome is little else, as a mean of earlier targets is."""


@dataclass(frozen=True)
class Screen:
    """The outcomes that one earlier look read, for all of today's cohort."""

    targets: Columns
    leaders: Sequence[int]

    def with_means(self, rows: Ints) -> Columns:
        """With the mean of all targets, and of the two, three and more that were predicted best."""
        if len(own := self.targets[:, rows]) == 1:
            return own
        sums = np.vstack([own.sum(axis=0), own[list(self.leaders)].cumsum(axis=0)[1:]])
        sums *= np.linalg.norm(own, axis=1).max() / np.linalg.norm(sums, axis=1)[:, None].clip(1e-9)
        return np.vstack([own, sums])


def earlier_screens(earlier: Sequence[tuple[Look, Shared]], samples: int) -> list[Screen]:
    found: dict[str, Screen] = {}
    for look, shared in reversed(earlier):
        if shared.earlier and look.note not in found:
            rows, ranks = shared.earlier()
            own = np.zeros((len(ranks), samples), np.float32)
            own[:, rows] = unit_length(ranks)
            found[look.note] = Screen(own, look.leaders)
        if sum(one.targets.size for one in found.values()) > _MOST_CELLS:
            break
    return list(found.values())


def picked_blend(
    outcome: Floats, rows: Ints, screens: Sequence[Screen], guides: Columns
) -> Blend | None:
    """The mean of a screen's targets that go most with, or against, one of the `guides`, if the
    outcome is such a mean. It then follows that mean even with the guide held fixed.

    `outcome` is on the cohort's `rows`, with NaN in its gaps. A guide is a row of predictions or
    of a feature, for the whole cohort.
    """
    measured = np.isfinite(outcome)
    outcome, rows, found = outcome[measured], rows[measured], None
    screens = [one for one in screens if len(one.targets) > 3]
    # One guide's means are much alike, and count as one try.
    needed = _BEYOND_CHANCE + 2 * np.log(max(len(guides) * len(screens), 1))
    for screen, guide in product(screens, guides):
        means = _picked_means(screen.targets, guide, rows)
        known = means.any(axis=1)
        if known.sum() < _FEWEST_KNOWN:
            continue
        fixed = np.column_stack([np.ones(len(rows)), guide[rows]])[known]
        rest = np.column_stack([outcome, means])[known]
        rest -= fixed @ np.linalg.lstsq(fixed, rest, rcond=None)[0]
        rest /= np.linalg.norm(rest, axis=0).clip(1e-9)
        shares = np.square(rest[:, 0] @ rest[:, 1:]).clip(max=0.999)
        best = int(shares.argmax())
        evidence = -(known.sum() - 2) * np.log1p(-shares[best])
        if shares[best] >= _PICKED**2 and evidence > needed:
            needed, found = evidence, Blend(means[:, [best]], means[:, best], stands_in=True)
    return found


def _picked_means(targets: Columns, guide: Columns, rows: Ints) -> Floats:
    """`rows` by the means of the lowest few targets, of the highest, and their differences."""
    most = min(len(targets) // 2, _MOST_PICKED)
    sizes = np.unique(np.geomspace(1, most, _SIZES).round().astype(int)) - 1
    order = np.argsort(targets @ guide)
    low, high = (
        targets[np.ix_(side[:most], rows)].cumsum(axis=0)[sizes] for side in (order, order[::-1])
    )
    return np.vstack([low, high, high - low]).T.astype(float)


def followed_by(predicted: Columns, columns: Columns) -> Ints:
    """For each row of predictions, the column that it follows most, if that is beyond chance."""
    products = predicted @ columns.T
    closest = np.abs(products).argmax(axis=1)
    own = columns[closest] - columns[closest].mean(axis=1, keepdims=True)
    shares = np.square(products).max(axis=1) / np.square(own).sum(axis=1).clip(1e-9)
    evidence = -own.shape[1] * np.log1p(-shares.clip(max=0.999))
    return np.unique(closest[evidence > _SUSPECT + 2 * np.log(len(columns))])


def closest_blend(outcome: Floats, columns: Columns, marginal: Floats, suspects: Ints) -> Blend:
    """Forward selection, for as long as a column adds more than the best of so many would by luck.

    `outcome` is centred, with NaN in its gaps. `marginal` is its product with each column.
    `suspects` were not picked for their fit to it, and so need only add more than one column would.
    """
    measured = np.isfinite(outcome)
    listed = np.union1d(np.argsort(-np.abs(marginal))[:_SHORTLIST], suspects)
    shortlist = columns[listed][:, measured].T.astype(float)
    rest, left = shortlist - shortlist.mean(axis=0), outcome[measured]
    count, luck = len(left), 2 * np.log(len(columns))
    needed = np.where(np.isin(listed, suspects), min(luck, 1), luck)
    chosen: list[int] = []
    while len(chosen) < count // _SAMPLES_FOR_EACH_TERM and left @ left > 1e-9:
        explained = np.square(left @ rest) / np.square(rest).sum(axis=0).clip(1e-6) / (left @ left)
        gains = -count * np.log1p(-explained.clip(max=0.999)) - needed
        if gains[best := int(gains.argmax())] <= 1e-9:
            break
        chosen.append(best)
        step = rest[:, best] / np.linalg.norm(rest[:, best])
        left, rest = left - step * (step @ left), rest - np.outer(step, step @ rest)
    unexplained = max(float(left @ left / np.square(outcome[measured]).sum()), 1e-9)
    evidence = -count * np.log(unexplained) - len(chosen) * luck
    stands_in = unexplained <= 1 - _STAND_IN**2 and evidence > _BEYOND_CHANCE
    return Blend(shortlist[:, chosen], outcome[measured] - left, bool(stands_in))
