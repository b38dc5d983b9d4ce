"""The result on a scored endpoint: does a prediction go with what happened, the expected way?"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from auditkit.sdk import (
    Bools,
    Finding,
    Guardrail,
    Interval,
    Layer,
    Method,
    Survival,
    Table,
    frame,
    layer_name,
    say,
    size_note,
    stats,
)

from .. import rules
from .interaction import interaction_row
from .risks import side_of_one
from .steps import STEP


def scored_findings(layer: Layer, model: str) -> Iterator[Finding]:
    """The finding, the ratios with and without adjustment, the interaction and the groups."""
    scored = layer.scored
    assert scored is not None
    metric, ratio_name, _ = layer.outcome_type.scored_metrics
    effects = {say("effect-plain-row"): (plain := stats.scored_effect(layer, model))}
    compared = stats.compare(layer, model, 0.5, metric=metric)
    facts: dict[str, Any] = {
        "where": layer_name(layer),
        "model": model,
        "endpoint": layer.targets[0],
        "predicted": scored.score,
        "lower": scored.expect == "lower",
        "ratio_name": ratio_name,
        "ratio": plain.ratio,
    }
    score = Interval.of(stats.estimate(layer, model, metric))
    rule = {1: "scored-as-expected", -1: "scored-against", 0: "scored-unclear"}[compared.side]
    if score.low is None:
        rule = "scored-no-interval"
    adjusted, adjustment = stats.scored_effect(layer, model, adjusted=True), ""
    if adjusted.ratio.low is not None:
        covariates = list(scored.adjust)
        adjustment = say("effect-adjusted-phrase", adjusted=adjusted.ratio, covariates=covariates)
    figures: dict[str, Any] = {
        "score": score,
        "backwards": compared.gain.estimate < 0,
        "adjustment": adjustment,
    }
    row = Guardrail.from_rule(rule, models=[model], metric=metric, **figures, **facts)
    where = say("events-where", where=layer_name(layer), targets=list(layer.targets))
    result = rules.Score(where, model, say("metric-title", metric=metric), score)
    yield rules.among_layers(row, result, compared.p, layer)
    if math.isnan(plain.coefficient):
        yield Guardrail.from_rule("effect-not-finite", models=[model], **facts)
    if scored.covariates is not None:
        effects[say("effect-adjusted-row", covariates=list(scored.adjust))] = adjusted
        yield _adjusted(adjusted, scored.sign, facts | {"covariates": list(scored.adjust)})
    if scored.treated is not None:
        treated, other, interaction = stats.effects_by_arm(layer, model)
        effects[say("effect-treated-row")], effects[say("effect-other-row")] = treated, other
        effects[say("effect-interaction-row")] = interaction
        arms = {"treated": treated.ratio, "other": other.ratio, "treatment": scored.treatment}
        yield interaction_row(layer, model, interaction, facts | arms)
    else:
        yield Guardrail.from_rule("scored-no-arm", where=layer_name(layer))
    yield _table(layer, model, effects, facts)
    yield from _groups(layer, model, facts)
    yield Method(say("effects-method", survival=isinstance(layer.outcome_type, Survival)))


def _adjusted(effect: stats.Effect, sign: int, facts: dict[str, Any]) -> Guardrail:
    by_side = {1: "adjusted-as-expected", -1: "adjusted-against", 0: "adjusted-unclear"}
    rule = by_side[sign * side_of_one(effect.ratio)]
    if effect.ratio.low is None:
        rule = "adjusted-no-interval"
    return Guardrail.from_rule(
        rule, models=[facts["model"]], adjusted=effect.ratio, rows=effect.rows, **facts
    ).resting_on(effect.p)


def _table(
    layer: Layer, model: str, effects: dict[Any, stats.Effect], facts: dict[str, Any]
) -> Table:
    rows = [
        {"target": layer.targets[0], "effect": str(name), "samples": effect.rows}
        | effect.ratio.columns()
        | {"p": effect.p}
        for name, effect in effects.items()
    ]
    return Table(
        "effects",
        frame(rows),
        say("effects-title", **facts),
        say("effects-note", size=size_note(layer), **facts),
        place="results",
        headings=_headings(facts),
        models=[model],
    )


def _headings(facts: dict[str, Any]) -> dict[str, str]:
    ratio = say("metric-title", metric=facts["ratio_name"])
    return {
        "target": say("events-endpoint-heading"),
        "samples": say("core-samples"),
        "estimate": say("with-interval", text=ratio),
    }


def cut_groups(layer: Layer, model: str) -> dict[str, Bools]:
    """The scored rows on each side of the sealed cut, by arm if there are arms.

    There are none if any group would be too small to show.
    """
    assert layer.scored is not None
    above = layer.scored.above_cut(layer.predicted[model][:, 0])
    above = np.where(np.isfinite(stats.outcomes(layer)[:, 0]), above, np.nan)
    groups: dict[str, Bools] = {say("cut-below"): above == 0, say("cut-above"): above == 1}
    if (treated := layer.scored.treated) is not None:
        by_arm: dict[str, Bools] = {
            say("cut-in-arm", side=side, treated=bool(arm)): rows & (treated == arm)
            for arm in (1, 0)
            for side, rows in groups.items()
        }
        # The rows without an arm are a group too, as subtraction would show them.
        armless = [np.sum(rows & np.isnan(treated)) for rows in groups.values()]
        if all(r.sum() >= STEP for r in by_arm.values()) and not any(0 < n < STEP for n in armless):
            return by_arm
    return groups if all(rows.sum() >= STEP for rows in groups.values()) else {}


def _groups(layer: Layer, model: str, facts: dict[str, Any]) -> Iterator[Finding]:
    scored, kind, observed = layer.scored, layer.outcome_type, stats.outcomes(layer)[:, 0]
    assert scored is not None
    cut: dict[str, Any] = {
        "cut": scored.cut_point(layer.predicted[model][:, 0]),
        "median": scored.cut == "median",
    }
    if not (groups := list(cut_groups(layer, model).items())):
        yield Guardrail.from_rule("cut-one-sided", models=[model], least=STEP, **cut, **facts)
        return
    rows = []
    for at, (name, own) in enumerate(groups):
        ratio = Interval(math.nan)
        if at % 2:  # above the cut, against those of the same arm who are not
            sides = np.where(own | groups[at - 1][1], own, np.nan)
            ratio = stats.effect_in(layer, sides[:, None]).ratio
        events = int(stats.FollowUp(kind, observed[own]).events.sum())
        counts = {"samples": int(own.sum()), "events": events}
        rows.append({"target": layer.targets[0], "group": str(name)} | counts | ratio.columns())
    title, note = say("cut-groups-title", **facts), say("cut-groups-note", **cut, **facts)
    yield Table("cut_groups", frame(rows), title, note, headings=_headings(facts), models=[model])
