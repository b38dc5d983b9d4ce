"""The key `align`: seals a summary of the training rows, and maps a cohort onto it."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.names import COVARIATE_BLOCK, measured_blocks
from auditkit.errors import RefusedError
from auditkit.modelling.alignment import TrainingSummary
from auditkit.modelling.dataset import Profiles
from auditkit.modelling.features import FeatureSpace
from auditkit.modelling.frozen import FrozenModels
from auditkit.record.study import Record

_MOMENTS = "training_moments.parquet"
_QUANTILES = "outcomes/training_quantiles.parquet"  # an export withholds this folder


def write_summary(folder: Path, assembly: Assembly, record: Record, frozen: FrozenModels) -> None:
    """With the frozen models, so that a later cohort is aligned without the development files."""
    if record.ledger.format == 1:
        return
    used = np.zeros(len(frozen.space) + len(frozen.target_features), dtype=bool)
    for one in (group for name in frozen.names for group in frozen.groups(name)):
        used[one.scaling.features] = True
    blocks = {
        name: list(compress(labels, used[frozen.space.spans[name].start :]))
        for name, labels in frozen.space.blocks.items()
    }
    summary = _from_files(assembly, FeatureSpace({n: own for n, own in blocks.items() if own}))
    summary.moments.write_parquet(folder / _MOMENTS)
    assert summary.quantiles is not None
    (folder / _QUANTILES).parent.mkdir(exist_ok=True)
    table = pl.DataFrame({"quantile": summary.quantiles.ravel()})
    table.write_parquet(folder / _QUANTILES, compression="lz4", statistics=False)


def sealed_summary(record: Record, how: str) -> TrainingSummary | None:
    """As much as this way of aligning needs. None if the study has sealed no summary."""
    refit = record.stage("refit")
    if refit is None or _MOMENTS not in record.ledger.files(refit):
        return None
    moments = pl.read_parquet(record.ledger.checked(refit, _MOMENTS).read_bytes())
    if how == "standardise":
        return TrainingSummary(moments, None)
    if not record.holds(refit, _QUANTILES):
        raise RefusedError(
            'This export withholds the training quantiles. Align by "standardise", or ask the '
            "authors for the whole study."
        )
    cells = pl.read_parquet(record.ledger.checked(refit, _QUANTILES).read_bytes()).to_series()
    return TrainingSummary(moments, cells.to_numpy().reshape(len(moments), -1 if len(cells) else 1))


def model_inputs(
    assembly: Assembly, record: Record, space: FeatureSpace, rows: pl.DataFrame
) -> Profiles:
    """A cohort's features as frozen models are given them: aligned over `rows`, if it asks."""
    data = assembly.profiles(space, rows)
    if (how := assembly.keys.cohorts[rows["origin"][0]].align) is None:
        return data
    summary = sealed_summary(record, how) or _from_files(assembly, space)
    return replace(data, values=summary.aligned(space, data.values, how))


def _from_files(assembly: Assembly, space: FeatureSpace) -> TrainingSummary:
    rows = assembly.rows("development", "holdout")
    # Ages and stages differ between cohorts in fact, and so does a score that is made of them.
    reads = assembly.keys.derived_from
    blocks = [b for b in measured_blocks(space.blocks) if reads.get(b, [b]) != [COVARIATE_BLOCK]]
    return TrainingSummary.of(space, assembly.profiles(space, rows).values, blocks)
