"""Finds outcomes among a cohort's features or imported predictions, under any name or scale.

Development rows and the files' digests are judged before a study starts. Locked rows are judged
only after their unlock.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import StudyCohort
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.contracts.names import STRATUM_BLOCK
from auditkit.data.ids import match_features
from auditkit.engine.exposure.describing import ordered_columns
from auditkit.engine.gate import Gate
from auditkit.engine.guards.failed_samples import filled_samples
from auditkit.engine.guards.repeated_patients import repeats_within_development
from auditkit.engine.guards.unnamed_patients import samples_of_one_patient
from auditkit.engine.same_order import (
    Agreement,
    Ranks,
    agreement,
    nearest,
    ranks_of,
    without_fill,
)
from auditkit.errors import listing
from auditkit.modelling.features import positions
from auditkit.protocol.document import last_name
from auditkit.record.matrices import cells_at
from auditkit.threads import side_by_side

_BITS = 16  # noise passes for a copy less than once in 2**16 scans
# An honest marker can separate a few classes perfectly, so with fewer values only the same
# classes are a copy.
_MANY_LEVELS = 6
_LEVELS_FOR_A_CORRECTION = 20
# Every feature meets every target on a few samples. Only the closest pairs go on to the rest.
_MOST_PRODUCTS, _MOST_CELLS, _FEWEST_SAMPLES = 1 << 31, 1 << 21, 48
_ENOUGH_SAMPLES = 128
_DRAWS = 2000


@dataclass(frozen=True)
class Copy:
    """A feature that puts the samples in just the order of a target's outcomes."""

    cohort: str
    block: str
    feature: str
    target: str


