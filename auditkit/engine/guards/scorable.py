"""Whether the development outcomes leave anything to score, in development and in the holdout.

The holdout is a random part of the same samples, so they foretell its events. No locked value is
read.
"""

from collections.abc import Iterator
from math import exp, lgamma

import numpy as np

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.outcomes import BINARY
from auditkit.engine.gate import Gate
from auditkit.errors import listing

_HOPELESS, _DOUBTFUL = 0.01, 0.8
"""A holdout is refused below the first chance of being scored, and noted below the second."""


def outcome_refusals(assembly: Assembly) -> list[str]:
    """Why a study must not start: its outcomes never vary, or its holdout would lack events."""
    if not _to_be_developed(assembly):
        return []
    values = Gate(assembly).development()
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    if not varies.any() and not assembly.keys.pooled:
        return [
            f"There is nothing to learn: {listing(assembly.targets, 3)} had the same outcome in "
            "every development sample. Check the file of outcomes, or name other `targets` under "
            "[outcome]."
        ]
    return [*_short_of_events(assembly, _HOPELESS)]


def holdout_notes(assembly: Assembly) -> list[str]:
    """Tells of a holdout that may well have too few events, though it is not refused."""
    if not _to_be_developed(assembly) or any(_short_of_events(assembly, _HOPELESS)):
        return []
    return [*_short_of_events(assembly, _DOUBTFUL)]


def _to_be_developed(assembly: Assembly) -> bool:
    return bool(assembly.protocol.development) and not assembly.settled.developed


def _short_of_events(assembly: Assembly, below: float) -> Iterator[str]:
    """A message, if even the likeliest target's chance of being scored is `below` this."""
    keys, targets = assembly.keys, assembly.targets
    if not assembly.protocol.has_holdout or not set(targets) <= set(keys.learned):
        return
    values, least = Gate(assembly).development(), keys.outcome.min_outcomes
    sizes = assembly.measured_cells(assembly.rows("holdout"), targets).sum(axis=0).tolist()
    found = []
    for target, own, size in zip(targets, values.T, sizes, strict=True):
        kind, known = keys.type_of(target), int(np.isfinite(own).sum())
        events = int(kind.events(own).sum())
        enough = range(least, size + 1 - (least if kind == BINARY else 0))
        found.append((chance_of(enough, size, events, known), target, size, events, known))
    chance, target, size, events, known = max(found)
    if chance < below:
        both = f", and {least} without" if keys.type_of(target) == BINARY else ""
        yield (
            f"The holdout is {'too small' if below == _HOPELESS else 'perhaps too small'} to "
            f"score. It has {size} samples, of which about {size * events / max(known, 1):.0f} "
            f'will have the event "{target}", as {events} of {known} do in development. It needs '
            f"{least} with it{both} (`min_outcomes` under [outcome]), and the chance of that is "
            f"{chance:.0%}. Raise the development cohort's `holdout`, or set `holdout = 0`."
        )


def chance_of(counts: range, size: int, events: int, known: int) -> float:
    """The chance that `size` new samples hold one of these `counts` of events, when `known`
    samples held `events`. It is beta-binomial, so it allows for the rate being an estimate."""

    def log_beta(hits: int, total: int) -> float:
        return lgamma(hits + 1) + lgamma(total - hits + 1) - lgamma(total + 2)

    logs = (log_beta(events + count, known + size) - log_beta(count, size) for count in counts)
    return sum(exp(one - log_beta(events, known)) for one in logs) / (size + 1)
