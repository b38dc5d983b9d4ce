"""Predicts a locked cohort and seals the predictions, unless that would waste its unlock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from auditkit.cohorts.imported import imported_predictions
from auditkit.cohorts.levels import level_guardrails, refuse_blanks
from auditkit.cohorts.linking import replicate_guardrails
from auditkit.cohorts.members import included
from auditkit.cohorts.refusals import (
    COVERAGE_REMEDY,
    allowed_shifts,
    shift_guardrails,
    too_few,
)
from auditkit.cohorts.scale_shift import out_of_range
from auditkit.cohorts.sketch import write_sketch
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.names import IMPORTED, STRATUM_BLOCK, adapted_model, measured_blocks
from auditkit.contracts.text import say
from auditkit.contracts.transfer import Adapter
from auditkit.engine.absent import audit_guardrails
from auditkit.engine.alignment import model_inputs
from auditkit.engine.context import Context, write_engine_findings
from auditkit.engine.disclosure import apart_in_seal, disclosing_models, frozen_as_disclosing
from auditkit.engine.gap_patterns import write_gap_patterns
from auditkit.engine.guards.filled_features import refuse_filled
from auditkit.engine.guesses import find_guesses, frozen_inputs, write_guesses
from auditkit.engine.other_candidates import (
    failed_gates,
    freeze,
    left_out,
    only_rows,
    other_candidates,
    required_models,
    served_rows,
    unmet_needs,
)
from auditkit.engine.planning.plan import sample_counts
from auditkit.engine.sealed_endpoints import write_endpoints
from auditkit.engine.sealed_layers import rows_of
from auditkit.engine.tables import settings_table, write_notes, write_predictions, write_samples
from auditkit.errors import COST_OF_A_CHANGE, AuditkitError, PluginError, RefusedError, listing
from auditkit.ledger.writer import Draft
from auditkit.modelling.dataset import Profiles
from auditkit.modelling.features import positions
from auditkit.modelling.frozen import FrozenModels
from auditkit.protocol.choosing import Chosen
from auditkit.record.findings import write_json, write_table
from auditkit.record.matrices import constants
from auditkit.record.study import Record


def seal_holdout(context: Context, record: Record, draft: Draft) -> None:
    assembly, rows = context.assembly, rows_of(record, "holdout")
    disclosing = disclosing_models(assembly, record, record.targets)
    frozen = freeze(context, record, draft.folder, disclosing, to="holdout")
    data = assembly.profiles(frozen.space, rows)
    measured = assembly.measured_cells(rows, record.targets)
    predicted, others = {}, other_candidates(record)
    reasons = {model: say("left-out-no-fit") for model in others if model not in frozen.names}
    for model in frozen.names:
        try:
            predicted[model] = frozen.predict(model, data, measured)
        except AuditkitError:
            if model not in others:
                raise
            reasons[model] = say("left-out-no-prediction")
    _leave_out_untrained(context, frozen, predicted)
    guardrails = [left_out("holdout", model, why) for model, why in reasons.items()]
    inputs = frozen_inputs(assembly, frozen, predicted)
    guesses = find_guesses(assembly, "holdout", inputs, data, rows, record.targets)
    write_guesses(draft.folder, "holdout", guesses)
    write_gap_patterns(draft.folder, assembly.keys, "holdout", data, rows)
    _seal(context, record, draft, "holdout", rows, predicted, guardrails, disclosing)


@dataclass
class PredictedCohort:
    """What an external cohort's seal would hold."""

    samples: pl.DataFrame
    predicted: dict[str, Floats] = field(default_factory=dict)
    coverage: list[pl.DataFrame] = field(default_factory=list)
    guesses: list[pl.DataFrame] = field(default_factory=list)
    guardrails: list[Guardrail] = field(default_factory=list)
    profiles: Profiles | None = None
    """What the selected model and the references read."""


