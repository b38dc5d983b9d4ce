"""Whether a cross-validation was shaped by earlier ones on the same outcomes.

Keeping the best targets, leaving samples out, or trying one seed, model or metric after another
all raise the score that is finally reported, and no fold can show it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.side_files import file_sha256
from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Guardrail
from auditkit.engine.context import Context
from auditkit.engine.earlier_looks import cohorts_left_out, superseded_readings
from auditkit.engine.exposure import ExposureLog, Look, Reading, Shared
from auditkit.engine.reading import reading_of
from auditkit.engine.stage_keys import digest
from auditkit.ledger.writer import Draft
from auditkit.protocol.choosing import Chosen
from auditkit.protocol.defaults import without_defaults
from auditkit.protocol.feature_keys import OWN_GENE, FeatureFile
from auditkit.record.study import OUTCOMES, Record

_REVISIONS_ALLOWED = 1
"""One revision is reported. With more, the design counts as the best of several."""
_NAMED = "named "
"""Marks the parts of a design that name features, which an earlier fit could have suggested."""
_SAMPLES = "samples "
"""Marks the part of a design that counts the samples, and digests their groups."""
_SHARE_SEEN = 0.2
"""A study of mostly new targets is another study, and only reports the earlier one."""


@dataclass(frozen=True)
class _Attempt:
    """An earlier cross-validation."""

    design: frozenset[str]
    shared: Shared


def note_development(
    context: Context, record: Record, draft: Draft, rows: pl.DataFrame, values: Floats
) -> list[Guardrail]:
    """Notes a finished cross-validation in the log and in its entry. Returns its alerts."""
    if not (log := context.exposure):
        return _alerts(draft.fields)
    assembly, design = context.assembly, _design(context.assembly)
    reading = reading_of(assembly, rows, assembly.targets, values)
    reading = replace(reading, held_back=assembly.rows("holdout")["sample"].to_list())
    draft.fields.update(_admissions(log, record, reading, assembly.targets, design))
    if not any(stage.startswith("open:") for stage in record.plan["stages"]):
        # No unlock will come to tell of them.
        for row in cohorts_left_out(log, assembly, record):
            draft.fields["exposure_cohorts"] = row.values
    log.note(reading, Look(record.checkpoint.ledger_id, locked=False, design=design))
    return _alerts(draft.fields)


def _design(assembly: Assembly) -> list[str]:
    """A digest of the folds, the metric and the hypotheses, and one of each split and candidate."""
    protocol, keys = assembly.protocol, assembly.keys
    members = [assembly.members[name] for name in protocol.development]
    splits = [(keys.splits[name].by, one.identity()) for name, one in protocol.schemes.items()]
    shared = (
        keys.seed,
        [member.keys.holdout for member in members],
        splits[0],
        keys.outcome.model_dump(include={"task", "scales", "primary_metric", "min_outcomes"}),
        protocol.panel_rule and protocol.panel_rule.identity(),
        # Those on a locked cohort cannot shape cross-validation, and its own unlock notes them.
        *(without_defaults(one) for one in keys.hypotheses.values() if one.cohort == "development"),
    )

    def features(blocks: Sequence[str]) -> list[Any]:
        return [sorted(m.blocks[b].features) for m in members for b in blocks if b in m.blocks]

    models = protocol.candidates.values()
    parts = [
        shared,
        *splits[1:],
        *((m.as_json(Chosen.identity), features(m.blocks)) for m in models),
    ]
    named = sorted({_NAMED + digest(one)[:16] for one in _named_features(assembly)})
    groups = assembly.internal.select("sample", "group").sort("sample", "group")
    samples = f"{_SAMPLES}{len(groups)} {digest(groups)[:16]}"
    return [*(digest(part)[:16] for part in parts), *named, samples]


def _named_features(assembly: Assembly) -> Iterator[Any]:
    """Each list of features, gene sets or weights that the author handed to a candidate."""
    keys = assembly.keys

    def content(file: str) -> str | None:
        return file_sha256(assembly.files.note(file))

    for model in assembly.protocol.candidates.values():
        derived = [keys.derived[block] for block in model.blocks if block in keys.derived]
        for entries in (model.features, model.keep, *(one.features for one in derived)):
            if entries and not isinstance(entries, str) and list(entries) != [OWN_GENE]:
                yield sorted(
                    {str(content(e.file)) if isinstance(e, FeatureFile) else e for e in entries}
                )
        yield from (content(one.gene_sets) for one in derived if one.gene_sets)
        yield from (
            content(keys.signatures[b].weights) for b in model.blocks if b in keys.signatures
        )


def _admissions(
    log: ExposureLog, record: Record, reading: Reading, targets: Sequence[str], design: list[str]
) -> dict[str, Any]:
    """The fields of a `develop` entry that say what had been seen before it."""
    finished = [look for look in log.looks() if look.design is not None]
    attempts = [_attempt(look, shared) for look, shared in log.looks_at(reading, finished)]
    attempts += _attempts_in_ledger(record, reading, targets)
    now = frozenset(design)

    def differs(one: _Attempt) -> bool:
        return one.design != now or not one.shared.same_targets or one.shared.samples_left_out > 0

    # A repeat of an earlier attempt is as good as that attempt was, whatever came after it.
    before = list(takewhile(differs, attempts))
    reason = _why_exploratory(before, now, len(reading.targets))
    disclosed = {
        "exposure_fewer_samples": any(
            one.shared.targets and _had_fewer_samples(one.design, now) for one in before
        ),
        "exposure_other_outcomes": any(
            not one.shared.targets and not one.shared.targets_left_out for one in before
        ),
    }
    same_file = [one for one in finished if not set(one.files).isdisjoint(reading.files)]
    if now_seen := [one for one in same_file if one.design == design]:
        same_file = same_file[: same_file.index(now_seen[0])]
    present = [*reading.samples, *reading.held_back]
    disclosed["exposure_other_samples"] = any(log.of_other_samples(same_file, present))
    return {field: True for field, holds in disclosed.items() if holds} | {
        "targets": digest(sorted(targets), sorted(reading.samples), sorted(design)),
        "design": design,
        "exposure": "seen" if reason else "none",
        "exposure_reason": reason,
        "exposure_designs": _other_designs(attempts, now),
        "exposure_other_targets": any(one.shared.targets_left_out for one in attempts),
    }


def _alerts(fields: dict[str, Any]) -> list[Guardrail]:
    """The alerts that the fields of a `develop` entry call for."""
    rows = []
    if tried := fields.get("exposure_cohorts"):
        rows.append(Guardrail.from_rule("cohorts-tried-before", **tried))
    if fields.get("exposure") == "seen":
        return [
            *rows,
            Guardrail.from_rule("chosen-after-looking", reason=fields["exposure_reason"]),
        ]
    if count := fields.get("exposure_designs"):
        rows.append(Guardrail.from_rule("cross-validated-before", count=count))
    if fields.get("exposure_other_targets"):
        rows.append(Guardrail.from_rule("other-targets-tried"))
    elif fields.get("exposure_other_outcomes"):
        rows.append(Guardrail.from_rule("other-outcomes-cross-validated"))
    if fields.get("exposure_fewer_samples"):
        rows.append(Guardrail.from_rule("samples-added"))
    if fields.get("exposure_other_samples"):
        rows.append(Guardrail.from_rule("other-samples-tried"))
    return rows


def _why_exploratory(attempts: Sequence[_Attempt], design: frozenset[str], targets: int) -> str:
    same = [one.shared for one in attempts if one.shared.targets]
    if sum(one.targets for one in same) < _SHARE_SEEN * targets:
        return ""
    left_out = max(one.shared.targets_left_out for one in attempts)
    if left_out and not same[0].same_targets:
        return f"the targets were chosen after earlier results, leaving out {left_out:,} or more"
    if left_out := max(one.samples_left_out for one in same):
        return f"{left_out:,} of the samples were left out after earlier results"
    first = next(one for one in attempts if one.shared.targets)
    if any(part.startswith(_NAMED) for part in design - first.design):
        return "a candidate's features or weights were named after earlier results"
    if (count := _other_designs(attempts, design)) > _REVISIONS_ALLOWED:
        return f"{count} other choices of seed, split, model or metric had been tried"
    return ""


def _other_designs(attempts: Sequence[_Attempt], design: frozenset[str]) -> int:
    """Adding a candidate or samples hides nothing, so a design within this one does not count."""
    designs = {
        one.design - _sample_part(one.design) | _sample_part(design)
        if _had_fewer_samples(one.design, design)
        else one.design
        for one in attempts
        if one.shared.targets
    }
    return sum(bool(one - design) for one in designs)


def _sample_part(design: frozenset[str]) -> set[str]:
    return {part for part in design if part.startswith(_SAMPLES)}


def _had_fewer_samples(earlier: frozenset[str], design: frozenset[str]) -> bool:
    then, now = ([int(part.split()[1]) for part in _sample_part(one)] for one in (earlier, design))
    return bool(then) and then < now


def _attempt(look: Look, shared: Shared) -> _Attempt:
    return _Attempt(frozenset(look.design or ()), shared)


def _attempts_in_ledger(
    record: Record, reading: Reading, targets: Sequence[str]
) -> Iterator[_Attempt]:
    """The study's own earlier cross-validations, which count even if the log has been deleted."""
    present = {*reading.samples, *reading.held_back}
    for entry in superseded_readings(record):
        if entry["event"] != "develop":
            continue
        table = pl.scan_parquet(record.outcomes_file(entry, OUTCOMES), glob=False)
        samples = set(table.select("sample").unique().collect()["sample"])
        then = set(record.json(record.history.plans[entry["seq"]], "choice.json")["targets"])
        if shared := len(samples.intersection(reading.samples)):
            found = Shared(shared, len(then.intersection(targets)), len(samples - present))
            left_out = len(then.difference(targets))
            found = replace(found, targets_left_out=left_out, same_targets=then == set(targets))
            yield _Attempt(frozenset(entry.get("design", ())), found)
