"""The scale of an axis: its limits, its ticks and their labels."""

from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from auditkit.contracts import words
from auditkit.report.figures.style import TICK_TEXT, width_of


@dataclass(frozen=True)
class Scale:
    """An axis' limits, ticks and their labels."""

    low: float
    high: float
    ticks: list[float]
    labels: list[str]

    @classmethod
    def over(cls, *values: ArrayLike, length: float, from_zero: bool = False) -> "Scale":
        numbers = np.concatenate([np.asarray(v, float) for v in (*values, [0] * from_zero)])
        numbers = numbers[np.isfinite(numbers)]
        least, most = (numbers.min(), numbers.max()) if numbers.size else (0.0, 1.0)
        flat = np.isclose(least, most, rtol=1e-9, atol=0)
        pad = (abs(most) or 1) * 0.1 if flat else (most - least) * 0.05
        low = least - pad * (not from_zero or least < 0)
        high = most + pad * (not from_zero or most > 0 or flat)
        whole = bool((numbers == numbers.round()).all()) and most - least > 1
        for bins in range(min(8, max(2, int(length / 24))), 0, -1):
            ticks, step = _round_ticks(low, high, bins, whole)
            scale = cls(low, high, ticks, tick_labels(ticks, step))
            if scale.label_width + 6 < length * step / (high - low):
                break
        return scale

    @property
    def label_width(self) -> float:
        return max((width_of(label, TICK_TEXT) for label in self.labels), default=0.0)

    def share(self, values: ArrayLike) -> Any:
        """How far along the axis the values lie, from 0 to 1."""
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


def _round_ticks(low: float, high: float, bins: int, whole: bool) -> tuple[list[float], float]:
    """Two ticks or more, at the least round step that cuts the axis into at most `bins` parts."""
    least = (high - low) / bins
    power = floor(log10(least))
    steps = [
        float(f"{digits}e{power + shift}") for shift in (-1, 0, 1) for digits in (1, 2, 2.5, 5)
    ]
    if whole:
        steps = [step for step in steps if step.is_integer()]
    coarsest = next(step for step in steps if step >= least)
    for step in reversed(steps[: steps.index(coarsest) + 1]):
        ticks = [count * step for count in range(ceil(low / step), floor(high / step) + 1)]
        if len(ticks) > 1:
            break
    return ticks, step


def tick_labels(ticks: list[float], step: float) -> list[str]:
    decimals = len(np.format_float_positional(float(f"{step:.3g}")).partition(".")[2])
    labels = [words.digits(tick, f"z,.{decimals}f") for tick in ticks]
    if any(len(label) > 8 for label in labels):
        labels = [words.digits(tick, "z.10g") for tick in np.round(ticks, decimals)]
    return labels
