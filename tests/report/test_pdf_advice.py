"""A PDF whose CSS cannot be applied says why, with the remedy for the user's system."""

import pytest

from auditkit.report import css_printer, pdf


@pytest.mark.parametrize(
    ("system", "remedy"),
    [
        ("darwin", "DYLD_FALLBACK_LIBRARY_PATH"),
        ("win32", "WEASYPRINT_DLL_DIRECTORIES"),
        ("linux", "apt install"),
    ],
)
def test_the_load_error_and_the_remedy_are_told(monkeypatch, tmp_path, system, remedy):
    (tmp_path / "custom.css").write_text("h2 { color: teal }")

    def failing(name):
        raise OSError("cannot load library 'libgobject-2.0-0'")

    with monkeypatch.context() as patch:
        patch.setattr(css_printer, "import_module", failing)
        patch.setattr(css_printer.sys, "platform", system)
        assert pdf.find_printer("A4")
        printer, said = pdf.find_printer("A4", tmp_path), css_printer.why_no_printer()
    assert printer is None and "libgobject-2.0-0" in said and remedy in said
