"""Ranks a study's limits, and sorts its results into the topics of the article."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import groupby

from auditkit.contracts import words
from auditkit.contracts.findings import Guardrail, rule_fields
from auditkit.contracts.formats import Vocabulary, fill
from auditkit.contracts.names import MEAN
from auditkit.report.evidence import LayerFacts
from auditkit.report.statements import Statement, in_turns, sternness
from auditkit.resources import registry

HEADLINE_WEIGHT = 3
"""A limit of less weight stays off the first page."""
_USUAL_WEIGHT, _BESIDE_WEIGHT = 4, 8
_TOPIC_CHARACTERS = {"accuracy": 3000, "hypotheses": 2400, "features": 1800}
_USUAL_CHARACTERS = 1400
_PARAGRAPH = 400
_KINDS = ("finding", "alert", "limit", "detail")


@dataclass(frozen=True)
class Topic:
    """A section of the article's Results. The supplement has the rows that it leaves out."""

    name: str
    title: str
    statements: Sequence[Statement]
    left_out: int

    @property
    def paragraphs(self) -> list[list[Statement]]:
        """A paragraph ends with a cohort's rows, once it has some length."""
        found: list[list[Statement]] = []
        for _, rows in groupby(self.statements, lambda one: one.section):
            if not found or sum(len(one.rule.observed) for one in found[-1]) > _PARAGRAPH:
                found.append([])
            found[-1] += rows
        return found


def weight(limit: Statement, layers: Sequence[LayerFacts]) -> float:
    """How much a limit changes the conclusion: less if it is of a test that decides less."""
    entry = registry("emphasis")["weights"].get(limit.rule.rule, _USUAL_WEIGHT)
    if limit.rule.beside_finding and entry == _USUAL_WEIGHT:
        entry = _BESIDE_WEIGHT
    layer = next((one for one in layers if one.anchor == limit.section), None)
    if limit.rule.rule in registry("emphasis")["on_a_signal"] and layer and _no_signal(layer):
        entry = 1
    if isinstance(entry, dict):
        values = {"cohort_size": layer and layer.samples, **(limit.rule.values or {})}
        part, whole = (values.get(name) for name in entry["share"])
        part = len(part) if isinstance(part, list) else part
        # A study that 0.1.0 sealed has the sentence, but not its counts.
        entry = entry["weight"] * ((part / whole) ** 0.5 if part and whole else 0.25)
    decisive = min(map(sternness, layers), default=0)
    return entry * (0.7 if layer and sternness(layer) > decisive else 1)


def _no_signal(layer: LayerFacts) -> bool:
    """True if the interval of the layer's first model, the main one, reaches down to chance."""
    lows, chance = layer.scores.filter(fold="")["low"], layer.metric.chance
    return bool(len(lows)) and None not in (lows[0], chance) and lows[0] <= chance


def caveats(
    statements: Sequence[Statement], layers: Sequence[LayerFacts], least: float = 0
) -> list[Statement]:
    """The limits that are not results, the weightiest first, down to a weight of `least`."""
    limits = [one for one in statements if one.rule.kind == "limit" and weight(one, layers) > least]
    return sorted(limits, key=lambda limit: -weight(limit, layers))


def limiting_alerts(statements: Sequence[Statement]) -> list[Statement]:
    return [one for one in statements if one.rule.rule in registry("emphasis")["limiting_alerts"]]


def told_once(
    statements: Sequence[Statement], layers: Sequence[LayerFacts], vocabulary: Vocabulary
) -> list[Statement]:
    """The rows, with a limit that holds word for word in several cohorts as one row."""
    cohorts = {layer.anchor: layer for layer in layers if not layer.split}
    alike: dict[object, list[Statement]] = {}
    for at, one in enumerate(statements):
        values = one.rule.values or {}
        local = one.rule.kind == "limit" and one.section in cohorts and len(values) == 1
        key = (one.rule.rule, one.evidence) if local and values.keys() < {"name", "where"} else at
        alike.setdefault(key, []).append(one)
    told = []
    for first, *others in alike.values():
        if others:
            places = dict.fromkeys(cohorts[one.section].where for one in (first, *others))
            where = dict.fromkeys(first.rule.values or (), words.series(places, 6))
            first = replace(
                first, rule=Guardrail(**rule_fields(first.rule.rule, where, vocabulary))
            )
        told.append(first)
    return told


def _repeats_a_finding(statement: Statement, statements: Sequence[Statement]) -> bool:
    """True if a row says that a constant was not beaten, beside a finding that says so."""
    rule = statement.rule
    if rule.rule != "reference-unclear" or (rule.values or {}).get("other") != MEAN:
        return False
    beside = (one.rule.rule for one in statements if one.section == statement.section)
    return "finding-no-signal" in beside


