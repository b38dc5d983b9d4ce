"""Keeps a sealed study's defaults, so that a new key or a changed default strands no study.

Example: a study was sealed when the screen kept `top = 300` features by default. If the default
is now 500, the study still gets 300. A key that is newer than the study gets its default, or the
value in its `Earlier` annotation if it has one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import UnionType
from typing import Annotated, Any, TypeAlias, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from auditkit.contracts.base import Earlier
from auditkit.protocol.document import plain, without_root
from auditkit.protocol.problems import Place
from auditkit.protocol.schema import Keys

Table: TypeAlias = Mapping[str, Any]
Model: TypeAlias = type[BaseModel]

# These host keys name plugins or are inherited from `[model]`, and are sealed as `Chooser` settles
# them.
_PLUGIN_TABLES = {
    "references",
    "splits",
    "analyses",
    "metrics",
    "screen",
    "learner",
    "features",
    "keep",
    "choose",
    "adapt",
}
_NO_VALUE = object()


@dataclass(frozen=True)
class Precedent:
    """A sealed protocol, or one table of it. It is empty for whatever has not been sealed."""

    written: Table = field(default_factory=dict)
    """The keys that the author wrote."""
    sealed: Table = field(default_factory=dict)
    """Every key with the value that was in force."""
    today: Table = field(default_factory=dict)
    """The values that `written` would get from today's defaults."""

    def at(self, *place: str | int) -> "Precedent":
        """The precedent of a table within this one."""
        return Precedent(*(_dig(tree, place) for tree in (self.written, self.sealed, self.today)))

    def fill(self, model: Model, values: Table) -> Table:
        """`values`, with the sealed value of each unwritten key whose default has changed since.

        Other keys stay unwritten, so that a default which follows from another key still does.
        """
        if not self.sealed:
            return values
        own = {key: value for key, value in self.written.items() if key in model.model_fields}
        first = replace(self, today=_completed(model, own))
        values, kept = first._fill(model, values), first._fill(model, own)
        if kept.keys() == own.keys() or issubclass(model, Keys):
            return values
        # A plugin takes a kept value for a written one, which may move another of its defaults.
        return replace(self, today=_completed(model, kept))._fill(model, values)

    def _fill(self, model: Model, values: Table) -> Table:
        if not self.sealed:
            return values

        def fill_inner(inner: Model, table: Table, place: Place) -> Table:
            return self.at(*place)._fill(inner, table)

        filled, kept = dict(values), with_earlier(model, self.sealed)
        for key, info in model.model_fields.items():
            if key in values:
                filled[key] = _each_table(info.annotation, values[key], fill_inner, (key,))
            elif key in self.written or (issubclass(model, Keys) and key in _PLUGIN_TABLES):
                continue
            elif key in kept and kept[key] != self.today.get(key, _NO_VALUE):
                filled[key] = kept[key]
        return filled


def _completed(model: Model, values: Table) -> Table:
    """`values` with today's defaults, or nothing if they are no longer valid."""
    try:
        return sealed_form(model.model_validate(values))
    except ValidationError:
        return {}


def with_earlier(model: Model, sealed: Table) -> dict[str, Any]:
    """A sealed table, with the `Earlier` value of each key that was added after it was sealed."""
    completed = dict(sealed)
    for key, info in model.model_fields.items():
        if key in sealed:
            completed[key] = _each_table(
                info.annotation, sealed[key], lambda inner, table, _: with_earlier(inner, table)
            )
        elif earlier := _earlier(info):
            completed[key] = sealed_form(earlier.value)
    return completed


def without_defaults(keys: BaseModel) -> dict[str, Any]:
    """The keys of a table or plugin that say more than their absence would, as JSON's types."""
    return table_without_defaults(type(keys), sealed_form(keys))


def table_without_defaults(model: Model, sealed: Table) -> dict[str, Any]:
    """The keys of `model` in a sealed table, less those that hold what their absence means.

    An absent key means its `Earlier` value if it has one, and otherwise its default.
    """

    def reduced(info: FieldInfo, value: Any) -> Any:
        return _each_table(
            info.annotation, value, lambda inner, table, _: table_without_defaults(inner, table)
        )

    known = model.model_fields
    extra = model.model_config.get("extra") == "allow"
    kept = {key: value for key, value in sealed.items() if extra and key not in known}
    for key, info in known.items():
        if key in sealed and (value := reduced(info, sealed[key])) != reduced(info, _absent(info)):
            kept[key] = value
    return kept


def sealed_form(value: Any) -> Any:
    """A key's value, or a table of keys, as protocol.json holds it."""
    return plain(values_of(value), without_root, keep_none=True)


def values_of(value: Any) -> Any:
    """Like `model_dump`, but it leaves a data frame given in place of a path alone."""
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, dict):
        return {key: values_of(item) for key, item in value.items()}
    return [values_of(item) for item in value] if isinstance(value, list | tuple) else value


def _earlier(info: FieldInfo) -> Earlier | None:
    return next((note for note in info.metadata if isinstance(note, Earlier)), None)


def _absent(info: FieldInfo) -> Any:
    if earlier := _earlier(info):
        return sealed_form(earlier.value)
    if info.is_required() or info.default_factory_takes_validated_data:
        return _NO_VALUE
    return sealed_form(info.get_default(call_default_factory=True))


def _each_table(
    annotation: Any, value: Any, change: Callable[[Model, Table, Place], Table], place: Place = ()
) -> Any:
    """`value`, with `change` applied to each table in it that `annotation` gives a model for."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        choices = [arguments[0]] if origin is Annotated else list(set(arguments) - {type(None)})
        # Among several types, only validation could tell which one the value has.
        return _each_table(choices[0], value, change, place) if len(choices) == 1 else value
    if origin is list and isinstance(value, list):
        return [_each_table(arguments[0], v, change, (*place, i)) for i, v in enumerate(value)]
    if not isinstance(value, Mapping):
        return value
    if origin is dict:
        return {k: _each_table(arguments[1], v, change, (*place, k)) for k, v in value.items()}
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return change(annotation, value, place) if is_model else value


def _dig(tree: Any, place: Place) -> Table:
    """The table at `place`. It is empty if there is none, or only a name or `true`."""
    for key in place:
        tree = dict(enumerate(tree)) if isinstance(tree, list) else tree
        tree = tree.get(key) if isinstance(tree, Mapping) else None
    return tree if isinstance(tree, Mapping) else {}
