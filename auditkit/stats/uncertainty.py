"""Turns a statistic's resampled values into 95% limits, a standard error and a p-value.

Resamples lie along the last axis, and any other axes hold separate statistics.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from auditkit import rounding
from auditkit.contracts.base import Floats

Range: TypeAlias = tuple[float, float]
ANY_VALUE: Range = (-np.inf, np.inf)
TAIL = 0.025
MOST_TRAINING_SHARE = 1.25
"""The most that training adds to a variance in five folds, as a multiple of it. On noise it adds
1 in theory; the rest allows for the skew of such scores, and was set by simulation."""


@dataclass(frozen=True)
class Jackknife:
    """Student's interval around a bias-corrected statistic, stretched to hold the estimate."""

    estimate: Floats
    score: Floats
    """What was jackknifed: the estimate itself, except where folds are pooled."""
    bias: Floats
    deviations: Floats
    """By block of groups. Their squares add up to the variance from sampling the scored rows."""
    freedom: Floats
    training_variance: Floats | float = 0.0
    """What cross-validation adds, because each fold's outcomes train the other folds' models."""
    value_range: Range = ANY_VALUE
    chance: float | None = None
    skewed: bool = False
    """True for one target's own score. A mean over targets is near symmetric."""
    leaning: Floats | None = None
    """For a difference, the standard errors that its parts' skew adds below it and above it."""
    training_share: Floats | float = 0.0
    """The multiple of the sampling variance that is in `training_variance`."""

    @property
    def sampling_variance(self) -> Floats:
        return np.einsum("...i,...i", self.deviations, self.deviations)

    @property
    def standard_error(self) -> Floats:
        return np.sqrt(self.sampling_variance + self.training_variance)

    def limits(self) -> tuple[Floats, Floats]:
        centre, error = self._scaled_centre_and_error()
        below, above = _t_quantile(self.freedom) + self._tails()
        low, high = self._unscaled(np.array([centre - below * error, centre + above * error]))
        return np.minimum(low, self.estimate), np.maximum(high, self.estimate)

    def p_value(self, value: float) -> float:
        """For one statistic: the two-sided p against `value`, below 0.05 just outside `limits`."""
        from scipy.special import stdtr

        centre, error = self._scaled_centre_and_error()
        sides = np.sign(rounding.gap([self.estimate, self._unscaled(centre)], value))
        if sides[0] * sides[1] <= 0:  # every stretched interval holds it
            return 1.0
        tail = self._tails()[int(sides[0] < 0)]
        with np.errstate(divide="ignore"):
            distance = np.abs(self._scaled(value) - centre) / error - tail
        return float(2 * stdtr(self.freedom, -np.maximum(distance, 0)))

    def minus(self, other: Self, scale: float) -> Self:
        """The paired difference. `scale` is the size of rounding noise, as in `rounding.gap`."""
        deviations = self.deviations - other.deviations
        noise = rounding.NOISE * np.maximum(scale, np.abs(self.score))[..., None]
        deviations = np.where(np.abs(deviations) < noise, 0.0, deviations)
        share = np.maximum(self.training_share, other.training_share).clip(MOST_TRAINING_SHARE)
        most = share * np.square(deviations).sum(axis=-1)
        plain = type(self)(
            estimate=rounding.gap(self.estimate, other.estimate, scale),
            score=rounding.gap(self.score, other.score, scale),
            bias=np.where(deviations.any(axis=-1), self.bias - other.bias, 0.0),
            deviations=deviations,
            freedom=np.minimum(self.freedom, other.freedom),
            training_variance=np.minimum(self.training_variance + other.training_variance, most),
        )
        is_bounded = self.chance is not None and np.isfinite(self.value_range).all()
        return plain._leaning_with(self, other) if is_bounded else plain

    def _leaning_with(self, first: Self, second: Self) -> Self:
        """This difference, with limits recovered from those of its two parts (Zou, 2007).

        A correlation near 1 can fall further than it can rise, and so can its lead over another.
        """
        (one, down, up), (two, other_down, other_up) = first._reach(), second._reach()
        error, own, others = self.standard_error, first.standard_error, second.standard_error
        with np.errstate(divide="ignore", invalid="ignore"):
            apart = np.maximum(error**2 - (own - others) ** 2, 0) / (own * others)
            widths = np.array(
                [
                    np.sqrt((a - b) ** 2 + apart * a * b)
                    for a, b in ((down, other_up), (up, other_down))
                ]
            )
            leaning = widths / error - _t_quantile(self.freedom)
        known = np.isfinite(leaning).all(axis=0)
        bias = np.where(known, self.score - (one - two), self.bias)
        return replace(self, bias=bias, leaning=np.where(known, leaning, 0.0))

    def _reach(self) -> tuple[Floats, Floats, Floats]:
        """The score without its bias, and how far Student's interval reaches below and above."""
        centre, error = self._scaled_centre_and_error()
        half = _t_quantile(self.freedom) * error
        low, middle, high = self._unscaled(np.array([centre - half, centre, centre + half]))
        return middle, middle - low, high - middle

    def widened(self, variance: Floats) -> Self:
        """With a further variance, which leaving out blocks cannot show."""
        return replace(self, training_variance=self.training_variance + variance)

    def shifted(self, by: ArrayLike) -> Self:
        """The statistic plus a constant, with its scale moved along."""
        step = float(np.asarray(by))
        return replace(
            self,
            estimate=self.estimate + step,
            score=self.score + step,
            value_range=(self.value_range[0] + step, self.value_range[1] + step),
            chance=None if self.chance is None else self.chance + step,
        )

    def minus_independent(self, other: Self) -> Self:
        """The difference from a statistic of other samples, with Welch's degrees of freedom."""
        own, others = self.standard_error**2, other.standard_error**2
        doubt = own**2 / self.freedom + others**2 / other.freedom
        return type(self)(
            estimate=self.estimate - other.estimate,
            score=self.score - other.score,
            bias=self.bias - other.bias,
            deviations=np.concatenate([self.deviations, -other.deviations], axis=-1),
            freedom=(own + others) ** 2 / doubt if doubt else self.freedom,
            training_variance=self.training_variance + other.training_variance,
        )

    def _tails(self) -> Floats:
        """The standard errors that a long tail adds below and above, by Cornish-Fisher.

        A cohort that happens to lack the few badly predicted samples has both a better score and
        a smaller standard error, so a symmetric interval would err on the flattering side.
        """
        if self.leaning is not None:
            return self.leaning
        if not self.skewed:
            return np.zeros((2, *np.shape(self.score)))
        # Leaving out a block moves the score against that block's own influence.
        cubes, error = -np.einsum("...i,...i,...i", *[self.deviations] * 3), self.standard_error
        skew = cubes / np.where(error > 0, error**3, np.inf)
        return np.maximum([-skew, skew], 0) * (2 * 1.96**2 + 1) / 6

    @cached_property
    def _plain(self) -> np.ndarray:
        """Where no transformation applies: without bounds, and for a score that lies on one."""
        low, high = self.value_range
        inside = (rounding.gap(self.score, low) > 0) & (rounding.gap(high, self.score) > 0)
        return ~inside | (self.value_range == ANY_VALUE)

    def _scaled(self, value: ArrayLike) -> Floats:
        """The log of the distance from each bound: Fisher's scale, the logit or the logarithm."""
        low, high = self.value_range
        inside = np.clip(value, low, high)
        with np.errstate(divide="ignore", invalid="ignore"):
            above = np.log(inside - low) if np.isfinite(low) else 0.0
            below = np.log(high - inside) if np.isfinite(high) else 0.0
        return np.where(self._plain, value, above - below)

    def _unscaled(self, scaled: Floats) -> Floats:
        low, high = self.value_range
        with np.errstate(over="ignore", invalid="ignore"):
            if np.isfinite(low) and np.isfinite(high):
                value = (low + high + (high - low) * np.tanh(scaled / 2)) / 2
            else:
                value = low + np.exp(scaled) if np.isfinite(low) else high - np.exp(-scaled)
        value = np.where(self._plain, np.clip(scaled, low, high), value)
        return np.where(scaled == self._scaled(self.score), self.score, value)

    def _scaled_centre_and_error(self) -> tuple[Floats, Floats]:
        """By the slope of the scale at the score, which a left-out value on a bound survives."""
        (low, high), error = self.value_range, self.standard_error
        with np.errstate(divide="ignore", invalid="ignore"):
            slope = np.where(self._plain, 1.0, 1 / (self.score - low) + 1 / (high - self.score))
        if self.chance is not None and self.value_range != ANY_VALUE and self._plain.any():
            # A perfect score does not vary, yet so few groups could hide this share of failures.
            unseen = (1 - TAIL ** (1 / (self.freedom + 1))) * np.abs(self.score - self.chance)
            error = np.where(self._plain, unseen / _t_quantile(self.freedom), error)
        return self._scaled(self.score) - slope * self.bias, slope * error


