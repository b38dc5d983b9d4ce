"""How many tries at a cohort's result the ledger admits to."""

from collections.abc import Iterable

from auditkit.ledger.verifier import History

TRIES = "exposure_tries"
"""The field of a `develop` or `open` entry that gives its place among them, if not the first."""
COMPARISONS = "exposure_comparisons"
"""The field of a repeated `open` that gives how many comparisons the first was one of, if more."""
KEPT = "exposure_kept"
"""The field of a repeated `open` whose cohort was kept, while others that were tried were not."""


def were_chosen(history: History, cohorts: Iterable[str]) -> bool:
    """Whether these cohorts are what was left once others had been unlocked and set aside."""
    opened = filter(None, (history.current(f"open:{cohort}") for cohort in cohorts))
    return bool(history.dropped()) or any(entry.get(KEPT) for entry in opened)


def tries_at(history: History, cohort: str) -> int:
    entry = history.current("develop" if cohort == "development" else f"open:{cohort}")
    return int(entry.get(TRIES, 1)) if entry else 1
