"""What the Methods, the summary and the checklists say of a study's endpoints."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.event_names import names_an_event
from auditkit.contracts.formats import fill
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
            (only,) = keys.learned.values()
            within = self._within(only) if self.record.vocabulary(None).time_unit else ""
            chance = "probability" if only.type == Binary.name else "risk"
            if names_an_event(measure):
                return f"the {chance} of {measure}{within}"
            return f"{measure} (the {chance} of the event{within})"
        kinds = [one.type for one in keys.learned.values()]
        counts = (
            words.count(kinds.count(kind), f"{kind} endpoint") for kind in dict.fromkeys(kinds)
        )
        subject = f"the risk of {measure}" if names_an_event(measure) else measure
        return f"{subject} ({words.series(counts)})"

    def _say(self, wording: str, **values: Any) -> str:
        return fill(wording, values, self.record.vocabulary(None))

    def _within(self, endpoint: EndpointKeys) -> str:
        wording = "{horizon:if  within {horizon:duration}}"
        return self._say(wording, horizon=endpoint.horizon)

    @property
    def event_notes(self) -> list[str]:
        """For a table that counts events."""
        horizons = {one.horizon for one in self._keys.endpoints.values() if one.horizon}
        if len(horizons) == 1:
            return [
                self._say(
                    "Events are counted up to the horizon of {at:duration}.", at=min(horizons)
                )
            ]
        return ["Events are counted up to each endpoint’s horizon."] if horizons else []

    @property
    def judged(self) -> str:
        """A sentence on the scored endpoints, for the summary."""
        where = [name for name in self._keys.cohorts if self.record.scored_in(name)]
        wording = "In {where:cohort|series 3}, predictions were set against {names:series 6}."
        names = [self._described(name) for name in self._keys.scored]
        return self._say(wording, where=where, names=names) if where else ""

    def _described(self, name: str) -> str:
        """Until the authors name a binary endpoint, its column is all that says what it is."""
        endpoint, shown = self._keys.endpoints[name], self._say("{name:target}", name=name)
        if endpoint.type != Binary.name:
            return f"the time to {shown}" if names_an_event(shown) else shown
        unexplained = shown == name and endpoint.column not in (None, name)
        return f"{shown} (yes or no{f', recorded as “{endpoint.column}”' if unexplained else ''})"

    @property
    def definitions(self) -> list[str]:
        """Sentences that define each endpoint, as the protocol sealed it."""
        endpoints = list(self._keys.endpoints.items())
        said = [
            sentence
            for name, endpoint in endpoints[:_MOST_DEFINED]
            for sentence in (self._definition(name, endpoint), *self._use(name, endpoint))
        ]
        if rest := len(endpoints[_MOST_DEFINED:]):
            said.append(f"The sealed protocol defines {words.count(rest, 'further endpoint')}.")
        return said

    def _use(self, name: str, endpoint: EndpointKeys) -> Iterator[str]:
        if not endpoint.score:
            return
        where = [cohort for cohort in self._keys.cohorts if name in self.record.scored_in(cohort)]
        cut = "the cohort’s median" if endpoint.cut == "median" else f"{endpoint.cut:g}"
        yield self._say(
            "No model was fitted to it. In {where:cohort|series}, it was compared with the "
            "prediction for {score:target}, which was expected to be {expect} in those with the "
            "event; high and low predictions were divided at {cut}.",
            where=where,
            score=endpoint.score,
            expect=endpoint.expect,
            cut=cut,
        )
        if endpoint.adjust:
            covariates = self._say("{names:column|series}", names=list(endpoint.adjust))
            yield f"The association was also adjusted for {covariates}, on complete cases."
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
            return self._say("A number for each {@sample} and {@target}, with no threshold.")
        kinds = {Binary.name: "a probability", Survival.name: "the risk by the horizon"}
        own = dict.fromkeys(kinds[one.type] for one in self._keys.learned.values())
        each = self._say("For each {@sample}{?targets:if  and endpoint}")
        return f"{each}, {' or '.join(own)}. No threshold makes it a class."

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

    def _definition(self, name: str, endpoint: EndpointKeys) -> str:
        labels = " or ".join(f"“{label}”" for label in endpoint.event)
        event = f", with {labels} as the event" if labels else ""
        subject = self._say("The endpoint {name:target|quoted}", name=name)
        if endpoint.type == Binary.name:
            return f"{subject} was binary (column “{endpoint.column or name}”{event})."
        unit = self.record.vocabulary(None).time_unit
        follow_up = "all follow-up was used"
        if endpoint.horizon:
            follow_up = self._say("follow-up was censored at {at:duration}", at=endpoint.horizon)
            follow_up += "" if unit else ", in the unit of that column"
        return (
            f"{subject} was the time to an event{unit and f', in {unit}s'} (columns "
            f"“{endpoint.time}” and “{endpoint.status}”{event}); {follow_up}."
        )
