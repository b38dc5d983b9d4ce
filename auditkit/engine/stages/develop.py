"""The event `develop`: nested cross-validation, which sees development rows only."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from auditkit import stats
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer, out_of_fold
from auditkit.contracts.text import say
from auditkit.engine.context import Context, write_engine_findings
from auditkit.engine.disclosure import apart_in_folds
from auditkit.engine.drivers import write_fold_features
from auditkit.engine.gap_patterns import write_gap_patterns
from auditkit.engine.gate import Gate
from auditkit.engine.grid_edges import edge_guardrails
from auditkit.engine.guards.batches import CENTRED_TOGETHER, batch_alerts
from auditkit.engine.guards.odd_values import censored_counts
from auditkit.engine.guards.repeated_patients import IN_RUNS, resemblance_alerts, run_alerts
from auditkit.engine.guesses import find_guesses, offered_inputs, write_guesses
from auditkit.engine.imported_folds import imported_guardrails, with_imported
from auditkit.engine.looks.design import design_of
from auditkit.engine.looks.earlier_looks import SAME_PATIENTS
from auditkit.engine.looks.retries import note_development
from auditkit.engine.planning.plan import selects
from auditkit.engine.sealed_endpoints import by_outcome
from auditkit.engine.sealed_layers import (
    FOLD_RANKS,
    TRAINING_FITS,
    bare_layer,
    outer_folds,
    rows_of,
    with_folds,
)
from auditkit.engine.tables import (
    settings_table,
    write_outcomes,
    write_predictions,
)
from auditkit.errors import PluginError
from auditkit.ledger.verifier import CROSS_VALIDATED, EXPLORATORY
from auditkit.ledger.writer import Draft
from auditkit.modelling.chance_overlap import chance_jaccard
from auditkit.modelling.cross_validation import (
    FoldResult,
    mean_jaccard,
    modal_settings,
    training_table,
)
from auditkit.modelling.dataset import Dataset
from auditkit.modelling.outcome_scales import harmonised
from auditkit.protocol.metrics import tuning_metric
from auditkit.record.files import APART
from auditkit.record.findings import write_json, write_table
from auditkit.record.matrices import constants
from auditkit.record.study import Record


def store_of(context: Context, record: Record) -> Path | None:
    """Where finished tasks wait until the stage is sealed."""
    return context.scratch and context.scratch / f"develop-{record.plan['stages']['develop'][:16]}"


def develop(context: Context, record: Record, draft: Draft) -> None:
    protocol, rows, pool = (
        context.protocol,
        rows_of(record, "development"),
        context.assembly.targets,
    )
    raw = read = Gate(context.assembly).development()
    scales = protocol.keys.outcome.scales
    data = context.dataset(rows, harmonised(scales, raw, rows, raw, rows), pool)
    targets = pool
    if protocol.panel_rule:
        kept = _choose_panel(context, record, data, rows, draft.folder)
        targets, raw = [pool[column] for column in kept], raw[:, kept]
        data = replace(
            data, observed=harmonised(scales, raw, rows, raw, rows).copy(), targets=targets
        )
    write_outcomes(draft.folder, raw, rows, targets)
    if len(protocol.development) > 1:
        same = context.assembly.target_groups(None)
        compounds = {"target": targets, "compound": [same[target] for target in targets]}
        write_table(draft.folder, "compounds", pl.DataFrame(compounds))

    validation, recipes = (
        context.cross_validation(store_of(context, record)),
        context.recipes(protocol.models),
    )
    results = {
        name: validation.run(
            f"Cross-validating ({name})",
            data,
            targets,
            outer_folds(record, name, rows, targets),
            recipes,
            explains=name == next(iter(protocol.schemes)),
        )
        for name in protocol.schemes
    }
    inputs = offered_inputs(context.assembly, data)
    guesses = find_guesses(context.assembly, "development", inputs, data, rows, targets)
    write_guesses(draft.folder, "development", guesses)
    write_gap_patterns(draft.folder, protocol.keys, "development", data, rows)
    first_split = next(iter(results))
    results[first_split] = first = with_imported(context.assembly, results[first_split], targets)
    every = [one.fold for own in results.values() for one in own]
    apart = apart_in_folds(context.assembly, record, targets, every)
    fits = _write_folds(context, draft.folder, results, rows, targets, apart)
    training = {name: training_table(folds, targets) for name, folds in results.items()}
    parts = (one.select(*constants(split=name), pl.all()) for name, one in training.items())
    write_table(
        draft.folder / APART if any(apart) else draft.folder,
        TRAINING_FITS,
        pl.concat(parts, how="diagonal"),
    )
    write_fold_features(context, record, draft.folder, data, rows, first)
    selected = None
    whole = bare_layer(record, "development", rows, targets, data.observed)
    whole = with_folds(record, whole, first_split, [result.fold for result in first])
    layers = by_outcome(record, replace(whole, training_fits=training[first_split]))
    if selects(protocol):
        metrics = protocol.metrics_for(layers[0].targets[0])
        table = selection_table(replace(layers[0], metrics=metrics), list(protocol.candidates))
        write_table(draft.folder, "selection", table)
        selected = table.filter("selected")["model"][0]
    better = protocol.metrics[tuning_metric(protocol.keys)].better
    settings = {name: modal_settings(first, name, better) for name in protocol.models}
    choice = {"targets": targets, "selected": selected, "settings": settings}
    write_json(draft.folder / "choice.json", choice)
    write_table(draft.folder, "stability", _stability(context, data, first, targets))
    design = design_of(context.assembly, [result.fold for result in first], data.observed)
    rules = note_development(context, record, draft, rows, read, layers, design, selected)
    rules += _guardrails(context, fits)
    rules += edge_guardrails(protocol, settings, training[first_split])
    rules += censored_counts(context.assembly, "development", rows, targets, raw)
    rules += imported_guardrails(context.assembly)
    rules += (alike := resemblance_alerts(context.assembly, "development", rows, layers, selected))
    rules += (runs := run_alerts("development", rows, raw))
    rules += (centred := batch_alerts(context.assembly, layers))
    rule = protocol.panel_rule
    by_score = rule is not None and rule.plugin.uses_predictions and len(targets) < len(pool)
    forfeits = {
        SAME_PATIENTS: alike,
        "its own scores chose the targets": by_score,
        CENTRED_TOGETHER: centred,
        IN_RUNS: runs,
    }
    if record.ledger.format > 1 and (reasons := [why for why, holds in forfeits.items() if holds]):
        draft.fields["forfeit"] = reasons[0]
    rules += _reused_samples(context, record, rows, targets)
    late = draft.fields.get("exposure") == "seen" or "forfeit" in draft.fields
    write_engine_findings(
        draft.folder, rules, "development", EXPLORATORY if late else CROSS_VALIDATED
    )


def _stability(
    context: Context, data: Dataset, folds: Sequence[FoldResult], targets: list[str]
) -> pl.DataFrame:
    """Has a column `chance` where a screen's choice varied, unless 0.1.0 began the study."""
    names, parts = context.model_targets(targets), []
    schema = {"model": pl.String, "target": pl.String, "jaccard": pl.Float64}
    for model in context.protocol.candidates:
        columns = {"model": model, "target": names, "jaccard": mean_jaccard(folds, model)}
        part = pl.DataFrame(columns, schema)
        if (part["jaccard"] < 1).any() and not data.fitted_apart:
            chance = chance_jaccard(data, folds, model, names)
            part = part.with_columns(chance=pl.Series(chance, dtype=pl.Float64))
        parts.append(part)
    return pl.concat(parts, how="diagonal")


