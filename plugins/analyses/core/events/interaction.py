"""Whether a prediction's effect differs between the arms of a trial, for no plainer cause."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from auditkit.sdk import CONTINUOUS, Floats, Guardrail, Layer, Survival, stats

from .risks import side_of_one

_UNEVEN = 2.0  # standard errors between the arms' follow-up
_NOT_BY_LOT = 0.001


def interaction_row(
    layer: Layer, model: str, effect: stats.Effect, facts: dict[str, Any]
) -> Guardrail:
    assert layer.scored is not None and layer.scored.treated is not None
    arm = layer.scored.treated
    side = layer.scored.sign * side_of_one(effect.ratio)
    rule = "interaction-shown" if side else "interaction-unclear"
    if effect.ratio.low is None:
        rule = "interaction-no-interval"
    figures: dict[str, Any] = {"interaction": effect.ratio, "p": effect.p, "backwards": side < 0}
    if side and _arms_differ(layer, model, arm):
        rule = "interaction-arms-differ"
    elif side:
        for cause, fair in _retests(layer, model, arm):
            if _is_lost(effect, fair):
                rule, figures = f"interaction-rests-on-{cause}", figures | {"known": fair.ratio}
                break
    return Guardrail.from_rule(rule, models=[model], **figures, **facts).resting_on(effect.p)


def _arms_differ(layer: Layer, model: str, arm: Floats) -> bool:
    """Each arm then spans another part of the marker's range, where a curve has another slope."""
    arm = np.where(np.isfinite(stats.outcomes(layer)[:, 0]), arm, np.nan)
    scores = stats.outcome_scores(CONTINUOUS, arm[:, None], pooled=False)
    predicted = layer.predicted[model]
    level_and_spread = np.hstack([predicted, np.abs(predicted - np.nanmedian(predicted))])
    pairs = np.arange(2), np.zeros(2, np.intp)
    found = stats.associations(level_and_spread, scores, pairs, layer.samples["group"], None)
    return bool((found.p < _NOT_BY_LOT).any())


def _retests(layer: Layer, model: str, arm: Floats) -> Iterator[tuple[str, stats.Effect]]:
    yield from stats.interactions_allowing_for(layer, model)
    # An effect that fades with time is stronger in whichever arm was followed for less.
    if stats.follow_up_trend(replace(layer, predicted={"arm": arm[:, None]}), "arm") > _UNEVEN:
        observed = layer.outcome_type.censored(stats.outcomes(layer)[:, 0])
        common = min(_usual_follow_up(observed[arm == one]) for one in (0, 1))
        cut = replace(layer, outcome_type=Survival(common))
        yield "follow-up", stats.effects_by_arm(cut, model)[2]


def _usual_follow_up(observed: Floats) -> float:
    """The median time of those without an event, or else the longest time."""
    times, events = Survival.unpack(observed[np.isfinite(observed)])
    return float(times.max() if events.all() else np.median(times[~events]))


def _is_lost(effect: stats.Effect, fair: stats.Effect) -> bool:
    size = abs(effect.coefficient) / effect.error
    left = math.copysign(1, effect.coefficient) * fair.coefficient / fair.error
    return (
        side_of_one(fair.ratio) != side_of_one(effect.ratio)
        and not size - left < stats.comparison.LIFT
    )
