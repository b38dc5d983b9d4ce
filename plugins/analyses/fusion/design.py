"""Which layers the fusion analyses apply to."""

import numpy as np

from auditkit.sdk import Bools, Layer, StudyView, descriptive, present, stats

from .rules import Split


def applies(layer: Layer) -> bool:
    """Whether the layer is a development split that is pooled, or is reported fold by fold."""
    return layer.role == "development" and (layer.pooled_task or descriptive(layer))


def benchmark_layers(study: StudyView) -> list[Layer]:
    return [layer for layer in study.layers if applies(layer)]


def datasets(layer: Layer) -> dict[str, Bools]:
    """The rows of each development cohort that have an outcome."""
    origins, measured = layer.samples["origin"], np.isfinite(stats.outcomes(layer)).any(axis=1)
    rows = {n: (origins == n).to_numpy() & measured for n in origins.unique(maintain_order=True)}
    return {name: mask for name, mask in rows.items() if mask.any()}


def split_of(layer: Layer) -> Split:
    return Split(layer.split or "", layer.by or "group", layer.repeated)


def fullest(layer: Layer, study: StudyView) -> str | None:
    """Of the candidates after the first, the one with the most blocks.

    Its gain over the first candidate is the question that a fusion study asks.
    """
    further = present(layer, study.candidates)[1:]
    return max(reversed(further), key=lambda name: len(study.candidates[name]), default=None)
