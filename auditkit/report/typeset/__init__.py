"""Sets a printed page's HTML as a PDF with Typst.

Typst runs one fixed program, templates/pdf/layout.typ, and is given the page as JSON, so no text
of a study is ever read as Typst's markup. It works in a folder that holds only that program, the
page, its pictures and the fonts, and cannot read outside it.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typst

from auditkit.errors import InputError
from auditkit.report.fonts import font_file
from auditkit.report.paper import PAPERS
from auditkit.report.typeset.blocks import describe
from auditkit.resources import TEMPLATES

_LAYOUT = TEMPLATES / "pdf" / "layout.typ"
_FONTS = (
    "STIXGeneral.ttf",
    "STIXGeneralBol.ttf",
    "STIXGeneralItalic.ttf",
    "STIXGeneralBolIta.ttf",
    "DejaVuSans.ttf",
    "DejaVuSans-Bold.ttf",
    "DejaVuSansMono.ttf",
)
# These fonts have Latin, Greek, Cyrillic, punctuation and mathematical signs.
_UNCOMMON = re.compile("[^\x00-\u02e9\u0380-\u04ff\u2000-\u209f\u2190-\u22ff]")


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
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            folder = Path(name)
            for file, content in files.items():
                (folder / file).write_bytes(content)
            fonts = _fonts(folder, "".join((text, *drawn)))
            try:
                yield typst.Compiler(str(folder / "layout.typ"), root=name, font_paths=fonts)
            except typst.TypstError as error:
                raise InputError(
                    f"The PDF could not be set: {error.message}. If you use templates of your "
                    "own, check the pictures in them."
                ) from None


def _fonts(folder: Path, text: str) -> typst.Fonts:
    """The report's fonts and, for letters that they lack, the fonts that its figures would use."""
    files = [font_file(name) for name in _FONTS]
    if uncommon := sorted(set(_UNCOMMON.findall(text))):
        from auditkit.report.figures.letters import _fallback

        files += [Path(str(font.fname)) for font in map(_fallback, uncommon) if font]
    # Typst takes folders, and would search one folder's files in no fixed order.
    folders = []
    for place, file in enumerate(dict.fromkeys(files)):
        (own := folder / f"font-{place}").mkdir()
        shutil.copyfile(file, own / file.name)
        folders.append(str(own))
    return typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=folders)
