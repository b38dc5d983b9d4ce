"""Which layers and comparators a transfer analysis is about."""

from collections.abc import Sequence

import numpy as np
from pydantic import PositiveInt

from auditkit.sdk import (
    Analysis,
    Layer,
    Role,
    StudyView,
    Text,
    rounding,
    say,
    size_note,
    stats,
)

EXTERNAL: frozenset[Role] = frozenset({"validation", "exploratory", "projection"})


class HeldOutAnalysis(Analysis):
    """A base for default analyses of the holdout and of external cohorts with outcomes."""

    by_default = True
    roles = frozenset({"holdout", "validation", "exploratory"})


class Sensitivity(HeldOutAnalysis):
    """A base for analyses that repeat the primary estimate on parts of a cohort."""

    needs = frozenset({"outcomes", "per-target"})

    max_targets: PositiveInt = 500
    """With more targets than this, the repeated estimates get no interval."""


def external(study: StudyView, *, measured: bool = False) -> list[Layer]:
    """The external cohorts; if `measured`, only those with a target that can be scored."""
    return [
        layer
        for layer in study.layers
        if layer.role in EXTERNAL
        and layer.predicted
        and (not measured or (layer.observed is not None and stats.evaluable(layer).any()))
    ]


def internal_layer(study: StudyView) -> Layer | None:
    """The holdout or, failing that, the first split that tests new donors."""
    holdout = (layer for layer in study.layers if layer.role == "holdout")
    return next(holdout, None) or new_donor_split(study)


def new_donor_split(study: StudyView) -> Layer | None:
    """The first development split that holds out whole donors, and tests each of them."""
    return next((one for one in study.layers if one.by == "group" and not one.repeated), None)


def cohort_sizes(layers: Sequence[Layer]) -> Text:
    """Each cohort's name and size, for a caption."""
    each = [say("cohort-size", cohort=layer.cohort, size=size_note(layer)) for layer in layers]
    return say("cohort-sizes", each=each)


def lineage_models(layer: Layer, study: StudyView) -> list[str]:
    """The lineage references that the layer holds predictions of."""
    return [name for name in stats.lineage_references(study) if name in stats.models(layer)]


def strongest_lineage(layer: Layer, study: StudyView, metric: str) -> str | None:
    """The lineage reference that is hardest to beat on this layer."""

    def merit(name: str) -> float:
        score = stats.estimate(layer, name, metric, intervals=False).overall
        return float(np.nan_to_num(stats.metric_of(layer, metric).better * score, nan=-np.inf))

    names = lineage_models(layer, study)
    return rounding.largest(names, merit) if names else None
