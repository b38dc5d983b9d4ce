"""Keeps a reference from predicting the samples of which it knows nothing.

Without a sample's lineage, or without the marker, a reference can only guess the average. A model
that merely restates the reference would then beat it. So those predictions are left out, and
comparisons, which cover what both models predict, are made on the other samples.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK, measured_blocks
from auditkit.modelling.cross_validation import FoldResult
from auditkit.modelling.dataset import POOLED, Dataset, Profiles
from auditkit.modelling.frozen import FrozenModels

MOST_GUESSED = 2
"""So few samples keep the guess: a lead that rests on them alone never clears its interval."""


def blind_in_development(assembly: Assembly, data: Dataset, rows: pl.DataFrame) -> dict[str, Bools]:
    """By reference, the cells (rows by targets) for which it has none of its features."""
    spans = data.space.spans

    def inputs(model: str) -> Iterator[tuple[Sequence[int], Ints]]:
        blocks = measured_blocks(assembly.protocol.models[model].blocks)
        own = np.array([at for block in blocks for at in spans[block]], dtype=np.intp)
        listed = data.listed.get(model)
        if listed is None or listed.offered is None:
            yield [POOLED], own
            return
        for at, name in enumerate(data.targets) if listed.offered.by_target else [(POOLED, None)]:
            named = np.union1d(listed.offered.of(name), listed.kept.of(name))
            yield [at], named[np.isin(named, own)]

    found = {
        model: _blind(assembly, model, data, rows, inputs(model), len(data.targets))
        for model in assembly.protocol.references
    }
    return {model: blind for model, blind in found.items() if blind.any()}


def blind_when_frozen(
    assembly: Assembly, frozen: FrozenModels, data: Profiles, rows: pl.DataFrame
) -> dict[str, Bools]:
    """The same for the references' final fits."""

    def inputs(model: str) -> Iterator[tuple[Sequence[int], Ints]]:
        for group in frozen.groups(model):
            features = group.scaling.features
            yield [one.target for one in group.members], features[frozen.measurable[features]]

    found = {
        model: _blind(assembly, model, data, rows, inputs(model), len(frozen.targets))
        for model in assembly.protocol.references
        if model in frozen.names
    }
    return {model: blind for model, blind in found.items() if blind.any()}


def _blind(
    assembly: Assembly,
    model: str,
    data: Profiles,
    rows: pl.DataFrame,
    inputs: Iterable[tuple[Sequence[int], Ints]],
    width: int,
) -> Bools:
    """`inputs` pairs some targets with the measured features that their fits read."""
    blocks = assembly.protocol.models[model].blocks
    blind = np.zeros((len(rows), width), dtype=bool)
    if not blocks or TARGET_BLOCK in blocks:
        return blind
    for targets, features in inputs:
        lacking = np.isfinite(data.values[features]).sum(axis=0)[data.column] == 0
        blind[:, slice(None) if POOLED in targets else targets] = lacking[:, None]
    if STRATUM_BLOCK in blocks:
        blind &= ~rows["lineage"].is_in(list(assembly.lineages)).to_numpy()[:, None]
    # A reference that knows nothing of any sample is refused, or left out, as a whole.
    return blind & (blind.sum(axis=0) > MOST_GUESSED) & ~blind.all()


def without_blind(predicted: Mapping[str, Floats], blind: Mapping[str, Bools]) -> dict[str, Floats]:
    """`predicted`, with NaN in each reference's blind cells."""
    return {
        model: np.where(blind[model], np.nan, values) if model in blind else values
        for model, values in predicted.items()
    }


def folds_without_blind(
    results: Sequence[FoldResult], blind: Mapping[str, Bools]
) -> list[FoldResult]:
    """Each fold's predictions, less the references' blind cells."""
    folds = []
    for one in results:
        tested = np.ix_(one.fold.test_rows, one.fold.test_targets)
        predicted = without_blind(one.fold.predicted, {m: b[tested] for m, b in blind.items()})
        folds.append(replace(one, fold=replace(one.fold, predicted=predicted)))
    return folds


def blind_guardrails(cohort: str, blind: Mapping[str, Bools]) -> Iterator[Guardrail]:
    """A row for each reference that left out some samples."""
    for model, cells in blind.items():
        if count := int(cells[:, ~cells.all(axis=0)].any(axis=1).sum()):
            yield Guardrail.from_rule(
                "reference-on-fewer-samples",
                name=cohort,
                model=model,
                count=count,
                total=len(cells),
            )
