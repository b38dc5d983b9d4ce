"""Says what a study's overall scores are taken over."""

from auditkit.contracts.formats import fill
from auditkit.protocol.schema import ProtocolKeys
from auditkit.record.study import Record


def score_scope(record: Record) -> str:
    """A phrase that completes "Values are ..."."""
    return fill(_wording(record.protocol), {}, record.vocabulary(None))


def _wording(keys: ProtocolKeys) -> str:
    if keys.learned and len(keys.target_types) == len(keys.outcome.targets or ()):
        return "for one endpoint"
    within = "{?targets:if means over the evaluable {@targets}|for one {@target}}"
    together = "over all {@sample}–{@target} pairs"
    if keys.pooled and not keys.outcome.within_targets:
        return together
    if not keys.pooled or all(split.by in ("group", "stratum") for split in keys.splits.values()):
        return within
    return f"{together} where the tested {{@targets}} were new to the model, and otherwise {within}"
