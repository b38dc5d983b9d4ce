"""Chooses what prints a report: Typst, or WeasyPrint if a lab styles it with CSS of its own."""

import re
from pathlib import Path
from typing import Protocol

from auditkit.report import css_printer

_CSS_IN_HTML = re.compile(rb"<style\b|\sstyle\s*=", re.IGNORECASE)


class Printer(Protocol):
    """Sets the HTML of a printed page. Two threads may use one printer."""

    def count_pages(self, html: str) -> int: ...

    def print(self, html: str) -> bytes:
        """A PDF that is tagged for screen readers."""


def find_printer(paper: str, templates: Path | None = None) -> Printer | None:
    """None if the folder `templates` holds CSS, and WeasyPrint cannot load Pango to apply it."""
    if templates and _holds_css(templates):
        return None if css_printer.load_error() else css_printer.CssPrinter()
    from auditkit.report.typeset import Typesetter

    return Typesetter(paper)


def _holds_css(folder: Path) -> bool:
    return any(
        path.suffix == ".css" or (path.suffix == ".html" and _CSS_IN_HTML.search(path.read_bytes()))
        for path in folder.rglob("*")
        if path.is_file()
    )
