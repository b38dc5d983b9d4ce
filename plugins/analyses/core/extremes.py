"""Predictions far beyond the training outcomes, which can decide an error or a Pearson's r."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from auditkit.sdk import (
    Bools,
    Floats,
    Guardrail,
    Layer,
    StudyView,
    layer_name,
    metric_name,
    present,
    rounding,
    say,
    stats,
)

FAR = 1.0
"""A prediction is extreme if it leaves the training range by more than this many of its widths."""
DOMINANT = 0.5
"""Extremes matter if they make this share of a target's squared error or predicted variance."""


def extreme_predictions(layer: Layer, study: StudyView) -> Iterator[Guardrail]:
    """A row for each candidate whose errors or Pearson correlation such predictions dominate.

    It concerns only studies whose models take new feature values as they come, as 0.1.0's do.
    """
    if study.protocol.get("clip_features"):
        return
    if layer.rank_only or (span := _training_range(layer, study)) is None:
        return
    low, high = span
    margin = FAR * (high - low)
    # Seeded repeats predict an outcome several times, so each is judged alone.
    parts = [stats.fold_layer(layer, fold) for fold in layer.folds] if layer.repeated else [layer]
    for model in present(layer, study.candidates):
        for fold, part in enumerate(parts):
            columns = layer.folds[fold].test_targets if layer.repeated else slice(None)
            predicted = part.predicted[model]
            far = (predicted < (low - margin)[columns]) | (predicted > (high + margin)[columns])
            far &= np.isfinite(stats.outcomes(part))
            if far.any() and _dominate(part, model, far):
                where = layer_name(layer)
                if layer.repeated:
                    where = say("metrics-in-seed", where=where, seed=layer.folds[fold].name)
                row = _row(part, model, where, far, low[columns], high[columns])
                yield replace(row, kind="detail") if study.selected not in (None, model) else row
                break


def _training_range(layer: Layer, study: StudyView) -> tuple[Floats, Floats] | None:
    """By target. A fold trains on part of the development outcomes, so its range is no wider."""
    sources = {other.role: other for other in study.layers if other.observed is not None}
    if "development" not in sources:
        return None
    trained_on = [sources["development"]]
    if layer.role in ("validation", "exploratory") and "holdout" in sources:
        trained_on.append(sources["holdout"])
    ranges = []
    for source in trained_on:
        values = stats.outcomes(source)
        axis = None if layer.pooled_task else 0
        ends = np.array([np.fmin.reduce(values, axis), np.fmax.reduce(values, axis)])
        by_target = {} if layer.pooled_task else dict(zip(source.targets, ends.T, strict=True))
        default = ends if layer.pooled_task else np.full(2, np.nan)
        ranges.append([by_target.get(target, default) for target in layer.targets])
    both = np.array(ranges)
    return np.fmin.reduce(both[..., 0]), np.fmax.reduce(both[..., 1])


def _dominate(layer: Layer, model: str, far: Bools) -> bool:
    columns, axis = (slice(None), None) if layer.pooled else (far.any(axis=0), 0)
    observed, far = stats.outcomes(layer)[:, columns], far[:, columns]
    predicted = np.where(np.isfinite(observed), layer.predicted[model][:, columns], np.nan)
    squares = (predicted - observed) ** 2, (predicted - np.nanmean(predicted, axis)) ** 2
    return any(
        np.any(np.nansum(one * far, axis) >= DOMINANT * np.nansum(one, axis)) for one in squares
    )


def _row(layer: Layer, model: str, where: str, far: Bools, low: Floats, high: Floats) -> Guardrail:
    rows, columns = np.nonzero(far)
    values = layer.predicted[model][rows, columns]
    worst = rounding.order(np.minimum(values - low[columns], high[columns] - values))[0]
    column = columns[worst]
    scores: dict[str, Any] = {
        f"{metric}{suffix}": stats.estimate(part, model, metric, intervals=False).overall
        for suffix, part in (("", layer), ("_without", stats.only_cells(layer, ~far)))
        for metric in ("rmse", "pearson")
    }
    return Guardrail.from_rule(
        "extreme-predictions",
        where=where,
        model=model,
        count=len(values),
        total=int(np.isfinite(stats.outcomes(layer) + layer.predicted[model]).sum()),
        value=values[worst],
        target=layer.targets[column],
        low=low[column],
        high=high[column],
        error=metric_name(layer, "rmse"),
        **scores,
    )
