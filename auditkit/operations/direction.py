"""Which way a study's outcomes run, and in what unit, for those who read its predictions."""

from collections.abc import Mapping
from typing import Any

from auditkit.contracts.base import Floats
from auditkit.protocol.schema import ProtocolKeys
from auditkit.record.direction import higher_is_sensitive, is_flipped, leading_flips

Cohorts = Mapping[str, Mapping[str, Any]]
_OTHER = {"lower": "higher", "higher": "lower"}


def direction_note(name: str, keys: ProtocolKeys, cohorts: Cohorts) -> str:
    """Says which of a cohort's values, as its file gives them, count as sensitive."""
    stored = _sensitive_side(keys, cohorts)
    side = _OTHER[stored] if is_flipped(cohorts[name]) else stored
    # A development cohort's AAC is read as higher in sensitive samples, whether flipped or not.
    by_measure = side == "higher" and higher_is_sensitive(keys.outcome.measure, [])
    leads = name in (keys.cohorts_of("development") or cohorts)
    remedy = "`outcome.measure`" if by_measure and leads else "the cohort's `flip_outcomes`"
    return (
        f"{name}: a {side} {keys.outcome.measure} in its file is taken to mean more sensitive, or "
        f"more dependent. If {_OTHER[side]} does, change {remedy}."
    )


def expectation_note(endpoint: str, keys: ProtocolKeys, cohorts: Cohorts) -> str:
    """Says what a scored endpoint's `expect` claims, in terms that no change of sign alters."""
    own = keys.endpoints[endpoint]
    assert own.expect
    degree = "more" if own.expect == _sensitive_side(keys, cohorts) else "less"
    changed = ", whose sign is changed from the file's," if any(_flips(keys, cohorts)) else ""
    return (
        f"The prediction of {own.score}{changed} is expected to be {own.expect} where the event "
        f"occurs: such samples are expected to be {degree} sensitive, or {degree} dependent. For "
        f'the opposite, write `expect = "{_OTHER[own.expect]}"`.'
    )


def in_own_sign(
    predicted: Floats, keys: ProtocolKeys, cohorts: Cohorts
) -> tuple[Floats, list[str]]:
    """Predictions in the sign of the development cohorts' files, and what to tell of their unit."""
    flips = _flips(keys, cohorts)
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


def _flips(keys: ProtocolKeys, cohorts: Cohorts) -> list[bool]:
    return leading_flips(keys.cohorts_of("development"), cohorts)


def _sensitive_side(keys: ProtocolKeys, cohorts: Cohorts) -> str:
    """Of the values as they are stored and predicted."""
    return "higher" if higher_is_sensitive(keys.outcome.measure, _flips(keys, cohorts)) else "lower"
