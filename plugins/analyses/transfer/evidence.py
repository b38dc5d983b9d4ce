"""The external cohorts' target correlations, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from auditkit.sdk import Floats, Layer, StudyView, stats

from .pooling import z_errors
from .scope import external

COMBINED = "Combined"


def aligned(values: Floats, layer: Layer, targets: Sequence[str]) -> Floats:
    """Reorder the last axis of `values` from the layer's targets to `targets`; NaN if absent."""
    position = {target: index for index, target in enumerate(layer.targets)}
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1)
    return padded[..., [position.get(target, -1) for target in targets]]


@dataclass(frozen=True)
class Evidence:
    """The model's Spearman correlation for each target in each external cohort.

    Matrices are cohorts by targets, with NaN where a cohort cannot score a target.
    """

    layers: Sequence[Layer]
    model: str
    targets: list[str]
    correlations: Floats
    errors: Floats
    """Standard errors on Fisher's z scale, from the bootstrap intervals."""

    @classmethod
    def gather(cls, study: StudyView, fewest: int) -> Self | None:
        """The evidence on the targets that at least `fewest` cohorts can score, if any."""
        layers = external(study, measured=True)
        if len(layers) < fewest:
            return None
        model = stats.main_model(layers[0], study)
        targets = list(dict.fromkeys(target for layer in layers for target in layer.targets))
        rows = []
        for layer in layers:
            found = stats.estimate(layer, model, "spearman")
            errors = z_errors(found.target_low, found.target_high)
            rows.append(aligned(np.array([found.targets, errors]), layer, targets))
        correlations, errors = np.swapaxes(rows, 0, 1)
        kept = np.flatnonzero(np.isfinite(correlations).sum(axis=0) >= fewest)
        if not len(kept):
            return None
        names = [targets[column] for column in kept]
        return cls(layers, model, names, correlations[:, kept], errors[:, kept])

    @property
    def names(self) -> list[str]:
        return [layer.cohort for layer in self.layers]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.layers)), 2))
