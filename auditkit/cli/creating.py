"""Commands that start a study or a plugin, and that show what is installed."""

from __future__ import annotations

import inspect
import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from auditkit.cli.display import say, show_rows
from auditkit.errors import InputError, PluginError, RefusedError, suggest

if TYPE_CHECKING:
    from auditkit.catalog import Catalog, Offer


def study(
    protocol: Annotated[
        Path, typer.Argument(metavar="[PROTOCOL]", help="A new file, or a folder to put it in.")
    ] = Path("protocol.toml"),
    data: Annotated[
        Path | None,
        typer.Option("--from", metavar="FOLDER", help="Your files; by default, beside PROTOCOL."),
    ] = None,
    design: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start from a design: transfer or fusion.")
    ] = None,
    measure: Annotated[
        str | None, typer.Option(metavar="NAME", help="The outcome, such as gene_effect or auc.")
    ] = None,
) -> None:
    """Write a commented protocol, from a look at your files or from a published design."""
    from auditkit.scaffold.study import new_study

    if protocol.suffix.lower() != ".toml":
        if protocol.is_file():
            raise InputError(f"{protocol} is no protocol. Name a new .toml file, or a folder.")
        protocol /= "protocol.toml"
    say(*new_study(protocol, design=design, data=data, measure=measure), "")
    say(f"Wrote {protocol}. Read it through.", f"Next: auditkit check {shlex.quote(str(protocol))}")


def plugin(
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help="source, learner, split or analysis.")
    ],
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its name in a protocol.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="By default, auditkit-NAME.")
    ] = None,
) -> None:
    """Write a plugin as an installable package, with an example study and tests."""
    from auditkit.scaffold.plugin import new_plugin

    folder = new_plugin(kind, name, out)
    say(f"Wrote {folder}. Its example data are synthetic.", "Next:")
    say(f"  cd {shlex.quote(str(folder))}", '  pip install -e ".[test]"', "  pytest")


def schema() -> None:
    """Print the protocol's JSON Schema, with the keys of the installed plugins."""
    from auditkit.catalog import Catalog
    from auditkit.scaffold.schema import schema_text

    sys.stdout.write(schema_text(Catalog()))


def plugins(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A kind to list, or a plugin to explain.")
    ] = None,
) -> None:
    """List the installed plugins, with origin and options. Fails if any is broken or clashes."""
    from auditkit.catalog import KINDS, Catalog

    catalog = Catalog()
    offers = sorted(catalog.offers, key=lambda offer: (list(KINDS).index(offer.kind), offer.name))
    named = [offer for offer in offers if offer.name == name]
    for offer in named:
        say(f"{offer.kind} {offer.name} ({_origin(offer)})", _summary(offer), "")
        if rows := list(_options(offer)):
            show_rows(("option", "default", "meaning"), rows)
    if name is None or name in KINDS:
        listed = [
            (offer.kind, offer.name, _origin(offer), ", ".join(row[0] for row in _options(offer)))
            for offer in offers
            if name in (None, offer.kind)
        ]
        show_rows(("kind", "name", "origin", "options"), listed)
        say("`auditkit plugins NAME` explains a plugin's options.")
    elif not named:
        advice = suggest(name, [*KINDS, *(offer.name for offer in offers)])
        raise InputError("\n".join([f'No plugin is named "{name}". {advice}', *_faults(catalog)]))
    if faults := list(_faults(catalog)):
        raise RefusedError("\n".join(faults))


def _faults(catalog: Catalog) -> Iterator[str]:
    from auditkit.scaffold.schema import fault_in_options

    for offer in catalog.offers:
        if not offer.built_in and (why := fault_in_options(offer)):
            yield f'The {offer.kind} "{offer.name}" ({_origin(offer)}) has unusable options: {why}'
    for origin, why in catalog.broken.items():
        yield f"The plugin {origin} failed to load: {why}. Mend it or uninstall it."
    for kind, name in dict.fromkeys((offer.kind, offer.name) for offer in catalog.offers):
        try:
            catalog.find(kind, name)
        except PluginError as clash:
            yield str(clash)


def _origin(offer: Offer) -> str:
    return "built in" if offer.built_in else f"{offer.distribution} {offer.version}"


def _summary(offer: Offer) -> str:
    described = inspect.getdoc(offer.value) if callable(offer.value) else None
    return (described or "").partition("\n")[0]


def _options(offer: Offer) -> Iterator[tuple[str, str, str]]:
    from pydantic_core import to_jsonable_python

    from auditkit.contracts.field_docs import field_docs

    for name, field in getattr(offer.value, "model_fields", {}).items():
        default = "required"
        if not field.is_required():
            value = field.get_default(call_default_factory=True, validated_data={})
            plain = to_jsonable_python(value, exclude_none=True, serialize_unknown=True)
            default = "" if value is None else json.dumps(plain)
        yield name, default, " ".join((field_docs(offer.value)[name] or "").split())


def add_commands(app: typer.Typer) -> None:
    new = typer.Typer(
        no_args_is_help=True, rich_markup_mode=None, help="Start a study or a plugin."
    )
    for starter in (study, plugin):
        new.command()(starter)
    app.add_typer(new, name="new")
    for command in (plugins, schema):
        app.command()(command)
