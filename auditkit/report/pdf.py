"""Paginates the page with WeasyPrint, which may read the report's fonts and nothing else."""

import contextlib
import gc
import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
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
        """A PDF that is tagged for screen readers."""
        return bytes(self._lay_out(html).write_pdf(pdf_tags=True))

    @contextlib.contextmanager
    def printing(self, html: str) -> Iterator[Callable[[], bytes]]:
        """Prints in a second process, since layout holds Python's lock. Call for the result."""
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as printed:
            source.write(html.encode())
            source.seek(0)
            # -P keeps the working folder, which may be a stranger's study, off the import path.
            command = [sys.executable, "-P", "-m", __name__]
            worker = subprocess.Popen(
                command, stdin=source, stdout=printed, stderr=subprocess.DEVNULL
            )

            def result() -> bytes:
                if worker.wait():  # done again here, so that its error is seen
                    return self.print(html)
                printed.seek(0)
                return printed.read()

            try:
                yield result
            finally:
                worker.kill()
                worker.wait()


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


if __name__ == "__main__":
    gc.disable()
    sys.stdout.buffer.write(Printer().print(sys.stdin.buffer.read().decode()))
