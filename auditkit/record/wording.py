"""Seals the rules and values behind a finding's words, and words them again when it is read.

A stored finding's `body` has the sentences of its day. Beside it, a guardrail has its `values`,
and any other finding has `texts`: the rule and values behind each of its sentences.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any

from auditkit.catalog import Catalog
from auditkit.contracts.findings import (
    GUARDRAIL_FLAGS,
    GUARDRAIL_SENTENCES,
    Figure,
    Finding,
    Guardrail,
    Panel,
    rule_fields,
    rule_flags,
)
from auditkit.contracts.formats import Vocabulary
from auditkit.contracts.text import Text, WordingError, from_sealed, to_sealed

_SENTENCES = ("title", "note", "caption", "text", "value_label", "other_label")
_FROM_RULE = (*GUARDRAIL_SENTENCES, "kind", *GUARDRAIL_FLAGS)
_NOT_IN_BODY = ("frame", "data", "labels", "values", "models", "p", "comparisons", *GUARDRAIL_FLAGS)


def sealed_form(finding: Finding) -> tuple[dict[str, Any], dict[str, Any]]:
    """The finding's body, without its frames, and the keys that stand beside the body."""
    body = _body(finding)
    beside = {"models": list(models)} if (models := getattr(finding, "models", ())) else {}
    if isinstance(finding, Guardrail):
        return body, beside | _guardrail_facts(finding)
    texts: dict[str, Any] = {}

    def note(text: Any) -> None:
        if isinstance(text, Text) and text:
            texts[text] = to_sealed(text)

    _map_sentences(body, note)
    for panel in finding.panels if isinstance(finding, Figure) else ():
        for label in panel.labels:
            note(label)
    return body, beside | ({"texts": texts} if texts else {})


def reworded_body(item: Mapping[str, Any], vocabulary: Vocabulary) -> dict[str, Any]:
    """A stored finding's body in today's words, where there is a wording that fits its values."""
    body = item["body"] | ({"models": item["models"]} if "models" in item else {})
    if item["type"] != "guardrail":
        today = {}
        for sentence, sealed in item.get("texts", {}).items():
            _load_wording(sealed["rule"])
            with suppress(WordingError):
                today[sentence] = from_sealed(sealed, vocabulary)
        return _map_sentences(body, lambda sentence: today.get(sentence, sentence))
    _load_wording(body["rule"])
    body = body | rule_flags(body["rule"])
    if "values" in item:
        with suppress(WordingError):
            values = {name: from_sealed(one, vocabulary) for name, one in item["values"].items()}
            body |= rule_fields(body["rule"], values, vocabulary)
    return body | item.get("overrides", {})


def facts_of(item: Mapping[str, Any]) -> dict[str, Any]:
    """A stored finding without its words: rules and values stand in place of its sentences."""
    facts = {key: value for key, value in item.items() if key != "texts"}
    if "values" in item:
        facts["body"] = {key: one for key, one in item["body"].items() if key not in _FROM_RULE}
    elif texts := item.get("texts"):
        facts["body"] = _map_sentences(item["body"], lambda one: texts.get(one, one), list)
    return facts


def _body(item: Finding | Panel) -> dict[str, Any]:
    body = {f.name: getattr(item, f.name) for f in fields(item) if f.name not in _NOT_IN_BODY}
    if isinstance(item, Figure):
        body["panels"] = [_body(panel) for panel in item.panels]
    elif isinstance(item, Panel):
        marks = ((name, float(at)) for name, at in item.marks.items() if at is not None)
        body["marks"] = {name: at for name, at in marks if math.isfinite(at)}
    return body


def _guardrail_facts(row: Guardrail) -> dict[str, Any]:
    """The row's values, and whatever the analysis set otherwise than its rule does."""
    facts: dict[str, Any] = {}
    if row.values is None:
        usual = Guardrail(row.observed, row.permitted, row.not_supported, row.rule, row.kind)
    else:
        usual = Guardrail(**rule_fields(row.rule, row.values))
        facts["values"] = to_sealed(row.values)
    changed = [name for name in _FROM_RULE if getattr(row, name) != getattr(usual, name)]
    if changed:
        facts["overrides"] = {name: getattr(row, name) for name in changed}
    return facts


def _map_sentences(
    body: Mapping[str, Any], change: Callable[[Any], Any], marks: Callable[[Any], Any] = dict
) -> dict[str, Any]:
    """A body with `change` applied to each title, note, heading and label."""
    changed = dict(body) | {key: change(body[key]) for key in _SENTENCES if key in body}
    if "headings" in body:
        changed["headings"] = {column: change(text) for column, text in body["headings"].items()}
    if "panels" in body:
        changed["panels"] = [_map_sentences(panel, change, marks) for panel in body["panels"]]
    if "marks" in body:
        changed["marks"] = marks([change(name), at] for name, at in body["marks"].items())
    if "data" in body:
        changed["data"] = {
            column: [change(cell) if isinstance(cell, str) else cell for cell in cells]
            for column, cells in body["data"].items()
        }
    return changed


def _load_wording(rule: str) -> None:
    """Plugins are slow to import, so they are loaded only for a rule that is a plugin's own."""
    if "/" in rule:
        _installed_plugins()


@cache
def _installed_plugins() -> Catalog:
    return Catalog()
