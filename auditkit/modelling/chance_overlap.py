"""How alike the folds' screened features would be if each screen kept them at random."""

from collections.abc import Sequence

import numpy as np

from auditkit.contracts.base import Ints
from auditkit.modelling.cross_validation import FoldResult
from auditkit.modelling.dataset import Dataset
from auditkit.modelling.feature_lists import ListedFeatures


def chance_jaccard(
    data: Dataset, results: Sequence[FoldResult], model: str, targets: Sequence[str | None]
) -> list[float | None]:
    """By target, the Jaccard similarity to expect of sets that take as many from each block.

    They draw on the offered features that vary. Those that pass any screen are in every set.
    """
    starts = [span.start for span in data.space.spans.values()]
    edges = np.array([*starts, len(data.space), len(data.feature_names)])
    varies = np.fmax.reduce(data.values, axis=1) > np.fmin.reduce(data.values, axis=1)

    def by_block(numbers: Ints) -> Ints:
        return np.diff(np.searchsorted(np.sort(numbers), edges))

    listed, on_offer = data.listed.get(model, ListedFeatures()), by_block(np.flatnonzero(varies))
    found: list[float | None] = []
    every = zip(*(result.features[model] for result in results), strict=True)
    for target, by_fold in zip(targets, every, strict=True):
        if len(sets := [features for features in by_fold if len(features)]) < 2:
            found.append(None)
            continue
        kept = listed.kept.of(target)
        pool = on_offer - by_block(kept[varies[kept]])
        if listed.offered is not None:
            offered = np.setdiff1d(listed.offered.of(target), kept)
            pool = by_block(offered[varies[offered]])
        drawn = np.mean([by_block(features) for features in sets], axis=0) - by_block(kept)
        shared = len(kept) + (drawn**2 / np.maximum(pool, np.maximum(drawn, 1))).sum()
        found.append(float(shared / (2 * (len(kept) + drawn.sum()) - shared)))
    return found
