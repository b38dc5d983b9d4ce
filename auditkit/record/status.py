"""What is sealed, what is open and what comes next. It reads the ledger alone, so it is instant."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from auditkit.errors import InputError, RefusedError, listing
from auditkit.ledger import verifier
from auditkit.ledger.writer import Ledger
from auditkit.protocol.document import IN_MEMORY


@dataclass(frozen=True)
class CohortStatus:
    cohort: str
    role: str
    state: str
    """One of "planned", "sealed", "open" and "evaluated"."""
    label: str
    """The label that it has earned or, while it is locked, can still earn."""
    reason: str
    lower_models: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The label and reason of each sealed model that earns less than the selected one."""


@dataclass(frozen=True)
class Status:
    title: str
    head: str
    entries: int
    cohorts: list[CohortStatus]
    finished: bool
    next_step: str
    """A command to run or, for a study made from frames, a call in Python."""


def open_ledger(folder: str | Path) -> Ledger:
    ledger = Ledger(folder)
    if not ledger.entries:
        raise InputError(
            f"{folder} is not a study: it has no {verifier.LEDGER} with an entry. "
            "Name the folder that you gave to `auditkit run --out`."
        )
    return ledger


def refuse_damage(folder: Path, apart_from: tuple[str, ...] = ()) -> None:
    """Nothing is added to a study that does not verify, whatever the state of `apart_from`."""
    failures = verifier.verify(folder).failures
    if failures := [failure for failure in failures if not failure.startswith(apart_from)]:
        raise RefusedError(f"{folder} is damaged: {listing(failures, 3)}. Restore it from a copy.")


def current_report(entries: Sequence[verifier.Entry]) -> verifier.Entry | None:
    """The last report, unless a later entry changes a result."""
    since = takewhile(lambda entry: not verifier.changes_result(entry), reversed(entries))
    return next((entry for entry in since if entry["event"] == "report"), None)


def status_of(folder: str | Path) -> Status:
    ledger = open_ledger(folder)
    history = verifier.History(ledger.entries)
    protocol = json.loads(ledger.checked(history.plans[-1], "protocol.json").read_bytes())
    planned = history.plan["cohorts"]
    cohorts = [
        _cohort_status(history, name)
        for name in ("development", "holdout", *protocol["cohorts"])
        if name in planned
    ]
    pending = [stage for stage in protocol["stages"] if not history.current(stage)]
    study = shlex.quote(str(folder))
    in_memory = IN_MEMORY in json.dumps(protocol["cohorts"])
    if not pending:
        next_step = f"auditkit {'verify' if current_report(ledger.entries) else 'report'} {study}"
    elif pending[0].startswith("open:"):
        cohort = pending[0].removeprefix("open:")
        held = protocol["cohorts"].get(cohort, {}).get("commitment")
        if any(
            entry["event"] == "receipt" and entry["cohort"] == cohort for entry in ledger.entries
        ):
            held = None  # the earlier release serves again
        if in_memory:
            next_step = unlock_call(folder, cohort, held_by_custodian=bool(held))
        else:
            next_step = f"auditkit unlock {study} {shlex.quote(cohort)}"
            next_step += " --release FOLDER" if held else ""
    elif in_memory:
        next_step = f"auditkit.run(protocol, {str(folder)!r})"
    else:
        next_step = f"auditkit run PROTOCOL --out {study}"
    entries = len(history.plans)
    return Status(protocol["title"], ledger.head, entries, cohorts, not pending, next_step)


def unlock_call(folder: str | Path, cohort: str, *, held_by_custodian: bool = False) -> str:
    """The Python call that unlocks a study made from frames. `protocol` is its dictionary."""
    release = ", release=FOLDER" if held_by_custodian else ""
    return f"auditkit.Study({str(folder)!r}).unlock({cohort!r}, protocol=protocol{release})"


def _cohort_status(history: verifier.History, cohort: str) -> CohortStatus:
    label, reason = history.judge(cohort)
    lower = {
        model: history.judge(cohort, model=model)
        for model, own in history.model_labels(cohort).items()
        if verifier.weakest([own, label]) != label
    }
    role = history.plan["cohorts"][cohort]["role"]
    return CohortStatus(cohort, role, history.state(cohort), label, reason, lower)


def amendments(entries: Sequence[verifier.Entry]) -> list[verifier.Entry]:
    """Each amendment, with the cohorts whose outcomes were `opened` to the author by then.

    `added` names its new cohorts if it changed nothing else, and is otherwise empty.
    """
    opened: dict[str, None] = {}
    plan: dict[str, Any] = {}
    found = []
    for entry in entries:
        if entry["event"] in ("unlock", "receipt"):
            opened[entry["cohort"]] = None
        elif entry["event"] == "amend":
            added = _only_added(plan, entry["plan"]) if plan else []
            added = [] if opened.keys() & added else added  # dropped once, and now back
            found.append(entry | {"opened": list(opened), "added": added})
        if entry["event"] in ("register", "amend"):
            plan = entry.get("plan", {})
    return found


def _only_added(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """A stage's key covers all that could change its result, so equal keys mean no change."""
    kept = {stage: key for stage, key in old["stages"].items() if stage != "synthesise"}
    unchanged = (
        "develop" in kept  # of models that were made elsewhere, the plan knows nothing
        and kept.items() <= new["stages"].items()
        and old["cohorts"].items() <= new["cohorts"].items()
        and all(old[part] == new[part] for part in ("panel", "analyses"))
    )
    return [name for name in new["cohorts"] if unchanged and name not in old["cohorts"]]
