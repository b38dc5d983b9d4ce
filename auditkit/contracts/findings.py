"""What an analysis reports: tables, figures and guardrail rows. The host seals and draws them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

import polars as pl

from auditkit.resources import registry

Place: TypeAlias = Literal["results", "supplement", "data"]


@dataclass(frozen=True)
class Table:
    """A result table. Tables of one name from several layers are stacked by `auditkit table`.

    The host adds `cohort`, `split` and `evidence`. Undefined numbers are null, never NaN.
    """

    name: str
    frame: pl.DataFrame
    title: str
    note: str = ""
    """Gives n, the resampling unit and the kind of interval."""
    place: Place = "supplement"
    """Where the report prints it; "data" tables are only listed and exported."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """Printed headings by column. `estimate`, `low` and `high` print as one column."""
    cohorts: Sequence[str] = ()
    """For a result over several cohorts: which, so that it takes their weakest label."""
    discloses_outcomes: bool = False
    """True if it holds sample-level outcomes, which an export withholds."""


@dataclass(frozen=True)
class Panel:
    """One plot. `data` is its source data, with these columns (optional ones in brackets):

    - forest: label, estimate, [low, high, series]
    - bars: label, value, [low, high, series]
    - scatter: x, y, [label, series]
    - lines: x, y, [series]
    - histogram: start, end, count, [series]
    - heatmap: row, column, value
    """

    kind: Literal["forest", "bars", "scatter", "lines", "histogram", "heatmap"]
    data: pl.DataFrame
    title: str
    value_label: str = ""
    """The axis of values: x for a forest, bars or a histogram, y for a scatter or lines."""
    other_label: str = ""
    marks: Mapping[str, float] = field(default_factory=dict)
    """Reference lines by legend name ("" for none): at these values, or at these x for lines."""
    diagonal: bool = False


@dataclass(frozen=True)
class Figure:
    """Panels under one caption, which gives n, the resampling unit and the interval."""

    name: str
    panels: Sequence[Panel]
    title: str
    caption: str
    place: Place = "results"
    cohorts: Sequence[str] = ()


@dataclass(frozen=True)
class Guardrail:
    """What was observed, what it permits, and what it does not support."""

    observed: str
    permitted: str
    not_supported: str
    rule: str = ""
    kind: Literal["alert", "finding", "detail", "limit"] = "detail"
    """Alerts open the first page and findings follow them; limits also make the Limitations."""
    cohorts: Sequence[str] = ()

    @classmethod
    def from_rule(cls, rule: str, /, *, cohorts: Sequence[str] = (), **values: Any) -> Self:
        """Fill the wording that `registries/guardrails` holds for `rule` with `values`."""
        wording = registry("guardrails")[rule]
        return cls(
            observed=wording["observed"].format(**values),
            permitted=wording["permitted"].format(**values),
            not_supported=wording["not_supported"].format(**values),
            rule=rule,
            kind=wording.get("kind", "detail"),
            cohorts=cohorts,
        )


@dataclass(frozen=True)
class Method:
    """Sentences for the report's Methods, saying what was computed and with which counts."""

    text: str


Finding: TypeAlias = Table | Figure | Guardrail | Method
