"""What a look at a folder suggests."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

ANY_MEASURE = "response"
"""The measure of outcomes whose files do not say what they are."""


@dataclass(frozen=True)
class Guess:
    """A cohort."""

    folder: Path
    keys: dict[str, Any]
    """Its source and the source's keys, but for `path`."""
    blocks: list[str]
    samples: int
    has_lineages: bool
    has_outcomes: bool
    said: list[str]
    """Sentences on what was taken for what. They hold names and counts, and never a value."""
    claims_folders: bool = False
    """True if its files lie in folders of their own, which are then no cohorts."""
