import csv
import hashlib
import json
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from shutil import copytree

import fastexcel
import numpy as np
import polars as pl
import pytest
from support_submission import TITLE, copy_of, inputs_folder, outcomes

from auditkit.errors import InputError, RefusedError
from auditkit.ledger import verifier
from auditkit.record.study import Record
from auditkit.report import export, reader_files, spreadsheets
from auditkit.report.export import export_study
from auditkit.report.publish import write_report
from auditkit.report.spreadsheets import Sheet, write_csv, write_workbook
from auditkit.report.typeset import Typesetter

AUTHORS = 'names = ["A. Author"]\n[answers]\nfunding = "=SUM(A1)"\n'
FORMULAS = [
    "=1+1",
    "+1",
    "-1+1",
    "@x",
    " =1",
    "\t1",
    "-1.5",
    "{=1}",
    "a;=1",
    "http://x",
    "<r><f>1</f></r>",
]


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    study = copy_of("finished", tmp_path_factory.mktemp("reported"))
    (study / "authors.toml").write_text(AUTHORS)
    (study / "private-notes.txt").write_text("Not for the journal.")
    with pytest.MonkeyPatch.context() as patch:
        # The report's own tests lay pages out; here a PDF has only to be carried along.
        patch.setattr(Typesetter, "count_pages", lambda *_: 1)
        patch.setattr(Typesetter, "print", lambda *_: b"%PDF-")
        write_report(study)
    return study


@pytest.fixture(scope="module")
def exported(reported):
    return export_study(reported, reported.parent / "for the journal v1.2")


@pytest.fixture
def study(reported, tmp_path, monkeypatch):
    """A copy to spoil, whose figures are not drawn."""
    monkeypatch.setattr(reader_files.ReaderFiles, "_write_figures", lambda *_: {})
    monkeypatch.setattr(reader_files.ReaderFiles, "_write_manuscript", lambda *_: None)
    return copytree(reported, tmp_path / "study")


def files_of(folder):
    return {name: (folder / name).read_bytes() for name in verifier.list_files(folder)}


def test_it_verifies_after_unpacking_elsewhere_and_shows_damage(exported, reported, tmp_path):
    with zipfile.ZipFile(exported.archive) as archive:
        archive.extractall(tmp_path)
    assert files_of(tmp_path) == files_of(exported.folder)
    verdict = verifier.verify(tmp_path)
    assert (verdict.ok, verdict.head) == (True, Record(reported).checkpoint.hash)
    assert verdict.withheld == exported.withheld != []
    command = [sys.executable, "-I", "-S", "verify.py", "."]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
    (tmp_path / "report.html").write_text("Better results")
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1


def test_every_figure_and_table_stands_under_its_printed_number(exported):
    record, files = Record(exported.folder), files_of(exported.folder)
    numbering = record.json(record.entries[-1], "numbering.json")
    assert len(numbering["figures"]) > 2
    for number in (figure["number"] for figure in numbering["figures"]):
        assert files[f"figures/Figure-{number}.pdf"].startswith(b"%PDF")
        assert files[f"figures/Figure-{number}.png"].startswith(b"\x89PNG")
        assert {f"source-data/Figure-{number}{panel}.csv" for panel in ("", "a")} & files.keys()
    sheets = fastexcel.read_excel(files["supplementary-tables.xlsx"]).sheet_names
    for table in numbering["tables"]:
        assert table["label"] in sheets
        assert f"tables/Table-{table['number']}.csv" in files
    written = pl.read_csv(files["results/metrics.csv"], infer_schema_length=None)
    assert written["estimate"].to_list() == record.table("metrics")["estimate"].to_list()
    assert written["synthetic_data"].all()
    assert b"SYNTHETIC DATA" in files["README.txt"]


def texts_in(folder):
    """Every file as text, with Parquet and the workbook unpacked."""
    for name, content in files_of(folder).items():
        if name.endswith(".parquet"):
            yield str(pl.read_parquet(content).rows())
        elif name.endswith(".xlsx"):
            with zipfile.ZipFile(folder / name) as book:
                yield from (book.read(part).decode() for part in book.namelist())
        else:
            yield content.decode("latin-1")


def values_found(folder, values):
    text = "".join(texts_in(folder))
    return sum(str(abs(value))[:12] in text for value in values[np.isfinite(values)])


def test_it_holds_no_local_path_no_input_and_no_outcome(exported, reported):
    text = "".join(texts_in(exported.folder))
    assert inputs_folder().name in "".join(texts_in(reported))
    for private in (inputs_folder().name, reported.parent.name, "Not for the journal", sys.prefix):
        assert private not in text
    x, y = outcomes()
    assert values_found(exported.folder, y) == 0
    assert values_found(exported.folder, x) <= 2 * x.shape[1]  # the frozen models' medians


