"""Chooses the checklists that suit a study."""

from auditkit.record.study import Record
from auditkit.report.checklists.registry import Registry, StudyKind


def suited(record: Record, registry: Registry) -> list[str]:
    """A checklist that names no kind of study suits them all."""
    kinds = _kinds(record)
    return [
        name
        for name, checklist in registry.checklists.items()
        if not checklist.suits or kinds.intersection(checklist.suits)
    ]


def _kinds(record: Record) -> set[StudyKind]:
    protocol = record.protocol
    kinds: set[StudyKind] = set()
    if protocol.endpoints:
        kinds.add("clinical")
    if any(target not in protocol.endpoints for target in record.targets) or not kinds:
        kinds.add("laboratory")
    if protocol.pooled and len(protocol.candidates) > 1:
        kinds.add("benchmark")
    return kinds
