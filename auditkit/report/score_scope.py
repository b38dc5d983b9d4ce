"""Says what a study's overall scores are taken over."""

from auditkit.contracts.formats import fill
from auditkit.protocol.schema import ProtocolKeys
from auditkit.record.study import Record

_TOGETHER = "over all {@sample}–{@target} pairs"


def score_scope(record: Record) -> str:
    """A phrase that completes "Values are ..."."""
    wording = (
        _TOGETHER if _tests_new_targets(record) else _wording(record.protocol, rescored(record))
    )
    return fill(wording, {}, record.vocabulary(None))


def _tests_new_targets(record: Record) -> bool:
    """True for a pooled study in which no test has a target that its model was trained on."""
    keys = record.protocol
    developed = keys.cohorts_of("development")
    if not keys.pooled or len(developed) < len(keys.cohorts) or "holdout" in record.plan["cohorts"]:
        return False
    return all(map(record.tests_new_targets, keys.splits))


def rescored(record: Record) -> set[str]:
    """The cohorts of a pooled study of version 0.1.0 that were scored within targets after all."""
    if record.protocol.outcome.within_targets:
        return set()
    return record.rescored | {cohort for cohort, _ in record.flattered}


def _wording(keys: ProtocolKeys, corrected: set[str]) -> str:
    if keys.learned and len(keys.target_types) == len(keys.outcome.targets or ()):
        return "for one endpoint"
    within = "{?targets:if means over the evaluable {@targets}|for one {@target}}"
    if keys.pooled and not (keys.outcome.within_targets or corrected):
        return _TOGETHER
    if not keys.pooled or all(split.by in ("group", "stratum") for split in keys.splits.values()):
        return within
    return (
        f"{_TOGETHER} where the tested {{@targets}} were new to the model, and otherwise {within}"
    )
