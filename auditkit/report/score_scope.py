"""Says what a study's overall scores are taken over."""

from auditkit.protocol.schema import ProtocolKeys


def score_scope(keys: ProtocolKeys) -> str:
    """A phrase that completes "Values are ..."."""
    if keys.learned and len(keys.target_types) == len(keys.outcome.targets or ()):
        return "for one endpoint"
    within, together = "means over the evaluable targets", "over all sample–target rows"
    if keys.pooled and not keys.outcome.within_targets:
        return together
    if not keys.pooled or all(split.by in ("group", "stratum") for split in keys.splits.values()):
        return within
    return f"{together} where no tested target was trained on, and otherwise {within}"
