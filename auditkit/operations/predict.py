"""Applies a study's frozen models to a matrix that the study has never seen."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import get_args

import numpy as np
import polars as pl

from auditkit.catalog import Catalog
from auditkit.cohorts.derived_blocks import signature_predictions
from auditkit.cohorts.members import excluding_blockless, included
from auditkit.cohorts.platforms import too_few_to_align
from auditkit.cohorts.scale_shift import like_training, shifted_samples, training_ranges
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.contracts.names import COVARIATE_BLOCK, MEAN, STRATUM_BLOCK, TARGET_BLOCK
from auditkit.data.covariates import as_in_training, covariate_of, levels_by_covariate
from auditkit.data.ids import match_features
from auditkit.engine.alignment import sealed_summary
from auditkit.engine.trust import sealed_protocol
from auditkit.errors import InputError, RefusedError, listing, suggest
from auditkit.modelling.alignment import LEAST_SAMPLES
from auditkit.modelling.dataset import POOLED, Profiles
from auditkit.modelling.derived import Derivation
from auditkit.modelling.features import FeatureSpace, positions
from auditkit.modelling.frozen import FrozenModels
from auditkit.operations.direction import in_own_sign
from auditkit.operations.new_samples import MIN_COVERAGE, NewSamples
from auditkit.protocol.schema import Alignment
from auditkit.record.fixed_features import fixed_features
from auditkit.record.study import Entry, Record

_LEAST_OWN_SHARE = 0.5
"""Below this, a prediction would come more from the training medians than from the sample."""


def apply_study(
    record: Record,
    catalog: Catalog,
    new: NewSamples,
    allow: Collection[str],
    allow_shift: bool,
    align: str | None = None,
    model: str | None = None,
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each sample and a column for each target, null where nothing can be predicted;
    and what its reader should be told. Unless they are to be aligned, no sample's prediction
    depends on the other samples."""
    if record.protocol.signatures and not record.protocol.candidates:
        if model not in (None, record.selected, *record.protocol.signatures):
            raise InputError("The study's one model is its signature. Leave --model out.")
        return _by_signature(record, catalog, new, align), []
    if (refit := record.stage("refit")) is None:
        raise RefusedError(
            f"{record.folder} has no frozen models. A study has them once it has selected a "
            "candidate and evaluated its holdout; see `auditkit status`."
        )
    protocol, model = sealed_protocol(record, catalog, allow), _frozen_model(record, refit, model)
    names = protocol.models[model].blocks
    if TARGET_BLOCK in names:
        raise InputError("Models with target features predict a cohort of a protocol only.")
    frozen = FrozenModels.read(record, refit, protocol.learners, only=[model])
    used, notes = _labels_used(frozen, model), [] if align else _on_aligning(record)
    listed, blocks = new.read(record, catalog, names, used)
    if COVARIATE_BLOCK in blocks:
        notes += _on_new_levels(blocks[COVARIATE_BLOCK], frozen.space.blocks[COVARIATE_BLOCK])
        blocks[COVARIATE_BLOCK] = as_in_training(blocks[COVARIATE_BLOCK], used[COVARIATE_BLOCK])
    require = protocol.keys.require_blocks
    samples = included(excluding_blockless(listed, blocks, list(blocks), require))
    if samples.is_empty():
        raise InputError(f"No sample has values in {listing(blocks)}. Use the same ids in each.")
    if STRATUM_BLOCK in names and not any(samples["lineage"]):
        raise InputError(f'The model "{model}" needs lineages. Give them with --samples FILE.')
    values = frozen.space.matrix(blocks, samples["sample"].to_list(), samples["lineage"].to_list())
    if align:
        values = _aligned(record, frozen.space, values, align)
    data = Profiles(
        space=frozen.space,
        values=values,
        column=np.arange(len(samples)),
        target_values=np.empty((0, 0)),
    )
    shifted = np.zeros(len(samples), dtype=bool)
    for block in () if allow_shift or align else (one for one in blocks if one != COVARIATE_BLOCK):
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
    first = (
        FrozenModels.read(record, holdout, protocol.learners, only=[model]) if holdout else frozen
    )
    untrained = first.untrained(model, protocol.keys.outcome.min_outcomes)
    predicted[:, positions(untrained, record.targets)] = np.nan
    if model != record.selected:
        notes.append(
            f'These are the predictions of "{model}". The study selected "{record.selected}".'
        )
    predicted, units = in_own_sign(predicted, protocol.keys, record.cohorts)
    return _as_table(
        listed, Block(list(samples["sample"]), record.targets, predicted)
    ), notes + units


def _frozen_model(record: Record, refit: Entry, model: str | None) -> str:
    """The model that was asked for, by default the selected one, if the study froze it."""
    if model is None:
        return str(record.selected)
    fitted = record.parts("fits", refit)[0].select("model").unique(maintain_order=True).collect()
    usable = [name for name in fitted["model"] if name != MEAN]
    if model in usable:
        return model
    if model in record.protocol.candidates:
        raise RefusedError(
            f'The study did not freeze the candidate "{model}". It froze {listing(usable)}.'
        )
    raise InputError(f'No frozen model with features is named "{model}". {suggest(model, usable)}')


