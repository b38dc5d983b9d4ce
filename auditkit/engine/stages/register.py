"""Registers a plan, or amends the one in force. Nothing changes without a recorded reason."""

from pathlib import Path
from typing import Any

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.names import IMPORTED
from auditkit.engine.locations import write_locations
from auditkit.engine.model_keys import with_model_keys
from auditkit.engine.plan import cohort_facts, environment, input_records, make_plan
from auditkit.errors import RefusedError, listing
from auditkit.ledger import verifier
from auditkit.ledger.writer import Ledger
from auditkit.protocol.essentials import comparable
from auditkit.protocol.resolve import Protocol
from auditkit.record.difference import protocol_diff
from auditkit.record.findings import SealedFinding, write_findings, write_json
from auditkit.record.status import amendments
from auditkit.record.study import Record


def register(ledger: Ledger, assembly: Assembly, reason: str | None) -> None:
    """Make the assembly's plan the one in force."""
    protocol, plan, inputs = assembly.protocol, make_plan(assembly), input_records(assembly)
    paths = [{"path": file.pop("path"), "sha256": file["sha256"]} for file in inputs]
    resolved = protocol.as_json() | {"stages": list(plan["stages"])}
    text = protocol.document.without_local_paths()
    record = Record(ledger) if ledger.entries else None
    if record and not reason and plan != record.plan:
        _refuse_edited_plugins(record, assembly)
    if not record or _amends(record, plan, protocol, inputs, reason):
        event, fields = ("amend", {"reason": reason}) if record else ("register", {})
        plan = with_model_keys(plan, assembly, ledger)
        if record:
            _refuse_raised_labels(record, plan)
        with ledger.append(event, plan=plan, **fields) as draft:
            (draft.folder / "protocol.toml").write_bytes(text.encode())
            write_json(draft.folder / "protocol.json", resolved)
            write_json(draft.folder / "inputs.json", inputs)
            write_json(draft.folder / "environment.json", environment(protocol))
            if record:
                before = record.protocol_text, record.inputs
                patch = protocol_diff(before, (text, inputs), ("before", "after"))
                (draft.folder / "diff.patch").write_bytes(patch.encode())
                (draft.folder / "reason.txt").write_bytes(f"{reason}\n".encode())
            write_facts(
                draft.folder, assembly, [*ledger.entries, {"event": event, "plan": plan, **fields}]
            )
    write_locations(ledger.folder, protocol.document, paths)


def write_facts(folder: Path, assembly: Assembly, events: list[dict[str, Any]]) -> None:
    """What a plan's entry says of the cohorts, and of the `events` up to itself."""
    facts = cohort_facts(assembly)
    write_json(folder / "cohorts.json", facts)
    selected = None if assembly.protocol.candidates else IMPORTED
    write_json(folder / "choice.json", {"targets": assembly.targets, "selected": selected})
    synthetic = [name for name in assembly.members if facts[name]["synthetic"]]
    write_plan_findings(folder, synthetic, events)


def _amends(
    record: Record,
    plan: dict[str, Any],
    protocol: Protocol,
    inputs: list[dict[str, Any]],
    reason: str | None,
) -> bool:
    """Whether an amendment is due. Raises if it is, and is not allowed."""
    sealed = {(old["cohort"], old["name"]): old for old in record.inputs}
    changed = [
        old
        for new in inputs
        if (old := sealed.get((new["cohort"], new["name"]))) and old["sha256"] != new["sha256"]
    ]
    seals = [entry for entry in record.entries if entry["event"] == "seal"]
    for file in changed:
        if any(file["sha256"] in seal["outcomes"] for seal in seals):
            raise RefusedError(
                f"{file['name']} has changed since predictions were sealed against it. Restore the "
                "sealed file. To use other outcomes, save them under a new name and amend the "
                "protocol with --reason."
            )
    catalog = protocol.catalog
    same_protocol = comparable(protocol.as_json(), catalog) == comparable(
        record.protocol_json, catalog
    )
    if plan == record.plan and same_protocol:
        return False
    if reason and reason.strip():
        return True
    if changed:
        raise RefusedError(
            f"{listing(file['name'] for file in changed)} has changed since it was sealed. Restore "
            "it, or record the change as an amendment with --reason TEXT."
        )
    if added := amendments([*record.entries, {"event": "amend", "plan": plan}])[-1]["added"]:
        raise RefusedError(
            f"The protocol adds {_cohorts(added)} to the study in {record.folder}. To record that, "
            "add --reason TEXT. No model is changed, and earlier results keep their labels."
        )
    what = "Its plugins or inputs differ" if same_protocol else "The protocol differs"
    raise RefusedError(
        f"{what} from what is sealed in {record.folder}. To amend the study, add --reason TEXT; "
        "a result that it changes is labelled retrospective if its cohort is already unlocked. "
        "Or choose another --out."
    )


def _refuse_edited_plugins(record: Record, assembly: Assembly) -> None:
    sealed = {(one["kind"], one["name"]): one for one in record.environment["plugins"]}
    for offer in (chosen.offer for chosen in assembly.protocol.chosen()):
        then = sealed.get((offer.kind, offer.name))
        if then and not offer.built_in and then["sha256"] != offer.sha256:
            raise RefusedError(
                f'The code of the {offer.kind} "{offer.name}" has changed since it was sealed. '
                "Restore it, or record the change with `auditkit run PROTOCOL --out "
                f"{record.folder} --reason TEXT`."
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


def write_plan_findings(folder: Path, synthetic: list[str], events: list[dict[str, Any]]) -> None:
    rows = [Guardrail.from_rule("synthetic-data", names=listing(synthetic))] if synthetic else []
    amended = amendments(events)
    if early := [one for one in amended if not one["opened"]]:
        rows.append(Guardrail.from_rule("amended-before-unlock", reasons=_reasons(early)))
    if late := [one for one in amended if one["opened"] and not one["added"]]:
        said, names = _reasons(late), listing(late[-1]["opened"])
        rows.append(Guardrail.from_rule("amended-after-unlock", reasons=said, names=names))
    if grown := [one for one in amended if one["opened"] and one["added"]]:
        added = _cohorts(list(dict.fromkeys(name for one in grown for name in one["added"])))
        values = {"added": added, "reasons": _reasons(grown), "names": listing(grown[0]["opened"])}
        # Beside a wider amendment, "unchanged" must be said of this one alone.
        rule = "cohort-added-too" if late else "cohort-added"
        rows.append(Guardrail.from_rule(rule, **values))
    write_findings(folder, [SealedFinding(row, "engine") for row in rows])


def _cohorts(names: list[str]) -> str:
    return f"the cohort{'s' * (len(names) > 1)} {listing(names)}"


def _reasons(amended: list[dict[str, Any]]) -> str:
    return "; ".join(f"“{entry['reason']}”" for entry in amended)
