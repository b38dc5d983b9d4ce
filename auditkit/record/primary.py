"""The primary comparison of a study that states no hypothesis in advance."""

import json
from collections.abc import Iterator, Sequence

from auditkit.contracts.findings import Guardrail, Method
from auditkit.contracts.text import say
from auditkit.ledger.writer import Ledger
from auditkit.record.findings import SealedFinding
from auditkit.record.hypotheses import Hypothesis, HypothesisHistory
from auditkit.record.hypothesis_findings import HYPOTHESES, cohort_phrase


def primary_cohort(
    ledger: Ledger, history: HypothesisHistory, hypotheses: Sequence[Hypothesis]
) -> str | None:
    """The first validation cohort, or else the holdout, or else development.

    "First" is by the protocol that stood when a validation cohort was first unlocked, so no later
    reordering counts. None if a hypothesis had been stated in advance by then.
    """
    cohort, settled = _first_validation(ledger, history)
    if cohort is None:
        internal = (name for name in ("holdout", "development") if name in history.plan["cohorts"])
        if (cohort := next(internal, None)) is None:
            return None
        settled = history.last_unseen(cohort)
    stated = any(one.in_advance and one.sealed <= settled for one in hypotheses)
    return None if stated else cohort


def _first_validation(ledger: Ledger, history: HypothesisHistory) -> tuple[str | None, int]:
    """That cohort, and the last entry before any validation cohort's unlock."""
    last_in_force = {entry["seq"]: seq for seq, entry in enumerate(history.plans)}
    for start, end in last_in_force.items():
        protocol = json.loads(ledger.checked(history.plans[start], "protocol.json").read_bytes())
        names = [name for name, keys in protocol["cohorts"].items() if keys["role"] == "validation"]
        if names and (unseen := min(map(history.last_unseen, names))) <= end:
            return names[0], unseen
    return None, 0


def primary_findings(
    cohort: str, endpoint: str | None, *, dropped: bool
) -> Iterator[SealedFinding]:
    where = cohort_phrase(cohort)
    row = Guardrail.from_rule("primary-comparison", where=where, endpoint=endpoint, dropped=dropped)
    yield SealedFinding(row, HYPOTHESES)
    yield SealedFinding(Method(say("primary-method", where=where, endpoint=endpoint)), HYPOTHESES)
