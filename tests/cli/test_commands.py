"""The contract: commands, exit statuses, ledger lines and tables."""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import tomllib

import polars as pl
import pytest
from support_study import Lab

import auditkit
from auditkit.cli import main
from auditkit.sdk import Analysis, Figure, Panel, Table

COLUMNS = {
    "samples": "cohort sample group stratum excluded",
    "splits": "split fold inner_fold unit part",
    "predictions": "cohort origin split fold model sample target predicted",
    "settings": "cohort split fold model target parameter value",
    "metrics": "cohort split fold model target metric estimate low high evidence",
    "guardrails": "observed permitted not_supported",
}


@pytest.fixture
def call(monkeypatch, capfd):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["auditkit", *map(str, arguments)])
        monkeypatch.delenv("AUDITKIT_TRACEBACK", raising=False)
        with pytest.raises(SystemExit) as exited:
            main()
        sys.stdout.flush()
        return exited.value.code or 0, *capfd.readouterr()

    return call


def test_a_study_from_check_to_replay(tmp_path, call):
    lab = Lab(tmp_path)
    status, out, _ = call("check", lab.protocol)
    assert status == 0 and "seal:holdout" in out and not lab.out.exists()
    status, out, err = call("run", lab.protocol, "--out", lab.out, "--workers", 1)
    assert status == 0 and f"Next: auditkit unlock {lab.out} holdout" in out
    assert "Cross-validating" in err and "Cross-validating" not in out
    assert call("unlock", lab.out, "other")[0] == 1
    assert call("unlock", lab.out, "hodlout")[::2] == (
        2,
        'auditkit: No locked cohort is named "hodlout". Did you mean "holdout"?\n',
    )
    assert call("unlock", lab.out, "holdout")[0] == 0
    assert f"Next: auditkit unlock {lab.out} other" in call("status", lab.out)[1]
    status, out, _ = call("unlock", lab.out, "other")
    assert status == 0 and "blinded validation" in out and "synthetic" in out
    assert (lab.out / "report.pdf").read_bytes().startswith(b"%PDF")
    assert call("report", lab.out)[0] == 0
    status, out, _ = call("replay", lab.out, "--save-report", tmp_path / "fresh")
    assert status == 0 and "Identical to a fresh rendering: report.html, report.pdf" in out
    assert (tmp_path / "fresh/report.pdf").read_bytes() == (lab.out / "report.pdf").read_bytes()

    assert set(call("table", lab.out)[1].split()) >= set(COLUMNS)
    for name, columns in COLUMNS.items():
        printed = pl.read_csv(io.StringIO(call("table", lab.out, name)[1]), infer_schema=False)
        assert set(printed.columns) >= set(columns.split()) and len(printed)
        if name == "predictions":
            sealed = auditkit.Study(lab.out).table(name)["predicted"]
            assert printed["predicted"].cast(float).equals(sealed)
    printed = call("predict", lab.out, lab.external.folder / "expression.csv")[1]
    assert pl.read_csv(io.StringIO(printed)).columns == ["sample", "T0", "T1", "T2"]
    assert "named twice" in call("predict", lab.out, "expression=a.csv", "expression=b.csv")[2]
    assert "are the same" in call("diff", lab.out, lab.out)[1]

    previous = "0" * 64
    for seq, line in enumerate((lab.out / "ledger.jsonl").read_bytes().splitlines()):
        entry = json.loads(line)
        assert (entry["seq"], entry["prev"]) == (seq, previous)
        previous = hashlib.sha256(line).hexdigest()
        if shutil.which("sha256sum"):
            subprocess.run(
                ["sha256sum", "--quiet", "-c", entry["manifest"]], cwd=lab.out, check=True
            )
    status, out, _ = call("verify", lab.out, "--head", previous)
    assert status == 0 and previous in out
    next(lab.out.glob("entries/*/protocol.toml")).write_text("")
    assert {call(command, lab.out)[0] for command in ("verify", "replay", "report")} == {1}


