"""Applies a study's frozen models to a matrix that the study has never seen."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.catalog import Catalog
from auditkit.cohorts.members import excluding_blockless, included
from auditkit.cohorts.scale_shift import like_training, shifted_samples, training_ranges
from auditkit.cohorts.side_files import plain_cohort
from auditkit.contracts.base import Bools
from auditkit.contracts.block import Block
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK, measured_blocks
from auditkit.contracts.source import Matrix, Wide
from auditkit.data.cohort import CohortReader
from auditkit.data.folder import Folder
from auditkit.data.ids import match_features
from auditkit.data.readers.frames import as_frame
from auditkit.data.readers.spelling import one_spelling
from auditkit.engine.trust import sealed_protocol
from auditkit.errors import InputError, RefusedError, listing
from auditkit.modelling.coverage import covered_share
from auditkit.modelling.dataset import POOLED, Profiles
from auditkit.modelling.features import positions
from auditkit.modelling.frozen import FrozenModels
from auditkit.operations.direction import in_own_sign
from auditkit.protocol.schema import CohortKeys
from auditkit.record.study import Record

_LEAST_OWN_SHARE = 0.5
"""Below this, a prediction would come more from the training medians than from the sample."""


def apply_study(
    record: Record,
    catalog: Catalog,
    features: Any,
    sample_table: Any,
    allow: Collection[str],
    allow_shift: bool,
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each sample and a column for each target, null where nothing can be predicted;
    and what its reader should be told. No sample's prediction depends on the other samples."""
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
    require = protocol.keys.require_blocks
    samples = included(excluding_blockless(listed, blocks, list(blocks), require))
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
    shifted, notes = np.zeros(len(samples), dtype=bool), []
    for block in () if allow_shift else blocks:
        unit = record.cohorts["development"]["blocks"][block]["unit"] or "the training unit"
        shifted |= (own := _on_another_scale(frozen, model, data, block, unit))
        if own.any():
            notes.append(
                f"Left empty, as their {block} values seem to be on another scale: "
                f"{listing(samples['sample'].filter(own))}. Add --allow-shift if that is real."
            )
    predicted = frozen.predict(model, data, np.ones((len(samples), len(record.targets)), bool))
    predicted[~_covered(frozen, model, data, blocks, require, weighs=record.ledger.format > 1)] = (
        np.nan
    )
    predicted[shifted] = np.nan
    holdout = record.stage("seal:holdout")
    first = FrozenModels.read(record, holdout, protocol.learners) if holdout else frozen
    untrained = first.untrained(model, protocol.keys.outcome.min_outcomes)
    predicted[:, positions(untrained, record.targets)] = np.nan
    predicted, units = in_own_sign(predicted, protocol.keys, record.cohorts)
    table = pl.DataFrame(predicted, schema=record.targets, orient="row").fill_nan(None)
    table.insert_column(0, samples["sample"])
    table = listed.select("sample").join(table, on="sample", how="left", maintain_order="left")
    return table, [*notes, *units]


def _on_another_scale(
    frozen: FrozenModels, model: str, data: Profiles, block: str, unit: str
) -> Bools:
    """Which samples are on another scale. If most are, it is the file that is at fault."""
    if (span := frozen.space.spans.get(block)) is None:
        return np.zeros(len(data.column), dtype=bool)
    values, stand_in = data.values[span.start : span.stop].T, like_training(frozen, model)[block]
    shifted = shifted_samples(values, stand_in, training_ranges(frozen, model)[:, span])
    if shifted.mean() > 0.5:
        used = ~np.isnan(stand_in.values[1])
        raise RefusedError(
            f"The matrix seems to be on another scale: the typical {block} value that the models "
            f"use is {np.nanmedian(values[:, used]):.3g}, and in training it was "
            f"{np.median(stand_in.values[1, used]):.3g}. Convert it to {unit}, or add "
            "--allow-shift if the difference is real."
        )
    return shifted


def _covered(
    frozen: FrozenModels,
    model: str,
    data: Profiles,
    blocks: Mapping[str, Block],
    require: str,
    *,
    weighs: bool,
) -> Bools:
    """Samples by targets: whether enough of what the target's model relies on is there.

    The file's features must pass the coverage gate, and then each sample's own values are judged.
    A study of version 0.1.0 keeps its predictions, so it counts features and never `weighs` them.
    """
    minimum = CohortKeys.model_fields["min_coverage"].default
    absent = np.zeros(len(frozen.space), dtype=bool)
    for name in blocks.keys() & frozen.space.spans.keys():
        found = match_features(frozen.space.blocks[name], blocks[name].features)
        absent[frozen.space.spans[name]] = found < 0
    covered = np.zeros((len(data.column), len(frozen.targets)), dtype=bool)
    for one in frozen.of(model):
        gaps, measurable = frozen.gaps(one, data)
        gaps = np.vstack([absent[one.scaling.features], gaps, measurable])
        shares = covered_share(one.fit, gaps, measurable)
        counted = 1 - gaps.sum(axis=1) / max(measurable.sum(), 1)
        is_constant = shares[-1] == 1
        if is_constant or not weighs:
            shares = counted
        in_file = shares[0] >= minimum - 1e-12 and counted[0] >= _LEAST_OWN_SHARE
        own = (shares[1:-1] >= _LEAST_OWN_SHARE) | (require == "any")
        columns = slice(None) if one.target == POOLED else [one.target]
        covered[:, columns] = (own & in_file)[:, None]
    if not covered.any():
        raise RefusedError(
            f"No model has enough of its features in the matrix: the file needs {minimum:.0%} of "
            "what a model relies on and half of its features, and a sample needs half of what it "
            "relies on. It lacks "
            f"{listing(frozen.most_missed(model, data), 3)}. Name features as in the development "
            "cohort."
        )
    return covered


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
