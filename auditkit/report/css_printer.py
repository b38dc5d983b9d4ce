"""Prints a report that has a lab's own CSS with WeasyPrint, which may read only our fonts."""

import contextlib
import io
import re
import sys
import threading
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


class CssPrinter:
    """Lays out pages with one set of loaded fonts."""

    def __init__(self) -> None:
        from weasyprint import CSS, URLFetcher
        from weasyprint.text.fonts import FontConfiguration

        self._fonts = FontConfiguration()
        self._using_fonts = threading.Lock()  # Pango's are not safe to share
        # Only this stylesheet, which is ours, may open files; it registers the fonts as it loads.
        CSS(
            string=font_faces(Path.as_uri),
            font_config=self._fonts,
            url_fetcher=URLFetcher(allowed_protocols=["file"]),
        )
        self._fetcher = URLFetcher(allowed_protocols=["data"])

    def count_pages(self, html: str) -> int:
        with self._using_fonts:
            return len(self._lay_out(html).pages)

    def print(self, html: str) -> bytes:
        with self._using_fonts:
            return bytes(self._lay_out(html).write_pdf(pdf_tags=True))

    def _lay_out(self, html: str) -> Any:
        from weasyprint import HTML

        # WeasyPrint breaks a line after its first word if only the space that ends a run of text
        # overflows it. So such spaces move into the element that follows, or go.
        html = re.sub(r"\s+(<(?:a|b|i|span|code)\b[^>]*>)", r"\1 ", html)
        html = re.sub(r"\s+(?=</(?:p|li|td|h\d|figcaption)>)", "", html)
        return HTML(string=html, url_fetcher=self._fetcher).render(font_config=self._fonts)


def why_no_printer() -> str:
    """Why no PDF was written, and how to mend that on this system."""
    cause = f" ({error})" if (error := load_error()) else ""
    return (
        "No PDF was written. Your templates hold CSS, and WeasyPrint, which applies it, could not "
        f"load Pango{cause}. Install it with {_INSTALL.get(sys.platform, _INSTALL['linux'])}, or "
        "with `conda install -c conda-forge pango`, or take the CSS out of the folder. Then run "
        "`auditkit report` again."
    )


def load_error() -> str | None:
    """Why WeasyPrint's system libraries cannot be loaded, if they cannot."""
    try:
        # WeasyPrint prints its own advice to standard output, which is for tables.
        with contextlib.redirect_stdout(io.StringIO()):
            import_module("weasyprint")
    except OSError as error:
        return " ".join(str(error).split())[:300] or type(error).__name__
    return None
