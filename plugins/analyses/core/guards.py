"""The corrections and alerts that no line of `[analyses]` takes away."""

import math
from collections.abc import Iterator

import polars as pl

from auditkit.sdk import (
    CONTINUOUS,
    LEVEL,
    Finding,
    Guardrail,
    Interval,
    Layer,
    StudyView,
    Table,
    caption,
    descriptive,
    frame,
    present,
    say,
    stats,
)

from . import rules
from .references import contrast_of, score_of, unlearned_references
from .shortcuts import shortcuts

_USUAL_LEVELS = {"alpha": LEVEL, "fdr": 0.1}
"""The laxest value of each option at which a field calls a result significant."""


def guards(layer: Layer, study: StudyView) -> Iterator[Finding]:
    """The selected candidate's corrected score and, without `references`, that one's alerts."""
    model = stats.main_model(layer, study)
    if optimism := stats.selection_optimism(layer, study, model):
        yield _selected_score(layer, model, optimism)
    if "references" in study.keys.analyses or descriptive(layer):
        return
    score = score_of(layer, model, optimism)
    if math.isnan(score.value.estimate) or layer.scored:
        return
    yield from shortcuts(layer, study, score)
    for name in present(layer, study.references):
        if name not in (model, *unlearned_references(layer, study)):
            contrast = contrast_of(layer, model, name, optimism)
            if contrast.comparison.side < 0:
                yield from rules.against_reference(score, contrast)


def _selected_score(layer: Layer, model: str, optimism: float) -> Table:
    """Each endpoint has a row too, since it is a question of its own."""
    found, step = stats.estimate(layer, model, layer.metric), stats.metric_of(layer).better
    scores: dict[str | None, Interval] = {None: Interval.of(found.shifted(-step * optimism))}
    if layer.outcome_type != CONTINUOUS:
        for at, target in enumerate(layer.targets):
            own = found.targets[at], found.target_low[at], found.target_high[at]
            scores[target] = Interval(*(float(value) - step * optimism for value in own))
    rows = [
        {"model": model, "target": target, "metric": layer.metric} | score.columns("corrected")
        for target, score in scores.items()
    ]
    table = frame(rows).cast({"target": pl.String})
    return Table("selected_score", table, say("selected-score-title"), caption(layer), "data")


def loosened_levels(study: StudyView) -> Iterator[Guardrail]:
    """An alert for each analysis whose options let it call more results significant than usual."""
    for name, analysis in study.keys.analyses.items():
        for key, usual in _USUAL_LEVELS.items():
            level = analysis.options.get(key)
            if isinstance(level, float) and usual < level < 1:
                yield Guardrail.from_rule("level-loosened", analysis=name, key=key, level=level)
