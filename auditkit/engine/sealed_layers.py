"""Rebuilds layers of evidence from sealed tables, so that what is evaluated is what was sealed."""

from dataclasses import replace

import numpy as np
import polars as pl

from auditkit.cohorts.splits import folds_of
from auditkit.contracts.base import Floats, derive_seed
from auditkit.contracts.layer import Fold, Layer, Resampling, out_of_fold
from auditkit.contracts.names import MEAN
from auditkit.engine.gap_patterns import GAP_PATTERNS, with_gap_patterns
from auditkit.engine.guesses import GUESSES
from auditkit.engine.sealed_endpoints import by_outcome
from auditkit.memo import remembered
from auditkit.modelling.folds import OuterFold
from auditkit.modelling.outcome_scales import harmonised
from auditkit.record.files import OUTCOMES
from auditkit.record.matrices import to_matrix
from auditkit.record.parquet import scan_file
from auditkit.record.study import Entry, Record
from auditkit.stats import defined_mean

TRAINING_FITS, FOLD_RANKS = "training_fits", "fold_ranks"


def rows_of(record: Record, cohort: str) -> pl.DataFrame:
    """A layer's samples, in the order of its matrices' rows."""
    return _rows_of(record, cohort).clone()


@remembered
def _rows_of(record: Record, cohort: str) -> pl.DataFrame:
    internal = cohort in ("development", "holdout")
    [samples] = record.parts("samples", record.stage("split" if internal else f"seal:{cohort}"))
    kept = samples.filter(part=cohort if internal else "external")
    return kept.rename({"cohort": "origin"}).drop("excluded", "part").collect()


def outer_folds(
    record: Record, split: str, rows: pl.DataFrame, targets: list[str]
) -> list[OuterFold]:
    table = record.scan("splits").filter(split=split).collect()
    return folds_of(table, record.protocol.splits[split].by, rows, targets)


def observed_of(record: Record, cohort: str) -> Floats | None:
    """A layer's outcomes on the scale that is evaluated, or None while they are locked."""
    raw = stored_outcomes(record, cohort)
    method = record.protocol.outcome.scales
    if raw is None or cohort not in ("development", "holdout") or method in (None, "keep"):
        return raw
    known = stored_outcomes(record, "development")
    assert known is not None
    return harmonised(method, raw, rows_of(record, cohort), known, rows_of(record, "development"))


def stored_outcomes(record: Record, cohort: str, names: list[str] | None = None) -> Floats | None:
    entry = record.stage("develop" if cohort == "development" else f"open:{cohort}")
    if entry is None:
        return None
    table = scan_file(record.outcomes_file(entry, OUTCOMES))
    return to_matrix(table, rows_of(record, cohort), names or record.targets, "value")


def bare_layer(
    record: Record, cohort: str, rows: pl.DataFrame, targets: list[str], observed: Floats | None
) -> Layer:
    """A layer with everything but its predictions."""
    protocol, outcome = record.protocol, record.protocol.outcome
    first = next(iter(rows["origin"]))
    development = protocol.cohorts_of("development")
    keys = protocol.cohorts[development[0] if first in development else first]
    rank_only = record.cohorts[cohort]["rank_only"]
    resampling = Resampling(
        derive_seed(protocol.seed, "resampling", cohort),
        *(keys.bootstrap, keys.resamples, keys.permutations, keys.alternative, keys.intervals),
        planned_percentiles=record.ledger.format == 1,
    )
    return Layer(
        cohort=cohort,
        role=record.plan["cohorts"][cohort]["role"],
        samples=rows,
        targets=targets,
        predicted={},
        observed=observed,
        resampling=resampling,
        outcome_type=protocol.outcome_type,
        metric=record.metric_of(cohort).name,
        pooled=protocol.pooled and not outcome.within_targets,
        shared_model=protocol.pooled,
        rank_only=rank_only,
        min_outcomes=outcome.min_outcomes,
        label=record.label(cohort),
    )


def with_folds(record: Record, layer: Layer, split: str, folds: list[Fold]) -> Layer:
    keys = record.protocol.splits[split]
    folds, *further = [folds] if keys.repeated else _by_repeat(folds)
    predicted = {} if keys.repeated else out_of_fold(folds)
    return replace(
        layer,
        pooled=layer.pooled or (layer.shared_model and _tests_new_targets(layer, folds)),
        split=split,
        by=keys.by,
        repeated=keys.repeated,
        pooling=keys.pooling,
        folds=folds,
        further_repeats=further,
        predicted=predicted,
    )


def _by_repeat(folds: list[Fold]) -> list[list[Fold]]:
    """A new repeat begins with the first fold that tests a cell again."""
    repeats: list[list[Fold]] = [[]]
    rows, targets = np.zeros_like(folds[0].test_rows), np.zeros_like(folds[0].test_targets)
    for fold in folds:
        if (rows & fold.test_rows).any() and (targets & fold.test_targets).any():
            repeats.append([])
            rows, targets = np.zeros_like(rows), np.zeros_like(targets)
        repeats[-1].append(fold)
        rows, targets = rows | fold.test_rows, targets | fold.test_targets
    return repeats


