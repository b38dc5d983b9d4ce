"""Says what gives outcomes away, and is therefore sealed among them.

Exact scores are equations in the outcomes, and named samples' predictions are their coefficients.
So no prediction lies in the open, nor anything from which an export's reader could make it again.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.splits import group_codes
from auditkit.contracts.base import Bools, Ints
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK
from auditkit.contracts.patients import by_patient
from auditkit.engine.indicators import FEWEST_HOLDERS, Indicators, indicators_of
from auditkit.engine.sealed_layers import rows_of
from auditkit.record.singling_out import distinct_columns, singled_out
from auditkit.record.study import Record


def disclosing_models(assembly: Assembly, record: Record, targets: Sequence[str]) -> list[str]:
    """The models whose weights tell of one patient's outcome, or of a few."""
    developed = rows_of(record, "development")
    rows = pl.concat([developed, rows_of(record, "holdout")])
    indicators = indicators_of(assembly, rows)
    measured = distinct_columns(_measured(assembly, rows, assembly.measured_cells(rows, targets)))
    # The fits are the refit and the holdout's model. A fold's weights are not kept.
    trained = np.arange(len(rows))[:, None] < [len(rows), len(developed)]
    trained = by_patient(trained, group_codes(rows))

    def discloses(model: str) -> bool:
        own = np.flatnonzero(np.isin(indicators.numbers, _offered(assembly, model)))
        return len(own) > 0 and any(_tells(indicators, own, trained, one) for one in measured)

    return [
        name
        for name, learner in assembly.protocol.learners.items()
        if learner.discloses_outcomes or name in lineage_models(assembly) or discloses(name)
    ]


def lineage_models(assembly: Assembly) -> list[str]:
    """The models whose weights amount to predictions, as an export names each sample's lineage."""
    models = assembly.protocol.models.items()
    return [name for name, one in models if set(one.blocks) - {TARGET_BLOCK} == {STRATUM_BLOCK}]


def telling_splits(record: Record) -> list[str]:
    """The splits whose single folds' scores are sums over arbitrary sets of named patients."""
    return [name for name, split in record.protocol.splits.items() if split.by == "group"]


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
    for final in trained.T:
        sizes = indicators.sizes(measured & final, own)
        if ((sizes > 0) & (sizes < FEWEST_HOLDERS)).any():
            return True
    varying = (indicators.sides[:, at] for at in own[indicators.sizes(measured, own) > 0])
    return any(singled_out(trained, measured & side).any() for one in varying for side in one.T)
