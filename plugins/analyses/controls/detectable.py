"""The forecast for an endpoint of which development says nothing: the least that can be shown."""

import math
from collections.abc import Iterator
from statistics import NormalDist

from auditkit.sdk import Finding, Guardrail, Layer, Method, Table, frame, layer_name, say

from ..transfer.pooling import Z_95

EVENT_SHARES = (0.1, 0.25, 0.5)
"""Events cannot be counted before the unlock, so the forecast is made for several shares."""


def least_detectable(events: float, others: float, chance: float) -> float:
    """The AUROC that is told from 0.5 with that chance, by its variance where there is no signal.

    The variance is smaller with signal, and for a C-index, so the figure errs high.
    """
    error = math.sqrt((events + others + 1) / (12 * events * others))
    return min(0.5 + (Z_95 + NormalDist().inv_cdf(chance)) * error, 1.0)


def detectable_forecast(layer: Layer, chance: float) -> Iterator[Finding]:
    patients, where = layer.samples["group"].n_unique(), layer_name(layer)
    rows = [
        {
            "target": target,
            "event_share": share,
            "events": round(share * patients),
            "detectable": least_detectable(share * patients, (1 - share) * patients, chance),
        }
        for target in layer.targets
        for share in EVENT_SHARES
    ]
    yield Method(say("power-detectable-method"))
    yield Table(
        "power_detectable",
        frame(rows),
        say("power-detectable-title", where=where),
        say(
            "power-detectable-note",
            patients=patients,
            chance=chance,
            metric=layer.outcome_type.metrics[0],
        ),
        headings={
            "target": say("events-endpoint-heading"),
            "detectable": say("power-detectable-heading", metric=layer.outcome_type.metrics[0]),
        },
    )
    few, many = rows[0], rows[-1]
    yield Guardrail.from_rule(
        "power-detectable",
        where=where,
        targets=list(layer.targets),
        metric=layer.outcome_type.metrics[0],
        chance=chance,
        few=few["events"],
        with_few=few["detectable"],
        many=many["events"],
        with_many=many["detectable"],
    )
