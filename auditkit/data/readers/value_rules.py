"""What a cohort's keys say about the cells of its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Censored = Literal["refuse", "bound", "gap"]
"""What becomes of a cell such as ">8". It is read as a gap only so that such cells are counted."""


@dataclass(frozen=True)
class ValueRules:
    """Each mapping goes by a block's name, or by "outcomes"."""

    missing_codes: Mapping[str, Sequence[float]] = field(default_factory=dict)
    real_values: Mapping[str, Sequence[float]] = field(default_factory=dict)
    censored: Censored = "refuse"
    strict: bool = True
    """False for a cohort that version 0.1.0 sealed, which later checks must not stop."""
