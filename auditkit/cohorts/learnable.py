"""Finds the models that the development rows give nothing to learn from, without any outcome."""

from collections.abc import Iterator, Sequence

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
        elif not any(_keeps_any(assembly, model, rows, most) for most in (_QUICK_FEATURES, None)):
            yield no_features(name, kind, blocks)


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


def _keeps_any(
    assembly: Assembly, model: ChosenModel, rows: pl.DataFrame, most: int | None
) -> bool:
    """Whether the screen keeps one of each block's first `most` features, for some target."""
    labels = {name: own[:most] for name, own in offered_labels(assembly, model).items()}
    data = assembly.profiles(FeatureSpace(labels), rows)
    targets = assembly.targets[:: len(assembly.targets) // (_MOST_TARGETS + 1) + 1]
    measured = assembly.measured_cells(rows, targets)
    for target, own in zip(targets, measured.T, strict=True):
        if not own.any():
            continue
        named = None if assembly.protocol.pooled else target
        statistics = []
        for name, span in data.space.spans.items():
            values = data.values[span.start : span.stop, data.column[own]].T
            varies = np.fmax.reduce(values) > np.fmin.reduce(values)
            variance = np.where(varies, defined_mean((values - defined_mean(values)) ** 2), 0.0)
            missing, at_best = np.isnan(values).mean(axis=0), varies.astype(float)
            statistics.append(
                BlockStatistics(name, missing, variance, at_best, labels[name], named)
            )
        if model.keep and any(one.variance.any() for one in statistics):
            return True
        kept = model.screen.plugin.select(statistics) if statistics else []
        if any(one.variance[at].any() for one, at in zip(statistics, kept, strict=False)):
            return True
    return not measured.any()
