"""ROC, calibration, decision and Kaplan-Meier curves, all in steps of whole `Bands`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import (
    Bools,
    Floats,
    Panel,
    Survival,
    apply_link,
    frame,
    inverse_link,
    say,
    stats,
)

from .steps import Bands, observed_risk, survival_steps, time_ticks

THRESHOLDS = np.arange(1, 100) / 100
_EVENTS_IN_A_GROUP = 10
_MOST_GROUPS = 10
_EVENTS_FOR_FOUR_KNOTS = 100


def _curves(series: Mapping[Any, Mapping[str, Any]], *texts: str, diagonal: bool = False) -> Panel:
    """`texts` are the title and the labels of the y and x axes."""
    parts = (frame(data).with_columns(series=pl.lit(str(name))) for name, data in series.items())
    title, y_label, x_label = texts
    data = pl.concat(parts, how="diagonal_relaxed")
    return Panel("curves", data, title, y_label, x_label, diagonal=diagonal, labels=list(series))


def roc_panel(bands: Bands) -> Panel:
    follow_up = stats.FollowUp(bands.outcome_type, bands.observed)
    shares = follow_up.known_weights(np.ones((len(bands.observed), 1)))[:, 0]

    def from_the_top(values: Floats) -> Floats:
        return np.append(0, np.cumsum(np.bincount(bands.band, values)[::-1]))

    cases, controls = (from_the_top(shares * s) for s in (follow_up.events, follow_up.event_free))
    with np.errstate(invalid="ignore"):
        curve = {"x": controls / controls[-1], "y": cases / cases[-1]}
    curve["patients"] = from_the_top(np.ones(len(shares)))
    labels = say("roc-panel"), say("roc-sensitivity-axis"), say("roc-specificity-axis")
    return _curves({"": curve}, *labels, diagonal=True)


def calibration_panel(bands: Bands, *, intervals: bool) -> Panel:
    information = int(bands.outcome_type.information(bands.observed))
    points = []
    for rows in bands.groups(min(_MOST_GROUPS, max(2, information // _EVENTS_IN_A_GROUP))):
        risk = observed_risk(bands.outcome_type, bands.observed[rows]).columns()
        point = {"x": bands.predicted[rows].mean(), "y": risk.pop("estimate"), "shape": "points"}
        points.append(point | {"patients": int(rows.sum())} | (risk if intervals else {}))
    series: dict[Any, Any] = {
        say("calibration-groups-series"): frame(points).to_dict(as_series=False)
    }
    means = np.bincount(bands.band, bands.predicted) / bands.sizes
    if np.isfinite(smooth := smooth_risks(bands, means)).all():
        curve = {"x": means, "y": smooth, "patients": bands.sizes}
        series = {say("calibration-smooth-series"): curve} | series
    labels = (say("calibration-panel"), say("observed-risk"), say("predicted-risk"))
    return _curves(series, *labels, diagonal=True)


def smooth_risks(bands: Bands, at: Floats) -> Floats:
    """The observed risk `at` some predictions, from a restricted cubic spline on the link's scale.

    The knots are at Harrell's quantiles. NaN if too few predictions differ, or under separation.
    """
    kind = bands.outcome_type
    scores = apply_link(kind.link, bands.predicted)
    many = kind.information(bands.observed) >= _EVENTS_FOR_FOUR_KNOTS
    knots = np.unique(np.quantile(scores, [0.05, 0.35, 0.65, 0.95] if many else [0.1, 0.5, 0.9]))
    if len(knots) < 3 or len(bands.sizes) <= len(knots):
        return np.full(len(at), np.nan)

    def spline(values: Floats) -> Floats:
        cubes = np.maximum(values[:, None] - knots, 0) ** 3
        bends = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
        return np.column_stack([values, bends[:, :-1] - bends[:, -1:]])

    fit = stats.regress(kind, bands.observed, spline(scores))
    intercept = fit.intercepts[0]
    if isinstance(kind, Survival):  # Breslow's baseline hazard at the horizon
        follow_up, fitted = stats.FollowUp(kind, bands.observed), spline(scores) @ fit.values[0]
        at_risk = np.cumsum(follow_up.by_time(np.exp(fitted - fitted.max())))
        intercept = (
            np.log(np.sum(follow_up.by_time(follow_up.events.astype(np.float64)) / at_risk))
            - fitted.max()
        )
    return inverse_link(kind.link, intercept + spline(apply_link(kind.link, at)) @ fit.values[0])


def net_benefit(follow_up: stats.FollowUp, treated: Bools, thresholds: Any) -> Any:
    """True positives less false ones, weighed by the threshold's odds, for each patient.

    Under censoring, the risk among the `treated` is Kaplan-Meier's.
    """
    risk = follow_up.risk(treated[:, None].astype(np.float64))[0]
    return treated.mean() * (risk - (1 - risk) * thresholds / (1 - thresholds))


def decision_panel(bands: Bands, model: str) -> Panel:
    """The thresholds are the bands' lowest predictions, where the curve is exact."""
    follow_up, everyone = stats.FollowUp(bands.outcome_type, bands.observed), bands.band >= 0
    thresholds = bands.lowest[bands.lowest < 1]
    treated = [bands.band >= band for band in range(len(thresholds))]
    own = [net_benefit(follow_up, *pair) for pair in zip(treated, thresholds, strict=True)]
    end = min(math.ceil(thresholds.max(initial=0.01) * 20) / 20, THRESHOLDS[-1])
    grid = np.linspace(0, end, 101)
    of_all = net_benefit(follow_up, everyone, grid)
    floor = -of_all[0] / 5  # far below zero, a curve would only squash the rest

    def curve(x: Floats, y: Floats) -> dict[str, Any]:
        return {"x": x, "y": np.where(y >= floor, y, np.nan)}

    patients = [int(rows.sum()) for rows in treated]
    series = {
        say("model-label", model=model): curve(thresholds, np.array(own)) | {"patients": patients},
        say("decision-all-series"): curve(grid, of_all),
        say("decision-none-series"): curve(grid[[0, -1]], np.zeros(2)),
    }
    return _curves(series, say("decision-panel"), say("net-benefit"), say("decision-axis"))


def survival_panel(
    bands: Bands, groups: Iterable[tuple[str, Bools]], title: str, staircase: bool
) -> Panel:
    """A Kaplan-Meier curve for each named group of rows, with its numbers at risk."""
    kind = bands.outcome_type
    assert isinstance(kind, Survival)
    longest = float(kind.unpack(bands.observed)[0].max()) or 1.0
    step = time_ticks(longest)[1] / 4  # rounded up, the end is nobody's own time
    end = min(kind.horizon or math.inf, step * math.ceil(longest / step))
    shape = "steps" if staircase else "line"
    series = {
        name: survival_steps(kind, bands.observed[rows], end, staircase) | {"shape": shape}
        for name, rows in groups
    }
    return _curves(series, title, say("survival-axis"), say("survival-time-axis"))
