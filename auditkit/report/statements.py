"""Orders the guardrail rows, and chooses those that the first page has room for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from auditkit.contracts import words
from auditkit.contracts.findings import Guardrail
from auditkit.ledger.verifier import RETROSPECTIVE
from auditkit.record.findings import SealedFinding
from auditkit.report.evidence import ACROSS, LayerFacts, section_of
from auditkit.report.tables import MOST_CHARACTERS

# Where room is short, the sternest tests keep their place.
_STERNEST_FIRST = ("validation", "holdout", "exploratory", "development", "projection")
# How many findings to print, and whether in smaller type.
_ROOM = ((7, False), (5, False), (5, True), (3, True), (2, True), (1, True), (0, True))


@dataclass(frozen=True)
class Statement:
    """A guardrail row, with the section and the label of the result that it is about."""

    rule: Guardrail
    section: str
    evidence: str
    caveats: tuple[str, ...] = ()
    """On the first page, the limits that a finding must not be read without."""

    @property
    def is_calm(self) -> bool:
        """True for an alert that every reader must see, but that warns of nothing."""
        return self.rule.calm

    @property
    def is_result(self) -> bool:
        """False for a limit of the design. Other limits are unwelcome results, and told as such."""
        return not self.rule.of_design


@dataclass(frozen=True)
class FirstPage:
    alerts: Sequence[Statement]
    findings: Sequence[Statement]
    not_shown: Sequence[Statement]
    alerts_left_out: int
    findings_left_out: int
    tight: bool


def list_statements(
    findings: Sequence[SealedFinding], layers: Sequence[LayerFacts]
) -> list[Statement]:
    """Alerts, then each layer's findings and details, then limits; each wording once."""
    found = {
        (rule.observed, rule.permitted): Statement(
            rule, section_of(sealed, layers), sealed.evidence
        )
        for sealed in findings
        if isinstance(rule := sealed.finding, Guardrail)
    }
    sections = [*(layer.anchor for layer in layers), ACROSS]

    def place(statement: Statement) -> tuple[int, ...]:
        at, kind = sections.index(statement.section), statement.rule.kind
        if kind == "alert":  # the whole study's, then from the last layer back
            return 0, -at
        return (2, at) if kind == "limit" else (1, at, kind != "finding")

    return sorted(found.values(), key=place)


def merged(statements: Sequence[Statement]) -> list[Guardrail]:
    """The rules, with observations that permit and refuse the same claims told together."""
    rules: list[Guardrail] = []
    places: dict[tuple[str, ...], int] = {}
    for statement in statements:
        rule = statement.rule
        if statement.evidence == RETROSPECTIVE:
            rule = replace(rule, observed=f"{words.sentence(rule.observed)} (Retrospective.)")
        key = rule.kind, rule.permitted, rule.not_supported
        at = places.get(key)
        if at is None or len(rules[at].observed + rule.observed) >= MOST_CHARACTERS:
            places[key] = len(rules)
            rules.append(rule)
        else:
            both = f"{words.sentence(rules[at].observed)} {rule.observed}"
            rules[at] = replace(rule, observed=both)
    return rules


def first_pages(
    statements: Sequence[Statement], layers: Sequence[LayerFacts]
) -> Iterator[FirstPage]:
    """Ever shorter summaries. Every kind of alert stays to the last."""
    roles = {layer.anchor: _STERNEST_FIRST.index(layer.role) for layer in layers}
    alerts, findings, limits = (
        [statement for statement in statements if statement.rule.kind == kind]
        for kind in ("alert", "finding", "limit")
    )
    beside = [limit for limit in limits if limit.rule.beside_finding]
    for limit in beside:
        at = next((at for at, f in enumerate(findings) if f.section == limit.section), None)
        if at is not None:
            caveats = (*findings[at].caveats, limit.rule.observed)
            findings[at] = replace(findings[at], caveats=caveats)
    ranked = sorted(findings, key=lambda found: roles.get(found.section, len(_STERNEST_FIRST)))
    ranked = _in_turns(ranked, [found.section for found in ranked])
    limits = [limit for limit in limits if limit.rule.first_page]
    limits.sort(key=lambda limit: -roles.get(limit.section, -1))
    limits = _in_turns(limits, [limit.section for limit in limits])
    limits.sort(key=lambda limit: not limit.is_result)
    kinds = [alert.rule.rule for alert in alerts]
    urgent = _in_turns(alerts, kinds)
    for most, tight in _ROOM:
        raised = [a for a in alerts if a in urgent[: max(len(set(kinds)), most + 1)]]
        shown = [found for found in findings if found in ranked[:most]]
        told = {caveat for found in shown for caveat in found.caveats}
        sources = [*raised, *ranked[:most], *(s for s in limits if s.rule.observed not in told)]
        denied = _in_turns(sources, [source.rule.kind for source in sources])
        claims = [source.rule.not_supported for source in denied]
        distinct = [s for at, s in enumerate(denied) if claims[at] not in ("", *claims[:at])]
        not_shown = sorted(distinct[: most + 1], key=sources.index)
        left_out = len(alerts) - len(raised), len(findings) - len(shown)
        yield FirstPage(raised, shown, not_shown, *left_out, tight)


def _in_turns(statements: Sequence[Statement], keys: Sequence[str]) -> list[Statement]:
    """The first of each key, then the second of each, and so on."""
    turns = sorted(range(len(keys)), key=lambda at: keys[:at].count(keys[at]))
    return [statements[at] for at in turns]
