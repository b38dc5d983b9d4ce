"""Finds the outcomes that can be read back from predictions which were sealed in the open.

An entry cannot change, and only files under `outcomes/` may be absent, so no export can hide them.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from auditkit.contracts.names import MEAN, STRATUM_BLOCK
from auditkit.contracts.patients import by_patient
from auditkit.record.coarseness import can_be_solved
from auditkit.record.files import OUTCOMES
from auditkit.record.matrices import to_matrix
from auditkit.record.parquet import scan_file
from auditkit.record.singling_out import distinct_columns, singled_out
from auditkit.record.study import Record
from auditkit.report.target_scores import public_table

_SOLVABLE = ("ridge", "stratum-mean")


@dataclass(frozen=True)
class OpenOutcomes:
    patients: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    """The models that give those patients' outcomes away."""
    developed: int = 0
    """The number of patients in development."""


def open_outcomes(record: Record) -> OpenOutcomes:
    """Solves for outcomes from the training means and the lineages' means of the several fits."""
    develop, keys = record.stage("develop"), record.protocol
    if record.ledger.format > 1 or not develop or (keys.pooled and record.targets[1:]):
        return OpenOutcomes()
    if (predictions := public_table(record, "predictions")) is None:
        return OpenOutcomes()
    [samples] = record.parts("samples", record.stage("split"))
    rows = samples.filter(part="development").rename({"cohort": "origin"}).collect()
    names, patients = np.unique(rows["group"].to_numpy(), return_inverse=True)
    measured = np.ones((len(rows), 1), dtype=bool)
    if record.holds(develop, OUTCOMES):
        values = scan_file(record.outcomes_file(develop, OUTCOMES))
        measured = np.isfinite(to_matrix(values, rows, record.targets, "value"))
    measured_sets = distinct_columns(by_patient(measured, patients))
    lineages = rows["lineage"].to_numpy()
    levels = {MEAN: np.ones((len(rows), 1), dtype=bool)} | {
        name: lineages[:, None] == np.setdiff1d(lineages, [""])
        for name, model in keys.models.items()
        if list(model.blocks) == [STRATUM_BLOCK] and model.learner.name in _SOLVABLE
    }
    splits = [name for name, split in keys.splits.items() if split.by in ("group", "stratum")]
    own = predictions.filter(pl.col("split").is_in(splits), pl.col("model").is_in(list(levels)))
    folds = own.group_by("model", "split", "fold").agg(pl.col("sample").unique()).collect()
    found, models = np.zeros(len(names), dtype=bool), list[str]()
    for (model,), part in folds.sort("model").group_by("model", maintain_order=True):
        tests = [rows["sample"].is_in(one.implode()).to_numpy() for one in part["sample"]]
        tested, told = by_patient(np.column_stack(tests), patients), np.zeros_like(found)
        for level in by_patient(levels[model], patients).T:
            # A fold shows a lineage's mean only if it predicts for that lineage.
            trained = np.column_stack([level, ~tested[:, tested[level].any(axis=0)]])
            for members in distinct_columns(np.column_stack(measured_sets) & level[:, None]):
                told |= singled_out(trained, members)
        if told.any():
            found, models = found | told, [*models, model]
    return OpenOutcomes(names[found].tolist(), models, len(names))


def open_endpoints(record: Record) -> list[str]:
    """The opened cohorts with a scored endpoint, and a seal from before the study had any."""
    in_the_open = {
        entry["cohort"]
        for entry in record.entries
        if entry["event"] == "seal"
        and any(name.startswith("tables/predictions.") for name in record.ledger.files(entry))
    }
    opened = {entry["cohort"] for entry in record.entries if entry["event"] == "open"}
    return sorted(filter(record.scored_in, in_the_open & opened))


def coarse_cohorts(record: Record) -> list[str]:
    """The opened cohorts whose predictions lie in the open, and give away coarse measurements.

    A seal cannot foresee it without development, or if that is recorded more finely.
    """
    predictions, metrics = (public_table(record, name) for name in ("predictions", "metrics"))
    if predictions is None or metrics is None:
        return []
    pair = ["cohort", "model"]
    with_errors = metrics.filter(metric="rmse")
    scored = predictions.select(pair).unique().join(with_errors, on=pair, how="semi").collect()
    found = []
    for (cohort,), models in scored.sort("cohort").group_by("cohort", maintain_order=True):
        entry = record.stage("develop" if cohort == "development" else f"open:{cohort}")
        if entry and record.holds(entry, OUTCOMES):
            values = scan_file(record.outcomes_file(entry, OUTCOMES))
            rows = values.select("origin", "sample").unique().collect()
            recorded = to_matrix(values, rows, record.targets, "value")
            # Half as many again as at a seal, as few values may look coarser by chance.
            measured = np.isfinite(recorded).sum(axis=0) * 3 // 2
            fewest = record.protocol.outcome.min_outcomes * 3 // 2
            if can_be_solved(recorded, measured, models["model"], fewest):
                found.append(cohort)
    return found
