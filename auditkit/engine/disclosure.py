"""Says which predictions, weights and scores give outcomes away, and so are sealed among them."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.splits import group_codes
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Fold
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK
from auditkit.contracts.patients import by_patient
from auditkit.engine.gate import Gate
from auditkit.engine.indicators import FEWEST_HOLDERS, Indicators, indicators_of
from auditkit.engine.sealed_layers import outer_folds, rows_of, stored_outcomes
from auditkit.record.coarseness import can_be_solved
from auditkit.record.files import OUTCOMES
from auditkit.record.findings import write_json
from auditkit.record.singling_out import distinct_columns, singled_out
from auditkit.record.study import Record

DISCLOSING = "disclosing.json"


def _withholds_all(record: Record) -> bool:
    """An exact score is an equation in the outcomes, with the predictions as its coefficients.

    Events are 0 or 1, so one such equation can give those of a whole cohort.
    """
    return bool(record.protocol.endpoints)


def _too_coarse(
    assembly: Assembly, record: Record, rows: pl.DataFrame, scored: Iterable[str]
) -> bool:
    """So can one give a small cohort's grades. Development shows how finely they are recorded."""
    if not (development := assembly.protocol.development):
        return False
    recorded: Floats | None
    if not assembly.absent.keys() & development:
        targets, recorded = assembly.targets, Gate(assembly).development()
    elif (entry := record.stage("develop")) and record.holds(entry, OUTCOMES):
        targets, recorded = record.targets, stored_outcomes(record, "development")
    else:
        return True
    assert recorded is not None
    measured = assembly.measured_cells(rows, targets).sum(axis=0)
    return can_be_solved(recorded, measured, scored, assembly.keys.outcome.min_outcomes)


def apart_in_seal(
    assembly: Assembly,
    record: Record,
    cohort: str,
    rows: pl.DataFrame,
    models: Collection[str],
    disclosing: Sequence[str],
) -> list[str]:
    """The models whose predictions for a locked cohort lie apart."""
    has_errors = cohort == "holdout" or not assembly.rank_only(cohort)
    every = _withholds_all(record) or (has_errors and _too_coarse(assembly, record, rows, models))
    return list(models if every else disclosing)


def apart_in_folds(
    assembly: Assembly, record: Record, targets: Sequence[str], folds: Sequence[Fold]
) -> list[list[str]]:
    """For each fold, the models whose predictions lie apart."""
    disclosing = disclosing_models(assembly, record, targets)
    scored = list(folds[0].predicted) * len(record.protocol.splits)
    coarse = _too_coarse(assembly, record, rows_of(record, "development"), scored)
    whole = zip(folds, _wholly_apart(record, folds) | coarse, strict=True)
    return [list(fold.predicted) if told else disclosing for fold, told in whole]


def lineage_models_apart(assembly: Assembly, record: Record) -> list[str]:
    """The models whose weights amount to withheld predictions, as an export names the lineages."""
    models = assembly.protocol.models.items() if _withholds_all(record) else ()
    return [name for name, one in models if set(one.blocks) - {TARGET_BLOCK} == {STRATUM_BLOCK}]


def telling_splits(record: Record) -> list[str]:
    """The splits whose single folds' scores are sums over arbitrary sets of named patients."""
    return [name for name, split in record.protocol.splits.items() if split.by == "group"]


def disclosing_models(assembly: Assembly, record: Record, targets: Sequence[str]) -> list[str]:
    """The models whose weights or predictions tell of one patient's outcome, or of a few."""
    developed = rows_of(record, "development")
    rows = pl.concat([developed, rows_of(record, "holdout")])
    patients, indicators = group_codes(rows), indicators_of(assembly, rows)
    measured = distinct_columns(_measured(assembly, rows, assembly.measured_cells(rows, targets)))
    folds = [
        outer.fold
        for split in record.protocol.splits
        for outer in outer_folds(record, split, developed, list(targets))
    ]
    public = [
        one for one, told in zip(folds, _wholly_apart(record, folds), strict=True) if not told
    ]
    # The fits are the refit, the holdout's model, and then the folds.
    trained = np.zeros((len(rows), 2 + len(public)), dtype=bool)
    trained[:, 0] = trained[: len(developed), 1] = True
    for at, fold in enumerate(public, 2):
        trained[: len(developed), at] = fold.train_rows
    trained = by_patient(trained, patients)

    def discloses(model: str) -> bool:
        offered = _offered(assembly, model)
        own = np.flatnonzero(np.isin(indicators.numbers, offered))
        # A fold's weights are not kept, but with indicators alone its predictions show them.
        known = trained if len(own) == len(offered) else trained[:, :2]
        return len(own) > 0 and any(_tells(indicators, own, known, one) for one in measured)

    lineages = lineage_models_apart(assembly, record)
    return [
        name
        for name, learner in assembly.protocol.learners.items()
        if learner.discloses_outcomes or name in lineages or discloses(name)
    ]


