"""Tells of cohorts that are locked here, although another study had unlocked their samples."""

from collections.abc import Iterator, Mapping
from typing import Any

from auditkit.contracts.findings import Guardrail
from auditkit.ledger.verifier import History
from auditkit.record.findings import SealedFinding

ELSEWHERE = "exposure_elsewhere"
"""The field of a seal that holds, by cohort, what the author's exposure log knew of that."""


def unlocked_elsewhere(history: History) -> dict[str, Mapping[str, Any]]:
    """By cohort that is still locked. Once it is opened, its values settle what had been seen."""
    found = {}
    for name in history.plan["cohorts"]:
        seal = history.current(f"seal:{name}") or history.current("seal:holdout") or {}
        known = seal.get(ELSEWHERE, {}).get(name)
        if known and history.state(name) in ("planned", "sealed"):
            found[name] = known
    return found


def elsewhere_findings(history: History) -> Iterator[SealedFinding]:
    for name, known in unlocked_elsewhere(history).items():
        yield SealedFinding(Guardrail.from_rule("unlocked-elsewhere", name=name, **known), "engine")
