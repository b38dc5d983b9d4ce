"""Which way a study's outcomes run, and in what unit, for those who read its predictions."""

from collections.abc import Mapping
from typing import Any

from auditkit.contracts.base import Floats
from auditkit.data.assemble import SIGN_CHANGED
from auditkit.protocol.schema import ProtocolKeys


def is_flipped(facts: Mapping[str, Any]) -> bool:
    """Whether a cohort's outcomes had their sign changed as they were read."""
    return SIGN_CHANGED in facts.get("outcomes_note", "")


def direction_note(name: str, measure: str, facts: Mapping[str, Any]) -> str:
    """Says which of a cohort's values, as its file gives them, count as sensitive."""
    side, other = ("higher", "lower") if is_flipped(facts) else ("lower", "higher")
    return (
        f"{name}: a {side} {measure} in its file is taken to mean more sensitive, or more "
        f"dependent. If {other} does, change the cohort's `flip_outcomes`."
    )


def in_own_sign(
    predicted: Floats, keys: ProtocolKeys, cohorts: Mapping[str, Mapping[str, Any]]
) -> tuple[Floats, list[str]]:
    """Predictions in the sign of the development cohorts' files, and what to tell of their unit."""
    flips = [is_flipped(cohorts[name]) for name in keys.cohorts_of("development")]
    scales, notes = keys.outcome.scales, []
    if all(flips):
        predicted = 1 - predicted if scales == "rank" else -predicted
    if any(flips):
        side = "higher" if all(flips) else "lower"
        notes.append(f"A {side} prediction means more sensitive, or more dependent.")
    if scales in ("zscore", "rank"):
        unit = "z-scores" if scales == "zscore" else "ranks from 0 to 1"
        notes.append(f"The predictions are {unit} within a cohort, not in the assay's unit.")
    return predicted, notes
