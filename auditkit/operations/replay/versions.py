"""Which software sealed an entry, and how this installation differs from it."""

from collections.abc import Iterator
from importlib import metadata
from typing import Any

from auditkit import DISTRIBUTION
from auditkit.record.study import Entry, Record

ENVIRONMENT = "environment.json"


def other_version(record: Record, entry: Entry) -> str | None:
    """The version of auditkit that sealed `entry`, or None if it is this one.

    A stage has an environment of its own only where it differs from that of its day's plan. The
    version is the study's own claim, so it may excuse no prediction, outcome or point estimate.
    """
    if ENVIRONMENT in record.ledger.files(entry):
        environment = record.json(entry, ENVIRONMENT)
    else:
        environment = Record(record.ledger, before=entry["seq"]).environment
    version = environment["libraries"].get(DISTRIBUTION)
    return None if version in (None, metadata.version(DISTRIBUTION)) else str(version)[:40]


def environment_changes(sealed: dict[str, Any], here: dict[str, Any]) -> Iterator[str]:
    upgraded = sealed["libraries"].get(DISTRIBUTION) != here["libraries"][DISTRIBUTION]

    def flat(facts: dict[str, Any]) -> dict[str, str]:
        plugins = {
            f"{plugin['kind']} {plugin['name']}": f"code {str(plugin['sha256'])[:12]}"
            for plugin in facts["plugins"]
            # Another version's built-in plugins differ as a matter of course.
            if not (upgraded and plugin["distribution"] == DISTRIBUTION)
        }
        machine = {"Python": facts["python"], "platform": facts["platform"]}
        return machine | facts["libraries"] | plugins

    now = flat(here)
    for name, then in flat(sealed).items():
        if now.get(name) != then:
            yield f"{name}: {then} when sealed, {now.get(name, 'absent')} here"
