"""Text that remembers the rule and the values that it was worded from.

A study seals the rule and the values. The words come from `registries/texts`,
`registries/guardrails` or a plugin's own file whenever the study is read.
"""

import math
import tomllib
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from auditkit.contracts.formats import PLAIN, Vocabulary, fill
from auditkit.contracts.interval import Interval
from auditkit.errors import PluginError
from auditkit.resources import registry

_PLUGIN_WORDING: dict[str, Any] = {}


class WordingError(PluginError):
    """A rule has no wording, or its wording does not fit the values."""


class Text(str):
    """What `say` returns: a string, with its `rule` and `values`.

    Adding to it or formatting it gives a plain string, which is sealed as it stands.
    """

    rule: str
    values: Mapping[str, Any]


def say(rule: str, /, **values: Any) -> Text:
    """The wording of `rule`, filled with raw values: numbers, names, lists, intervals or texts."""
    return _text(rule, raw_values(values), PLAIN)


def sentences(*parts: str) -> Text:
    """Texts in a row, with a space between them. Empty ones are left out."""
    return say("sentences", parts=[part for part in parts if part])


def add_wording(name: str, path: Path) -> None:
    """Make each rule in a plugin's TOML file known as "NAME/RULE"."""
    try:
        rules = tomllib.loads(Path(path).read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise PluginError(f'The wording "{name}" cannot be read from {path}: {error}') from error
    _PLUGIN_WORDING.update({f"{name}/{rule}": wording for rule, wording in rules.items()})


def wording_of(rule: str, registry_name: str) -> Any:
    """The rule's entry among the "texts" or the "guardrails", or None."""
    return registry(registry_name).get(rule, _PLUGIN_WORDING.get(rule))


def worded(rule: str, wording: Any, values: Mapping[str, Any], vocabulary: Vocabulary) -> str:
    if not isinstance(wording, str):
        raise WordingError(
            f'The rule "{rule}" has no wording. A plugin offers its own with `register_wording`.'
        )
    try:
        return fill(wording, values, vocabulary)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise WordingError(
            f'The wording of "{rule}" does not fit its values ({", ".join(values)}): {error!r}.'
        ) from error


def _text(rule: str, values: Mapping[str, Any], vocabulary: Vocabulary) -> Text:
    text = Text(worded(rule, wording_of(rule, "texts"), values, vocabulary))
    text.rule, text.values = rule, values
    return text


def in_words(text: str, vocabulary: Vocabulary) -> str:
    """The text in another vocabulary. A plain string has only the words that it has."""
    return from_sealed(to_sealed(text), vocabulary)


def raw_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as they will be read back from a seal, so that both are worded alike."""
    return {name: _raw(value) for name, value in values.items()}


def _raw(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Interval):
        estimate = _raw(value.estimate)
        return Interval(math.nan if estimate is None else estimate, *_raw([value.low, value.high]))
    if isinstance(value, Mapping | set | frozenset):
        raise WordingError(f"A finding's value cannot be a {type(value).__name__}. Give a list.")
    return [_raw(item) for item in value]


def to_sealed(value: Any) -> Any:
    """A raw value as JSON. A text is its rule and values, without its words."""
    if isinstance(value, Text):
        return {"rule": value.rule, "values": to_sealed(value.values)}
    if isinstance(value, Interval):
        return {name: _raw(number) for name, number in vars(value).items()}
    if isinstance(value, Mapping):
        return {name: to_sealed(item) for name, item in value.items()}
    return [to_sealed(item) for item in value] if isinstance(value, list) else value


def from_sealed(value: Any, vocabulary: Vocabulary = PLAIN) -> Any:
    """The value that `to_sealed` stored, with each text in today's words."""
    if isinstance(value, list):
        return [from_sealed(item, vocabulary) for item in value]
    if not isinstance(value, dict):
        return value
    if "rule" not in value:
        return _raw(Interval(**value))
    values = {name: from_sealed(item, vocabulary) for name, item in value["values"].items()}
    return _text(value["rule"], values, vocabulary)