def test_a_changed_protocol_a_narrow_console_and_a_broken_file_of_locations(tmp_path, call):
    lab = Lab(tmp_path)
    lab.keys["title"] = "Zoë"
    lab.run(unlock=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
        assert call("status", lab.out)[0] == 0 and b"Zo\\xeb" in console.buffer.getvalue()
    lab.keys["seed"] = 2
    status, _, err = call("run", lab.protocol, "--out", lab.out)
    assert status == 1 and "--reason" in err
    (lab.out / "locations.json").write_text('{"base": 1, "name": 2, "text": 3, "inputs": 4}')
    status, _, err = call("unlock", lab.out, "holdout")
    assert status == 2 and "where its inputs lie" in err


def test_bad_input_exits_with_2_and_names_the_file(tmp_path, call):
    lab = Lab(tmp_path)
    (lab.external.folder / "outcomes.csv").unlink()
    (lab.discovery.folder / "expression.csv").write_text("<!DOCTYPE html><html></html>")
    status, out, err = call("check", lab.protocol)
    assert (status, out) == (2, "") and "outcomes.csv" in err and "expression.csv" in err
    for command in ("status", "table", "report", "verify", "replay"):
        status, _, err = call(command, tmp_path / "nowhere")
        assert status == 2 and "nowhere" in err
    assert call("run", tmp_path / "none.toml", "--out", lab.out)[0] == call("run")[0] == 2
    assert not lab.out.exists() and not (tmp_path / "nowhere").exists()


def test_a_misspelt_target_is_named_beside_other_problems(tmp_path, call):
    lab = Lab(tmp_path)
    lab.keys["outcome"]["targets"] = ["T0", "TT1"]
    (lab.external.folder / "outcomes.csv").unlink()
    status, _, err = call("check", lab.protocol)
    assert status == 2 and 'lack TT1. Did you mean "T1"?' in err and "outcomes.csv" in err


def test_help_status_and_verify_load_no_numerical_library(tmp_path):
    Lab(tmp_path).run(unlock=False)
    for arguments in (["--help"], ["status", "study"], ["verify", "study"]):
        command = [sys.executable, "-X", "importtime", "-m", "auditkit", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "auditkit.cli" in imported and imported.isdisjoint({"numpy", "polars", "pluggy"})


def test_tables_in_memory_give_the_same_study(tmp_path):
    import pandas as pd

    lab = Lab(tmp_path)
    from_files = lab.run("files")
    made, keys = lab.discovery, lab.keys["cohorts"]
    for cohort in keys.values():
        cohort["path"] = str(tmp_path)
    keys["discovery"] |= {
        "samples": made.samples,
        "features": {
            "expression": auditkit.Block(made.samples["id"].to_list(), made.genes, made.x)
        },
        "outcomes": pd.DataFrame(made.y, index=made.samples["id"].to_list(), columns=made.targets),
    }
    lab.keys["title"] = "<script>A synthetic study</script>"
    study = auditkit.run(lab.keys, lab.out).unlock("holdout").unlock("other", report=False)
    assert study.table("predictions").equals(from_files.table("predictions"))
    page = study._repr_html_() + auditkit.check(lab.keys)._repr_html_()
    assert "<table" in page and "<script>" not in page and study.replay().from_inputs


def test_a_plugins_table_prints_whatever_its_columns(tmp_path, call):
    class Lists(Analysis):
        """Yields a column of lists, and a mark at infinity."""

        def on_study(self, study):
            frame = pl.DataFrame({"=genes": [["A", "B"]], "x": 1.0, "y": 1.0})
            yield Table("lists", frame, "Lists")
            yield Figure("f", [Panel("lines", frame, "", marks={"": float("inf")})], "", "")

    class Plugin:
        @auditkit.hookimpl
        def register_analyses(self, register):
            register("lists", Lists)

    lab = Lab(tmp_path)
    lab.keys["cohorts"] = {"discovery": lab.discovery.keys("development")}
    lab.keys["analyses"]["lists"] = True
    lab.run(plugins=[Plugin()])
    status, out, _ = call("table", lab.out, "lists")
    assert status == 0 and pl.read_csv(io.StringIO(out))["'=genes"].to_list() == ["A; B"]

    # Only outcomes can be withheld, so a list of withheld files cannot hide a table.
    [path] = lab.out.glob("entries/*/tables/lists.*")
    path.unlink()
    (lab.out / "withheld.txt").write_bytes(
        b"\xff\n" + path.relative_to(lab.out).as_posix().encode()
    )
    status, _, err = call("table", lab.out, "lists")
    assert status == 1 and "is missing" in err


def test_check_prints_the_lines_that_settle_a_refusal_ready_to_paste(tmp_path, call):
    lab = Lab(tmp_path)
    lab.external.x, lab.external.genes = lab.external.x[:, :19], lab.external.genes[:19]
    lab.external.write()
    status, out, _ = call("check", lab.protocol)
    assert status == 1 and "Next:" not in out
    pasted = tomllib.loads("\n".join(line for line in out.splitlines() if line.startswith("    ")))
    lab.keys["model"] |= pasted["model"]
    status, out, _ = call("check", lab.protocol)
    assert status == 0 and "Next: auditkit run" in out