def _reused_samples(
    context: Context, record: Record, rows: pl.DataFrame, targets: list[str]
) -> list[Guardrail]:
    """An alert for the splits, by target or by cohort, that test patients whom they train on."""
    groups = rows["group"].rank("dense").to_numpy()
    names = [
        name
        for name in context.protocol.schemes
        if context.protocol.keys.splits[name].by not in ("group", "stratum")
        and any(
            set(groups[one.fold.test_rows]) & set(groups[one.fold.train_rows])
            for one in outer_folds(record, name, rows, targets)
        )
    ]
    return [Guardrail.from_rule("split-reuses-samples", names=names)] if names else []


def selection_table(layer: Layer, candidates: Sequence[str]) -> pl.DataFrame:
    """The one-standard-error rule."""
    better = stats.metric_of(layer).better
    scores = {name: stats.estimate(layer, name, layer.metric).overall for name in candidates}
    errors = {name: stats.selection_error(layer, name) for name in candidates}
    selected = stats.one_standard_error(scores, errors, better)
    best = stats.one_standard_error(scores, dict.fromkeys(scores, 0.0), better)
    return pl.DataFrame(
        {"model": candidates, "score": scores.values(), "standard_error": errors.values()}
    ).with_columns(
        threshold=scores[best] - better * errors[best], selected=pl.col("model") == selected
    )