def copies_among(columns: Floats, outcomes: Floats) -> list[tuple[int, int]]:
    """Pairs of a column and a target that it copies. Both matrices have a row for each sample."""
    width, targets = columns.shape[1], outcomes.shape[1]
    if not width or not outcomes.size:
        return []
    room = min(_MOST_PRODUCTS // (width * targets), _MOST_CELLS // (width + targets))
    fullest = np.argsort(np.isnan(outcomes).sum(axis=1), kind="stable")
    some = fullest[: max(_FEWEST_SAMPLES, room)]
    if _tell_enough(outcomes[np.ix_(some[:_ENOUGH_SAMPLES], ~np.isnan(outcomes).all(axis=0))]):
        some = some[:_ENOUGH_SAMPLES]
    ours, theirs = ranks_of(outcomes[some].T), ranks_of(columns[some].T)

    def copied(seen: Callable[[Ranks], Ranks], ours: Ranks, theirs: Ranks) -> dict[int, int]:
        closest = nearest(ours, theirs)
        left = np.flatnonzero(_unbroken(agreement(ours, theirs[closest])))
        whole = outcomes[:, left], columns[:, closest[left]]
        pairs = agreement(*(seen(ranks_of(one.T)) for one in whole))
        few_levels = pairs.fewer_levels < _MANY_LEVELS
        tests = np.where(few_levels, _of_few_levels(ours) * _of_few_levels(theirs), width * targets)
        found = left[_in_order(pairs) & (pairs.bits >= _BITS + np.log2(tests.clip(1)))]
        return dict(zip(found.tolist(), closest[found].tolist(), strict=True))

    found = copied(np.asarray, ours, theirs)
    # A copy whose gaps were filled with 0 or a mean keeps the order of its other values.
    unfilled = without_fill(ours), without_fill(theirs)
    if not all(map(np.array_equal, unfilled, (ours, theirs))):
        found = copied(without_fill, *unfilled) | found
    return [(column, target) for target, column in sorted(found.items())]


def _tell_enough(outcomes: Floats) -> bool:
    """Whether every target has so many distinct values here that only a copy could follow them."""
    distinct = (np.diff(np.sort(outcomes, axis=0), axis=0) > 0).sum(axis=0)
    return bool((distinct >= _FEWEST_SAMPLES).all())


def _of_few_levels(ranks: Ranks) -> int:
    return int((ranks.max(axis=1) < _MANY_LEVELS).sum())


def _in_order(pairs: Agreement) -> Bools:
    return _unbroken(pairs) & (pairs.same_ties | (pairs.fewer_levels >= _MANY_LEVELS))


def _unbroken(pairs: Agreement) -> Bools:
    """A corrected value makes one break. Even a very good marker makes one in every few values."""
    return pairs.breaks <= pairs.fewer_levels // _LEVELS_FOR_A_CORRECTION


def leak_refusals(assembly: Assembly) -> list[str]:
    """Why a study must not start: an outcome is among what predicts it. No locked value is read."""
    found = [
        refusal
        for name, member in assembly.members.items()
        if not assembly.is_settled(name)
        for refusal in _shared_files(assembly, member)
    ]
    if not assembly.protocol.development or assembly.settled.developed:
        return found
    values = Gate(assembly).development()
    if repeats := repeats_within_development(assembly, values):
        found.append(
            f"At least {len(repeats)} development samples have exactly the outcomes of the sample "
            f"that they most resemble, such as {' and '.join(repeats[0])}. They look like one "
            "patient's, and would be on both sides of a split. Give the samples' table a column "
            'of patients, and name it in the cohort: `columns = { group = "patient" }`.'
        )
    elif alike := samples_of_one_patient(assembly, assembly.rows("development"), values):
        found.append(
            f"Many small sets of development samples, such as {listing(alike, 3)}, have like ids "
            "or the same values, and like outcomes too. Each looks like one patient's, and would "
            "be on both sides of a split. Give the samples' table a column of patients, and name "
            'it in the cohort: `columns = { group = "patient" }`. If the sets are tissues, name '
            "those in `columns.stratum`."
        )
    if filled := filled_samples(assembly, assembly.rows("development"), values):
        found.append(
            f"{len(filled)} development samples ({listing(filled, 3)}) have next to the same value "
            "for every feature, and share one value for every outcome. They look like failed "
            "samples that were filled in, which any model would predict. Empty those cells, or "
            "delete those samples, in each cohort."
        )
    outcomes = ordered_columns(assembly, assembly.targets, values)
    found += _copied_out_of_fold(assembly, *outcomes)
    by_block: dict[tuple[str, str], list[Copy]] = {}
    for copy in _copies(assembly, assembly.rows("development"), *outcomes):
        by_block.setdefault((copy.cohort, copy.block), []).append(copy)
    for (cohort, block), copies in by_block.items():
        pairs = listing((f"{copy.feature} matches {copy.target}" for copy in copies), 3)
        remedy = (
            "Delete such columns from the features' file, or from `covariates`, in each cohort."
        )
        if block == STRATUM_BLOCK:
            remedy = f'Name another column as the stratum, or take "{block}" out of `blocks`.'
        found.append(
            f"The outcomes of {cohort} are among its {block} features, which put the development "
            f"samples in the same order: {pairs}. {remedy}"
        )
    return found


def _copied_out_of_fold(assembly: Assembly, names: Sequence[str], values: Floats) -> Iterator[str]:
    for model, by_fold in assembly.imported_folds.items():
        predicted = np.full((len(values), len(assembly.targets)), np.nan)
        for fold in assembly.first_folds():
            cells = np.ix_(fold.test_rows, fold.test_targets)
            predicted[cells] = by_fold[fold.name][:, fold.test_targets]
        if pairs := copies_among(predicted, values):
            yield (
                f'The predictions of "{model}" put the development samples in exactly the order of '
                f"their outcomes ({listing((names[at] for _, at in pairs), 3)}). Predict each "
                "fold's test samples with a model that was trained on its other samples alone."
            )


def _shared_files(assembly: Assembly, member: StudyCohort) -> Iterator[str]:
    outcomes = {digest for one in assembly.members.values() for digest in one.outcome_digests}
    for file in member.files.inputs if member.keys.imported else ():
        if file.sha256 in outcomes and not member.keys.commitment:
            yield (
                f"The predictions for {member.name} ({file.name}) are, byte for byte, a file of "
                f"outcomes. Under [cohorts.{member.name}], give `predictions` a file that holds "
                "the model's predictions alone."
            )
    options = assembly.protocol.sources[member.name].identity(last_name).values()
    for name, block in member.blocks.items():
        written = [table.get(name) for table in options if isinstance(table, dict)]
        files = [file for file in member.cohort.inputs if last_name(file.name) in written]
        if not files or any(file.sha256 not in outcomes for file in files):
            continue
        if (match_features(assembly.targets, block.features) >= 0).any():
            yield (
                f"The {name} features of {member.name} ({files[0].name}) are, byte for byte, a "
                f"file of outcomes. Under [cohorts.{member.name}], give `features` a file without "
                "the targets' outcomes."
            )


def locked_copies(
    assembly: Assembly, rows: pl.DataFrame, targets: Sequence[str], values: Floats
) -> list[Copy]:
    """The features that copy outcomes which were just unlocked."""
    found = list(_copies(assembly, rows, *ordered_columns(assembly, targets, values)))
    development = assembly.protocol.development
    if not found or not development or assembly.absent.keys() & development:
        return found
    names, known = ordered_columns(assembly, assembly.targets, Gate(assembly).development())
    for copy in list(found):
        if copy.target not in names or not _is_strong_marker(
            assembly, copy, known[:, names.index(copy.target)], len(rows)
        ):
            break  # one true copy settles it
        found.remove(copy)
    return found


def _is_strong_marker(assembly: Assembly, copy: Copy, outcome: Floats, size: int) -> bool:
    """Whether the feature is no copy in development, yet can order `size` samples without fault."""
    feature = np.full(len(outcome), np.nan)
    for _, own, name, block in _blocks(assembly, assembly.rows("development")):
        if name == copy.block:
            at = np.arange(len(block.values)), match_features([copy.feature], block.features)
            feature[own] = cells_at(block.values, *at, np.nan)[:, 0]
    first, second = ranks_of(np.array([outcome, feature]))
    whole = agreement(first[None], second[None])
    if whole.fewer_levels[0] < 2 or (whole.same_ties[0] and _unbroken(whole)[0]):
        return False
    draws = np.random.default_rng(0).choice(
        np.flatnonzero(first * second), (_DRAWS, min(size, 500))
    )
    drawn = agreement(first[draws], second[draws])
    return bool((_in_order(drawn) & (drawn.fewer_levels > 1)).any())


def _copies(
    assembly: Assembly, rows: pl.DataFrame, targets: Sequence[str], values: Floats
) -> Iterator[Copy]:
    blocks = list(_blocks(assembly, rows))
    found = side_by_side(lambda one: copies_among(one[3].values, values[one[1]]), blocks)
    for (origin, _, name, block), pairs in zip(blocks, found, strict=True):
        for feature, target in pairs:
            yield Copy(origin, name, block.features[feature], targets[target])


def _blocks(assembly: Assembly, rows: pl.DataFrame) -> Iterator[tuple[str, Bools, str, Block]]:
    """For each cohort of `rows`: which rows are its own, and each of its blocks on those rows."""
    for origin in rows["origin"].unique(maintain_order=True):
        own = (rows["origin"] == origin).to_numpy()
        samples = rows["sample"].filter(own).to_list()
        for name, block in assembly.members[origin].blocks.items():
            at = positions(samples, block.samples)
            values = block.values[at]
            values[at < 0] = np.nan
            yield origin, own, name, Block(samples, block.features, values)
        if STRATUM_BLOCK in assembly.block_names:
            strata = rows["lineage"].filter(own).to_numpy()
            levels = np.unique(strata)
            indicators = (strata[:, None] == levels).astype(float)
            yield origin, own, STRATUM_BLOCK, Block(samples, levels.tolist(), indicators)
