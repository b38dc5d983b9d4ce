"""Which layers the fusion analyses apply to, and what their splits are called."""

from auditkit.sdk import Layer, StudyView

from ..common import descriptive, present
from .rules import Split

HELD_OUT = {
    "cohort": "datasets",
    "target": "targets",
    "class": "target classes",
    "stratum": "strata",
    "group": "groups",
}


def applies(layer: Layer) -> bool:
    return layer.role == "development" and (layer.pooled or descriptive(layer))


def benchmark_layers(study: StudyView) -> list[Layer]:
    return [layer for layer in study.layers if applies(layer)]


def split_of(layer: Layer) -> Split:
    unit = "split" if layer.repeated else "dataset" if layer.by == "cohort" else "fold"
    return Split(layer.split or "", HELD_OUT[layer.by or "group"], unit)


def fullest(layer: Layer, study: StudyView) -> str | None:
    """The candidate with the most blocks after the first, whose gain is the study's question."""
    further = present(layer, study.candidates)[1:]
    return max(reversed(further), key=lambda name: len(study.candidates[name]), default=None)