def telling_folds(rows: pl.DataFrame, folds: Sequence[Fold]) -> Bools:
    """The folds whose training means, which any model may predict, give an outcome by subtraction:
    those that leave one patient out, or all if the others together single a patient out."""
    sets = np.column_stack([np.ones(len(rows), dtype=bool), *(one.train_rows for one in folds)])
    patients = group_codes(rows)
    alone = by_patient(~sets, patients).sum(axis=0) == 1
    others = by_patient(sets[:, ~alone], patients)
    return alone[1:] | singled_out(others, others[:, 0]).any()


def telling_features(
    assembly: Assembly, rows: pl.DataFrame, measured: Bools, slots: Ints, numbers: Ints
) -> Bools:
    """Which pairs of a fit's slot and a feature's number a report must not give a weight for."""
    indicators, found = indicators_of(assembly, rows), np.zeros(len(slots), dtype=bool)
    listed = np.flatnonzero(np.isin(numbers, indicators.numbers))
    patients = _measured(assembly, rows, measured).T
    alike: dict[bytes, list[int]] = {}
    keys = [one.tobytes() for one in np.packbits(patients, axis=1)]
    for at, slot in zip(listed.tolist(), slots[listed].tolist(), strict=True):
        alike.setdefault(keys[slot], []).append(at)
    for own in alike.values():
        found[own] = indicators.telling(patients[slots[own[0]]], numbers[own])
    return found


def write_disclosing(folder: Path, models: Sequence[str]) -> None:
    """Notes them beside their frozen fits, as a later seal may lack the files of development."""
    if models:
        write_json(folder / DISCLOSING, list(models))


def frozen_as_disclosing(assembly: Assembly, record: Record) -> list[str]:
    """The disclosing models of the refit. One that version 0.1.0 made noted none."""
    refit = record.stage("refit")
    if refit and DISCLOSING in record.ledger.files(refit):
        return record.json(refit, DISCLOSING)
    return [name for name, one in assembly.protocol.learners.items() if one.discloses_outcomes]


def _wholly_apart(record: Record, folds: Sequence[Fold]) -> Bools:
    if _withholds_all(record):
        return np.ones(len(folds), dtype=bool)
    return telling_folds(rows_of(record, "development"), folds)


def _measured(assembly: Assembly, rows: pl.DataFrame, cells: Bools) -> Bools:
    """The patients that each of a model's fits learns from."""
    if assembly.protocol.pooled:
        cells = np.logical_or.reduce(cells, axis=1, keepdims=True)
    return by_patient(cells, group_codes(rows))


def _offered(assembly: Assembly, model: str) -> Ints:
    """The numbers of the samples' features that a model may read."""
    own = assembly.space.numbers_of(assembly.protocol.models[model].blocks)
    listed = assembly.listed_features.get(model)
    if listed is None or listed.offered is None:
        return own
    return own[np.isin(own, np.concatenate([listed.offered.named, listed.kept.named]))]


def _tells(indicators: Indicators, own: Ints, trained: Bools, measured: Bools) -> bool:
    """Whether a final fit has an indicator of few patients, or fits differ by one holder of it."""
    for final in trained.T[:2]:
        sizes = indicators.sizes(measured & final, own)
        if ((sizes > 0) & (sizes < FEWEST_HOLDERS)).any():
            return True
    varying = (indicators.sides[:, at] for at in own[indicators.sizes(measured, own) > 0])
    return any(singled_out(trained, measured & side).any() for one in varying for side in one.T)
