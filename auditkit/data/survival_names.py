"""Tells from their names which columns hold a time to an event, and which its status."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TIME = re.compile(r"time|days?|weeks?|months?|years?|yrs?|duration")
_STATUS = re.compile(r"status|stat|events?|cens(or(ed|ing)?)?|dead|died|death|deceased|vital|ind")
_FILLER = {"to", "in", "of", "last"}
_SURVIVAL = re.compile(
    r"(overall)?(surv(ival)?)|os|(p|d|r|e|dr|dm|m)f[si]|[dc]ss|ttp|fu|followup|death|event"
    r"|\w*(relapse|recurrence|progression|free)\w*"
)
_RUN_TOGETHER = re.compile(r"(?i)(os|pfs|dfs|rfs|dss|fu|surv(?:ival)?)(time|status|stat|event)")
_MENTIONS_TIME = re.compile(rf"(?i){_TIME.pattern}")


@dataclass(frozen=True)
class SurvivalPair:
    """Columns that look like one survival endpoint."""

    name: str
    time: str
    status: str | None
    """None where the time's own name says that it is a survival time."""


def survival_pairs(columns: Sequence[str]) -> Iterator[SurvivalPair]:
    """Such as OS_MONTHS with OS_STATUS, OS.time with OS, or days_to_death with vital_status."""
    times = {
        name: _stem(name, _TIME)
        for name in filter(_MENTIONS_TIME.search, columns)
        if any(map(_TIME.fullmatch, _words(name)))
    }
    others = [name for name in columns if name not in times] if times else []
    stems = {name: _stem(name, _STATUS) for name in others}
    marked = [name for name in others if any(map(_STATUS.fullmatch, _words(name)))]
    for time, stem in times.items():
        of_survival = bool(_SURVIVAL.fullmatch(stem))
        matching = [name for name in marked if stems[name] == stem]
        if of_survival or not stem:
            matching += (name for name in others if stem and stems[name] == stem)
            matching += (name for name in marked if not stems[name])
        if matching or of_survival:
            yield SurvivalPair(stem or "survival", time, next(iter(matching), None))


def _words(name: str) -> list[str]:
    spaced = _RUN_TOGETHER.sub(r"\1 \2", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return re.findall(r"[a-z0-9]+", spaced.lower())


def _stem(name: str, role: re.Pattern[str]) -> str:
    """The name without the words that say which of the two columns it is."""
    return "".join(w for w in _words(name) if not role.fullmatch(w) and w not in _FILLER)