def outcome_names(record: Record, cohort: str) -> list[str]:
    """What is read at a cohort's unlock: the targets, and then its scored endpoints."""
    return [*record.targets, *record.scored_in(cohort)]


def _tests_new_targets(layer: Layer, folds: list[Fold]) -> bool:
    """Whether no fold tests a target that it was trained on."""
    assert layer.observed is not None
    measured = np.isfinite(layer.observed)
    return not any(
        np.any(
            measured[fold.train_rows].any(axis=0)
            & measured[fold.test_rows].any(axis=0)
            & fold.train_targets
            & fold.test_targets
        )
        for fold in folds
    )


def layers_of(record: Record, cohort: str) -> list[Layer]:
    """The layers that analyses see: each of `whole_layers`, divided by type of outcome."""
    scored = record.scored_in(cohort)
    endpoints = stored_outcomes(record, cohort, scored) if scored else None
    wholes = whole_layers(record, cohort)
    return [layer for whole in wholes for layer in by_outcome(record, whole, endpoints)]


def within_targets(record: Record, layer: Layer) -> Layer:
    """A layer of a pooled study that 0.1.0 began, as it is scored today.

    That version scored all rows together against one mean, so differences between targets passed
    for prediction. A locked cohort's reference becomes each target's own training mean.
    """
    if not record.protocol.pooled or record.protocol.outcome.within_targets:
        return layer
    if layer.folds:
        return replace(layer, pooled=_tests_new_targets(layer, list(layer.folds)))
    layer = replace(layer, pooled=False)
    trained_on = ["development"] if layer.cohort == "holdout" else ["development", "holdout"]
    known = [one for name in trained_on if (one := observed_of(record, name)) is not None]
    if MEAN not in layer.predicted or not known:
        return layer
    own, overall = defined_mean(np.vstack(known)), layer.predicted[MEAN]
    means = np.where(np.isnan(own + overall), overall, own)
    return replace(layer, predicted={**layer.predicted, MEAN: means})


def whole_layers(record: Record, cohort: str) -> list[Layer]:
    """All targets as they were predicted: for each split of "development", or once for any other
    sealed cohort. The targets' types may differ, so these layers are not for scoring."""
    rows, targets = rows_of(record, cohort), record.targets
    layer = bare_layer(record, cohort, rows, targets, observed_of(record, cohort))
    entry = record.stage("develop" if cohort == "development" else f"seal:{cohort}")
    if entry and (guesses := record.parts(GUESSES, entry)):
        layer = replace(layer, guesses=guesses[0].collect())
    if entry and (patterns := record.parts(GAP_PATTERNS, entry)):
        layer = replace(layer, samples=with_gap_patterns(rows, patterns[0].collect()))
    if cohort != "development":
        predicted = _predictions(record, entry, rows)
        return [replace(layer, predicted=predicted.get((None, None), {}))]
    folds = {
        (split, outer.fold.name): outer.fold
        for split in record.protocol.splits
        for outer in outer_folds(record, split, rows, targets)
    }
    predicted, ranks = (
        _predictions(record, entry, rows, folds, table) for table in ("predictions", FOLD_RANKS)
    )
    return [
        with_folds(
            record,
            replace(layer, training_fits=_training_fits(record, name)),
            name,
            [
                replace(f, predicted=predicted[at], ranks=ranks.get(at, {}))
                for at, f in folds.items()
                if at[0] == name
            ],
        )
        for name in record.protocol.splits
    ]


def _training_fits(record: Record, split: str) -> pl.DataFrame | None:
    """None where version 0.1.0 developed the models."""
    parts = record.parts(TRAINING_FITS, record.stage("develop"))
    return parts[0].filter(split=split).collect() if parts else None


def _predictions(
    record: Record,
    entry: Entry | None,
    rows: pl.DataFrame,
    folds: dict[tuple[str, str], Fold] | None = None,
    table: str = "predictions",
) -> dict[tuple[str | None, str | None], dict[str, Floats]]:
    """By split and fold, then by model. Each file holds one model's predictions for one fold."""
    predicted: dict[tuple[str | None, str | None], dict[str, Floats]] = {}
    for part in record.coded_parts(table, entry):
        for split, name, model in part.select("split", "fold", "model").head(1).collect().rows():
            tested, targets = rows, record.targets
            if folds:
                fold = folds[split, name]
                tested = rows.filter(fold.test_rows)
                targets = [targets[column] for column in np.flatnonzero(fold.test_targets)]
            matrix = to_matrix(part, tested, targets, "predicted")
            predicted.setdefault((split, name), {})[model] = matrix
    return predicted
