"""Coarsens what is shown of patients, so that no curve moves for fewer than five of them.

To a reader who has the predictions, or makes them from the weights, an exact curve would give each
outcome away. Two curves with different steps would too, by subtraction. All of a cohort's curves
and groups therefore share one set of `Bands`.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from auditkit.sdk import (
    Bools,
    Floats,
    Interval,
    Ints,
    Layer,
    OutcomeType,
    Survival,
    rounding,
    stats,
)

STEP = 5
"""The fewest patients in a step of a curve, or in a group that is shown."""
MOST_BANDS = 50
_Z = NormalDist().inv_cdf(0.975)


def step_ends(sizes: Ints, least: int) -> Ints:
    """Merges neighbours until each step holds `least`, and gives each step's last position.

    A remainder joins the last step.
    """
    totals, ends, passed = np.cumsum(sizes), [], 0
    while totals[-1] - passed >= least:
        ends.append(int(np.searchsorted(totals, passed + least)))
        passed = totals[ends[-1]]
    return np.array([*ends[:-1], len(sizes) - 1])


@dataclass(frozen=True)
class Bands:
    """One target's scored rows, in bands of rising prediction. Equal predictions share a band."""

    outcome_type: OutcomeType
    observed: Floats
    predicted: Floats
    band: Ints
    rows: Bools
    """Which of the layer's rows these are."""
    ranked_by: Floats
    """The predictions as the AUROC pools them: out of fold, without their folds' training means."""

    @classmethod
    def of(cls, layer: Layer, model: str, target: int, upper: Bools | None = None) -> Self:
        """No band crosses from the `upper` rows, which have the higher predictions, to the rest."""
        observed, predicted = stats.outcomes(layer)[:, target], layer.predicted[model][:, target]
        rows = np.isfinite(observed) & np.isfinite(predicted)
        observed, predicted = observed[rows], rounding.tied(predicted[rows])
        ranked_by = rounding.tied(stats.centred(layer, model, np.array([target]))[rows, 0])
        sides = np.zeros(len(observed), bool) if upper is None else upper[rows]
        least, band = max(STEP, math.ceil(len(observed) / MOST_BANDS)), np.full(len(observed), -1)
        for side in np.unique(sides):
            own = sides == side
            _, place, sizes = np.unique(ranked_by[own], return_inverse=True, return_counts=True)
            band[own] = band.max() + 1 + np.searchsorted(step_ends(sizes, least), place)
        return cls(layer.outcome_type, observed, predicted, band, rows, ranked_by)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.band)

    @property
    def lowest(self) -> Floats:
        """Each band's lowest prediction."""
        return np.sort(self.ranked_by)[np.cumsum(self.sizes) - self.sizes].clip(0)

    def groups(self, most: int) -> list[Bools]:
        """The rows of up to `most` groups of like size, each of whole bands, lowest first."""
        middles = np.cumsum(self.sizes) - self.sizes / 2
        group = (middles * most // len(self.band))[self.band]
        return [group == one for one in np.unique(group)]


def observed_risk(outcome_type: OutcomeType, observed: Floats) -> Interval:
    """The share of events, or Kaplan-Meier's risk by the horizon, with Wilson's limits.

    Under censoring, the limits use the sample size that has Greenwood's variance.
    """
    follow_up, once = stats.FollowUp(outcome_type, observed), np.ones((len(observed), 1))
    risk = float(follow_up.events @ follow_up.known_weights(once)[:, 0])
    if math.isnan(risk):
        return Interval(risk)
    size = float(np.sum(follow_up.events | follow_up.event_free))
    if isinstance(outcome_type, Survival) and follow_up.events.any() and follow_up.event_free.any():
        _, deaths, at_risk = outcome_type.event_table(observed)
        size = risk / (1 - risk) / float(np.sum(deaths / at_risk / (at_risk - deaths)))
    risk, pull = min(risk, 1.0), _Z**2 / size
    half = math.sqrt(pull * risk * (1 - risk) + pull**2 / 4)
    low, high = ((risk + pull / 2 + side) / (1 + pull) for side in (-half, half))
    return Interval(risk, max(low, 0.0), min(high, 1.0))


def time_ticks(end: float) -> Floats:
    """Up to six round times from 0, at which numbers at risk are given."""
    power = 10.0 ** math.floor(math.log10(end / 5))
    step = next(size * power for size in (1, 2, 2.5, 5, 10) if end < 6 * size * power * (1 - 1e-9))
    return (step * np.arange(math.floor(end / step + 1e-9) + 1, dtype=np.float64)).round(12)


def survival_steps(
    outcome_type: Survival, observed: Floats, end: float, staircase: bool = False
) -> dict[str, Floats]:
    """A Kaplan-Meier curve, exact at each corner, with `at_risk` at the `time_ticks`.

    Corners lie at hundredths of `end`, once five events have passed; a group with fewer events has
    one. Straight lines join them, because a `staircase` always lies above the exact curve. A
    number at risk is left out if it would single out fewer than five patients.
    """
    times, deaths, at_risk = outcome_type.event_table(observed)
    grid, ticks = np.linspace(0, end, 101), time_ticks(end)
    passed = np.searchsorted(times, grid, "right")
    survival = np.append(1.0, np.cumprod(1 - deaths / at_risk))[passed]
    events = np.append(0, np.cumsum(deaths))[passed]
    last = int(np.searchsorted(grid, times[-1]).clip(0, 100))
    falls = step_ends(np.diff(events[: last + 1], prepend=0), STEP)
    if events[last] >= STEP:
        falls[-1] = np.argmax(events == events[last])
    counts = np.append(at_risk, 0)[np.searchsorted(times, ticks)].astype(np.float64)
    shown = counts[0]
    for at, count in enumerate(counts):
        if 0 < shown - count < STEP or 0 < count < STEP:
            counts[at] = np.nan
        else:
            shown = count
    x = np.unique(np.concatenate([ticks, grid[falls], grid[[last]]]).round(12))
    corners, heights = np.append(0.0, grid[falls].round(12)), np.append(1.0, survival[falls])
    y = (
        heights[corners.searchsorted(x, "right") - 1]
        if staircase
        else np.interp(x, corners, heights)
    )
    numbers = np.full(len(x), np.nan)
    numbers[np.searchsorted(x, ticks)] = counts
    return {"x": x, "y": np.where(x <= grid[last].round(12), y, np.nan), "at_risk": numbers}