def seal_external(context: Context, record: Record, draft: Draft) -> None:
    assembly, name = context.assembly, draft.fields["cohort"]
    try:
        member, found = assembly.members[name], predict_external(context, record, name)
    except RefusedError as error:
        if not record.stage("develop"):
            raise
        raise RefusedError(f"{error}\n{COST_OF_A_CHANGE}") from error
    samples, predicted, guardrails = found.samples, found.predicted, found.guardrails
    rows = included(samples)
    if found.coverage:
        table = pl.concat(found.coverage).select(*constants(cohort=name), pl.all())
        write_table(draft.folder, "coverage", table)
    write_guesses(draft.folder, name, found.guesses)
    if found.profiles:
        write_gap_patterns(draft.folder, assembly.keys, name, found.profiles, rows)
    write_samples(draft.folder, samples)
    write_notes(draft.folder, [member])
    write_sketch(draft.folder, record, member)
    write_endpoints(draft.folder, assembly.keys, member, rows)
    guardrails += audit_guardrails(assembly, name)
    disclosing = frozen_as_disclosing(assembly, record)
    _seal(context, record, draft, name, rows, predicted, guardrails, disclosing)


def predict_external(context: Context, record: Record, name: str) -> PredictedCohort:
    """Predicts a cohort, or refuses it. Before the refit, the holdout's models stand in."""
    assembly = context.assembly
    member, chosen = assembly.members[name], context.protocol.candidates.get(record.selected or "")
    if lacking := assembly.unserved(name).get(record.selected or ""):
        raise RefusedError(
            f'The cohort {name} has no {listing(lacking)}, which the selected model "'
            f'{record.selected}" needs. Nothing was sealed for it. Add the data or drop the '
            "cohort, and amend the study with --reason."
        )
    samples = assembly.external_samples(name, chosen.blocks if chosen else ())
    if problem := too_few(assembly, name, samples):
        raise RefusedError(problem)
    rows, found = included(samples), PredictedCohort(samples)
    predicted, guardrails = found.predicted, found.guardrails
    if chosen:
        guardrails += shift_guardrails(assembly, name, chosen.blocks)
        guardrails += _predict(context, record, name, found)
        for model in other_candidates(record):
            guardrails += _predict_other(context, record, name, model, found)
    for model, table in member.imported.items():
        predicted[model] = imported_predictions(table, rows, record.targets)
    if member.imported:
        guardrails.append(_on_imported(context, name))
    if member.keys.align:
        guardrails.append(Guardrail.from_rule("features-aligned", name=name))
    return found


def _on_imported(context: Context, name: str) -> Guardrail:
    keys = context.protocol.keys
    if (models := list(keys.cohorts[name].imported)) and models != [IMPORTED]:
        leading = keys.leading_import if len(models) > 1 else None
        return Guardrail.from_rule("imported-models", name=name, names=models, leading=leading)
    if models:
        return Guardrail.from_rule("imported-predictions", name=name)
    [signature] = keys.signatures
    return Guardrail.from_rule("signature-validated", name=name, signature=signature)


def _frozen(
    context: Context, record: Record, models: Sequence[str]
) -> tuple[FrozenModels, FrozenModels]:
    """The latest final fits of `models`, and those that the gates go by.

    The second were known before the first unlock, so no verdict changes once the holdout is spent.
    """
    learners, holdout = context.protocol.learners, record.stage("seal:holdout")
    latest = record.stage("refit") or holdout
    assert latest is not None
    frozen = FrozenModels.read(record, latest, learners, only=models)
    if holdout and holdout is not latest and frozen.names:
        return frozen, FrozenModels.read(record, holdout, learners, frozen.space, models)
    return frozen, frozen


def _predict_other(
    context: Context, record: Record, name: str, model: str, found: PredictedCohort
) -> list[Guardrail]:
    """Adds to `found` a candidate that was not selected, or says why it is left out."""
    assembly, rows = context.assembly, included(found.samples)
    if why := next(unmet_needs(assembly, name, model, rows), None):
        return [left_out(name, model, why)]
    frozen, first = _frozen(context, record, [model])
    if not frozen.names:
        return [left_out(name, model, say("left-out-no-fit"))]
    served = served_rows(assembly, name, model, rows)
    data = only_rows(model_inputs(assembly, record, frozen.space, rows), served)
    table = first.coverage(model, data, assembly.keys.cohorts[name].min_coverage)
    found.coverage.append(table)
    if why := next(failed_gates(assembly, name, first, data, table), None):
        return [left_out(name, model, why)]
    measured = assembly.measured_cells(rows, record.targets)
    values = np.full(measured.shape, np.nan)
    try:
        values[served] = frozen.predict(model, data, measured[served])
    except AuditkitError:
        return [left_out(name, model, say("left-out-no-prediction"))]
    failed = table.filter(~pl.col("passed"))
    values[:, positions(failed["target"], record.targets)] = np.nan
    _leave_out_untrained(context, first, {model: values})
    found.predicted[model], guardrails = values, []
    inputs = frozen_inputs(assembly, frozen, [model])
    found.guesses += find_guesses(assembly, name, inputs, data, rows.filter(served), record.targets)
    if not served.all():
        rule, count = "unselected-on-fewer-samples", int(served.sum())
        guardrails.append(
            Guardrail.from_rule(rule, name=name, model=model, count=count, total=len(rows))
        )
    if count := len(failed):
        rule = "unselected-on-fewer-targets"
        guardrails.append(
            Guardrail.from_rule(rule, name=name, model=model, count=count, total=len(table))
        )
    return guardrails


