"""Stores a cohort's outcomes once it is unlocked, and says whether they had been a secret."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import adapted_model
from auditkit.engine.context import Context, write_engine_findings
from auditkit.engine.exposure.describing import ordered_columns
from auditkit.engine.gate import Gate
from auditkit.engine.guards.backwards import RAN_BACKWARDS, backwards_alerts
from auditkit.engine.guards.batch_mates import SHARED_BATCHES, batch_mate_alerts
from auditkit.engine.guards.batches import CENTRED_TOGETHER, batch_alerts
from auditkit.engine.guards.failed_samples import filled_samples
from auditkit.engine.guards.leaks import copies_among, locked_copies
from auditkit.engine.guards.odd_values import censored_counts, suspect_alerts
from auditkit.engine.guards.repeated_patients import (
    IN_RUNS,
    repeats_of_development,
    resemblance_alerts,
    run_alerts,
)
from auditkit.engine.guards.unnamed_patients import samples_of_one_patient
from auditkit.engine.looks.earlier_looks import SAME_PATIENTS
from auditkit.engine.looks.unlocks import note_unlock
from auditkit.engine.sealed_endpoints import by_outcome
from auditkit.engine.sealed_layers import outcome_names, whole_layers
from auditkit.engine.tables import write_outcomes
from auditkit.ledger.writer import Draft
from auditkit.record.study import Record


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
    learned = len(layer.targets)
    layers = by_outcome(record, replace(layer, observed=values[:, :learned]), values[:, learned:])
    alerts = list(_leak_alerts(context, layer, targets, values))
    if alerts:
        draft.fields.update(_forfeit(record, alerts))
    else:
        doubts = _doubts(context, record, layer, layers, targets, values)
        reason, alerts = next(((why, found) for why, found in doubts if found), ("", []))
        if alerts and record.ledger.format > 1:
            draft.fields.update(forfeit=reason, forfeit_models=[])
    alerts += note_unlock(log, assembly, record, draft, layer, layers, values)
    alerts += suspect_alerts(name, gate.suspects)
    if alerts := alerts + censored_counts(assembly, name, rows, targets, values):
        write_engine_findings(draft.folder, alerts, name)


def _doubts(
    context: Context,
    record: Record,
    layer: Layer,
    layers: Sequence[Layer],
    targets: list[str],
    values: Floats,
) -> Iterator[tuple[str, list[Guardrail]]]:
    """Each reason for a forfeit, with its alerts if it holds. The first that holds is enough."""
    assembly, name, rows = context.assembly, layer.cohort, layer.samples
    if again := _development_again(context, record, layer, targets, values):
        yield "development samples recur under other ids", [again]
    if filled := filled_samples(assembly, rows, values):
        alert = Guardrail.from_rule("failed-samples-scored", name=name, samples=filled)
        yield "failed samples were filled in", [alert]
    if layer.role != "exploratory":
        yield SAME_PATIENTS, resemblance_alerts(assembly, name, rows, layers, record.selected)
        yield IN_RUNS, run_alerts(name, rows, values)
        if alike := samples_of_one_patient(assembly, rows, values):
            yield IN_RUNS, [Guardrail.from_rule("patients-unnamed", name=name, samples=alike)]
        yield CENTRED_TOGETHER, batch_alerts(assembly, layers)
        yield SHARED_BATCHES, batch_mate_alerts(assembly, layers)
        yield RAN_BACKWARDS, backwards_alerts(record, name)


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
