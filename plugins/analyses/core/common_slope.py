"""One calibration slope for many targets, in which each counts as far as it is predicted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from auditkit.sdk import (
    Bools,
    Finding,
    Floats,
    Fold,
    Interval,
    Layer,
    Method,
    Table,
    caption,
    frame,
    say,
    stats,
)

SLOPE = "calibration_slope"
MOST_RESAMPLED_CELLS = 250_000
"""Above this, the slope gets no interval, which would slow the evaluation by nearly half."""


def common_slope(layer: Layer) -> Iterator[Finding]:
    """The mean of the targets' slopes would give a target of noise the weight of any other."""
    rows = [
        {"model": model} | Interval.of(found).columns()
        for model in stats.models(layer)
        if not np.isnan((found := _slope(layer, model)).overall)
    ]
    if rows:
        note = say("common-slope-note", caption=caption(layer))
        headings = {"model": say("core-model"), "estimate": say("common-slope-heading")}
        yield Table("common_slope", frame(rows), say("common-slope-title"), note, headings=headings)
        yield Method(say("common-slope-method"))


def _slope(layer: Layer, model: str) -> stats.Estimate:
    if layer.repeated:
        return stats.within_folds(layer, lambda part: _slope(part, model))
    sloped = ~np.isnan(stats.estimate(layer, model, SLOPE, intervals=False).targets)
    if not sloped.any():
        return stats.Estimate(np.nan, np.full(len(sloped), np.nan))
    small = layer.predicted[model].size <= MOST_RESAMPLED_CELLS
    return stats.estimate(_standardised(layer, model, sloped), model, SLOPE, intervals=small)


def _standardised(layer: Layer, model: str, targets: Bools) -> Layer:
    """The cells of these targets as one pool, about each one's means and in its outcomes' SD."""
    observed, predicted = stats.outcomes(layer), layer.predicted[model]
    unused = ~(np.isfinite(observed) & np.isfinite(predicted) & targets)
    y, x = (np.ma.array(values, mask=unused) for values in (observed, predicted))
    centre, unit = x.mean(axis=0).filled(0), y.std(axis=0).filled(1)

    def moved(values: Floats, columns: Bools | slice = slice(None)) -> Floats:
        return (values - centre[columns]) / unit[columns]

    def own(fold: Fold) -> Fold:
        values = moved(fold.predicted[model], fold.test_targets)
        return replace(fold, predicted={model: values}, ranks={})

    return replace(
        layer,
        observed=((y - y.mean(axis=0)) / unit).filled(np.nan),
        predicted={model: moved(predicted)},
        folds=[own(fold) for fold in layer.folds],
        further_repeats=[[own(fold) for fold in folds] for folds in layer.further_repeats],
        pooled=True,
    )
