"""The protocol's JSON Schema, with the keys of every installed plugin."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from auditkit.catalog import KINDS, Catalog, Offer
from auditkit.protocol.schema import CohortKeys, ProtocolKeys, SplitKeys

Schema = dict[str, Any]


class _Lenient(GenerateJsonSchema):
    """An option that JSON cannot describe accepts anything here; its plugin still checks it."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def fault_in_options(offer: Offer) -> str | None:
    """Options are compiled on first use, so a plugin can load and yet have unusable ones."""
    try:
        if KINDS[offer.kind][1] is not object:
            offer.value.model_rebuild()
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


def usable(catalog: Catalog) -> list[Offer]:
    """The plugins that a protocol can name."""
    classes = (offer for offer in catalog.offers if KINDS[offer.kind][1] is not object)
    return [offer for offer in classes if not fault_in_options(offer)]


def protocol_schema(catalog: Catalog) -> Schema:
    offers = usable(catalog)
    models: list[type[BaseModel]] = [ProtocolKeys, CohortKeys, SplitKeys]
    models += [offer.value for offer in offers]
    references, whole = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_Lenient
    )
    definitions = whole["$defs"]

    def name_of(model: type[BaseModel]) -> str:
        return references[model, "validation"]["$ref"].rpartition("/")[2]

    def options(kind: str) -> list[tuple[str, Schema]]:
        return [(o.name, definitions[name_of(o.value)]) for o in offers if o.kind == kind]

    def named(kind: str) -> Schema:
        tables = [_table("name", name, own, {}) for name, own in options(kind)]
        bare = [name for name, own in options(kind) if not own.get("required")]
        definitions[f"any-{kind}"] = {"anyOf": [{"enum": bare}, *tables]}
        return {"$ref": f"#/$defs/any-{kind}"}

    def choose(table: str, key: str, schema: Schema) -> None:
        keys = definitions[table]["properties"]
        keys[key] = {"description": keys[key].get("description", "")} | schema

    for kind in ("screen", "learner"):
        choose("ModelDefaults", kind, named(kind))
        choose("ModelKeys", kind, named(kind))
    choose("OutcomeKeys", "choose", named("panel"))
    choose(name_of(CohortKeys), "adapt", {"type": "array", "items": named("adapter")})
    for key, kind, switch in (
        ("analyses", "analysis", {"type": "boolean"}),
        ("metrics", "metric", {"const": True}),
    ):
        each = {
            name: {"description": own.get("description", ""), "anyOf": [switch, own]}
            for name, own in options(kind)
        }
        closed = {"type": "object", "properties": each, "additionalProperties": False}
        choose(name_of(ProtocolKeys), key, closed)
    ranking = [o.name for o in offers if o.kind == "metric" and _has_direction(o)]
    definitions["OutcomeKeys"]["properties"]["primary_metric"]["enum"] = ranking
    for model, kind, key in ((CohortKeys, "source", "source"), (SplitKeys, "split", "name")):
        host = definitions[name_of(model)]
        tables = [_table(key, name, own, host) for name, own in options(kind)]
        definitions[name_of(model)] = {"description": host["description"], "anyOf": tables}
    root = definitions.pop(name_of(ProtocolKeys)) | {"title": "auditkit protocol"}
    return {"$schema": _Lenient.schema_dialect, **root, "$defs": definitions}


def _has_direction(metric: Offer) -> bool:
    return getattr(metric.value, "better", 0) in (1, -1)


def schema_text(catalog: Catalog) -> str:
    return json.dumps(protocol_schema(catalog), indent=1) + "\n"


def _table(key: str, name: str, own: Schema, host: Schema) -> Schema:
    """The table whose `key` names a plugin: the host's keys, the plugin's own, and no others."""
    naming = {key: {"const": name, "description": own.get("description", "")}}
    return {
        "title": name,
        "type": "object",
        "properties": host.get("properties", {}) | own["properties"] | naming,
        "required": sorted({key, *host.get("required", ()), *own.get("required", ())}),
        "additionalProperties": own.get("additionalProperties", False),
    }