def _choose_panel(
    context: Context, record: Record, data: Dataset, rows: pl.DataFrame, folder: Path
) -> list[int]:
    protocol, pool, predicted = context.protocol, context.assembly.targets, None
    assert protocol.panel_rule is not None
    rule = protocol.panel_rule.plugin
    if rule.uses_predictions:
        split = next(iter(protocol.schemes))
        folds = outer_folds(record, split, rows, pool)
        recipes = context.recipes(list(protocol.candidates)[:1])
        validation = context.cross_validation(store_of(context, record))
        results = validation.run("Scoring targets", data, pool, folds, recipes)
        tested = [result.fold for result in results]
        layer = with_folds(
            record, bare_layer(record, "development", rows, pool, data.observed), split, tested
        )
        layer = replace(
            layer, predicted=out_of_fold(layer.folds), training_fits=training_table(results, pool)
        )
        predicted = stats.centred(layer, recipes[0].name)
    kept = [int(column) for column in rule.choose(data.observed, predicted)]
    if not kept or len(set(kept) & set(range(len(pool)))) < len(kept):
        raise PluginError(
            f"The panel rule {protocol.panel_rule.offer.name} chose no valid targets."
        )
    ranks = {column: rank for rank, column in enumerate(kept, 1)}
    panel: dict[str, Sequence[object]]
    panel = {"target": pool, "rank": [ranks.get(column) for column in range(len(pool))]}
    if predicted is not None:
        panel["spearman"] = stats.score("spearman", data.observed, predicted).tolist()
    write_table(folder, "panel", pl.DataFrame(panel).sort("rank", "target", nulls_last=True))
    return kept


def _write_folds(
    context: Context,
    folder: Path,
    results: dict[str, list[FoldResult]],
    rows: pl.DataFrame,
    targets: Sequence[str],
    withheld: Sequence[Sequence[str]],
) -> pl.DataFrame:
    """Each fold's predictions, settings and fits. Returns the table of fits.

    `withheld` names, for each fold, the models whose predictions an export leaves out.
    """
    settings, fits, names = [], [], context.model_targets(targets)
    every = ((key, one) for key, folds in results.items() for one in folds)
    for (name, result), apart in zip(every, withheld, strict=True):
        fold = result.fold
        place = {"cohort": "development", "split": name, "fold": fold.name}
        tested = [targets[column] for column in np.flatnonzero(fold.test_targets).tolist()]
        for kind, cells in (("predictions", fold.predicted), (FOLD_RANKS, fold.ranks)):
            own = rows.filter(fold.test_rows)
            write_predictions(folder, cells, own, tested, **place, table_name=kind, apart=apart)
        for model, records in result.fits.items():
            grid, chosen = context.protocol.learners[model].settings(), records["setting"].tolist()
            settings.append(settings_table(grid, chosen, names, model=model, **place))
            table = pl.DataFrame(records).with_columns(target=pl.Series(names, dtype=pl.String))
            fits.append(
                table.filter(pl.col("setting") >= 0).select(
                    *constants(**place, model=model),
                    "target",
                    "rows",
                    pl.col("width").alias("features"),
                    "converged",
                    "inner_score",
                )
            )
    write_table(folder, "settings", pl.concat(settings))
    write_table(folder, "fits", pl.concat(fits))
    return pl.concat(fits)


def _guardrails(context: Context, fits: pl.DataFrame) -> Iterator[Guardrail]:
    if failed := int((~fits["converged"]).sum()):
        risks = context.protocol.keys.learned
        rule = "risk-folds-not-converged" if risks else "folds-not-converged"
        yield Guardrail.from_rule(rule, failed=failed, total=len(fits))
    for model, names in context.assembly.without_own.items():
        rule, total = "targets-without-own-feature", len(context.assembly.targets)
        yield Guardrail.from_rule(rule, model=model, count=len(names), total=total, names=names)
    if (scales := context.protocol.keys.outcome.scales) in ("zscore", "rank"):
        yield Guardrail.from_rule("outcomes-harmonised", units=say(f"harmonised-as-{scales}"))