def denial(rule: Guardrail) -> str:
    """What a row does not support, as a sentence that can follow its observation."""
    claim = words.sentence(rule.not_supported)
    if not claim:
        return ""
    first = claim.split()[0].rstrip(",")
    claim = claim[0].lower() + claim[1:] if first == first.capitalize() else claim
    return f"The results do not {'show' if first == 'That' else 'support'} {claim}"


def leads(statement: Statement) -> bool:
    """True for a row that answers the title's question ahead of any cohort's result."""
    rule = statement.rule
    if rule.rule.startswith("hypothesis-") and rule.kind == "finding":
        return bool(rule.values and rule.values["primary"])
    return rule.rule in registry("emphasis")["lead"]


def within(statements: Iterable[Statement], characters: int) -> list[Statement]:
    """The first rows whose observations fit, and at least one."""
    kept: list[Statement] = []
    for statement in statements:
        characters -= len(statement.rule.observed)
        if kept and characters < 0:
            break
        kept.append(statement)
    return kept


def weightiest(
    statements: Sequence[Statement], layers: Sequence[LayerFacts], characters: int
) -> list[Statement]:
    """The rows of the article's guardrail table: alerts, findings, and the gravest limits."""
    order = {layer.anchor: sternness(layer) for layer in layers}
    alerts = [one for one in statements if one.rule.kind == "alert"]
    findings = list(filter(is_main_finding, statements))
    findings.sort(key=lambda one: (not leads(one), order.get(one.section, 9)))
    limits = [s for s in caveats(statements, layers) if weight(s, layers) >= HEADLINE_WEIGHT]
    return [
        *within(each_rule_first(alerts), characters // 2),
        *within(findings, characters // 2),
        *within(each_rule_first(limits), characters // 4),
    ]


def each_rule_first(statements: Sequence[Statement]) -> list[Statement]:
    """The rows with every rule's first ahead of any rule's second."""
    return in_turns(statements, [one.rule.rule for one in statements])


def exhibit_names() -> list[tuple[str, str]]:
    """The figures and tables that the article prints, each with its topic, in their order."""
    known = registry("emphasis")["topics"]
    return [(topic, name) for topic in known for name in known[topic].get("exhibits", ())]


def _place_in(topic: str, statement: Statement) -> int | None:
    """The place of the first of the topic's patterns that names the row's rule."""
    patterns = enumerate(registry("emphasis")["topics"][topic]["rules"])
    return next((at for at, one in patterns if fnmatchcase(statement.rule.rule, one)), None)


def topic_of(statement: Statement) -> str:
    """Nothing for a row that only the supplement tells."""
    named = (one for one in registry("emphasis")["topics"] if _place_in(one, statement) is not None)
    return next(named, "accuracy" if statement.rule.kind == "finding" else "")


def is_main_finding(statement: Statement) -> bool:
    """True for a verdict, or a finding on how good the predictions were."""
    return statement.rule.kind == "finding" and topic_of(statement) in ("hypotheses", "accuracy")


def topics(
    statements: Sequence[Statement], layers: Sequence[LayerFacts], vocabulary: Vocabulary
) -> list[Topic]:
    """Every topic, with its rows: the sternest test first, and findings before their details."""
    known = registry("emphasis")["topics"]
    order = {layer.anchor: (sternness(layer), at) for at, layer in enumerate(layers)}
    rows: dict[str, list[Statement]] = {name: [] for name in known}
    for one in sorted(statements, key=lambda s: (not leads(s), order.get(s.section, (9, 0)))):
        if one.rule.rule == "primary-comparison" and len(layers) == 1:
            continue
        if (name := topic_of(one)) and not _repeats_a_finding(one, statements):
            rows[name].append(one)
    found = []
    for name, own in rows.items():
        if pattern := known[name].get("only_beside"):
            sections = {one.section for one in own if fnmatchcase(one.rule.rule, pattern)}
            own[:] = [one for one in own if one.section in sections]
        if known[name].get("by_rule"):
            own.sort(key=lambda one: _place_in(name, one) or 0)
        urgent = sorted(own, key=lambda s: (not leads(s), _KINDS.index(s.rule.kind)))
        urgent = in_turns(urgent, [s.section if s.rule.kind == "detail" else id(s) for s in urgent])
        kept = within(urgent, _TOPIC_CHARACTERS.get(name, _USUAL_CHARACTERS))
        title = fill(known[name]["title"], {}, vocabulary)
        found.append(Topic(name, title, [s for s in own if s in kept], len(own) - len(kept)))
    return found
