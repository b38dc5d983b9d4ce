"""What a protocol says beyond its defaults, which is all that counts when two are compared."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from auditkit.catalog import Catalog
from auditkit.contracts.metrics import FORMAT_1_METRICS
from auditkit.errors import AuditkitError
from auditkit.protocol.defaults import Model, Table, table_without_defaults
from auditkit.protocol.document import last_name, plain
from auditkit.protocol.schema import CohortKeys, ModelKeys, ProtocolKeys, SplitKeys


def essentials(sealed: Table, catalog: Catalog) -> dict[str, Any]:
    """A protocol.json of any version, less its stages, descriptions and default-valued keys.

    A release may change a default, so compare only results that the same release worked out.
    """

    def plugin(kind: str, table: Table, host: Model | None = None) -> dict[str, Any]:
        hosted = host.model_fields if host else {}
        own = {k: v for k, v in table.items() if k not in {*hosted, "description", "repeated"}}
        try:
            own = table_without_defaults(catalog.find(kind, table["name"]).value, own)
        except AuditkitError:  # it is not installed, so its defaults are unknown
            own = plain(own)
        if host:
            own |= table_without_defaults(host, {k: v for k, v in table.items() if k in hosted})
        return own | {key: table[key] for key in ("name", "repeated") if key in table}

    def cohort(table: Table) -> dict[str, Any]:
        adapters = [plugin("adapter", adapter) for adapter in table["adapt"]]
        return plugin("source", table, CohortKeys) | {"adapt": adapters}

    def model(table: Table) -> dict[str, Any]:
        parts = {kind: plugin(kind, table[kind]) for kind in ("screen", "learner")}
        return table_without_defaults(ModelKeys, table) | parts

    reducers: dict[str, Callable[[Table], dict[str, Any]]] = {
        "cohorts": cohort,
        "candidates": model,
        "references": model,
        "splits": lambda table: plugin("split", table, SplitKeys),
        "analyses": lambda table: plugin("analysis", table),
    }
    found = table_without_defaults(ProtocolKeys, sealed)
    for part, reduce in reducers.items():
        found[part] = {name: reduce(table) for name, table in sealed[part].items()}
    found.pop("metrics", None)
    if metrics := _metrics(sealed, partial(plugin, "metric")):
        found["metrics"] = metrics
    if rule := sealed["outcome"].get("choose"):
        found["outcome"]["choose"] = plugin("panel", rule)
    return found


def _metrics(sealed: Table, options: Callable[[Table], dict[str, Any]]) -> dict[str, Any]:
    """The sealed metrics that differ from those of format 1. A title is wording, so is left out."""

    def untitled(facts: Table) -> Table:
        return {key: value for key, value in facts.items() if key != "title"}

    implied = {
        name: {"name": name, "facts": untitled(asdict(facts))}
        for name, facts in FORMAT_1_METRICS.items()
    }
    found = {
        name: options(table) | {"facts": untitled(table["facts"])}
        for name, table in sealed.get("metrics", {}).items()
    }
    return {name: table for name, table in found.items() if table != implied.get(name)}


def comparable(sealed: Table, catalog: Catalog) -> dict[str, Any]:
    """The `essentials` with each path cut to its last name: moving the data changes no protocol."""
    found = plain(essentials(sealed, catalog), last_name, keep_none=True)
    for cohort in found["cohorts"].values():
        cohort.pop("path", None)
    return found | {"title": sealed["title"]}