def _as_table(listed: pl.DataFrame, predicted: Block) -> pl.DataFrame:
    table = pl.DataFrame(predicted.values, schema=predicted.features, orient="row").fill_nan(None)
    table.insert_column(0, pl.Series("sample", predicted.samples, pl.String))
    return listed.select("sample").join(table, on="sample", how="left", maintain_order="left")


def _by_signature(
    record: Record, catalog: Catalog, new: NewSamples, align: str | None
) -> pl.DataFrame:
    """The one model of a study without development."""
    if align:
        raise InputError("The study has no training rows to align to. Leave --align out.")
    [(name, keys)] = record.protocol.signatures.items()
    listed, blocks = new.read(record, catalog, [name], {})
    predicted = signature_predictions(blocks[name], keys, record.targets)
    if not predicted.samples:
        needed = Derivation.parse(fixed_features(record, "derived")[name]).labels
        raise RefusedError(f"No sample has all the signature's features: {listing(needed, 20)}.")
    return _as_table(listed, predicted)


def _labels_used(frozen: FrozenModels, model: str) -> dict[str, list[str]]:
    used = set(np.concatenate([one.scaling.features for one in frozen.groups(model)]).tolist())
    return {
        name: [frozen.space.blocks[name][at - span.start] for at in span if at in used]
        for name, span in frozen.space.spans.items()
    }


def _aligned(record: Record, space: FeatureSpace, values: Floats, how: str) -> Floats:
    if how not in get_args(Alignment):
        raise InputError(f'"{how}" is no way to align. {suggest(how, get_args(Alignment))}')
    if (count := values.shape[1]) < LEAST_SAMPLES:
        raise RefusedError(too_few_to_align(count))
    if (summary := sealed_summary(record, how)) is None:
        raise RefusedError(
            "This study sealed no summary of its training rows. Add the samples to its protocol "
            'as a cohort with role "projection" and `align`.'
        )
    return summary.aligned(space, values, how)


def _on_aligning(record: Record) -> list[str]:
    """Says that a model which was tested on aligned cohorts needs a cohort on those platforms."""
    aligned = {name: one.align for name, one in record.protocol.cohorts.items() if one.align}
    if not aligned:
        return []
    return [
        f"These predictions hold only for samples on the training platform. The study aligned "
        f"{listing(aligned)}; on another platform the model needs a cohort of {LEAST_SAMPLES} or "
        f"more samples, and --align {next(iter(aligned.values()))}."
    ]


def _on_new_levels(covariates: Block, labels: Sequence[str]) -> list[str]:
    """Names the samples that have none of a covariate's levels among the training `labels`."""
    values, notes = as_in_training(covariates, labels).values, []
    for levels in levels_by_covariate(labels).values():
        at = list(levels.values())
        if "" not in levels and (new := values[:, at].sum(axis=1) == 0).any():
            known = [labels[one].partition("=")[2] for one in at]
            notes.append(
                f'In training, "{covariate_of(labels[at[0]])}" was one of {listing(known)}. The '
                f"model had to guess for {listing(list(compress(covariates.samples, new)))}, where "
                "it is something else. Use the training's spellings if they mean the same."
            )
    return notes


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
            f"{np.median(stand_in.values[1, used]):.3g}. Convert it to {unit}, or name its "
            "unit with --unit. On another platform, the model needs a cohort of "
            f"{LEAST_SAMPLES} or more samples to align: add --align standardise. Add --allow-shift "
            "if the difference is real."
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
    minimum = MIN_COVERAGE
    absent = np.zeros(len(frozen.space), dtype=bool)
    for name in blocks.keys() & frozen.space.spans.keys():
        found = match_features(frozen.space.blocks[name], blocks[name].features)
        absent[frozen.space.spans[name]] = found < 0
    covered = np.zeros((len(data.column), len(frozen.targets)), dtype=bool)
    for group in frozen.groups(model):
        gaps, measurable = frozen.gaps(group, data)
        gaps = np.vstack([absent[group.scaling.features], gaps, measurable])
        shares = group.covered_shares(gaps, measurable)
        counted = 1 - gaps.sum(axis=1, keepdims=True) / max(measurable.sum(), 1)
        is_constant = shares[-1] == 1
        shares = np.where(is_constant | (not weighs), counted, shares)
        in_file = (shares[0] >= minimum - 1e-12) & (counted[0] >= _LEAST_OWN_SHARE)
        own = (shares[1:-1] >= _LEAST_OWN_SHARE) | (require == "any")
        targets = [one.target for one in group.members]
        covered[:, slice(None) if targets == [POOLED] else targets] = own & in_file
    if not covered.any():
        raise RefusedError(
            f"No model has enough of its features in the matrix: the file needs {minimum:.0%} of "
            "what a model relies on and half of its features, and a sample needs half of what it "
            "relies on. It lacks "
            f"{listing(frozen.most_missed(model, data), 3)}. Name features as in the development "
            "cohort."
        )
    return covered