def _predict(
    context: Context, record: Record, name: str, found: PredictedCohort
) -> Iterator[Guardrail]:
    """Fills `found` from the selected model and the references, behind the coverage gate."""
    assembly, rows, predicted = context.assembly, included(found.samples), found.predicted
    assert record.selected is not None
    frozen, first = _frozen(context, record, required_models(record))
    data = found.profiles = model_inputs(assembly, record, frozen.space, rows)
    measured = assembly.measured_cells(rows, record.targets)
    minimum, coverage = assembly.keys.cohorts[name].min_coverage, found.coverage
    unmatched = assembly.of_unknown_lineage(rows)
    sealed = assembly.is_settled(name)  # as in a replay, which a later gate must not refuse
    validates = assembly.keys.cohorts[name].role == "validation"
    blind_to_lineage = len(unmatched) > len(rows) / 2
    for model in frozen.names:
        only_lineage = context.protocol.models[model].blocks == (STRATUM_BLOCK,)
        if only_lineage and blind_to_lineage and model != record.selected:
            continue
        table = first.coverage(model, data, minimum)
        failed = table.filter(~pl.col("passed"))
        coverage.append(table)
        if len(failed) > len(table) / 2 and model == record.selected and not sealed:
            raise RefusedError(
                f"The cohort {name} fails the coverage gate: {len(failed):,} of {len(table):,} "
                f"models have under {minimum:.0%} of what they rely on measured (the lowest has "
                f"{min(failed['weighted']):.0%}). It lacks values of "
                f"{listing(first.most_missed(model, data), 3)}. Nothing was sealed for it. "
                f"{COVERAGE_REMEDY}"
            )
        if len(failed) > len(table) / 2 and validates and not sealed:
            missed, lowest = first.most_missed(model, data)[0], min(failed["weighted"])
            refuse_blanks(assembly, name, rows, model, missed, lowest)
        if len(failed):
            which = failed["target"].drop_nulls().to_list()
            values: dict[str, Any] = {
                "name": name,
                "model": model,
                "minimum": minimum,
                "which": which,
            }
            yield Guardrail.from_rule(
                "coverage-failed", count=len(failed), total=len(table), **values
            )
        if len(failed) < len(table):
            predicted[model] = frozen.predict(model, data, measured)
            predicted[model][:, positions(failed["target"], record.targets)] = np.nan
    inputs = frozen_inputs(assembly, frozen, predicted)
    found.guesses += find_guesses(assembly, name, inputs, data, rows, record.targets)
    yield from level_guardrails(assembly, name, rows)
    refuse_filled(assembly, name, first, data)
    # A shifted reference counts, as it would be too easy to beat.
    beyond = (out_of_range(first, model, data, minimum) for model in first.names)
    yield from allowed_shifts(assembly, name, list(filter(None, beyond))[:1])
    _leave_out_untrained(context, first, predicted)
    if not sealed and assembly.keys.cohorts[name].role != "projection":
        _require_a_target(context, name, measured & ~np.isnan(predicted[record.selected]))
    for adapter in context.protocol.adapters[name]:
        adapted = adapted_profiles(context, data, adapter)
        moved = frozen.predict(record.selected, adapted, measured)
        gated = np.where(np.isnan(predicted[record.selected]), np.nan, moved)
        predicted[adapted_model(record.selected, adapter.offer.name)] = gated
    if len(unmatched) and STRATUM_BLOCK in frozen.space.blocks:
        names = unmatched["stratum"].unique().sort().to_list()
        names = [name or say("lineage-not-given") for name in names]
        rule = "lineages-mostly-unmatched" if blind_to_lineage else "lineages-unmatched"
        yield Guardrail.from_rule(
            rule, name=name, count=len(unmatched), total=len(rows), names=names
        )


