"""Gathers the commands. Each imports what it needs when it runs, so `--help` is instant."""

from importlib import metadata
from typing import Annotated

import typer

from auditkit import DISTRIBUTION
from auditkit.cli import assurance, auditing, authoring, creating, running

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"auditkit {metadata.version(DISTRIBUTION)}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Prediction studies that a sceptic can check. Start with: auditkit demo demo"""


for module in (running, creating, authoring, auditing, assurance):
    module.add_commands(app)
