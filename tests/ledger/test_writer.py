import runpy
import shutil
import sys
from pathlib import Path

import pytest
from support_ledger import Author, failures, lines_of, shell, write_lines

from auditkit.errors import InputError, RefusedError
from auditkit.ledger.verifier import verify
from auditkit.ledger.writer import Ledger

INTERRUPTED_WRITES = Path(__file__).with_name("interrupted_writes.py")


@pytest.mark.parametrize("fault", ["kill", "fill_disk"])
def test_a_fault_at_every_write_leaves_a_study_that_verifies_and_resumes(
    tmp_path, fault, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    *stopped, last = shell(sys.executable, INTERRUPTED_WRITES, tmp_path, fault).split()
    assert len(stopped) > 40 and last == b"0"
    finish = runpy.run_path(str(INTERRUPTED_WRITES))["finish"]
    for nth in range(len(stopped) + 1):
        folder = tmp_path / str(nth)
        sealed = lines_of(folder) if (folder / "ledger.jsonl").exists() else []
        assert not sealed or failures(folder) == ""
        finish(folder)
        verdict = verify(folder)
        assert verdict.ok and not verdict.notes
        assert lines_of(folder)[: len(sealed)] == sealed and len(lines_of(folder)) == 4
        assert (folder / "report.html").read_text() == "report 3"


@pytest.mark.parametrize("lost", [1, 40, 2000, 10**6])
def test_torn_and_lost_lines_are_written_again_exactly(study, lost):
    whole = b"".join(lines_of(study))
    write_lines(study, [whole[:-lost]])
    assert not verify(study).ok
    with Ledger(study).locked():
        assert b"".join(lines_of(study)) == whole
    assert verify(study).ok


def test_a_torn_line_with_an_incomplete_folder_is_set_aside(study):
    lines = lines_of(study)
    write_lines(study, [*lines, b'{"event":"amend","man'])
    (study / "entries/0015-amend").mkdir()
    (study / "entries/0015-amend/half").write_text("kept")
    assert "torn line" in failures(study)
    with Ledger(study).locked():
        assert lines_of(study) == lines
    assert verify(study).ok and not verify(study).notes
    assert next(study.glob(".work/unsealed/*/half")).read_text() == "kept"


def test_a_second_run_is_refused(study):
    second = (
        "import sys; from auditkit.ledger.writer import Ledger, RefusedError\n"
        "try:\n with Ledger(sys.argv[1]).append('report'): pass\n"
        "except RefusedError as error: print(error)"
    )
    first = Ledger(study)
    with first.locked(), first.locked():
        assert b"in use by another run" in shell(sys.executable, "-c", second, study)
    assert shell(sys.executable, "-c", second, study) == b""
    assert len(first.entries) == 16


def test_nothing_is_appended_when_the_block_fails(study):
    ledger = Ledger(study)
    with pytest.raises(ZeroDivisionError), ledger.append("report") as draft:
        (draft.folder / "report.html").write_text(str(1 / 0))
    assert len(ledger.entries) == 15 and not draft.folder.exists() and verify(study).ok


@pytest.mark.parametrize(
    ("files", "fields"), [({"a": "", "A": ""}, {}), ({"a:b": ""}, {}), ({}, {"x": float("nan")})]
)
def test_what_could_not_be_verified_is_not_sealed(study, files, fields):
    with pytest.raises(InputError, match="was not sealed"):
        Author(study).append("report", files, **fields)
    assert verify(study).ok and not verify(study).notes


def test_a_file_changed_between_sealing_and_use_is_refused(study):
    ledger = Ledger(study)
    entry = ledger.entries[1]
    ledger.checked(entry, "tables/a.csv").write_text("changed")
    with pytest.raises(RefusedError, match=r"a\.csv was changed"):
        ledger.checked(entry, "tables/a.csv")
    shutil.rmtree(ledger.folder_of(entry) / "tables")
    with pytest.raises(RefusedError, match=r"b\.csv is missing"):
        ledger.checked(entry, "tables/b.csv")


def test_a_broken_chain_is_not_extended(study):
    write_lines(study, lines_of(study)[:3] + lines_of(study)[4:])
    with pytest.raises(RefusedError, match="line 4"), Ledger(study).locked():
        pass


def test_reading_creates_nothing(tmp_path):
    assert Ledger(tmp_path / "new").entries == [] and not (tmp_path / "new").exists()
