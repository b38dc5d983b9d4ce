"""The targets that a layer's mean leaves out, and why."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from auditkit.sdk import CONTINUOUS, Finding, Guardrail, Layer, Table, frame, layer_name, say, stats

from . import rules


def not_evaluable(layer: Layer, model: str) -> Iterator[Finding]:
    """The table of targets that `model` cannot be scored on, and a row for each reason."""
    left_out = ~stats.evaluable(layer, None if layer.repeated else model)
    if not left_out.any():
        return
    outcomes = layer.outcome_type.information(stats.outcomes(layer))
    events, least = layer.outcome_type != CONTINUOUS, layer.min_outcomes
    few = outcomes < least
    constant = ~few & ~stats.evaluable(layer)
    unpredicted = left_out & ~few & ~constant
    reason = np.select([few, constant], ["too few", "constant"], "not predicted")
    counted = say("events-counted-heading" if events else "metrics-measured-heading")
    yield Table(
        "not_evaluable",
        frame({"target": layer.targets, "outcomes": outcomes, "reason": reason}).filter(left_out),
        say("metrics-not-evaluable-title"),
        say("events-not-evaluable-note" if events else "metrics-not-evaluable-note", least=least),
        headings={
            "target": say("core-target"),
            "outcomes": counted,
            "reason": say("metrics-reason-heading"),
        },
    )
    where, names = layer_name(layer), list(compress(layer.targets, few))
    if names and events:
        yield Guardrail.from_rule("events-not-evaluable", where=where, names=names, least=least)
    elif names:
        yield rules.not_evaluable(where, names, len(layer.targets), least)
    if names := list(compress(layer.targets, constant)):
        yield Guardrail.from_rule("outcomes-constant", where=where, names=names)
    if names := list(compress(layer.targets, unpredicted)):
        yield Guardrail.from_rule("targets-not-predicted", where=where, names=names, model=model)
