"""The table of the metrics that a protocol adds to the usual ones."""

import math
from collections.abc import Iterator
from typing import Any

from auditkit.sdk import (
    Finding,
    Interval,
    Layer,
    Method,
    StudyView,
    Table,
    caption,
    frame,
    present,
    say,
    sentences,
    sides,
    stats,
)

from .permutation import Permutation


def added_metrics(layer: Layer, study: StudyView, scored: list[str]) -> Iterator[Finding]:
    """Each added metric among `scored`, with paired differences and a permutation test."""
    usual = {*layer.outcome_type.metrics, *layer.outcome_type.scored_metrics}
    names = [name for name in scored if name not in usual]
    if not names or stats.descriptive(layer):
        return
    model = stats.main_model(layer, study)
    references = [name for name in present(layer, study.references) if name != model]
    tested = layer.role in Permutation.roles and not layer.pooled_task

    def row(metric: str, name: str) -> dict[str, Any]:
        difference, p = Interval(math.nan), math.nan
        if name != model:
            difference = Interval.of(stats.difference(layer, model, name, metric))
        elif tested:
            p = stats.permutation_test(layer, model, metric).p
        score = Interval.of(stats.estimate(layer, name, metric))
        cells = {"metric": metric, "model": name, **score.columns()}
        return cells | difference.columns("difference") | {"p": p}

    note = caption(layer)
    if tested:
        permutations = layer.resampling.permutations
        test = say("added-metrics-test-note", permutations=permutations, sides=sides(layer))
        note = sentences(note, test)
    yield Table(
        "added_metrics",
        frame([row(metric, name) for metric in names for name in (model, *references)]),
        say("added-metrics-title", model=model),
        note,
        place="results",
        headings={
            "model": say("core-model"),
            "estimate": say("added-metrics-score-heading"),
            "difference": say("references-difference-heading", model=model),
        }
        | {name: say("metric-heading", metric=name) for name in names},
    )
    for name in names:
        metric = stats.metric_of(layer, name)
        yield Method(
            say(
                "added-metrics-method",
                metric=name,
                description=metric.plugin.describe(),
                bootstrapped=not metric.plugin.smooth and layer.resampling.intervals == "jackknife",
                resamples=stats.jackknife.MAX_BLOCKS,
                directed=bool(metric.better),
                higher=metric.better > 0,
            )
        )
