"""Fills the templates of plain-text files."""

from typing import Any

import tomlkit
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from auditkit.ledger.verifier import printable
from auditkit.resources import TEMPLATES


def render_text(template: str, **values: Any) -> str:
    """The filters `toml`, `key` and `line` keep a user's text a value, a key and one line."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "toml": _toml,
        "key": lambda name: tomlkit.key(name).as_string(),
        "line": printable,
    }
    return environment.get_template(f"{template}.jinja").render(values)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    return tomlkit.item(value).as_string()