@dataclass(frozen=True)
class Percentiles:
    """The percentiles of a bootstrap, as the papers take them."""

    estimate: Floats
    draws: Floats

    @property
    def deviations(self) -> Floats:
        """As `Jackknife.deviations`, by resample."""
        defined = np.isfinite(self.draws)
        count = np.maximum(defined.sum(axis=-1, keepdims=True), 2)
        mean = np.sum(self.draws, axis=-1, where=defined, keepdims=True) / count
        return np.where(defined, self.draws - mean, 0.0) / np.sqrt(count - 1)

    @property
    def sampling_variance(self) -> Floats:
        return np.square(self.deviations).sum(axis=-1)

    @property
    def standard_error(self) -> Floats:
        return np.sqrt(self.sampling_variance)

    def limits(self) -> tuple[Floats, Floats]:
        return percentile_interval(np.where(np.isinf(self.draws), np.nan, self.draws))

    def p_value(self, value: float) -> float:
        """For one statistic: twice the smaller tail beyond `value`, and at least one resample's."""
        ordered = np.sort(self.draws[np.isfinite(self.draws)])
        shares = np.linspace(0, 1, len(ordered))
        tails = np.interp(value, ordered, shares), np.interp(-value, -ordered[::-1], shares)
        return float(np.clip(2 * min(tails), min(1 / len(ordered), TAIL), 1))

    def minus(self, other: Self, scale: float) -> Self:
        """The paired difference. `scale` is the size of rounding noise, as in `rounding.gap`."""
        pairs = (self.estimate, other.estimate), (self.draws, other.draws)
        return type(self)(*(rounding.gap(*pair, scale) for pair in pairs))

    def shifted(self, by: ArrayLike) -> Self:
        """The statistic plus a constant."""
        return type(self)(np.add(self.estimate, by), np.add(self.draws, by))

    def minus_independent(self, other: Self) -> Self:
        """The difference from a statistic of other samples, resample by resample."""
        count = min(self.draws.shape[-1], other.draws.shape[-1])
        draws = self.draws[..., :count] - other.draws[..., :count]
        return type(self)(self.estimate - other.estimate, draws)


Uncertainty: TypeAlias = Jackknife | Percentiles


def percentile_interval(draws: Floats) -> tuple[Floats, Floats]:
    """The 2.5th and 97.5th percentiles along the last axis, of the draws that are defined."""
    ordered = np.sort(draws, axis=-1)  # NaN last; several times faster than np.nanquantile
    last = np.maximum(np.sum(~np.isnan(draws), axis=-1, keepdims=True) - 1, 0)
    position = last * np.array([TAIL, 1 - TAIL])
    below = position.astype(np.intp)
    lower = np.take_along_axis(ordered, below, axis=-1)
    upper = np.take_along_axis(ordered, np.minimum(below + 1, last), axis=-1)
    bounds = lower + (position - below) * (upper - lower)
    return bounds[..., 0], bounds[..., 1]


def _t_quantile(freedom: Floats) -> Floats:
    from scipy.special import stdtrit

    return stdtrit(freedom, 1 - TAIL)