def _leave_out_untrained(
    context: Context, frozen: FrozenModels, predicted: dict[str, Floats]
) -> None:
    """A fit on a handful of samples says nothing of the model, and must not count in its mean."""
    for model, values in predicted.items():
        untrained = frozen.untrained(model, context.protocol.keys.outcome.min_outcomes)
        values[:, positions(untrained, frozen.targets)] = np.nan


def _require_a_target(context: Context, name: str, scorable: Bools) -> None:
    keys = context.protocol.keys
    together = keys.pooled and not keys.outcome.within_targets
    if (scorable.sum() if together else scorable.sum(axis=0).max()) < keys.outcome.min_outcomes:
        raise RefusedError(
            f"Nothing could be evaluated in {name}: the targets that it measures were not trained, "
            f"or fail the coverage gate. Nothing was sealed for it. {COVERAGE_REMEDY}"
        )


def adapted_profiles(context: Context, data: Profiles, adapter: Chosen[Adapter]) -> Profiles:
    rows = context.assembly.rows("development", "holdout")
    training, values = context.assembly.profiles(data.space, rows).values, data.values.copy()
    for block in measured_blocks(data.space.blocks):
        own = slice(data.space.spans[block].start, data.space.spans[block].stop)
        moved = adapter.plugin.adapt(values[own].T.copy(), training[own].T.copy())
        if moved.shape != values[own].T.shape:
            raise PluginError(
                f"The adapter {adapter.offer.name} must keep the shape of the features."
            )
        values[own] = moved.T
    return replace(data, values=values)


def _seal(
    context: Context,
    record: Record,
    draft: Draft,
    name: str,
    rows: pl.DataFrame,
    predicted: dict[str, Floats],
    guardrails: list[Guardrail],
    disclosing: Sequence[str],
) -> None:
    assembly, role = context.assembly, record.plan["cohorts"][name]["role"]
    apart = apart_in_seal(assembly, record, name, rows, predicted, disclosing)
    write_predictions(draft.folder, predicted, rows, record.targets, name, apart=apart)
    targets = context.model_targets(record.targets)
    settings = [
        settings_table(
            learner.settings(), record.choice["settings"][model], targets, cohort=name, model=model
        )
        for model, learner in context.protocol.learners.items()
        if model in predicted
    ]
    if settings:
        write_table(draft.folder, "settings", pl.concat(settings))
    overlap = assembly.overlap[name]
    kept = pl.col("sample").is_in(rows["sample"].to_list())
    action = pl.when(kept).then(pl.lit("kept")).otherwise(pl.lit("excluded"))
    write_table(
        draft.folder, "identity", overlap.select(*constants(cohort=name), pl.all(), action=action)
    )
    overlapping = len(overlap.filter(kept))
    if count := overlapping or (len(overlap) if role == "validation" else 0):
        bases = overlap["basis"].unique(maintain_order=True).to_list()
        rule = "overlap-kept" if overlapping else "overlap-excluded"
        guardrails.append(Guardrail.from_rule(rule, name=name, count=count, bases=bases))
    guardrails += replicate_guardrails(name, rows)
    write_engine_findings(draft.folder, guardrails, name)
    counts = sample_counts(rows.with_columns(excluded=None))
    held = assembly.members[name].measured if name != "holdout" else None
    targets_held = set(record.targets).intersection(held.targets if held else record.targets)
    write_json(draft.folder / "cohort.json", counts | {"targets": len(targets_held)})
    holders = (assembly.members[origin].measured for origin in rows["origin"].unique().sort())
    draft.fields.update(
        role=role,
        selected=record.selected,
        references=[model for model in context.protocol.references if model in predicted],
        outcomes=sorted({digest for one in holders if one for digest in one.digests}),
        overlap=overlapping,
        imported=not context.protocol.candidates,
    )
