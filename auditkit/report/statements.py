"""Orders the guardrail rows, and tells like ones together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from auditkit.contracts import words
from auditkit.contracts.findings import Guardrail
from auditkit.ledger.verifier import RETROSPECTIVE
from auditkit.record.findings import SealedFinding
from auditkit.report.evidence import ACROSS, LayerFacts, section_of
from auditkit.report.tables import MOST_CHARACTERS

# Where room is short, the sternest tests keep their place.
_STERNEST_FIRST = ("validation", "holdout", "exploratory", "development", "projection")


@dataclass(frozen=True)
class Statement:
    """A guardrail row, with the section and the label of the result that it is about."""

    rule: Guardrail
    section: str
    evidence: str
    caveats: tuple[str, ...] = ()
    """Empty. Templates written for 0.1.0 read it."""

    @property
    def is_calm(self) -> bool:
        """True for an alert that every reader must see, but that warns of nothing."""
        return self.rule.calm

    @property
    def is_result(self) -> bool:
        """False for a limit of the design. Other limits are unwelcome results, and told as such."""
        return not self.rule.of_design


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


def sternness(layer: LayerFacts) -> int:
    """0 for the kind of test that decides most, and more for each that decides less."""
    return _STERNEST_FIRST.index(layer.role)


def in_turns(statements: Sequence[Statement], keys: Sequence[object]) -> list[Statement]:
    """The first of each key, then the second of each, and so on."""
    turns = sorted(range(len(keys)), key=lambda at: keys[:at].count(keys[at]))
    return [statements[at] for at in turns]
