"""Whether a cohort's features are on the scale that the models were trained on."""

from collections.abc import Iterator, Mapping

import numpy as np

from auditkit.contracts.block import Block
from auditkit.contracts.text import say
from auditkit.data.ids import match_features
from auditkit.modelling.frozen import FrozenModels

_MOST_CELLS = 400_000
_SPREAD_RATIO = 4.0


def scale_shifts(
    external: Mapping[str, Block], training: Mapping[str, Block]
) -> Iterator[tuple[str, str]]:
    """Each block that differs grossly, as linear values do from their logarithms, and how."""
    for name in (name for name in training if name in external):
        ours, theirs = training[name], external[name]
        columns = match_features(ours.features, theirs.features)
        shared = np.flatnonzero(columns >= 0)
        rows = max(len(ours.samples), len(theirs.samples))
        shared = shared[:: 1 + len(shared) * rows // _MOST_CELLS]
        known, new = ours.values[:, shared].ravel(), theirs.values[:, columns[shared]].ravel()
        known, new = known[np.isfinite(known)], new[np.isfinite(new)]
        if not len(known) or not len(new) or np.isin(np.r_[known, new], (-1, 0, 1, 2)).all():
            continue
        (low, middle, high), (new_low, new_middle, new_high) = (
            np.percentile(values, [1, 50, 99]) for values in (known, new)
        )
        spread = high - low or np.ptp(known) or 1.0
        ratio = (new_high - new_low or np.ptp(new)) / spread
        centred = known.min() >= 0 and (new < 0).mean() > 0.25
        moved = abs(new_middle - middle) > spread
        if centred or moved or not 1 / _SPREAD_RATIO <= ratio <= _SPREAD_RATIO:
            ranges = {"low": low, "high": high, "new_low": new_low, "new_high": new_high}
            yield name, say("scale-ranges", block=name, **ranges)


def like_training(frozen: FrozenModels, model: str) -> dict[str, Block]:
    """Stands in for the training matrix: each feature's centre, and two deviations either side."""
    stand_in = np.full((3, len(frozen.space)), np.nan)
    for one in frozen.of(model):
        stand_in[:, one.scaling.features] = one.scaling.centres + np.outer(
            [-2, 0, 2], one.scaling.scales
        )
    return {
        name: Block(("low", "centre", "high"), frozen.space.blocks[name], stand_in[:, span])
        for name, span in frozen.space.spans.items()
    }
