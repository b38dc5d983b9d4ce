"""The option --set, by which a command without a protocol takes a cohort's keys."""

import tomllib
from typing import Annotated, Any

import typer

from auditkit.errors import InputError

_FILES = {"samples", "features", "outcomes", "covariates", "cohort", "name", "measure", "endpoints"}
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="'KEY = VALUE'", help="A key of a table cohort, for reading the file."
    ),
]


def keys_from(settings: list[str] | None) -> dict[str, Any]:
    try:
        keys = tomllib.loads("\n".join(settings or ()))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"--set takes a line as in a protocol, such as --set 'replicates = \"mean\"': {error}."
        ) from None
    for key in _FILES & keys.keys():
        raise InputError(f"--set takes keys that say how a file is read, and `{key}` is none.")
    return keys
