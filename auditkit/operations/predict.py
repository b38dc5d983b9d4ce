"""Applies a study's frozen models to a matrix that the study has never seen."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.catalog import Catalog
from auditkit.cohorts.members import included, with_blocks
from auditkit.cohorts.scale_shift import like_training, scale_shifts
from auditkit.cohorts.side_files import plain_cohort
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK, measured_blocks
from auditkit.contracts.source import Matrix, Wide
from auditkit.data.cohort import CohortReader
from auditkit.data.folder import Folder
from auditkit.data.ids import match_features
from auditkit.data.readers.frames import as_frame
from auditkit.data.readers.spelling import one_spelling
from auditkit.engine.trust import sealed_protocol
from auditkit.errors import InputError, RefusedError, listing
from auditkit.modelling.dataset import Profiles
from auditkit.modelling.features import positions
from auditkit.modelling.frozen import FrozenModels
from auditkit.protocol.schema import CohortKeys
from auditkit.record.study import Record


def apply_study(
    record: Record,
    catalog: Catalog,
    features: Any,
    sample_table: Any,
    allow: Collection[str],
    allow_shift: bool,
) -> pl.DataFrame:
    """A row for each sample and a column for each target; null where nothing can be predicted."""
    if (refit := record.stage("refit")) is None:
        raise RefusedError(
            f"{record.folder} has no frozen models. A study has them once it has selected a "
            "candidate and evaluated its holdout; see `auditkit status`."
        )
    protocol, model = sealed_protocol(record, catalog, allow), str(record.selected)
    names = protocol.models[model].blocks
    if TARGET_BLOCK in names:
        raise InputError("Models with target features predict a cohort of a protocol only.")
    frozen = FrozenModels.read(record, refit, protocol.learners)
    cohort = _cohort(catalog, frozen, measured_blocks(names), features, sample_table)
    blocks = {name: cohort.block(name) for name in measured_blocks(names)}
    listed = cohort.samples
    samples = included(with_blocks(listed, blocks, list(blocks), protocol.keys.require_blocks))
    if samples.is_empty():
        raise InputError(f"No sample has values in {listing(blocks)}. Use the same ids in each.")
    if STRATUM_BLOCK in names and not any(samples["lineage"]):
        raise InputError(f'The model "{model}" needs lineages. Give them with --samples FILE.')
    values = frozen.space.matrix(blocks, samples["sample"].to_list(), samples["lineage"].to_list())
    data = Profiles(
        space=frozen.space,
        values=values,
        column=np.arange(len(samples)),
        target_values=np.empty((0, 0)),
    )
    uncovered = _uncovered_targets(frozen, model, data)
    shifts = scale_shifts(blocks, like_training(frozen, model))
    if not allow_shift and (shift := next(shifts, None)):
        unit = record.cohorts["development"]["blocks"][shift[0]]["unit"] or "the training unit"
        raise RefusedError(
            f"The matrix seems to be on another scale: {shift[1]}. Convert it to {unit}, or add "
            "--allow-shift if the difference is real."
        )
    predicted = frozen.predict(model, data, np.ones((len(samples), len(record.targets)), bool))
    predicted[:, positions(uncovered, record.targets)] = np.nan
    table = pl.DataFrame(predicted, schema=record.targets, orient="row").fill_nan(None)
    table.insert_column(0, samples["sample"])
    return listed.select("sample").join(table, on="sample", how="left", maintain_order="left")


def _uncovered_targets(frozen: FrozenModels, model: str, data: Profiles) -> pl.Series:
    minimum = CohortKeys.model_fields["min_coverage"].default
    coverage = frozen.coverage(model, data, minimum)
    if not coverage["passed"].any():
        unmeasured = np.flatnonzero(np.isnan(data.means))
        labels = [label for labels in frozen.space.blocks.values() for label in labels]
        used = np.concatenate([one.scaling.features for one in frozen.of(model)])
        lacking = (labels[number] for number in np.intersect1d(used, unmeasured))
        raise RefusedError(
            f"No model has {minimum:.0%} of its features in the matrix (the most is "
            f"{max(coverage['finite']):.0%}). It lacks {listing(lacking, 3)}. Name features as "
            "in the development cohort."
        )
    return coverage.filter(~pl.col("passed"))["target"]


def _cohort(
    catalog: Catalog, frozen: FrozenModels, needed: list[str], features: Any, samples: Any
) -> CohortReader:
    if not needed:  # a model of lineages alone, whose one input is the table of samples
        return plain_cohort(catalog, "to predict", samples=features if samples is None else samples)
    if not isinstance(features, Mapping):
        features = {needed[0]: features}
    if set(features) != set(needed):
        wanted = " ".join(f"{name}=FILE" for name in needed)
        raise InputError(f"The selected model needs exactly these blocks: {wanted}.")
    if samples is None:
        ids = [_ids_in(features[name], frozen.space.blocks.get(name, ())) for name in needed]
        samples = one_spelling(pl.concat(ids)).unique().to_frame()
    return plain_cohort(catalog, "to predict", samples=samples, features=features)


def _ids_in(matrix: Any, labels: Sequence[str]) -> pl.Series:
    """A matrix's samples, which are on the side that does not name the features."""
    files = Folder(Path(), "")
    if isinstance(matrix, str | Path):
        paths = files.glob(str(matrix)) if "*" in str(matrix) else []
        if len(paths) > 1 or (paths and "NumReads" in files.header(paths[0])):
            return pl.Series("sample", paths)  # each holds one sample
    elif as_frame(matrix).dtypes[0].is_float():
        raise InputError("The frame has no sample ids. Put them in its first column or its index.")
    parsed = files.parse(Matrix(matrix, layout=Wide(["sample"], id="sample")), outcomes=False)
    sides = [side["id"].drop_nulls().to_list() for side in (parsed.records, parsed.features)]
    ids = min(sides, key=lambda side: (match_features(labels, side) >= 0).sum())
    return pl.Series("sample", ids, pl.String)
