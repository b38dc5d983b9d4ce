"""Seals what a cohort's endpoints need besides their values, and gives each its layer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from auditkit import stats
from auditkit.cohorts.adjustment import TREATED, scored_columns
from auditkit.cohorts.members import StudyCohort
from auditkit.contracts.base import Floats
from auditkit.contracts.endpoints import Scored
from auditkit.contracts.layer import Fold, Layer
from auditkit.modelling.features import positions
from auditkit.protocol.schema import ProtocolKeys
from auditkit.record.findings import write_table
from auditkit.record.matrices import constants, to_long, to_matrix
from auditkit.record.study import Record

# These are facts about single patients, so they lie where an export withholds them.
_COVARIATES = "outcomes/covariates.parquet"
_MEASURED = "measured"


def write_endpoints(
    folder: Path, keys: ProtocolKeys, member: StudyCohort, rows: pl.DataFrame
) -> None:
    """For a cohort with scored endpoints: which cells are measured, and the covariates."""
    if not member.scored or member.measured is None:
        return
    samples, names = rows["sample"].to_list(), member.measured.targets
    measured = member.measured_cells(samples, names)
    cells = to_long(np.where(measured, 1.0, np.nan), rows, names, "_").drop("_")
    write_table(folder, _MEASURED, cells.select(*constants(cohort=member.name), pl.all()))
    columns = {
        f"{name}\n{label}": values
        for name in member.scored
        for label, values in scored_columns(member, name, keys.endpoints[name], rows).items()
    }
    if columns:
        (folder / _COVARIATES).parent.mkdir(exist_ok=True)
        pl.DataFrame({"sample": samples} | columns).write_parquet(
            folder / _COVARIATES, statistics=False
        )


def by_outcome(record: Record, whole: Layer, endpoints: Floats | None = None) -> list[Layer]:
    """A layer of all targets, divided into one for each type and one for each scored endpoint.

    `endpoints` holds the values of the cohort's scored endpoints, once they are open.
    """
    keys, scored = record.protocol, record.scored_in(whole.cohort)
    if not keys.endpoints:
        return [whole]
    layers: list[Layer] = []
    for targets in record.layer_targets(whole.cohort, whole.targets):
        first = targets[0]
        if first in scored:
            observed = None if endpoints is None else endpoints[:, [scored.index(first)]]
            layer = replace(
                _of_targets(whole, [str(keys.endpoints[first].score)]),
                targets=targets,
                observed=observed,
                scored=_scored(record, whole.cohort, first),
                pooled=False,
            )
        else:
            layer = _of_targets(whole, targets)
        layer = replace(
            layer,
            outcome_type=keys.type_of(first),
            metric=record.metric_of(whole.cohort, first).name,
            rank_only=record.rank_only(whole.cohort, first),
            part=first if layers else None,
        )
        layers.append(_where_measured(record, layer) if scored else layer)
    return layers


def _of_targets(layer: Layer, targets: list[str]) -> Layer:
    if list(layer.targets) == targets:
        return layer
    at = positions(targets, layer.targets)

    def part(fold: Fold) -> Fold:
        tested = (np.cumsum(fold.test_targets) - 1)[at[fold.test_targets[at]]]
        return replace(
            fold.with_cells(lambda values: values[:, tested]),
            train_targets=fold.train_targets[at],
            test_targets=fold.test_targets[at],
        )

    return replace(
        layer,
        targets=targets,
        predicted={model: values[:, at] for model, values in layer.predicted.items()},
        observed=None if layer.observed is None else layer.observed[:, at],
        folds=[part(fold) for fold in layer.folds],
        further_repeats=[list(map(part, folds)) for folds in layer.further_repeats],
    )


def _scored(record: Record, cohort: str, name: str) -> Scored:
    keys, seal = record.protocol.endpoints[name], record.stage(f"seal:{cohort}")
    assert keys.score and keys.expect and seal
    table = pl.DataFrame()
    if _COVARIATES in record.ledger.files(seal) and record.holds(seal, _COVARIATES):
        table = pl.read_parquet(record.ledger.checked(seal, _COVARIATES).read_bytes())
    adjusted = [one.to_numpy() for one in table if one.name.startswith(f"{name}\nadjust ")]
    treated = table.get_column(f"{name}\n{TREATED}", default=None)
    return Scored(
        score=keys.score,
        expect=keys.expect,
        cut=keys.cut,
        adjust=tuple(keys.adjust),
        covariates=np.column_stack(adjusted) if adjusted else None,
        treatment=keys.treatment,
        treated=None if treated is None else treated.to_numpy(),
    )


def _where_measured(record: Record, layer: Layer) -> Layer:
    """The layer without what was predicted for another layer's sake, and facing its event."""
    [table] = record.parts(_MEASURED, record.stage(f"seal:{layer.cohort}"))
    cells = to_matrix(table.with_columns(one=1.0), layer.samples, layer.targets, "one")
    factor = cells * (layer.scored.sign if layer.scored else 1)
    predicted = {model: values * factor for model, values in layer.predicted.items()}
    some = np.flatnonzero(~np.isnan(cells).all(axis=1))
    layer = replace(layer, predicted=predicted)
    return stats.subset(layer, some) if len(some) else layer
