"""What a file manager leaves behind is passed over unread. Nothing else is."""

import zipfile

import pytest
from support_ledger import Author, failures, lines_of, write_lines
from support_stored import WAITING, copy_stored

from auditkit.ledger import verifier
from auditkit.ledger.verifier import verify
from auditkit.ledger.writer import Ledger

SEAL = "entries/0009-seal-organoids"
LITTER = [".DS_Store", "._a.csv", "Desktop.ini", "Thumbs.db", "Icon\r", "a.csv:Zone.Identifier"]


def test_litter_is_noted_and_never_opened(study, monkeypatch):
    for folder in ("entries", SEAL, f"{SEAL}/tables"):
        for name in LITTER:
            (study / folder / name).write_text("junk")
    opened, real = [], verifier.open_plain
    monkeypatch.setattr(verifier, "open_plain", lambda f, n: opened.append(n) or real(f, n))
    verdict = verify(study)
    assert verdict.ok and len(verdict.notes) == 1 and "and 13 more" in verdict.notes[0]
    (study / SEAL / "tables/a.csv").replace(study / SEAL / "tables/._a.csv")
    assert failures(study) == f"{SEAL}/tables/a.csv is missing"
    assert opened and not [name for name in opened if name.rpartition("/")[2] in LITTER]


@pytest.mark.parametrize("name", [".hidden", "Thumbs.db.csv", "a.DS_Store", ".DS_Store/a.csv"])
def test_any_other_added_file_fails_by_name(study, name):
    (study / SEAL / name).parent.mkdir(exist_ok=True)
    (study / SEAL / name).write_text("added")
    assert failures(study) == f"{SEAL}/{name} was added after the entry was sealed"


def test_a_link_is_no_litter(study):
    (study / SEAL / ".DS_Store").symlink_to(study / "report.html")
    assert f"{SEAL}/.DS_Store" in failures(study)


def test_litter_is_not_sealed_and_does_not_stop_recovery(study):
    Author(study).append("sign", {".DS_Store": "junk", "checkpoint.sig": "x"})
    ledger, whole = Ledger(study), lines_of(study)
    assert ledger.files(ledger.entries[-1]) == ["checkpoint.sig", "entry.json"]
    write_lines(study, whole[:-1])
    with ledger.locked():
        assert lines_of(study) == whole


@pytest.mark.usefixtures("blank_figure_files")
def test_a_littered_study_unlocks_replays_and_exports(tmp_path):
    stored = copy_stored(WAITING, tmp_path)
    for folder in [path for path in stored.out.glob("entries/**") if path.is_dir()]:
        for name in (".DS_Store", "._predictions.001.parquet"):
            (folder / name).write_text("junk")
    study = stored.study.unlock("holdout", report=False)
    assert study.replay().differences == []
    study.report()
    with zipfile.ZipFile(study.export(tmp_path / "export").archive) as packed:
        assert not [name for name in packed.namelist() if "/._" in name or "DS_Store" in name]
