"""An estimate with its 95% confidence limits, as findings carry it."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

from auditkit import rounding
from auditkit.contracts import words

_NORMAL = NormalDist()


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% limits, if it has any."""

    estimate: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, result: Any) -> Self:
        """The overall value and limits of a `stats.Estimate`."""
        return cls(result.overall, result.low, result.high)

    @property
    def side(self) -> int:
        """+1 if the whole interval is above zero, -1 if below, else 0."""
        if self.low is None or self.high is None:
            return 0
        low, high = rounding.gap([self.low, self.high], 0, max(abs(self.low), abs(self.high)))
        return int(low > 0) - int(high < 0)

    @property
    def p(self) -> float:
        """Roughly the two-sided p against zero, from the limit on that side; NaN without one."""
        limit = self.low if self.estimate > 0 else self.high
        if limit is None:
            return math.nan
        reach = abs(self.estimate - limit) / _NORMAL.inv_cdf(0.975)
        return 2 * _NORMAL.cdf(-abs(self.estimate) / reach) if reach else float(not self.estimate)

    def columns(self, name: str = "") -> dict[str, float]:
        """Table cells: `estimate`, `low` and `high`, or `name`, `name_low` and `name_high`."""
        keys = (name, f"{name}_low", f"{name}_high") if name else ("estimate", "low", "high")
        values = (self.estimate, self.low, self.high)
        return {k: math.nan if v is None else v for k, v in zip(keys, values, strict=True)}

    def text(self, *, signed: bool = False, kind: str = "95% CI") -> str:
        """Such as "0.102 (95% CI 0.064 to 0.136)"."""
        if self.low is None or self.high is None:
            return words.number(self.estimate, signed=signed)
        places = words.places_for(max(abs(self.estimate), abs(self.low), abs(self.high)))
        low, high = (words.number(end, places=places) for end in (self.low, self.high))
        estimate = words.number(self.estimate, signed=signed, places=places)
        return f"{estimate} ({kind} {low} to {high})"
