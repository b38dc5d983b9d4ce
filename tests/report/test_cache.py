"""The report's cache never changes a sealed byte, and a draft seals nothing."""

import os
import shutil
import subprocess
import sys

import jinja2
import pytest
from support_study import Lab

import auditkit
from auditkit.catalog import Catalog
from auditkit.errors import InputError
from auditkit.record.study import Record
from auditkit.report import cache, fonts
from auditkit.report.cache import ReportCache
from auditkit.report.templating import report_environment


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A study before its first report, that report's files, and the cache that it filled."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(folder / "home"))
        study = Lab(folder, seed=5).run(unlock=False).folder
        files = reported(shutil.copytree(study, folder / "cold"))
    return study, files, folder / "home" / "report-cache"


@pytest.fixture
def study(first, home, tmp_path):
    """A copy of that study, for a user who has that cache."""
    shutil.copytree(first[2], home / "report-cache")
    return shutil.copytree(first[0], tmp_path / "study")


def reported(study):
    auditkit.Study(study).report()
    record = Record(study)
    entry = record.entries[-1]
    names = set(record.ledger.files(entry)) - {"entry.json"}  # which holds the time
    return {name: record.ledger.checked(entry, name).read_bytes() for name in names}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def refuse(*_, **__):
    raise AssertionError("This should not be needed.")


def test_a_warm_report_has_the_bytes_of_a_cold_one(first, study, monkeypatch):
    shutil.copy(first[0].with_name("cold") / "authors.toml", study)
    monkeypatch.setattr(fonts, "_cut", refuse)
    monkeypatch.setattr(jinja2.Environment, "compile", refuse)
    assert reported(study) == first[1]


def test_damaged_entries_do_no_harm_and_are_mended(first, study, home):
    entries = sorted((home / "report-cache").iterdir())
    whole = [path.read_bytes() for path in entries]
    damaged = []
    for at, (path, content) in enumerate(zip(entries, whole, strict=True)):
        flipped = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
        damaged.append([b"", content[:99], flipped, whole[at - 1]][at % 4])
        path.write_bytes(damaged[-1])
    fonts._cut.cache_clear()
    assert reported(study) == first[1]
    assert all(path.read_bytes() != bad for path, bad in zip(entries, damaged, strict=True))


def test_replay_leaves_the_cache_alone(first, monkeypatch):
    monkeypatch.setattr(ReportCache, "_path", refuse)
    result = auditkit.Study(first[0].with_name("cold")).replay()
    assert result.ok and "report.html" in result.report.confirmed


def test_the_cache_is_private_and_holds_nothing_of_the_study(first):
    assert os.name == "nt" or first[2].stat().st_mode & 0o077 == 0
    held = b"".join(contents(first[2]).values())
    record = Record(first[0])
    own = (record.protocol.title, record.checkpoint.ledger_id[:8], *record.targets)
    assert held and not [text for text in own if len(text) > 5 and text.encode() in held]


def test_the_entries_used_longest_ago_make_room(home, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 2500)
    kept = ReportCache()
    for age, key in enumerate("ab"):
        kept.store(bytes(1000), key)
        os.utime(kept._path((key,)), (age, age))
    assert kept.load("a")
    kept.store(bytes(1000), "c")
    assert [bool(kept.load(key)) for key in "abc"] == [True, False, True]


def test_a_cache_that_cannot_be_written_is_passed_over(home):
    (home / "report-cache").write_text("in the way")
    ReportCache().store(b"content", "key")
    assert ReportCache().load("key") is None


def test_a_compiled_template_follows_its_file_and_keeps_nothing_of_a_study(tmp_path):
    def render(template, mark):
        (tmp_path / "own.html").write_text(template)
        bibliography = type("Cites", (), {"with_methods_cited": lambda _, text: text + mark})()
        environment = report_environment(tmp_path, bibliography, ReportCache())
        return environment.get_template("own.html").render()

    assert render('{{ "a"|cited }}', "1") == "a1"
    assert render('{{ "a"|cited }}', "2") == "a2"
    assert render('{{ "b"|cited }}', "2") == "b2"


def test_a_new_letter_is_cut_into_the_fonts(monkeypatch):
    monkeypatch.setattr(fonts, "_cut", lambda path, letters: letters.encode())
    pages = [fonts.embedded_fonts(text, ReportCache()) for text in ("ab", "baa", "abø")]
    assert pages[0] == pages[1] != pages[2]


def test_a_draft_follows_an_edit_and_changes_nothing_else(first, study):
    shutil.rmtree(study)
    shutil.copytree(first[0].with_name("cold"), study)
    (study / "authors.toml").write_text('names = ["A. Drafter"]')
    before = contents(study)
    result = auditkit.Study(study).report(draft=True)
    after = contents(study)
    page = after.pop(result.html.relative_to(study)).decode()
    assert after == before and result.pdf is None
    assert "A. Drafter" in page and "<title>Draft: " in page and 'id="unsealed-draft"' in page
    assert auditkit.Study(study).verify().ok


def test_a_draft_overwrites_only_a_draft_and_is_no_submission(study, tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/report.html").write_text("<p>{{ title }}</p>")
    for _ in range(2):
        page = auditkit.Study(study).report(draft=True, templates=tmp_path / "lab").html
        assert 'id="unsealed-draft"' in page.read_text(encoding="utf-8")
    page.write_text("My own notes")
    with pytest.raises(InputError, match=r"draft\.html"):
        auditkit.Study(study).report(draft=True, templates=tmp_path / "lab")
    assert page.read_text() == "My own notes"
    with pytest.raises(InputError, match="submitted"):
        auditkit.Study(study).report(draft=True, submission=True)


def test_a_draft_loads_no_library_that_fits_or_prints(study):
    slow = {"matplotlib", "scipy", "sklearn", "numba", "typst", "weasyprint", "auditkit_plugins"}
    code = (
        "import sys, auditkit.cli\ntry: auditkit.cli.main()\n"
        f"finally: print(sorted({slow} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", code, "report", str(study), "--draft"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert said.splitlines() == [str(study / "draft.html"), "[]"]


def test_a_report_loses_nothing_by_leaving_the_built_in_plugins_unloaded():
    kinds = {offer.kind for offer in Catalog().offers if offer.built_in}
    assert kinds and not kinds & {"checklist", "wording"}
