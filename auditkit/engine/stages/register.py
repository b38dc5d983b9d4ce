"""The event `register`: a study's first plan, with its protocol, inputs and environment."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.findings import Guardrail
from auditkit.engine.planning.model_keys import with_model_keys
from auditkit.engine.planning.plan import cohort_facts, environment, input_records, make_plan
from auditkit.ledger.writer import Ledger
from auditkit.record.findings import SealedFinding, write_findings, write_json
from auditkit.record.fixed_features import FIXED_FEATURES
from auditkit.record.status import amendments


def register(ledger: Ledger, assembly: Assembly) -> None:
    plan = with_model_keys(make_plan(assembly), assembly, ledger)
    with ledger.append("register", plan=plan) as draft:
        write_plan_files(draft.folder, assembly, [{"event": "register", "plan": plan}])


def write_plan_files(folder: Path, assembly: Assembly, events: list[dict[str, Any]]) -> None:
    """The files of a register or amend entry, which is the last of `events`."""
    protocol, stages = assembly.protocol, list(events[-1]["plan"]["stages"])
    (folder / "protocol.toml").write_bytes(protocol.document.without_local_paths().encode())
    write_json(folder / "protocol.json", protocol.as_json() | {"stages": stages})
    write_json(folder / "inputs.json", sealed_input_records(assembly))
    write_json(folder / "environment.json", environment(protocol))
    write_facts(folder, assembly, events)


def sealed_input_records(assembly: Assembly) -> list[dict[str, Any]]:
    """The contents of inputs.json, which holds no path of this machine."""
    records = input_records(assembly)
    return [{key: value for key, value in file.items() if key != "path"} for file in records]


def write_facts(folder: Path, assembly: Assembly, events: list[dict[str, Any]]) -> None:
    """What a plan's entry says of the cohorts, and of the `events` up to itself."""
    facts = cohort_facts(assembly)
    write_json(folder / "cohorts.json", facts)
    derived = {name: asdict(one) for name, one in assembly.derived.items()}
    if assembly.shared or derived:
        write_json(folder / FIXED_FEATURES, {"shared": assembly.shared, "derived": derived})
    selected = assembly.keys.leading_import
    write_json(folder / "choice.json", {"targets": assembly.targets, "selected": selected})
    names = [*assembly.protocol.development, *assembly.protocol.external]
    synthetic = [name for name in names if facts[name]["synthetic"]]
    write_plan_findings(folder, synthetic, events)


def write_plan_findings(folder: Path, synthetic: list[str], events: list[dict[str, Any]]) -> None:
    """The guardrails about synthetic data and about the amendments among `events`."""
    rows = [Guardrail.from_rule("synthetic-data", names=synthetic)] if synthetic else []
    amended = amendments(events)
    if early := [one for one in amended if not one["opened"]]:
        rows.append(Guardrail.from_rule("amended-before-unlock", reasons=_reasons(early)))
    if late := [one for one in amended if one["opened"] and not one["added"]]:
        said, names = _reasons(late), late[-1]["opened"]
        rows.append(Guardrail.from_rule("amended-after-unlock", reasons=said, names=names))
    if grown := [one for one in amended if one["opened"] and one["added"]]:
        added = list(dict.fromkeys(name for one in grown for name in one["added"]))
        values = {
            "added": added,
            "several": len(added) > 1,
            "reasons": _reasons(grown),
            "names": grown[0]["opened"],
        }
        # Beside a wider amendment, "unchanged" must be said of this one alone.
        rule = "cohort-added-too" if late else "cohort-added"
        rows.append(Guardrail.from_rule(rule, **values))
    write_findings(folder, [SealedFinding(row, "engine") for row in rows])


def _reasons(amended: list[dict[str, Any]]) -> list[str]:
    return [entry["reason"] for entry in amended]
