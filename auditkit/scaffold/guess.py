"""What a look at a folder suggests."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ANY_MEASURE = "response"
"""The measure of outcomes whose files do not say what they are."""
TRAINING = r"\b(train(ing)?|discovery|dev(elopment)?)\d*\b"
RESERVED = r"\b(test(ing)?|val(id(ation)?)?|external|h[eo]ld ?out|replication|blind(ed)?)\d*\b"
"""Developing on a cohort named so would spend its blinding for good."""


def says(name: str, pattern: str) -> bool:
    """Whether the words of a name, as in "drugResponse_v2", hold the pattern."""
    return bool(re.search(pattern, re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name), re.I))


@dataclass(frozen=True)
class Guess:
    """A cohort."""

    name: str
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
