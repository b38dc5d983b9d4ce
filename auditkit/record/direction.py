"""Which way a study's outcomes run: in each cohort's file, and as they are stored and predicted."""

import re
from collections.abc import Mapping
from typing import Any

from auditkit.resources import registry

_QUALIFIERS = re.compile(r"^((percent|pct|%|mean|growth|cell)_?)+|_?\(?(percent|pct|%)\)?$")
_SIGN_CHANGED = "The sign was changed."
"""As every version has sealed it in a cohort's `outcomes_note`."""


def known_measure(measure: str) -> dict[str, str]:
    """What registries/nouns.toml says of a measure; nothing if it is unknown."""
    name = re.sub(r"[\s-]+", "_", measure.casefold())
    return registry("nouns")["measures"].get(_QUALIFIERS.sub("", name), {})


def is_flipped(facts: Mapping[str, Any]) -> bool:
    """Whether a cohort's outcomes had their sign changed as they were read."""
    return _SIGN_CHANGED in facts.get("outcomes_note", "")


def leading_flips(developed: list[str], cohorts: Mapping[str, Mapping[str, Any]]) -> list[bool]:
    """`is_flipped` for the cohorts that set the predictions' sign: all, if none is `developed`."""
    names = developed or [name for name, facts in cohorts.items() if facts.get("targets")]
    return [is_flipped(cohorts[name]) for name in names]


def higher_is_sensitive(measure: str, flips: list[bool]) -> bool:
    """Whether a higher stored value means more sensitive. A flip is made so that a lower does."""
    return known_measure(measure).get("sensitive") == "higher" and not any(flips)
