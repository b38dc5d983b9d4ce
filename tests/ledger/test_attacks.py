"""One test for each attack, including those that only an outside head reveals."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support_ledger import (
    Author,
    digest,
    dump,
    failures,
    lines_of,
    make_plan,
    rebuild,
    shell,
    truncate,
    write_lines,
)

from auditkit.ledger import verifier
from auditkit.ledger.verifier import verify

SEAL = "entries/0009-seal-organoids"
OUTCOMES = "entries/0011-open-organoids/outcomes/values.csv"


def test_a_finished_study_verifies_and_sha256sum_agrees(study):
    verdict = verify(study)
    assert verdict.ok and not verdict.notes
    assert verdict.head == digest(lines_of(study)[-1][:-1])
    assert "It cannot prove that the author did not rebuild" in verdict.as_text()
    shell("sha256sum", "-c", *study.glob("entries/*/MANIFEST.sha256"), cwd=study)


def test_edit_a_sealed_file(study):
    (study / SEAL / "tables/a.csv").write_text("better")
    assert failures(study) == f"{SEAL}/tables/a.csv was changed after it was sealed"


def test_edit_a_file_and_its_manifest(study):
    path, manifest = study / SEAL / "tables/a.csv", study / SEAL / "MANIFEST.sha256"
    manifest.write_text(manifest.read_text().replace(digest(path.read_bytes()), digest(b"better")))
    path.write_text("better")
    assert "MANIFEST.sha256 was changed" in failures(study)


@pytest.mark.parametrize("at", [0, 5, -1])
def test_edit_an_entry(study, at):
    lines = lines_of(study)
    lines[at] = lines[at].replace(b'"time":"2', b'"time":"1')
    write_lines(study, lines)
    assert "differs from its copy" in failures(study)
    assert ("prev differs" in failures(study)) == (at != -1)


@pytest.mark.parametrize(
    "attack",
    [
        pytest.param(lambda lines: lines[:5] + lines[4:], id="insert"),
        pytest.param(lambda lines: lines[:5] + lines[6:], id="drop"),
        pytest.param(lambda lines: lines[1:], id="drop the first"),
        pytest.param(lambda lines: [*lines[:4], lines[5], lines[4], *lines[6:]], id="reorder"),
    ],
)
def test_insert_drop_or_reorder_entries(study, attack):
    write_lines(study, attack(lines_of(study)))
    assert "has seq" in failures(study) and "prev differs" in failures(study)


def test_swap_files(study):
    a, b = (study / SEAL / "tables" / name for name in ("a.csv", "b.csv"))
    first, second = a.read_bytes(), b.read_bytes()
    a.write_bytes(second)
    b.write_bytes(first)
    assert failures(study).count("was changed") == 2


def test_rename_add_and_delete_are_each_named(study):
    (study / SEAL / "tables/a.csv").rename(study / SEAL / "c.csv")
    (study / SEAL / "tables/b.csv").unlink()
    (study / SEAL / ".extra").write_text("new")
    (study / "notes.txt").write_text("the top level is the author's own")
    assert sorted(verify(study).failures) == [
        f"{SEAL}/.extra was added after the entry was sealed",
        f"{SEAL}/tables/a.csv was renamed to c.csv",
        f"{SEAL}/tables/b.csv is missing",
    ]


def test_only_outcomes_may_be_withheld(study):
    (study / "withheld.txt").write_text(f"{OUTCOMES}\r\n{SEAL}/tables/a.csv\r\n")
    (study / OUTCOMES).write_text("listing a file does not excuse a change")
    assert "was changed" in failures(study)
    (study / OUTCOMES).unlink()
    assert verify(study).ok and verify(study).withheld == [OUTCOMES]
    (study / SEAL / "tables/a.csv").unlink()
    assert failures(study) == f"{SEAL}/tables/a.csv is missing"


def test_show_an_edited_or_an_earlier_report(study):
    earlier = (study / "report.html").read_bytes()
    Author(study).report("<p>corrected</p>")
    assert verify(study).ok
    (study / "report.html").write_bytes(earlier)
    (study / "report.pdf").write_bytes(b"never sealed")
    assert failures(study).count("is not a copy of the last sealed report") == 2


def test_swap_in_a_seal_from_another_study(study, tmp_path):
    other = Author(tmp_path / "other", outcomes="b" * 64).run().folder
    shutil.copytree(other / SEAL, study / SEAL, dirs_exist_ok=True)
    assert f"{SEAL}/MANIFEST.sha256 was changed" in failures(study)
    write_lines(study, [*lines_of(study)[:9], lines_of(other)[9], *lines_of(study)[10:]])
    assert "line 10 does not follow" in failures(study)


def test_swap_outcomes(study):
    (study / OUTCOMES).write_text("0.9\n")
    assert f"{OUTCOMES} was changed" in failures(study)


def test_change_the_metric_later(study):
    def change(plan):
        plan["cohorts"]["organoids"]["evaluation"] = plan["stages"]["evaluate:organoids"] = "2"

    Author(study).amend(change).stage("evaluate:organoids", labels={"metrics": verifier.BLINDED})
    assert 'but the ledger supports "retrospective"' in failures(study)


def test_unlock_without_a_seal(tmp_path):
    Author(tmp_path).run(before="seal:holdout").unlock("holdout")
    assert "(unlock holdout) does not follow the cohort's seal" in failures(tmp_path)


def test_reseal_after_unlock(study):
    author = Author(study).amend(redo="organoids").run()
    assert verify(study).ok and verify(study).labels["organoids"] == "retrospective"
    author.stage("seal:organoids")
    assert "repeats a stage without an amendment" in failures(study)


@pytest.mark.parametrize(
    ("before", "stage", "fields", "objection"),
    [
        ("split", "develop", {}, "comes before split"),
        ("develop", "seal:holdout", {}, "comes before develop"),
        ("develop", "develop", {"key": "other"}, "is not a stage of the plan in force"),
        ("open:holdout", "open:holdout", {}, "comes before the cohort's unlock"),
        ("open:holdout", "evaluate:holdout", {}, "comes before the cohort's unlock"),
        ("open:holdout", "refit", {}, "comes before evaluate:holdout"),
        ("refit", "seal:organoids", {}, "comes before refit"),
        ("seal:organoids", "evaluate:organoids", {}, "comes before seal:organoids"),
        ("seal:organoids", "seal:organoids", {"cohort": "holdout"}, "filed under another stage"),
    ],
)
def test_stages_out_of_order(tmp_path, before, stage, fields, objection):
    Author(tmp_path).run(before=before).stage(stage, **fields)
    assert objection in failures(tmp_path)


def test_unlock_twice_or_before_every_external_seal(tmp_path):
    author = Author(tmp_path, make_plan(("first", "second"))).run(before="seal:second")
    author.unlock("first")
    author.unlock("first")
    assert "comes before the seal of second" in failures(tmp_path)
    assert "was unlocked before" in failures(tmp_path)


def test_truncate_the_tail_passes_without_an_outside_head(study):
    head = verify(study).head
    (study / "report.html").unlink()
    write_lines(study, lines_of(study)[:10])
    assert verify(study).ok and "the ledger was cut short" in verify(study).notes[0]
    assert "cut short, rebuilt or forked" in failures(study, head=head)


def test_rebuild_everything_passes_without_an_outside_head(study):
    head = verify(study).head
    (study / SEAL / "tables/a.csv").write_text("better")
    rebuild(study)
    assert verify(study).ok
    assert not verify(study, head).ok


def test_fork_shows_only_when_heads_are_compared(study, finished):
    truncate(study, 9)
    trunk = verify(study).head
    Author(study, outcomes="b" * 64).run()
    assert verify(study, trunk).ok and verify(finished, trunk).ok
    assert not verify(study, verify(finished).head).ok


def test_back_date_passes_without_a_timestamp(study):
    rebuild(study, lambda entry: entry.update(time="2001-01-01T00:00:00Z"))
    assert verify(study).ok
    assert "that the dates are true" in verify(study).assurance.cannot_prove


def test_an_earlier_head_lists_what_came_later(study):
    verdict = verify(study, verify(study).timeline[-3]["hash"].upper())
    later = [(row["event"], row["changes_result"]) for row in verdict.later]
    assert later == [("synthesise", True), ("report", False)]


def test_only_amendments_and_stages_done_again_are_flagged_after_a_head(study):
    head = verify(study).timeline[0]["hash"]
    assert "CHANGE A RESULT" not in verify(study, head).as_text()
    Author(study).amend(lambda plan: plan["stages"].update(synthesise="2")).run()
    verdict = verify(study, head)
    assert [row["event"] for row in verdict.later if row["revises"]] == ["amend", "synthesise"]
    assert verdict.as_text().count("CHANGE A RESULT") == 2


@pytest.mark.parametrize(
    "path",
    [
        "../secret",
        "/secret",
        f"{SEAL}/../../../secret",
        f"{SEAL}/a\\..\\b",
        f"{SEAL}/C:b",
        "entries/0001-split/tables/a.csv",
        f"{SEAL}/TABLES/A.CSV",
        f"{SEAL}/tables/a.csv",
        f"{SEAL}/manifest.sha256",
    ],
)
def test_escaping_and_clashing_paths(study, path):
    manifest = (study / SEAL / "MANIFEST.sha256").read_bytes() + f"{'0' * 64}  {path}\n".encode()
    with pytest.raises(verifier.Damage, match=r"escapes|outside|clashes"):
        verifier.parse_manifest(manifest, SEAL)


def test_names_that_clash_in_unicode():
    manifest = "".join(f"{'0' * 64}  f/{name}\n" for name in ("\u00e9", "e\u0301")).encode()
    with pytest.raises(verifier.Damage, match="clashes"):
        verifier.parse_manifest(manifest, "f")


@pytest.mark.parametrize(
    "name", ["ledger.jsonl", "report.html", "entries", SEAL, f"{SEAL}/tables", OUTCOMES]
)
def test_links_are_refused_even_to_the_right_bytes(study, tmp_path, name):
    (study / name).symlink_to((study / name).rename(tmp_path / "elsewhere"))
    assert "link" in failures(study) or "tables was added" in failures(study)


@pytest.mark.parametrize("name", ["ledger.jsonl", "withheld.txt", "report.html", OUTCOMES])
def test_a_pipe_is_refused_unopened(study, name):
    (study / name).unlink(missing_ok=True)
    os.mkfifo(study / name)
    assert f"{name} is not a plain file" in failures(study)


@pytest.mark.parametrize(
    ("start", "refusal"),
    [
        (b'{"seq":7,', 'duplicate key "seq"'),
        (b"{ ", "white space"),
        (b'{"x":NaN,', "not a number that JSON allows"),
        (b'{"x":1e999,', "not a number that JSON allows"),
        (b'{"x":' + b"9" * 5000 + b",", "not a number that JSON allows"),
        (b'{"x":"\xff",', "not valid JSON"),
        (b'{"x":"' + b"a" * (1 << 20) + b'",', "longer than the limit"),
        (b'{"x":"' + b"a" * (16 << 20) + b'",', "larger than the limit"),
        (b'{"x":' + b"[" * 40 + b"]" * 40 + b",", "nested more than 32"),
        (b'{"x":' + b"[" * 200_000, "nested more than 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_confuse_the_parser(study, start, refusal):
    write_lines(study, [start + lines_of(study)[0][1:]])
    assert refusal in failures(study)


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"format": 3}, "has format 3; this verifier knows formats 1 and 2"),
        ({"event": "bless"}, "unknown event"),
        ({"manifest": "../MANIFEST.sha256"}, 'lacks a valid "manifest"'),
        ({"seq": False}, 'lacks a valid "seq"'),
        ({"plan": {"stages": []}}, 'lacks a valid "plan"'),
    ],
)
def test_unknown_versions_and_malformed_fields(study, fields, refusal):
    write_lines(study, [dump(json.loads(lines_of(study)[0]) | fields) + b"\n"])
    assert refusal in failures(study)


def test_study_text_cannot_drive_the_terminal(study, capsys):
    hostile = "\x1b[2J\x9b\r\nIntact\u202e"
    Author(study).append("amend", reason=hostile, plan=make_plan())
    (study / SEAL / hostile).touch()
    for options in ([], ["--json"]):
        assert verifier.main([str(study), *options]) == 1
        printed = "".join(capsys.readouterr())
        assert printed.replace("\n", "").isprintable() and "\nIntact" not in printed


def test_exit_statuses_and_json(study, tmp_path, capsys):
    assert verifier.main([str(study), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["ok"] and printed["labels"]["organoids"] == "blinded validation"
    for usage in (["--head", "abc"], ["--require", "signed"], ["--signers", "absent"], ["--x"]):
        assert verifier.main([str(study), *usage]) == 2
    assert verifier.main([str(tmp_path / "nothing")]) == 2
    (study / "ledger.jsonl").unlink()
    assert verifier.main([str(study)]) == 1
    assert "ledger.jsonl is missing" in capsys.readouterr().err


def test_the_verifier_runs_alone_on_the_standard_library(study):
    shutil.copy(verifier.__file__, study / "verify.py")
    (study / "hashlib.py").write_text("raise SystemExit('the study ran')")
    command = [sys.executable, "-I", "-S", "verify.py", "."]
    assert shell(*command, cwd=study).startswith(b"Intact")
    (study / OUTCOMES).unlink()
    assert subprocess.run(command, cwd=study, capture_output=True).returncode == 1


def test_a_study_survives_moving_zipping_and_git_with_newline_conversion(study, tmp_path):
    head = verify(study).head
    moved = study.rename(tmp_path / "mövéd study")
    shutil.unpack_archive(shutil.make_archive(tmp_path / "z", "zip", moved), tmp_path / "unzipped")
    git = ["git", "-c", "core.autocrlf=true", "-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "study"], ["clone", ".", "../a"]):
        shell(*git, *arguments, cwd=moved)
    for copy in (moved, tmp_path / "unzipped", tmp_path / "a"):
        assert verify(copy, head).ok
    for arguments in (["rm", ".gitattributes"], ["commit", "-m", "bare"], ["clone", ".", "../b"]):
        shell(*git, *arguments, cwd=moved)
    assert "newlines were converted" in failures(tmp_path / "b")


@pytest.fixture(scope="module")
def mutable(finished, tmp_path_factory):
    study = shutil.copytree(finished, tmp_path_factory.mktemp("mutable") / "study")
    return study, sorted(path for path in study.glob("entries/**/*") if path.is_file())


@settings(max_examples=150)
@given(data=st.data())
def test_no_mutation_of_a_finished_study_verifies(mutable, data):
    """No outside head is given; only a cut between whole lines would need one."""
    study, sealed = mutable
    path = data.draw(st.sampled_from(sealed) | st.just(study / "ledger.jsonl"))
    before = path.read_bytes()
    at = data.draw(st.integers(0, len(before) - 1))
    try:
        match data.draw(st.sampled_from(["flip", "insert", "remove", "cut", "delete", "rename"])):
            case "flip":
                byte = before[at] ^ data.draw(st.integers(1, 255))
                path.write_bytes(before[:at] + bytes([byte]) + before[at + 1 :])
            case "insert":
                path.write_bytes(before[:at] + data.draw(st.binary(min_size=1)) + before[at:])
            case "remove":
                path.write_bytes(before[:at] + before[at + 1 :])
            case "cut":
                assume(path.name != "ledger.jsonl" or not before[:at].endswith(b"\n"))
                path.write_bytes(before[:at])
            case "delete":
                path.unlink()
            case "rename":
                path.rename(path.with_name("other"))
        assert not verify(study).ok
    finally:
        path.with_name("other").unlink(missing_ok=True)
        path.write_bytes(before)
    assert verify(study).ok
