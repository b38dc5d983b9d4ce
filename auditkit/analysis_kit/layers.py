"""Questions that an analysis asks of a study and its layers."""

from collections.abc import Mapping

from auditkit import stats
from auditkit.contracts.analysis import StudyView
from auditkit.contracts.layer import Layer
from auditkit.multiplicity import LEVEL as LEVEL


def present(layer: Layer, names: Mapping[str, object]) -> list[str]:
    """Those of `names`, in order, that the layer holds predictions of."""
    return [name for name in names if name in stats.models(layer)]


def development(study: StudyView) -> Layer | None:
    """The first split's layer, on which candidates are selected."""
    return next((layer for layer in study.layers if layer.role == "development"), None)


def selects(layer: Layer, study: StudyView) -> bool:
    """Whether this is the layer on which candidates are selected."""
    first = development(study)
    return first is None or first.split == layer.split


def chosen_by_score(study: StudyView) -> bool:
    """True if out-of-fold predictions chose the targets, which inflates every score of them."""
    panel = study.table("panel")
    return "spearman" in panel.columns and panel["rank"].has_nulls()
