"""A cohort as `new study` guesses it from a folder, and the names that hint at its role."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ANY_MEASURE = "response"
"""The measure of outcomes whose files do not say what they are."""
TRAINING = r"\b(train(ing)?|discovery|dev(elopment)?)\d*\b"
RESERVED = r"\b(test(ing)?|val(id(ation)?)?|external|h[eo]ld ?out|replication|blind(ed)?)\d*\b"
"""Names of cohorts kept for testing. Developing on one would spend its blinding for good."""


def says(name: str, pattern: str) -> bool:
    """Whether the words of a name, as in "drugResponse_v2", hold the pattern."""
    return bool(re.search(pattern, re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name), re.I))


@dataclass(frozen=True)
class Guess:
    """A cohort that was found in a folder, with the protocol keys that would read it."""

    name: str
    folder: Path
    keys: dict[str, Any]
    """The cohort's `source` and that source's keys, apart from `path`."""
    blocks: list[str]
    samples: int
    has_lineages: bool
    has_outcomes: bool
    said: list[str]
    """Sentences that explain the guess to the author. They never show a measured value."""
    claims_folders: bool = False
    """True if its files lie in folders of their own, which are then no cohorts."""
    endpoints: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The keys of each endpoint that its outcomes seem to hold."""
