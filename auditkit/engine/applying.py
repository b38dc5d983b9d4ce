"""Applies a study's frozen models to a matrix that the study has never seen."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.catalog import Catalog
from auditkit.contracts.block import Block
from auditkit.data.cohort import Cohort
from auditkit.data.ids import match_features
from auditkit.data.tables import read_table
from auditkit.engine.assembly import measured_blocks
from auditkit.engine.dataset import Profiles
from auditkit.engine.features import positions
from auditkit.engine.frozen import FrozenModels
from auditkit.engine.readiness import scale_shifts
from auditkit.engine.sidefiles import plain_cohort
from auditkit.engine.trust import sealed_protocol
from auditkit.errors import InputError, RefusedError, listing
from auditkit.protocol.schema import STRATUM_BLOCK, CohortKeys
from auditkit.record.study import Record


def apply_study(
    record: Record,
    catalog: Catalog,
    features: Any,
    sample_table: Any,
    allow: Collection[str],
    allow_shift: bool,
) -> pl.DataFrame:
    """A row for each sample and a column for each target; null where the coverage gate fails."""
    if (refit := record.stage("refit")) is None:
        raise RefusedError(
            f"{record.folder} has no frozen models. A study has them once it has selected a "
            "candidate and evaluated its holdout; see `auditkit status`."
        )
    protocol, model = sealed_protocol(record, catalog, allow), str(record.selected)
    names = protocol.models[model].blocks
    learners = {name: one.learner.plugin for name, one in protocol.models.items()}
    frozen = FrozenModels.read(record, refit, learners)
    if frozen.target_features:
        raise InputError("Models with target features predict a cohort of a protocol only.")
    cohort = _cohort(catalog, frozen, measured_blocks(names), features, sample_table)
    blocks = {name: cohort.block(name) for name in measured_blocks(names)}
    samples = cohort.samples
    for block in blocks.values():
        samples = samples.filter(pl.col("sample").is_in(list(block.samples)))
    if STRATUM_BLOCK in names and not any(samples["lineage"]):
        raise InputError(f'The model "{model}" needs lineages. Give them with --samples FILE.')
    values = frozen.space.matrix(blocks, samples["sample"].to_list(), samples["lineage"].to_list())
    data = Profiles(
        space=frozen.space,
        values=values,
        column=np.arange(len(samples)),
        target_values=np.empty((0, 0)),
    )
    minimum = CohortKeys.model_fields["min_coverage"].default
    coverage = frozen.coverage(model, data, minimum)
    failed = coverage.filter(~pl.col("passed"))
    if len(failed) == len(coverage):
        raise RefusedError(
            f"No model has {minimum:.0%} of its features in the matrix (the most is "
            f"{max(coverage['finite']):.0%}). It needs features such as "
            f"{listing(frozen.space.blocks[names[0]], 3)}, with one row for each sample."
        )
    shifts = [how for _, how in scale_shifts(blocks, _like_training(frozen, model))]
    if shifts and not allow_shift:
        raise RefusedError(
            f"The matrix seems to be on another scale: {'; '.join(shifts)}. Convert it, or add "
            "--allow-shift if the difference is real."
        )
    predicted = frozen.predict(model, data, np.ones((len(samples), len(record.targets)), bool))
    predicted[:, positions(failed["target"], record.targets)] = np.nan
    table = pl.DataFrame(predicted, schema=record.targets, orient="row").fill_nan(None)
    return table.insert_column(0, samples["sample"])


def _cohort(
    catalog: Catalog, frozen: FrozenModels, needed: list[str], features: Any, samples: Any
) -> Cohort:
    if not isinstance(features, Mapping):
        features = dict.fromkeys(needed[:1], features)
    if not needed or set(features) != set(needed):
        wanted = " ".join(f"{name}=FILE" for name in needed) or "no matrix"
        raise InputError(f"The selected model needs exactly these blocks: {wanted}.")
    if samples is None:
        samples = _ids_in(features[needed[0]], frozen.space.blocks[needed[0]])
    return plain_cohort(catalog, "to predict", samples=samples, features=features)


def _ids_in(matrix: Any, labels: Sequence[str]) -> Any:
    """A table of a matrix's samples, which are on the side that does not name the features."""
    if isinstance(matrix, Block):
        return pl.DataFrame({"sample": matrix.samples})
    if not isinstance(matrix, str | Path):
        return matrix
    table = read_table(Path(matrix))
    sides = table[:, 0].drop_nulls().to_list(), table.columns[1:]
    ids = min(sides, key=lambda side: (match_features(labels, side) >= 0).sum())
    return pl.DataFrame({"sample": ids})


def _like_training(frozen: FrozenModels, model: str) -> dict[str, Block]:
    """A study keeps no training matrix, so each feature's centre and spread stand in for it."""
    stand_in = np.full((3, len(frozen.space)), np.nan)
    for one in frozen.of(model):
        stand_in[:, one.scaling.features] = one.scaling.centres + np.outer(
            [-2, 0, 2], one.scaling.scales
        )
    return {
        name: Block(("low", "centre", "high"), frozen.space.blocks[name], stand_in[:, span])
        for name, span in frozen.space.spans.items()
    }
