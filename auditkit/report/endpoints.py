"""What the Methods, the summary and the checklists say of a study's endpoints."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.outcomes import Binary, Survival
from auditkit.protocol.schema import EndpointKeys, ProtocolKeys
from auditkit.record.study import Record

_MOST_DEFINED = 6
_BASELINES = {Binary.name: "prevalence", Survival.name: "Kaplan–Meier risk by the horizon"}


@dataclass(frozen=True)
class EndpointFacts:
    """Each phrase is empty, or that of continuous outcomes, in a study without endpoints."""

    record: Record

    @property
    def _keys(self) -> ProtocolKeys:
        return self.record.protocol

    @property
    def predicted(self) -> str:
        """Completes "We predicted ..."."""
        keys, targets = self._keys, self.record.targets
        vocabulary = self.record.vocabulary(None)
        measure = vocabulary.name("measure", keys.outcome.measure)
        if len(targets) == 1 and not keys.learned:
            return f"{measure} for {vocabulary.name('target', targets[0])}"
        if len(keys.learned) < len(targets):
            return f"{measure} for {words.count(len(targets), *vocabulary.noun('target'))}"
        if len(targets) == 1:
            return f"the risk of {measure}"
        kinds = [one.type for one in keys.learned.values()]
        counts = (
            words.count(kinds.count(kind), f"{kind} endpoint") for kind in dict.fromkeys(kinds)
        )
        return f"the risk of {measure} ({words.series(counts)})"

    @property
    def judged(self) -> str:
        """A sentence on the scored endpoints, for the summary."""
        names = words.series(self._keys.scored, _MOST_DEFINED)
        return names and f"The predictions were also judged against {names}."

    @property
    def definitions(self) -> list[str]:
        """Sentences that define each endpoint, as the protocol sealed it."""
        endpoints = list(self._keys.endpoints.items())
        said = [
            sentence
            for name, endpoint in endpoints[:_MOST_DEFINED]
            for sentence in (_definition(name, endpoint), *self._use(name, endpoint))
        ]
        if rest := len(endpoints[_MOST_DEFINED:]):
            said.append(f"The sealed protocol defines {words.count(rest, 'further endpoint')}.")
        return said

    def _use(self, name: str, endpoint: EndpointKeys) -> Iterator[str]:
        if not endpoint.score:
            return
        where = [cohort for cohort in self._keys.cohorts if name in self.record.scored_in(cohort)]
        cut = "the cohort’s median" if endpoint.cut == "median" else f"{endpoint.cut:g}"
        yield (
            f"No model was fitted to it: in {words.series(where)} it judged the prediction of "
            f"{endpoint.score}, which the protocol expected to be {endpoint.expect} where the "
            f"event occurred, and divided at {cut}."
        )
        if endpoint.adjust:
            covariates = words.series(endpoint.adjust)
            yield f"Its effect was also adjusted for {covariates}, on complete cases."
        if endpoint.treatment:
            yield f"The prediction’s interaction with {endpoint.treatment} was estimated."

    @property
    def baseline(self) -> str:
        """What the reference that sees no feature predicts, of the training rows."""
        kinds = dict.fromkeys(one.type for one in self._keys.learned.values())
        return "the " + (" or ".join(_BASELINES[kind] for kind in kinds) or "mean outcome")

    @property
    def output(self) -> str:
        """What a prediction is, for the checklists."""
        if not self._keys.learned:
            return "A number for each sample and target (regression), with no threshold."
        kinds = {Binary.name: "a probability", Survival.name: "the risk by the horizon"}
        own = dict.fromkeys(kinds[one.type] for one in self._keys.learned.values())
        return f"For each sample and endpoint, {' or '.join(own)}. No threshold makes it a class."

    def events(self, values: pl.LazyFrame) -> dict[tuple[str, str], str]:
        """By origin and endpoint, "12 events in 80" from a stored table of outcomes."""
        own = values.filter(pl.col("target").cast(pl.String).is_in(list(self._keys.endpoints)))
        counts = {}
        for (origin, name), rows in own.collect().group_by("origin", "target", maintain_order=True):
            kind = self._keys.type_of(str(name))
            assert isinstance(kind, Binary | Survival)
            events = int(kind.events(rows["value"].to_numpy()).sum())
            counts[str(origin), str(name)] = f"{words.count(events, 'event')} in {len(rows):,}"
        return counts


def _definition(name: str, endpoint: EndpointKeys) -> str:
    labels = " or ".join(f"“{label}”" for label in endpoint.event)
    event = f", with {labels} as the event" if labels else ""
    if endpoint.type == Binary.name:
        return f"The endpoint {name} was binary (column “{endpoint.column or name}”{event})."
    follow_up = (
        f"censored at {endpoint.horizon:g}, in the unit of that time"
        if endpoint.horizon
        else "used whole"
    )
    return (
        f"The endpoint {name} was the time to an event (“{endpoint.time}”, with the status "
        f"“{endpoint.status}”{event}); follow-up was {follow_up}."
    )
