"""What an analysis reports: tables, figures and guardrail rows. The host seals and draws them.

Wherever a finding takes a string, a `Text` from `say` is sealed as its rule and values, and is
worded afresh when the study is read. A plain string is sealed as it stands.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import polars as pl

from auditkit.contracts.formats import PLAIN, Vocabulary
from auditkit.contracts.text import raw_values, worded, wording_of
from auditkit.multiplicity import LEVEL

Place: TypeAlias = Literal["results", "supplement", "data"]
GUARDRAIL_SENTENCES = ("observed", "permitted", "not_supported")
GUARDRAIL_FLAGS = ("calm", "of_design", "beside_finding", "first_page")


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
    models: Sequence[str] = ()
    """The models that it compares, so that it takes their weakest label."""


@dataclass(frozen=True)
class Panel:
    """One plot. `data` is its source data, with these columns (optional ones in brackets):

    - forest: label, estimate, [low, high, series]
    - bars: label, value, [low, high, series]
    - scatter: x, y, [label, series]
    - lines: x, y, [series]
    - curves: x, y, [series, shape, low, high, at_risk]. A series' `shape` is "line" (the default),
      "steps" or "points". `at_risk` is printed under the axis, as for a Kaplan-Meier curve
    - histogram: start, end, count, [series]
    - heatmap: row, column, value
    """

    kind: Literal["forest", "bars", "scatter", "lines", "curves", "histogram", "heatmap"]
    data: pl.DataFrame
    title: str
    value_label: str = ""
    """The axis of values: x for a forest, bars or a histogram, y for a scatter or lines."""
    other_label: str = ""
    marks: Mapping[str, float] = field(default_factory=dict)
    """Reference lines by legend name ("" for none): at these values, or at these x for lines."""
    diagonal: bool = False
    labels: Sequence[str] = ()
    """The texts from `say` that stand in cells of `data`, so that they can be reworded too."""


@dataclass(frozen=True)
class Figure:
    """Panels under one caption, which gives n, the resampling unit and the interval."""

    name: str
    panels: Sequence[Panel]
    title: str
    caption: str
    place: Place = "results"
    cohorts: Sequence[str] = ()
    models: Sequence[str] = ()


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
    models: Sequence[str] = ()
    calm: bool = False
    """True for an alert that every reader must see, but that warns of nothing."""
    of_design: bool = False
    """True for a limit of the design. Other limits are unwelcome results, and told as such."""
    beside_finding: bool = False
    """True for a limit that the first page prints with its layer's finding."""
    first_page: bool = True
    """False to keep a limit off the first page."""
    values: Mapping[str, Any] | None = field(default=None, compare=False)
    """The raw values that `from_rule` was given."""
    p: float | None = field(default=None, compare=False)
    comparisons: int = field(default=1, compare=False)
    """Both are set by `resting_on`, and not sealed."""

    @classmethod
    def from_rule(
        cls, rule: str, /, *, cohorts: Sequence[str] = (), models: Sequence[str] = (), **values: Any
    ) -> Self:
        """The row that is registered as `rule`, worded with raw values as `say` does."""
        return cls(**rule_fields(rule, raw_values(values)), cohorts=cohorts, models=models)

    def resting_on(self, p: float, comparisons: int = 1, level: float = LEVEL) -> Self:
        """The row with the p-value of its claim. The claim is labelled exploratory if it is
        significant only when the other layers and earlier tries are ignored. `on_study` gives the
        `Layer.comparisons` of a claim about one layer. `level` is what p had to be below."""
        return replace(self, p=p * (LEVEL / level), comparisons=comparisons)


def rule_fields(
    rule: str, values: Mapping[str, Any], vocabulary: Vocabulary = PLAIN
) -> dict[str, Any]:
    """The fields of a `Guardrail` that follow from its rule and values."""
    entry = _guardrail_entry(rule)
    said = {part: worded(rule, entry.get(part), values, vocabulary) for part in GUARDRAIL_SENTENCES}
    kind = entry.get("kind", "detail")
    return said | rule_flags(rule) | {"rule": rule, "kind": kind, "values": values}


def rule_flags(rule: str) -> dict[str, bool]:
    """The flags that the rule's registered wording sets."""
    return {flag: on for flag, on in _guardrail_entry(rule).items() if flag in GUARDRAIL_FLAGS}


def _guardrail_entry(rule: str) -> dict[str, Any]:
    entry = wording_of(rule, "guardrails")
    return entry if isinstance(entry, dict) else {}


@dataclass(frozen=True)
class Method:
    """Sentences for the report's Methods, saying what was computed and with which counts."""

    text: str


Finding: TypeAlias = Table | Figure | Guardrail | Method
