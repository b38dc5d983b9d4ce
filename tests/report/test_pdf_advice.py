"""A PDF that cannot be written says why, with the remedy for the user's system."""

import pytest

from auditkit.report import pdf

pytestmark = pytest.mark.pdf


@pytest.mark.parametrize(
    ("system", "remedy"),
    [
        ("darwin", "DYLD_FALLBACK_LIBRARY_PATH"),
        ("win32", "WEASYPRINT_DLL_DIRECTORIES"),
        ("linux", "apt install"),
    ],
)
def test_the_load_error_and_the_remedy_are_told(monkeypatch, system, remedy):
    def failing(name):
        raise OSError("cannot load library 'libgobject-2.0-0'")

    with monkeypatch.context() as patch:
        patch.setattr(pdf, "import_module", failing)
        patch.setattr(pdf.sys, "platform", system)
        printer, said = pdf.find_printer(), pdf.why_no_printer()
    assert printer is None and "libgobject-2.0-0" in said and remedy in said
