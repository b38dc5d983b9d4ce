"""How many tries at a cohort's result the ledger admits to."""

from auditkit.ledger.verifier import History

TRIES = "exposure_tries"
"""The field of a `develop` or `open` entry that gives its place among them, if not the first."""
COMPARISONS = "exposure_comparisons"
"""The field of a repeated `open` that gives how many comparisons the first was one of, if more."""


def tries_at(history: History, cohort: str) -> int:
    entry = history.current("develop" if cohort == "development" else f"open:{cohort}")
    return int(entry.get(TRIES, 1)) if entry else 1
