"""The lists of features that a plan fixes, so that a later cohort changes no model."""

from typing import Any

from auditkit.record.study import Record

FIXED_FEATURES = "features.json"


def fixed_features(record: Record, part: str) -> dict[str, Any]:
    """By block, the plan's "shared" features, or how its "derived" ones are made."""
    if FIXED_FEATURES not in record.ledger.files(record.plan_entry):
        return {}
    return record.json(record.plan_entry, FIXED_FEATURES).get(part, {})
