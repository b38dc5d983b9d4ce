"""Finds the cohorts that another study has unlocked, from ids and digests and without any value.

Otherwise a cohort that failed could be listed again, left locked, and pass for a pending one.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import included
from auditkit.engine.exposure import ExposureLog, Look, Reading
from auditkit.engine.exposure.private import named_alike
from auditkit.engine.looks.earlier_looks import heads_at_readings
from auditkit.ledger.writer import Draft
from auditkit.record.elsewhere import ELSEWHERE
from auditkit.record.study import Record


def name_unlocks_elsewhere(
    log: ExposureLog, assembly: Assembly, record: Record, draft: Draft
) -> None:
    """Gives a seal its `ELSEWHERE`. The holdout's also speaks for the cohorts that wait on it."""
    own, heads = record.checkpoint.ledger_id, heads_at_readings(record)
    looks = [look for look in log.looks() if look.locked and not look.is_of(own, heads)]
    sealed = draft.fields["cohort"]
    names = [sealed, *(assembly.protocol.external if sealed == "holdout" else ())]
    found = {}
    for name in names if looks else ():
        if name in assembly.absent or f"open:{name}" not in record.plan["stages"]:
            continue
        if unlocks := list(_unlocks_of(log, _unread(assembly, record, name), looks)):
            found[name] = max(unlocks, key=lambda one: (one["same_file"], one["same_targets"]))
    if found:
        draft.fields[ELSEWHERE] = found


def _unread(assembly: Assembly, record: Record, name: str) -> Reading:
    """What an unlock would read, without its values."""
    held_out = name == "holdout"
    rows = assembly.rows(name) if held_out else included(assembly.external_samples(name, ()))
    members = (assembly.members[origin] for origin in rows["origin"].unique())
    files = [digest for member in members for digest in member.outcome_digests]
    targets = [target for layer in record.layer_targets(name) for target in layer]
    return Reading(rows["sample"].to_list(), targets, np.empty((0, 0)), files)


def _unlocks_of(
    log: ExposureLog, cohort: Reading, looks: Sequence[Look]
) -> Iterator[dict[str, Any]]:
    """The looks that read most of these samples, or mostly these, for their file or targets."""
    hashed = log.hashed(cohort)
    for look in looks:
        same_file = not set(look.files).isdisjoint(cohort.files)
        if not (same_file or hashed.has_telling_ids) or not (note := log.note_of(look)):
            continue
        shared = int(np.isin(hashed.samples, note.samples).sum())
        if 2 * shared < min(len(cohort.samples), len(note.samples)):
            continue
        same_targets = bool(len(named_alike(hashed.targets, note.names)[0]))
        if same_file or same_targets:
            yield {
                "study": look.ledger_id[:12],
                "day": look.day,
                "count": shared,
                "total": len(cohort.samples),
                "same_file": same_file,
                "same_targets": same_targets,
            }