def test_outcomes_are_included_when_asked_for(study, tmp_path):
    result = export_study(study, tmp_path / "all.zip", with_outcomes=True)
    y = outcomes()[1]
    assert values_found(tmp_path / "all", y) == np.isfinite(y).sum()
    assert result.withheld == []
    assert verifier.verify(result.folder).ok


def test_an_export_can_be_exported_but_regains_no_outcome(study, exported, tmp_path):
    again = export_study(exported.folder, tmp_path / "again", with_outcomes=True)
    assert again.withheld == exported.withheld


def test_the_crate_describes_what_is_there(exported):
    crate = json.loads((exported.folder / "ro-crate-metadata.json").read_bytes())
    graph = {entity["@id"]: entity for entity in crate["@graph"]}
    assert len(graph) == len(crate["@graph"])
    descriptor = graph["ro-crate-metadata.json"]
    assert crate["@context"] == descriptor["conformsTo"]["@id"] + "/context"
    root = graph[descriptor["about"]["@id"]]
    assert (root["@type"], root["name"]) == ("Dataset", TITLE)
    assert datetime.fromisoformat(root["datePublished"])
    assert graph[root["license"]["@id"]]["name"] == "No licence stated"
    assert graph[root["author"]["@id"]]["name"] == "A. Author"
    parts = [part["@id"] for part in root["hasPart"]]
    for name, content in files_of(exported.folder).items():
        if name in parts:
            assert graph[name]["sha256"] == hashlib.sha256(content).hexdigest()
        elif name not in ("ro-crate-metadata.json", ".gitattributes"):
            assert "/".join(name.split("/")[:2]) + "/" in parts


def test_no_cell_of_the_export_is_a_formula(exported):
    cells = {
        cell
        for path in exported.folder.rglob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8").splitlines())
        for cell in row
    }
    assert {"'=1+1", "'@s1"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


def test_csv_guards_text_and_leaves_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", pl.DataFrame({"=h": FORMULAS, "n": -0.1, "gap": float("nan")}))
    guarded = [f"'{text}" for text in FORMULAS[:6]] + FORMULAS[6:]
    lines = ['"\'=h","n","gap"', *(f'"{text}",-0.1,' for text in guarded)]
    assert (tmp_path / "t.csv").read_text().splitlines() == lines


def test_a_workbook_keeps_text_as_text_and_says_when_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MOST_SHEET_CELLS", len(FORMULAS))
    path, frame = tmp_path / "t.xlsx", pl.DataFrame({"=h": [*FORMULAS, "cut"]})
    write_workbook(path, [Sheet("T", "=title", "=note", frame)], "=banner", datetime.now(UTC))
    with zipfile.ZipFile(path) as book:
        assert not any(b"<f" in book.read(n) for n in book.namelist() if "worksheets/" in n)
        assert b"<hyperlink" not in book.read("xl/worksheets/sheet2.xml")
    cells = fastexcel.read_excel(path).load_sheet("T", header_row=None).to_polars().to_series()
    assert [cell.strip() for cell in cells[5:]] == [text.strip() for text in FORMULAS]
    assert cells[1] == "=note Only the first 11 rows: the CSV file has all 12."


@pytest.mark.parametrize("taken", ["out/mine.txt", "out.zip", "out"])
def test_it_overwrites_nothing(study, tmp_path, taken):
    (tmp_path / taken).parent.mkdir(exist_ok=True)
    (tmp_path / taken).write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        export_study(study, tmp_path / "out")
    assert (tmp_path / taken).read_text() == "mine"


def test_it_stays_out_of_the_sealed_entries(study):
    with pytest.raises(InputError, match="sealed entries"):
        export_study(study, study / "entries" / "out")


def test_a_full_disk_leaves_nothing_behind(study, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(export, "_pack", full)
    with pytest.raises(InputError, match="No space left"):
        export_study(study, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [study]


def test_a_figure_that_cannot_be_written_stops_the_export(reported, tmp_path, monkeypatch):
    def write(svg, path):
        if path.name == "Figure-S2.pdf":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(reader_files, "_write_figure_files", write)
    monkeypatch.setattr(reader_files.ReaderFiles, "_write_manuscript", lambda *_: None)
    with pytest.raises(InputError, match="No space left"):
        export_study(reported, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_study_is_refused_even_where_the_damage_would_be_withheld(study, tmp_path):
    next(study.glob("entries/*/outcomes/*.parquet")).write_bytes(b"changed")
    with pytest.raises(RefusedError, match=r"does not verify.*outcomes"):
        export_study(study, tmp_path / "out")


def test_a_stale_or_absent_report_is_refused(study, tmp_path):
    (study / "authors.toml").write_text('names = ["Someone Else"]')
    with pytest.raises(RefusedError, match="has changed since the report"):
        export_study(study, tmp_path / "out")
    with pytest.raises(RefusedError, match="no report yet"):
        export_study(copy_of("locked", tmp_path / "other"), tmp_path / "out")
