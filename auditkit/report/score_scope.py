"""Says what a study's overall scores are taken over."""

from auditkit.contracts.formats import fill
from auditkit.protocol.schema import ProtocolKeys
from auditkit.record.study import Record

RESCORED = "pooled-score-corrected"


def score_scope(record: Record) -> str:
    """A phrase that completes "Values are ..."."""
    return fill(_wording(record.protocol, rescored(record)), {}, record.vocabulary(None))


def rescored(record: Record) -> set[str | None]:
    """The cohorts of a pooled study of version 0.1.0 that were scored within targets after all."""
    return {one.cohort for one in record.findings if getattr(one.finding, "rule", "") == RESCORED}


def _wording(keys: ProtocolKeys, corrected: set[str | None]) -> str:
    if keys.learned and len(keys.target_types) == len(keys.outcome.targets or ()):
        return "for one endpoint"
    within = "{?targets:if means over the evaluable {@targets}|for one {@target}}"
    together = "over all {@sample}–{@target} pairs"
    if keys.pooled and not keys.outcome.within_targets:
        earlier = f"{together} where version 0.1.0 scored them, and otherwise {within}"
        return earlier if corrected else together
    if not keys.pooled or all(split.by in ("group", "stratum") for split in keys.splits.values()):
        return within
    return f"{together} where the tested {{@targets}} were new to the model, and otherwise {within}"
