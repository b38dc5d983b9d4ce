"""Goes on without the files of finished cohorts, and puts on record what that left unchecked."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.scale_shift import like_training
from auditkit.cohorts.sealed import AbsentCohort
from auditkit.cohorts.sketch import read_sketch, serves
from auditkit.contracts.findings import Guardrail
from auditkit.data.identity import LEAST_FEATURES
from auditkit.data.readers.inputs import InputFile
from auditkit.engine.context import Context
from auditkit.modelling.frozen import FrozenModels
from auditkit.protocol.resolve import Protocol
from auditkit.record.findings import write_json
from auditkit.record.study import Entry, Record

ABSENT = "absent.json"


def sealed_inputs(record: Record, cohort: str) -> list[InputFile]:
    own = (file for file in record.inputs if file["cohort"] == cohort)
    return [InputFile(file["name"], None, file["sha256"], file["size"]) for file in own]


def absent_cohort(record: Record, protocol: Protocol, name: str) -> AbsentCohort:
    """What the ledger holds in place of a finished cohort's files."""
    internal, typical = name in protocol.development, {}
    entry = record.stage("split" if internal else f"seal:{name}")
    assert entry is not None
    if internal and (refit := record.stage("refit")):
        frozen = FrozenModels.read(record, refit, protocol.learners)
        typical = like_training(frozen, str(record.selected))
    facts = record.json(record.plan_entry, "cohorts.json")[name]
    sketch = read_sketch(record, entry, name)
    outcomes = [f["sha256"] for f in record.inputs if f["cohort"] == name and f["outcomes"]]
    return AbsentCohort(sealed_inputs(record, name), outcomes, facts, sketch, typical)


def write_absent(folder: Path, assembly: Assembly) -> None:
    """Name the cohorts whose files an entry was made without, so that a replay can do likewise."""
    if assembly.absent:
        write_json(folder / ABSENT, list(assembly.absent))


def as_when_sealed(context: Context, record: Record, entry: Entry) -> Context:
    """`context`, without the files that were absent when `entry` was made."""
    if ABSENT not in record.ledger.files(entry):
        return context
    names = [name for name in record.json(entry, ABSENT) if name in context.assembly.members]
    absent = {name: absent_cohort(record, context.protocol, name) for name in names}
    return replace(context, assembly=context.assembly.without(absent))


def audit_guardrails(assembly: Assembly, name: str) -> Iterator[Guardrail]:
    """How far a cohort's profiles could be compared with those of the absent cohorts."""
    member, sketched, unchecked = assembly.members[name], [], []
    for other, absent in assembly.absent.items():
        sizes = {block: facts["features"] for block, facts in absent.facts["blocks"].items()}
        blocks = [block for block in member.blocks if sizes.get(block, 0) >= LEAST_FEATURES]
        if not all(serves(absent.sketch, member, block) for block in blocks):
            unchecked.append(other)
        elif blocks:
            sketched.append(other)
    if sketched:
        yield Guardrail.from_rule("profiles-compared-by-sketch", name=name, names=sketched)
    if unchecked:
        yield Guardrail.from_rule("profiles-not-compared", name=name, names=unchecked)
