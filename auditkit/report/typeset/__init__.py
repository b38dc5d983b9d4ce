"""Sets a printed page's HTML as a PDF with Typst.

Typst runs one fixed program, templates/pdf/layout.typ, and is given the page as JSON, so no text
of a study is ever read as Typst's markup. It works in a folder that holds only that program, the
page and its pictures, and cannot read outside it.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typst

from auditkit.errors import InputError
from auditkit.report.fonts import typst_fonts
from auditkit.report.paper import PAPERS
from auditkit.report.typeset.blocks import describe
from auditkit.resources import TEMPLATES

_LAYOUT = TEMPLATES / "pdf" / "layout.typ"


class Typesetter:
    """The printer for the built-in style."""

    def __init__(self, paper: str) -> None:
        self._paper = PAPERS[paper]

    def count_pages(self, html: str) -> int:
        with self._compiler(html) as compiler:
            return int(compiler.query("<pages>", field="value", one=True))

    def print(self, html: str) -> bytes:
        """A PDF that is tagged for screen readers. It holds no date, so it can be made again."""
        with self._compiler(html) as compiler:
            printed = compiler.compile(format="pdf")
        assert isinstance(printed, bytes)
        return printed

    @contextmanager
    def _compiler(self, html: str) -> Iterator[typst.Compiler]:
        page, pictures = describe(html)
        text = json.dumps(page | {"paper": self._paper}, ensure_ascii=False)
        drawn = (svg.decode(errors="ignore") for name, svg in pictures.items() if ".svg" in name)
        files = {"page.json": text.encode(), "layout.typ": _LAYOUT.read_bytes(), **pictures}
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,
            typst_fonts("".join((text, *drawn))) as fonts,
        ):
            folder = Path(name)
            for file, content in files.items():
                (folder / file).write_bytes(content)
            try:
                yield typst.Compiler(str(folder / "layout.typ"), root=name, font_paths=fonts)
            except typst.TypstError as error:
                raise InputError(
                    f"The PDF could not be set: {error.message}. If you use templates of your "
                    "own, check the pictures in them."
                ) from None
