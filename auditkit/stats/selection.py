"""Selects a candidate, and names the main model and the lineage references of a study."""

import math
from collections.abc import Mapping

from auditkit import rounding
from auditkit.contracts.analysis import StudyView
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import STRATUM_BLOCK
from auditkit.errors import RefusedError
from auditkit.stats.subsets import models


def one_standard_error(
    scores: Mapping[str, float], errors: Mapping[str, float], better: int
) -> str:
    """The first of `scores` that is within the best one's standard error of the best."""
    gains = {name: better * value for name, value in scores.items() if not math.isnan(value)}
    if not gains:
        raise RefusedError(
            "No candidate has a score, so none can be selected. Check that some target has "
            "at least outcome.min_outcomes measured samples."
        )
    best = rounding.largest(gains, key=gains.__getitem__)
    margin = errors[best] if errors[best] and errors[best] > 0 else 0.0
    return next(name for name in gains if rounding.gap(gains[name], gains[best] - margin) >= 0)


def lineage_references(study: StudyView) -> list[str]:
    """The references that see the stratum and nothing else."""
    return [name for name, blocks in study.references.items() if list(blocks) == [STRATUM_BLOCK]]


def main_model(layer: Layer, study: StudyView) -> str:
    """The selected candidate, else the first one, else the first model that is no reference."""
    present = models(layer)
    others = [name for name in present if name not in study.references]
    preferred = (study.selected, *study.candidates, *others, *present)
    return next(name for name in preferred if name is not None and name in present)
