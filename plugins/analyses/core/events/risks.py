"""How many events a result rests on, and whether predicted risks can be taken at face value."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from auditkit.sdk import (
    Finding,
    Guardrail,
    Interval,
    Layer,
    Method,
    StudyView,
    Survival,
    Table,
    frame,
    layer_name,
    rounding,
    say,
    selects,
    stats,
)

from .steps import observed_risk

EVENTS_FOR_A_CLAIM = 20
EVENTS_FOR_CALIBRATION = 100
"""The usual minimum for validating a risk model (Vergouwe and others, 2005)."""
CLEAR_TREND = 3.0
"""The standard errors by which follow-up must go with the predictions to disown a score."""


def event_findings(layer: Layer, study: StudyView) -> Iterator[Finding]:
    """The counts of events, the limits that follow from them, and the verdict on calibration."""
    kind, model = layer.outcome_type, stats.main_model(layer, study)
    survival = isinstance(kind, Survival)
    horizon = kind.horizon if isinstance(kind, Survival) else None
    rows = []
    for at, target in enumerate(layer.targets):
        observed = stats.outcomes(layer)[:, at]
        observed = observed[np.isfinite(observed)]
        events = int(stats.FollowUp(kind, observed).events.sum())
        rows.append({"target": target, "samples": len(observed), "events": events})
        if not stats.evaluable(layer)[at]:
            continue
        facts: dict[str, Any] = {"where": layer_name(layer), **rows[-1]}
        count = int(kind.information(observed))
        facts |= {"count": count, "of_events": count == events}
        if count < EVENTS_FOR_A_CLAIM and (layer.role != "development" or selects(layer, study)):
            yield Guardrail.from_rule("events-too-few", least=EVENTS_FOR_A_CLAIM, **facts)
        if layer.rank_only:
            continue
        if np.isnan(observed_risk(kind, observed).estimate):
            yield Guardrail.from_rule("follow-up-short", horizon=horizon, **facts)
        if EVENTS_FOR_A_CLAIM <= count < EVENTS_FOR_CALIBRATION and layer.role != "development":
            yield Guardrail.from_rule("events-few", least=EVENTS_FOR_CALIBRATION, **facts)
        yield from _calibration(layer, model, at)
    note = say("events-note", horizon=horizon, censored=horizon is not None)
    headings = {"target": say("events-endpoint-heading"), "samples": say("core-samples")}
    yield Table("events", frame(rows), say("events-title"), note, headings=headings)
    if survival:
        yield Guardrail.from_rule("survival-assumptions")
        yield Method(say("survival-metrics-method", horizon=horizon, censored=horizon is not None))
    if not layer.rank_only:
        yield Method(say("survival-risks-method" if survival else "binary-risks-method"))


def of_target(result: stats.Estimate, at: int) -> Interval:
    """One target's estimate, with its limits if it has any."""
    value, low, high = (
        float(v[at]) for v in (result.targets, result.target_low, result.target_high)
    )
    return Interval(value) if np.isnan(low) else Interval(value, low, high)


def side_of_one(ratio: Interval) -> int:
    """+1 if the whole interval lies above 1, -1 if it lies below, and otherwise 0."""
    if ratio.low is None or ratio.high is None:
        return 0
    return int(rounding.gap(ratio.low, 1) > 0) - int(rounding.gap(ratio.high, 1) < 0)


def _calibration(layer: Layer, model: str, at: int) -> Iterator[Guardrail]:
    ratio, slope = (
        of_target(stats.estimate(layer, model, name), at)
        for name in ("observed_expected", "calibration_slope")
    )
    facts: dict[str, Any] = {"where": layer_name(layer), "model": model, "models": [model]}
    facts |= {"target": layer.targets[at], "ratio": ratio, "slope": slope}
    # Kaplan-Meier's observed risk is then biased. Cox's slope allows for the predictions.
    if biased := stats.follow_up_trend(layer, model, at) > CLEAR_TREND:
        yield Guardrail.from_rule("risks-level-unknown", **facts)
    elif off := side_of_one(ratio):
        yield Guardrail.from_rule("risks-off-level", too_low=off > 0, **facts)
    if spread := side_of_one(slope):
        yield Guardrail.from_rule("risks-off-spread", too_extreme=spread < 0, **facts)
    if not (biased or off or spread) and ratio.low is not None and slope.low is not None:
        yield Guardrail.from_rule("risks-calibrated", **facts)
