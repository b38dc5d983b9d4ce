"""Notes an unlock in the exposure log, and says in its entry what had been seen before it."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import BATCH_COLUMNS
from auditkit.engine.exposure import ExposureLog, Look, Shared
from auditkit.engine.exposure.describing import reading_of
from auditkit.engine.looks.carried import CARRIED_OVER, carrying_model, leaders_of
from auditkit.engine.looks.design import RESULTS, Design
from auditkit.engine.looks.earlier_looks import (
    Exposure,
    cohorts_left_out,
    exposure_in_ledger,
    exposure_in_log,
    heads_at_readings,
    regroups_cohorts,
    training_files,
)
from auditkit.engine.looks.tries import questions_of, tries_limit
from auditkit.engine.planning.stage_keys import digest
from auditkit.engine.sealed_layers import outcome_names
from auditkit.ledger.writer import Draft
from auditkit.record.files import OUTCOMES
from auditkit.record.study import Record
from auditkit.record.tries import COMPARISONS, KEPT, TRIES


def note_unlock(
    log: ExposureLog,
    assembly: Assembly,
    record: Record,
    draft: Draft,
    layer: Layer,
    layers: Sequence[Layer],
    values: Floats,
) -> list[Guardrail]:
    """`layer` is the cohort's whole one, `layers` are its parts with their outcomes, and `values`
    is all that was read. Returns the alerts."""
    name, rows, targets = layer.cohort, layer.samples, outcome_names(record, layer.cohort)
    reading = reading_of(assembly, rows, targets, values)
    # A model counts by its predictions and a target by its values, whatever their names and order.
    digits = _digits(values).T
    order = sorted(range(len(targets)), key=lambda at: (digits[at].tobytes(), targets[at]))
    learned = [at for at in order if at < len(layer.targets)]
    models = {model: _rounded(matrix[:, learned]) for model, matrix in layer.predicted.items()}
    references = {one: own for one, own in models.items() if one in record.protocol.references}
    design, standing = _design(record, layer, layers), (name, "in force")
    look = Look(
        record.checkpoint.ledger_id,
        locked=True,
        fingerprint=digest(
            _fingerprint(record, layer, models, [targets[at] for at in order], values[:, order]),
            list(_arms_and_covariates(layers)),
        ),
        references=sorted(references.values()),
        cohort=name,
        design=design,
        measure=assembly.keys.outcome.measure.casefold(),
        comparisons=record.comparisons(name, None, None),
        tests=[one.tests for one in record.hypotheses if (one.cohort, one.state) == standing],
        trained_on=sorted(training_files(log.looks(), record)),
        head=record.checkpoint.hash,
        questions=questions_of(assembly, targets),
        leaders=leaders_of(layers, record.selected, reading),
    )
    in_log = exposure_in_log(log, reading, look, heads_at_readings(record))
    earlier = in_log.earlier
    if model := carrying_model(assembly.keys, layers, reading, Design(frozenset(design)), earlier):
        reason = f"the lead of {model} rests on other outcomes of these samples, which were known"
        in_log = replace(in_log, verdict="seen", reason=reason)
    elif name == "holdout" and in_log.verdict == "none" and _shares_a_carried_lead(record, earlier):
        reason = "the cross-validated lead rests on other outcomes that were known here too"
        in_log = replace(in_log, verdict="seen", reason=reason)
    exposure = _first_exposure(record, name, draft.folder / OUTCOMES)
    if exposure is None:
        unseen = in_log.verdict != "seen"
        exposure = (unseen and exposure_in_ledger(record, name, rows, targets)) or in_log
    log.note(reading, replace(look, tries=exposure.tries))
    draft.fields.update(_fields(exposure, references))
    alerts = []
    if exposure.verdict == "seen":
        reason = exposure.reason.rstrip(".")
        alerts.append(Guardrail.from_rule("seen-before", name=name, reason=reason))
    elif studies := in_log.tried_others:
        alerts.append(Guardrail.from_rule("other-outcomes-tried", name=name, studies=studies))
    first = in_log.ledger_id
    regrouped = bool(first) and regroups_cohorts(log, record, first)
    left_out = cohorts_left_out(log, assembly, record, first, look.questions if regrouped else ())
    if left_out and regrouped:
        draft.fields[KEPT] = True
    return [*alerts, *left_out, *tries_limit(draft.fields, name)]


def _shares_a_carried_lead(record: Record, earlier: Sequence[tuple[Look, Shared]]) -> bool:
    """A holdout may be too small to show what its development rows did."""
    reason = (record.stage("develop") or {}).get("exposure_reason", "")
    return reason.endswith(CARRIED_OVER) and any(not shared.in_doubt for _, shared in earlier)


def _fields(exposure: Exposure, references: Mapping[str, str]) -> dict[str, Any]:
    counts = {TRIES: exposure.tries, COMPARISONS: exposure.comparisons}
    fields: dict[str, Any] = {"exposure": exposure.verdict, "exposure_reason": exposure.reason}
    if late := [name for name, own in references.items() if own in exposure.added_references]:
        fields["exposure_models"] = late
    return fields | {field: count for field, count in counts.items() if count > 1}


def _rounded(matrix: Floats) -> str:
    return hashlib.sha256(_digits(matrix).tobytes()).hexdigest()


def _digits(matrix: Floats) -> Floats:
    """About six digits of each target, so that a rerun on another processor agrees."""
    sizes = np.fmax.reduce(np.abs(matrix), axis=0, initial=0.0)
    # The factor keeps a size such as 1 or 100 away from the step between two powers.
    powers = np.floor(np.log10(np.where(sizes > 0, np.pi * sizes, 1)))
    return np.vstack([powers, np.round(matrix / 10**powers, 6)]) + 0.0


def _fingerprint(
    record: Record, layer: Layer, models: Mapping[str, str], targets: list[str], values: Floats
) -> str:
    """A digest of all that decides the cohort's results, but for the references."""
    plan, keys = record.history.plan, record.protocol
    judged = [plan["cohorts"][layer.cohort], plan["analyses"]]
    stated = [_claims(record, layer, models, targets), keys.model_dump(include={"endpoints"})]
    foremost = record.endpoint_of(layer.cohort, None)  # which may be the primary test
    cohort = keys.cohorts.get(layer.cohort)
    leading = [str(record.selected), *(list(cohort.imported)[:1] if cohort else [])]
    first = [models.get(one) for one in leading]
    tested = sorted(own for name, own in models.items() if name not in keys.references)
    batches = (one for one in BATCH_COLUMNS if one in layer.samples.columns)
    samples = layer.samples.select("sample", "group", "stratum", *batches)
    return digest(judged, stated, foremost, first, samples, tested, _rounded(values))


