"""Paginates the page with WeasyPrint, which may read the report's fonts and nothing else."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any

from auditkit.report.fonts import font_faces

INSTALL = (
    "No PDF was written, because WeasyPrint could not load Pango. Install it with "
    "`apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0` (Debian, Ubuntu), "
    "`brew install pango` (macOS) or `conda install -c conda-forge pango`, "
    "then run `auditkit report` again."
)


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
    """None where WeasyPrint's system libraries are missing."""
    try:
        # WeasyPrint prints its own advice to standard output, which is for tables.
        with contextlib.redirect_stdout(io.StringIO()):
            import weasyprint  # noqa: F401
    except OSError:
        return None
    return Printer()
