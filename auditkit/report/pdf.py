"""Paginates the page with WeasyPrint, which may read the report's fonts and nothing else."""

import contextlib
import io
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from auditkit.report.fonts import font_faces

_INSTALL = {
    "linux": "`apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0` (Debian, Ubuntu)",
    "darwin": "`brew install pango`, followed on Apple silicon by "
    "`export DYLD_FALLBACK_LIBRARY_PATH=/opt/homebrew/lib`",
    "win32": "`pacman -S mingw-w64-x86_64-pango` in MSYS2, followed by "
    r"`set WEASYPRINT_DLL_DIRECTORIES=C:\msys64\mingw64\bin`",
}


class Printer:
    """Lays out pages with one set of loaded fonts."""

    def __init__(self) -> None:
        from weasyprint import CSS, URLFetcher
        from weasyprint.text.fonts import FontConfiguration

        self._fonts = FontConfiguration()
        # Only this stylesheet, which is ours, may open files; it registers the fonts as it loads.
        CSS(
            string=font_faces(Path.as_uri),
            font_config=self._fonts,
            url_fetcher=URLFetcher(allowed_protocols=["file"]),
        )
        self._fetcher = URLFetcher(allowed_protocols=["data"])

    def _lay_out(self, html: str) -> Any:
        from weasyprint import HTML

        # WeasyPrint breaks a line after its first word if only the space that ends a run of text
        # overflows it. So such spaces move into the element that follows, or go.
        html = re.sub(r"\s+(<(?:a|b|i|span|code)\b[^>]*>)", r"\1 ", html)
        html = re.sub(r"\s+(?=</(?:p|li|td|h\d|figcaption)>)", "", html)
        return HTML(string=html, url_fetcher=self._fetcher).render(font_config=self._fonts)

    def count_pages(self, html: str) -> int:
        return len(self._lay_out(html).pages)

    def print(self, html: str) -> bytes:
        return bytes(self._lay_out(html).write_pdf())


def find_printer() -> Printer | None:
    """A printer, or None where WeasyPrint's system libraries cannot be loaded."""
    return None if _load_error() else Printer()


def why_no_printer() -> str:
    """Why no PDF was written, and how to mend that on this system."""
    cause = f" ({error})" if (error := _load_error()) else ""
    return (
        f"No PDF was written, because WeasyPrint could not load Pango{cause}. Install it with "
        f"{_INSTALL.get(sys.platform, _INSTALL['linux'])}, or with "
        "`conda install -c conda-forge pango`. Then run `auditkit report` again."
    )


def _load_error() -> str | None:
    try:
        # WeasyPrint prints its own advice to standard output, which is for tables.
        with contextlib.redirect_stdout(io.StringIO()):
            import_module("weasyprint")
    except OSError as error:
        return " ".join(str(error).split())[:300] or type(error).__name__
    return None