def _arms_and_covariates(layers: Sequence[Layer]) -> Iterator[str]:
    for scored in filter(None, (one.scored for one in layers)):
        for values in (scored.treated, scored.covariates):
            yield "" if values is None else _rounded(np.column_stack([values]).astype(float))


def _claims(
    record: Record, layer: Layer, models: Mapping[str, str], targets: list[str]
) -> list[dict[str, Any]]:
    """The hypotheses in their order, with `models` and the places of `targets` for their names."""
    return [
        one.model_dump(mode="json")
        | {
            "cohort": one.cohort == layer.cohort,
            "model": models.get(str(one.model), one.model),
            "versus": models.get(str(one.versus), one.versus),
            "target": targets.index(one.target) if one.target in targets else one.target,
        }
        for one in record.protocol.hypotheses.values()
    ]


def _design(record: Record, layer: Layer, layers: Sequence[Layer]) -> list[str]:
    """How the study develops and tests its models, whatever the outcomes.

    It is empty if any predictions were made elsewhere, since nothing shows how.
    """
    cohort = record.protocol.cohorts.get(layer.cohort)
    parts = (record.stage("develop") or {}).get("design")
    if not parts or (cohort and cohort.imported):
        return []
    tested = digest(
        record.history.plan["cohorts"][layer.cohort],
        _claims(record, layer, {}, []),  # by name, or the best target could take another's place
        [one.model_dump(mode="json") for one in record.protocol.scored.values()],
        list(_arms_and_covariates(layers)),
        cohort and cohort.model_dump(mode="json", include={"where", "flip_outcomes", "align"}),
    )
    return [*sorted(Design(frozenset(parts)).without(*RESULTS, "samples").parts), f"test {tested}"]


def _first_exposure(record: Record, cohort: str, outcomes: Path) -> Exposure | None:
    """The verdict of the cohort's first opening, which holds for the models that have not changed.

    The log would call the second opening "seen". The ledger says that already of any other model.
    """
    history = record.history
    first = history.first_opens.get(cohort)
    if not first or all(history.change(cohort, one) for one in history.model_labels(cohort)):
        return None
    if record.holds(first, OUTCOMES):
        files = record.outcomes_file(first, OUTCOMES), outcomes
        then, now = (pl.read_parquet(path, glob=False) for path in files)
        if not now.equals(then):
            return Exposure("seen", f"entry {first['seq']} read other values from the same files")
    return Exposure(
        first["exposure"],
        first.get("exposure_reason", ""),
        tries=first.get(TRIES, 1),
        comparisons=first.get(COMPARISONS, 1),
    )
