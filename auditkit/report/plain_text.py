"""Fills the templates of plain-text files."""

from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from auditkit.resources import TEMPLATES


def render_text(template: str, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(f"{template}.jinja").render(values)
