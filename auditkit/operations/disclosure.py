"""Finds the outcomes that sealed means give away, which an export therefore cannot withhold."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit import stats
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.layer import Fold
from auditkit.contracts.names import MEAN, STRATUM_BLOCK
from auditkit.contracts.words import count
from auditkit.engine.sealed_layers import observed_of, outer_folds, rows_of, whole_layers
from auditkit.errors import RefusedError
from auditkit.record.files import OUTCOMES
from auditkit.record.study import Record


def checked_disclosures(record: Record, *, accepted: bool) -> list[str]:
    """A sentence for each model that gives outcomes away; a refusal, unless that is `accepted`.

    A study that version 0.1.0 began is never refused, because that version exported it.
    """
    found = list(_disclosures(record))
    if found and not accepted and record.ledger.format > 1:
        raise RefusedError(
            f"{record.folder} was not exported, because its outcomes cannot all be withheld. "
            f"{' '.join(found)} Add --accept-disclosure to withhold all the others, or "
            "--with-outcomes to share every outcome."
        )
    return found


def _disclosures(record: Record) -> Iterator[str]:
    develop = record.stage("develop")
    if develop is None or not record.holds(develop, OUTCOMES):
        return
    rows = rows_of(record, "development")
    by_split = {
        name: [one.fold for one in outer_folds(record, name, rows, record.targets)]
        for name in record.protocol.splits
    }
    # The training mean of such a fold is the total, less that one patient.
    tested = (
        set(rows["group"].filter(fold.test_rows))
        for name, folds in by_split.items()
        if not record.protocol.splits[name].repeated
        for fold in folds
    )
    if alone := {group for groups in tested if len(groups) == 1 for group in groups}:
        yield (
            f'The predictions of "{MEAN}" give away the outcomes of '
            f"{count(len(alone), 'patient')}, each of whom is the only one that a fold leaves out."
        )
    models = [n for n, one in record.protocol.models.items() if list(one.blocks) == [STRATUM_BLOCK]]
    if not models or record.protocol.pooled:
        return
    observed = observed_of(record, "development")
    assert observed is not None
    everyone = np.ones(len(rows), dtype=bool)
    trained = [everyone, *(fold.train_rows for folds in by_split.values() for fold in folds)]
    if not (lone := set(_lone_patients(rows, np.isfinite(observed), trained))):
        return
    fold = whole_layers(record, "development")[0].folds[0]
    for model in models:
        if model in fold.predicted and _predicts_means(rows, observed, fold, model):
            yield (
                f'The fits of "{model}" give away the outcomes of {count(len(lone), "patient")}, '
                "each of whom is the only one in a lineage's mean."
            )


def _lone_patients(rows: pl.DataFrame, measured: Bools, trained: list[Bools]) -> Iterator[str]:
    """Those who, in some set of training rows, are alone in their lineage with some outcome."""
    for _, own in rows.with_row_index("_row").filter(pl.col("lineage") != "").group_by("lineage"):
        patients = own.group_by("group").agg("_row")
        has = np.array([measured[at].any(axis=0) for at in patients["_row"].to_list()])
        for train in trained:
            counted = has & train[patients["_row"].list.first().to_numpy(), None]
            alone = counted[:, counted.sum(axis=0) == 1].any(axis=1)
            yield from patients["group"].filter(alone)


def _predicts_means(rows: pl.DataFrame, observed: Floats, fold: Fold, model: str) -> bool:
    """Whether a fold's model gives the commonest lineage its patients' plain mean, unshrunken."""
    named = rows.with_row_index("_row").filter(pl.col("lineage") != "")
    for lineage in named["lineage"].value_counts(sort=True)["lineage"]:
        inside = (rows["lineage"] == lineage).to_numpy()
        patients = named.filter(inside[named["_row"]] & fold.train_rows[named["_row"]])
        if len(patients) and (inside & fold.test_rows).any():
            own = patients.group_by("group").agg("_row")["_row"].to_list()
            means = stats.defined_mean(np.array([stats.defined_mean(observed[at]) for at in own]))
            predicted = fold.predicted[model][inside[fold.test_rows]]
            return bool(np.isclose(predicted, means, rtol=1e-8, atol=0).any())
    return False
