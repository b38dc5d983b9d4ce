"""Fills a wording such as "{model:model} gained {gain:signed}" with a finding's raw values.

After the colon come formats, joined by "|" and applied in turn. docs/hooks.md lists them.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string import Formatter
from typing import Any

from auditkit.contracts import words
from auditkit.contracts.event_names import names_an_event
from auditkit.contracts.interval import Interval
from auditkit.errors import listing


@dataclass(frozen=True)
class Vocabulary:
    """A study's own words, which change how its findings read and never what they say."""

    nouns: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Singular and plural in place of a general noun: {"sample": ("organoid", "organoids")}."""
    names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Display names by kind: {"model": {"expression": "Gene expression"}}."""
    time_unit: str = ""
    """Of survival times, such as "year"."""
    lacks: frozenset[str] = frozenset()
    """What the study does not have. {?survival:if …} is written unless "survival" is here."""

    def noun(self, noun: str, plural: str = "") -> tuple[str, str]:
        return self.nouns.get(noun, (noun, plural or f"{noun}s"))

    def name(self, form: str, name: str) -> str:
        """A name as the format `form`, such as "model" or "cohort", writes it."""
        kinds, usual = _NAMES[form]
        own = (self.names.get(kind, {}).get(name) for kind in kinds)
        return next((shown for shown in own if shown is not None), usual(name))

    def event(self, endpoint: str) -> str:
        """What happened to those who had the endpoint's event."""
        if names_an_event(shown := self.name("target", endpoint)):
            return shown
        return "the event" if "outcomes" in self.lacks else f"the event for {shown}"


PLAIN = Vocabulary()

# For each format that names something: its kinds of display name, and how it reads without one.
_NAMES: dict[str, tuple[tuple[str, ...], Callable[[str], str]]] = {
    "model": (("model",), words.model),
    "model-label": (("model-label", "model"), words.model_label),
    "metric": (("metric",), words.metric),
    "measure": (("measure",), words.measure),
    "cohort": (("cohort",), str),
    "cohort-label": (("cohort-label", "cohort"), str),
    "outcome": (("outcome", "target"), lambda target: target or "the outcome"),
    "split": (("split",), "development ({})".format),
    "split-aside": (("split-aside",), " ({})".format),
    "target": (("target",), str),
    "block": (("block",), str),
    "column": (("column",), str),
}


def _number(value: Any, places: str, *, signed: bool) -> str:
    if isinstance(value, Interval):
        return value.text(signed=signed)
    return words.number(value, signed=signed, places=int(places) if places else None)


def _negated(value: Any) -> Any:
    if not isinstance(value, Interval):
        return -value
    low, high = (None if end is None else -end for end in (value.high, value.low))
    return Interval(-value.estimate, low, high)


_OF_ONE: dict[str, Callable[[Any, str], Any]] = {
    "negated": lambda value, _: _negated(value),
    "number": lambda value, places: _number(value, places, signed=False),
    "signed": lambda value, places: _number(value, places, signed=True),
    "interval": lambda value, kind: value.text(kind=kind),
    "p": lambda value, letter: words.p_statement(value, letter or "p"),
    "p-value": lambda value, _: words.p_value(value),
    "percent": lambda value, _: words.percent(value),
    "chance": lambda value, _: words.chance(value),
    "a": lambda value, _: words.with_article(value),
    "symbol": lambda value, _: re.sub(r"(?<=\S) \(\d+\)$", "", value),
    "quoted": lambda value, _: f"“{value}”",
    "capital": lambda value, _: words.capital(value),
    "lower": lambda value, _: value.lower(),
    "spaced": lambda value, _: words.spaced(value),
    "phrase": lambda value, _: words.phrase(value),
    "sentence": lambda value, _: words.sentence(value),
}
_OF_LIST: dict[str, Callable[[list[Any], str], Any]] = {
    "series": lambda items, most: words.series(map(_plain, items), int(most or 30)),
    "listing": lambda items, most: listing(map(_plain, items), int(most or 5)),
    "join": lambda items, mark: f"{mark} ".join(filter(None, map(_plain, items))),
    "length": lambda items, _: len(items),
}


def fill(wording: str, values: Mapping[str, Any], vocabulary: Vocabulary = PLAIN) -> str:
    """The wording with each field filled. A value is never read as wording itself."""
    parts = []
    for literal, name, formats, _ in Formatter().parse(wording):
        parts.append(literal)
        if name is None:
            continue
        value = _value(name, values, vocabulary)
        steps = _steps(formats or "")
        if steps and steps[0].startswith("if "):
            yes, no = (*steps, "")[:2]
            parts.append(fill(yes[3:] if value else no, values, vocabulary))
            continue
        for step in steps:
            value = _formatted(value, step, vocabulary)
        parts.append(_plain(value))
    return "".join(parts)


def _value(name: str, values: Mapping[str, Any], vocabulary: Vocabulary) -> Any:
    if name.startswith("@"):
        return _noun(name[1:], vocabulary)
    if name.startswith("?"):
        return name[1:] not in vocabulary.lacks
    if name.endswith("?"):  # a flag that is sealed only where it holds
        return values.get(name[:-1], False)
    if "<" in name:
        lesser, greater = (
            0 if one == "0" else _value(one, values, vocabulary) for one in name.split("<")
        )
        return lesser < greater
    if "~" in name:  # two scores that differ as they are printed
        pair = [values[one] for one in name.split("~")]
        return all(pair) and len({words.number(one.estimate) for one in pair}) > 1
    name, _, part = name.partition(".")
    return vars(values[name])[part] if part else values[name]


def _noun(noun: str, vocabulary: Vocabulary) -> str:
    """{@sample} and {@samples} are the study's own noun."""
    for general, (one, many) in vocabulary.nouns.items():
        if noun in (general, f"{general}s"):
            return one if noun == general else many
    return noun


def _steps(formats: str) -> list[str]:
    """The formats, split at each "|" that is outside a nested field."""
    steps, depth = [""], 0
    for character in formats:
        depth += (character == "{") - (character == "}")
        if character == "|" and depth == 0:
            steps.append("")
        else:
            steps[-1] += character
    return steps if formats else []


def _formatted(value: Any, step: str, vocabulary: Vocabulary) -> Any:
    name, _, argument = step.partition(" ")
    if name in _OF_LIST:
        if not isinstance(value, list):
            raise TypeError(f'The format "{name}" needs a list')
        return _OF_LIST[name](value, argument)
    if isinstance(value, list):
        return [_formatted(item, step, vocabulary) for item in value]
    if name in _NAMES:
        return vocabulary.name(name, value)
    if name == "event":
        return vocabulary.event(value)
    if name == "count":
        return words.count(value, *vocabulary.noun(*argument.split("/")))
    if name == "duration":
        unit = vocabulary.time_unit
        return f"{value:g} {unit}{'' if value == 1 else 's'}" if unit else f"{value:g}"
    if name == "in-time-unit":
        return f"{value} ({vocabulary.time_unit}s)" if vocabulary.time_unit else value
    if name in _OF_ONE:
        return _OF_ONE[name](value, fill(argument, {}, vocabulary))
    return words.digits(value, step) if words.defined(value) else words.number(None)


def _plain(value: Any) -> str:
    """A value that the wording gives no format."""
    if isinstance(value, list):
        return words.series(map(_plain, value))
    if isinstance(value, int):
        return f"{value:,}"
    return value if isinstance(value, str) else _number(value, "", signed=False)
