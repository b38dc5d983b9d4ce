"""Tells whether an endpoint's name can stand for its event: "relapse" can, "survival" cannot."""

import re

_UNITS = r"(days|weeks|months|years)"
_NO_EVENT = re.compile(
    r"surviv|\b(surv|alive|living|time|duration|interval|latency|follow ?up|prognosis|status"
    r"|outcome|(local|regional|locoregional) control|freedom|no|non|without|absence)\b|free\b"
    r"|\b(os|(b?r|b?p|i?d|e|f|m|dm|dr|lr|lrr)f[si]|(d|c|bc)ss|tt(p|r|f|e|d|nt)|dor)\d*\b"
    rf"|\b{_UNITS} (to|until|on)\b|^\D*\b{_UNITS}$"
)


def names_an_event(name: str) -> bool:
    """False for the absence of an event or a time, such as "PFS" or "time to relapse"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold()
    return not _NO_EVENT.search(" ".join(re.findall(r"[^\W_]+", spaced)))
