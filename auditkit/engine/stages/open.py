"""Stores a cohort's outcomes once it is unlocked, and says whether they had been a secret."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import adapted_model
from auditkit.engine.context import Context, write_engine_findings
from auditkit.engine.exposure import Look
from auditkit.engine.exposure.describing import ordered_columns, reading_of
from auditkit.engine.gate import Gate
from auditkit.engine.guards.failed_samples import filled_samples
from auditkit.engine.guards.leaks import copies_among, locked_copies
from auditkit.engine.guards.odd_values import censored_counts, suspect_alerts
from auditkit.engine.guards.repeated_patients import (
    repeats_of_development,
    resemblance_alerts,
)
from auditkit.engine.looks.carried import carrying_model, leaders_of
from auditkit.engine.looks.design import RESULTS, Design
from auditkit.engine.looks.earlier_looks import (
    SAME_PATIENTS,
    Exposure,
    cohorts_left_out,
    development_files,
    exposure_in_ledger,
    exposure_in_log,
    heads_at_readings,
)
from auditkit.engine.looks.tries import questions_of, tries_limit
from auditkit.engine.planning.stage_keys import digest
from auditkit.engine.sealed_endpoints import by_outcome
from auditkit.engine.sealed_layers import outcome_names, whole_layers
from auditkit.engine.tables import write_outcomes
from auditkit.ledger.writer import Draft
from auditkit.record.files import OUTCOMES
from auditkit.record.study import Record
from auditkit.record.tries import TRIES


def open_outcomes(context: Context, record: Record, draft: Draft) -> None:
    name, assembly = draft.fields["cohort"], context.assembly
    [layer] = whole_layers(record, name)
    rows, targets = layer.samples, outcome_names(record, name)
    gate = Gate(assembly)
    values = gate.open(record, name, rows, targets)
    write_outcomes(draft.folder, values, rows, targets)
    draft.fields.update(exposure="none", exposure_reason="")
    if not (log := context.exposure):
        return
    reading = reading_of(assembly, rows, targets, values)
    learned = len(layer.targets)
    layers = by_outcome(record, replace(layer, observed=values[:, :learned]), values[:, learned:])
    look = Look(
        record.checkpoint.ledger_id,
        locked=True,
        fingerprint=_fingerprint(record, layer, targets, values),
        cohort=name,
        design=_design(record, layer),
        measure=assembly.keys.outcome.measure.casefold(),
        comparisons=record.comparisons(name, None, None),
        trained_on=development_files(record),
        head=record.checkpoint.hash,
        questions=questions_of(assembly, targets),
        leaders=leaders_of(layers, record.selected, reading),
    )
    in_log = exposure_in_log(log, reading, look, heads_at_readings(record))
    design = Design(frozenset(look.design or ()))
    if model := carrying_model(assembly.keys, layers, reading, design, in_log.earlier):
        reason = f"the lead of {model} rests on other outcomes of these samples, which were known"
        in_log = replace(in_log, verdict="seen", reason=reason)
    exposure = _first_exposure(record, name, draft.folder / OUTCOMES)
    if exposure is None:
        unseen = in_log.verdict != "seen"
        exposure = (unseen and exposure_in_ledger(record, name, rows, targets)) or in_log
    log.note(reading, replace(look, tries=exposure.tries))
    draft.fields.update(exposure=exposure.verdict, exposure_reason=exposure.reason)
    if exposure.tries > 1:
        draft.fields[TRIES] = exposure.tries
    alerts = list(_leak_alerts(context, layer, targets, values))
    if alerts:
        draft.fields.update(_forfeit(record, alerts))
    elif again := _development_again(context, record, layer, targets, values):
        alerts.append(again)
        draft.fields.update(forfeit="development samples recur under other ids", forfeit_models=[])
    elif filled := filled_samples(assembly, rows, values):
        alerts.append(Guardrail.from_rule("failed-samples-scored", name=name, samples=filled))
        if record.ledger.format > 1:
            draft.fields.update(forfeit="failed samples were filled in", forfeit_models=[])
    elif layer.role != "exploratory" and (alike := resemblance_alerts(assembly, name, rows)):
        alerts += alike
        if record.ledger.format > 1:
            draft.fields.update(forfeit=SAME_PATIENTS, forfeit_models=[])
    if exposure.verdict == "seen":
        reason = exposure.reason.rstrip(".")
        alerts.append(Guardrail.from_rule("seen-before", name=name, reason=reason))
    elif studies := in_log.tried_others:
        alerts.append(Guardrail.from_rule("other-outcomes-tried", name=name, studies=studies))
    alerts += tries_limit(draft.fields, name)
    alerts += suspect_alerts(name, gate.suspects)
    alerts += censored_counts(assembly, name, rows, targets, values)
    if alerts := alerts + cohorts_left_out(log, assembly, record, in_log.ledger_id):
        write_engine_findings(draft.folder, alerts, name)


def _fingerprint(record: Record, layer: Layer, targets: list[str], values: Floats) -> str:
    """A digest of all that decides the cohort's results. A study that has the same is a replay."""

    def rounded(matrix: Floats) -> str:
        """About six digits of each target, so that a rerun on another processor agrees."""
        sizes = np.fmax.reduce(np.abs(matrix), axis=0, initial=0.0)
        # The factor keeps a size such as 1 or 100 away from the step between two powers.
        powers = np.floor(np.log10(np.where(sizes > 0, np.pi * sizes, 1)))
        digits = np.vstack([powers, np.round(matrix / 10**powers, 6)]) + 0.0
        return hashlib.sha256(digits.tobytes()).hexdigest()

    plan, keys = record.history.plan, record.protocol
    # A model counts by its predictions and a target by its place, whatever their names.
    models = {model: rounded(matrix) for model, matrix in layer.predicted.items()}
    judged = [plan["cohorts"][layer.cohort], plan["analyses"], plan["panel"]]
    stated = [_claims(record, layer, models, targets), keys.model_dump(include={"endpoints"})]
    # Which model leads, and which it must beat.
    cohort = keys.cohorts.get(layer.cohort)
    leading = [str(record.selected), *(list(cohort.imported)[:1] if cohort else [])]
    roles = [
        [models.get(one) for one in leading],
        sorted(models.get(one, "") for one in keys.references),
    ]
    samples = layer.samples.select("sample", "group", "stratum")
    return digest(judged, stated, roles, samples, sorted(models.values()), rounded(values))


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


