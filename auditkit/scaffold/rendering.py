"""Fills the templates of protocols and plugins."""

from typing import Any

import jinja2
import tomlkit

from auditkit.ledger.verifier import printable
from auditkit.resources import TEMPLATES


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    return tomlkit.item(value).as_string()


def render(template: str, **values: Any) -> str:
    """The filters `toml`, `key` and `line` keep a user's text a value, a key and one line."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    environment.filters |= {
        "toml": _toml,
        "key": lambda name: tomlkit.key(name).as_string(),
        "line": printable,
    }
    return environment.get_template(template).render(values)
