"""Finds the models that the development rows give nothing to learn from, without any outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.learner import BlockStatistics
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK, measured_blocks
from auditkit.errors import listing
from auditkit.modelling.features import FeatureSpace
from auditkit.protocol.choosing import ChosenModel
from auditkit.stats import defined_mean, has_lineages

_MOST_TARGETS = 20
_QUICK_FEATURES = 200


def unlearnable_models(assembly: Assembly) -> Iterator[str]:
    """A refusal for each. Such a model is the training mean under another name."""
    rows = assembly.rows("development")
    for name, model in assembly.protocol.models.items():
        kind = "candidates" if name in assembly.protocol.candidates else "references"
        blocks = measured_blocks(model.blocks)
        if not model.blocks or TARGET_BLOCK in model.blocks:
            continue
        if STRATUM_BLOCK in model.blocks and has_lineages(rows):
            continue
        if not blocks:
            yield (
                f'The model "{name}" has nothing to learn from: development needs two lineages, '
                "and one with several patients. Name their column with `columns = { stratum = "
                f'"COLUMN" }}`, or remove "{name}" from [{kind}].'
            )
            continue
        useful, too_sparse = _screened(assembly, model, rows)
        if not useful:
            yield no_features(name, kind, blocks)
        elif too_sparse:
            yield (
                f'The model "{name}" would use nothing of {listing(too_sparse)}: every feature is '
                "missing from more samples than its screen allows. Set `max_missing = 1` in the "
                "screen, or take that out of the model's `blocks`."
            )


def no_features(name: str, kind: str, blocks: list[str]) -> str:
    return (
        f'The model "{name}" has nothing to learn from: no feature of {listing(blocks)} varies and '
        "passes its screen, for any target. If the values have many gaps, set `max_missing = 1` in "
        f'the screen; or lower its `min_variance`, if it has one; or remove "{name}" from [{kind}].'
    )


def offered_labels(assembly: Assembly, model: ChosenModel) -> dict[str, Sequence[str]]:
    """By measured block, the features that the model may use for some target."""
    space, listed = assembly.space, assembly.listed_features.get(model.name)
    labels = {name: space.blocks[name] for name in measured_blocks(model.blocks)}
    if listed is None or listed.offered is None:
        return labels
    lists = (listed.offered, listed.kept)
    numbers = {
        int(at) for one in lists for own in (one.common, *one.by_target.values()) for at in own
    }
    offered = {
        name: [label for at, label in zip(space.spans[name], own, strict=True) if at in numbers]
        for name, own in labels.items()
    }
    return {name: own for name, own in offered.items() if own}


def _screened(assembly: Assembly, model: ChosenModel, rows: pl.DataFrame) -> tuple[bool, list[str]]:
    """Whether the screen keeps any feature for some target, and the blocks that it drops whole, for
    every target, because of their gaps."""
    screen, useful, tried = model.screen.plugin, False, False
    lost, settled = set[str](), set[str]()

    def keeps(blocks: Sequence[BlockStatistics]) -> bool:
        kept = screen.select(blocks) if blocks else []
        return any(one.variance[at].any() for one, at in zip(blocks, kept, strict=False))

    for blocks in _statistics(assembly, model, rows):
        tried = True
        if model.keep and any(one.variance.any() for one in blocks):
            return True, []
        useful = useful or keeps(blocks)
        for one in blocks:
            if keeps(alone := _only(one, blocks)):
                settled.add(one.name)
            elif keeps([replace(each, missing=0 * each.missing) for each in alone]):
                lost.add(one.name)
        if useful and len(settled) == len(blocks):
            break
    return useful or not tried, sorted(lost - settled)


def _only(block: BlockStatistics, blocks: Sequence[BlockStatistics]) -> list[BlockStatistics]:
    """The blocks with all others made constant, since a screen may count on seeing each."""
    return [
        one
        if one is block
        else replace(one, variance=0 * one.variance, correlation=0 * one.correlation)
        for one in blocks
    ]


def _statistics(
    assembly: Assembly, model: ChosenModel, rows: pl.DataFrame
) -> Iterator[list[BlockStatistics]]:
    """What a screen would at best be shown for some targets: first of a few features, then all."""
    targets = assembly.targets[:: len(assembly.targets) // (_MOST_TARGETS + 1) + 1]
    measured = assembly.measured_cells(rows, targets)
    for most in (_QUICK_FEATURES, None):
        labels = {name: own[:most] for name, own in offered_labels(assembly, model).items()}
        data = assembly.profiles(FeatureSpace(labels), rows)
        for target, own in zip(targets, measured.T, strict=True):
            if not own.any():
                continue
            named = None if assembly.protocol.pooled else target
            blocks = []
            for name, span in data.space.spans.items():
                values = data.values[span.start : span.stop, data.column[own]].T
                varies = np.fmax.reduce(values) > np.fmin.reduce(values)
                variance = np.where(varies, defined_mean((values - defined_mean(values)) ** 2), 0.0)
                missing, at_best = np.isnan(values).mean(axis=0), varies.astype(float)
                blocks.append(
                    BlockStatistics(name, missing, variance, at_best, labels[name], named)
                )
            yield blocks