def _design(record: Record, layer: Layer) -> list[str]:
    """How the study develops and tests its models, whatever the outcomes.

    It is empty if any predictions were made elsewhere, since nothing shows how.
    """
    cohort = record.protocol.cohorts.get(layer.cohort)
    parts = (record.stage("develop") or {}).get("design")
    if not parts or (cohort and cohort.imported):
        return []
    tested = digest(
        record.history.plan["cohorts"][layer.cohort],
        _claims(record, layer, {}, outcome_names(record, layer.cohort)),
        [one.model_dump(mode="json") for one in record.protocol.scored.values()],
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
    return Exposure(first["exposure"], first.get("exposure_reason", ""), tries=first.get(TRIES, 1))


def _leak_alerts(
    context: Context, layer: Layer, targets: list[str], values: Floats
) -> Iterator[Guardrail]:
    """Whether the outcomes are among the features, or are the predictions made elsewhere."""
    assembly, protocol, name = context.assembly, context.protocol, layer.cohort
    if copies := locked_copies(assembly, layer.samples, targets, values):
        features, copied = [one.feature for one in copies], [one.target for one in copies]
        yield Guardrail.from_rule(
            "outcome-among-features", name=name, features=features, targets=copied
        )
    adapters = [adapter.offer.name for adapter in protocol.adapters.get(name, ())]
    own = {*protocol.models, *(adapted_model(m, one) for m in protocol.models for one in adapters)}
    names, columns = ordered_columns(assembly, targets, values)
    for model, predicted in layer.predicted.items():
        if model not in own and (pairs := copies_among(predicted, columns)):
            copied = [names[target] for _, target in pairs]
            yield Guardrail.from_rule(
                "outcome-as-prediction", models=[model], name=name, model=model, targets=copied
            )


def _development_again(
    context: Context, record: Record, layer: Layer, targets: list[str], values: Floats
) -> Guardrail | None:
    if layer.role == "exploratory" or record.ledger.format == 1:
        return None
    if not (pairs := repeats_of_development(context.assembly, layer.samples, targets, values)):
        return None
    (sample, other), name = pairs[0], layer.cohort
    return Guardrail.from_rule(
        "development-samples-again", name=name, count=len(pairs), sample=sample, other=other
    )


def _forfeit(record: Record, alerts: list[Guardrail]) -> dict[str, Any]:
    """The fields by which an `open` entry gives up a label."""
    models = [model for alert in alerts for model in alert.models]
    if len(models) < len(alerts):
        models, reason = [], "the outcomes are among the features"
    else:
        reason = "the predictions are the outcomes themselves"
    if record.ledger.format == 1:  # which has no forfeits
        return {"exposure": "seen", "exposure_reason": reason}
    return {"forfeit": reason, "forfeit_models": models}
