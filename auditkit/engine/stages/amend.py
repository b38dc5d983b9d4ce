"""The event `amend`: a new plan for a registered study. Nothing changes without a reason."""

from pathlib import Path
from typing import Any

from auditkit.cohorts.assembly import Assembly
from auditkit.engine.locations import refuse_other_line_endings
from auditkit.engine.planning.model_keys import with_model_keys
from auditkit.engine.planning.plan import input_records, make_plan
from auditkit.engine.stages.register import sealed_input_records, write_plan_files
from auditkit.errors import COST_OF_A_CHANGE, RefusedError, listing
from auditkit.ledger import verifier
from auditkit.protocol.essentials import comparable
from auditkit.record.difference import protocol_diff
from auditkit.record.status import amendments
from auditkit.record.study import Record


def amend(record: Record, assembly: Assembly, reason: str | None) -> None:
    """Make the assembly's plan the one in force, if it is not already."""
    protocol, plan = assembly.protocol, make_plan(assembly, record)
    inputs, catalog = sealed_input_records(assembly), protocol.catalog
    changed = _changed_files(record, inputs)
    if changed and not reason:
        paths = {(file["cohort"], file["name"]): file["path"] for file in input_records(assembly)}
        for file in changed:
            if path := paths[file["cohort"], file["name"]]:
                refuse_other_line_endings(Path(path), file["sha256"])
    _refuse_changed_outcomes(record, changed)
    old, new = (comparable(one, catalog) for one in (record.protocol_json, protocol.as_json()))
    if plan == record.plan and old == new:
        return
    if changed and plan["cohorts"].keys() - record.plan["cohorts"].keys():
        raise RefusedError(
            f"{listing(file['name'] for file in changed)} has changed since it was sealed. Restore "
            "it to add a cohort. If the change is meant, first record it as a separate amendment."
        )
    if not reason or not reason.strip():
        _refuse_edited_plugins(record, assembly)
        raise RefusedError(_why_a_reason_is_needed(record, plan, changed, same_protocol=old == new))
    plan = with_model_keys(plan, assembly, record.ledger)
    _refuse_raised_labels(record, plan)
    with record.ledger.append("amend", plan=plan, reason=reason) as draft:
        events = [*record.entries, {"event": "amend", "plan": plan, "reason": reason}]
        write_plan_files(draft.folder, assembly, events)
        before = record.protocol_text, record.inputs
        after = protocol.document.without_local_paths(), inputs
        patch = protocol_diff(before, after, ("before", "after"))
        (draft.folder / "diff.patch").write_bytes(patch.encode())
        (draft.folder / "reason.txt").write_bytes(f"{reason}\n".encode())


def _changed_files(record: Record, inputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The sealed inputs whose name now holds other contents."""
    now = {(file["cohort"], file["name"]): file["sha256"] for file in inputs}
    return [
        file
        for file in record.inputs
        if now.get((file["cohort"], file["name"])) not in (None, file["sha256"])
    ]


def _refuse_changed_outcomes(record: Record, changed: list[dict[str, Any]]) -> None:
    seals = [entry for entry in record.entries if entry["event"] == "seal"]
    for file in changed:
        if any(file["sha256"] in seal["outcomes"] for seal in seals):
            raise RefusedError(
                f"{file['name']} has changed since predictions were sealed against it. Restore the "
                "sealed file. To use other outcomes, save them under a new name and amend the "
                "protocol with --reason."
            )


def _why_a_reason_is_needed(
    record: Record, plan: dict[str, Any], changed: list[dict[str, Any]], *, same_protocol: bool
) -> str:
    if changed:
        return (
            f"{listing(file['name'] for file in changed)} has changed since it was sealed. Restore "
            f"it, or record the change as an amendment with --reason TEXT.{_cost(record)}"
        )
    if added := amendments([*record.entries, {"event": "amend", "plan": plan}])[-1]["added"]:
        cohorts = "cohorts" if len(added) > 1 else "cohort"
        return (
            f"The protocol adds the {cohorts} {listing(added)} to the study in {record.folder}. To "
            "record that, add --reason TEXT. No model is changed, and earlier results keep their "
            "labels."
        )
    what = "Its plugins or inputs differ" if same_protocol else "The protocol differs"
    return (
        f"{what} from what is sealed in {record.folder}. To amend the study, add --reason TEXT, "
        f"or choose another --out.{_cost(record)}"
    )


def _cost(record: Record) -> str:
    """What changing the study now can do to its labels."""
    cost = f" {COST_OF_A_CHANGE}" if record.stage("develop") else ""
    if record.history.first_opens:
        cost += (
            " In a cohort that is already unlocked, a result that changes is retrospective, and "
            "in another folder it is exploratory."
        )
    return cost


def _refuse_edited_plugins(record: Record, assembly: Assembly) -> None:
    sealed = {(one["kind"], one["name"]): one for one in record.environment["plugins"]}
    for offer in (chosen.offer for chosen in assembly.protocol.chosen()):
        then = sealed.get((offer.kind, offer.name))
        if then and not offer.built_in and then["sha256"] != offer.sha256:
            raise RefusedError(
                f'The code of the {offer.kind} "{offer.name}" has changed since it was sealed. '
                "Restore it, or record the change with `auditkit run PROTOCOL --out "
                f"{record.folder} --reason TEXT`.{_cost(record)}"
            )


def _refuse_raised_labels(record: Record, plan: dict[str, Any]) -> None:
    """Undoing an amendment brings earlier results back, with the labels that they had then."""
    history = verifier.History([*record.entries, {"event": "amend", "plan": plan}])
    for cohort in plan["cohorts"]:
        revived = history.current(f"evaluate:{cohort}") or {}
        for analysis, claimed in revived.get("labels", {}).items():
            label, why = history.judge(cohort, analysis)
            if verifier.weakest([claimed, label]) != claimed:
                raise RefusedError(
                    f'This amendment would label {cohort} "{claimed}" again, but it is {label} '
                    f"for good: {why}. Keep `exposed = true`, or whatever lowered the label."
                )
