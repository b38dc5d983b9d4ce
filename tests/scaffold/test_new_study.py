"""A drafted protocol names the right files and passes `check`, or the refusal says what to do."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import auditkit
from auditkit_plugins import demo


def tables(prefix="S", n=30):
    """Samples, features and outcomes. Every outcome's digits start with 0.777."""
    rng, ids = np.random.default_rng(list(prefix.encode())), [f"{prefix}{at}" for at in range(n)]
    samples = {"id": ids, "Patient ID": [f"P{prefix}{at // 2}" for at in range(n)]}
    samples |= {"Tissue": [("Lung", "Skin")[at // 2 % 2] for at in range(n)], "age": range(n)}
    x = {f"G{at}": rng.random(n).round(3) for at in range(12)}
    y = {drug: (0.777 + rng.random(n) / 1e3).round(6) for drug in ("DrugA", "DrugB")}
    return pl.DataFrame(samples), pl.DataFrame({"id": ids} | x), pl.DataFrame({"id": ids} | y)


S, X, Y = tables()
USUAL = {"samples": S, "expression": X, "outcomes": Y}
LARGER = dict(zip(USUAL, tables("V", 40), strict=True))


def save(files, prefix=""):
    for name, table in files.items():
        path = Path("data", f"{prefix}{name}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        table.write_csv(path)


@pytest.fixture
def draft(call):
    def draft(options="--from data"):
        said = call(f"auditkit new study {options}")
        text = Path("protocol.toml").read_text(encoding="utf-8")
        assert "777" not in text + said
        checked = auditkit.check("protocol.toml", workers=1)
        assert not checked.refusals
        return tomllib.loads(text)["cohorts"], checked.cohorts, said

    return draft


def files_of(cohort):
    return cohort["samples"], *cohort["features"].values(), cohort["outcomes"]


LONG = Y.unpivot(index="id", variable_name="Agent", value_name="AUC").with_columns(error=0.1)
CALLS = pl.DataFrame({"id": ["S1", "S1", "S2"], "gene": ["A", "B", "A"], "position": [1, 2, 3]})
FOLDERS = {
    "names that say nothing": ({"c": S, "b": X, "a": Y}, "shape alone"),
    "several folders": ({"meta/samples": S, "omics/rna": X, "drugs/auc": Y}, "drugs/auc.csv"),
    "long outcomes": ({"samples": S, "expr": X, "response": LONG}, 'column "AUC"'),
    "ids in the second column": (USUAL | {"outcomes": Y.select(pl.lit("a"), pl.all())}, "Outcomes"),
    "a list of mutations": (USUAL | {"mutations": CALLS}, "save it as a matrix"),
    "raw counts too": ({"samples": S, "rna_tpm": X, "auc": Y, "rna_counts": X}, "Not used: rna_c"),
    "two outcomes": ({"samples": S, "rna": X, "auc": Y, "ic50": Y}, "To use ic50.csv instead"),
    "outcomes named like features": ({"samples": S, "rna": X, "protein_response": Y}, "its name"),
}


@pytest.mark.parametrize("case", FOLDERS)
def test_each_file_gets_its_part(case, draft):
    files, remark = FOLDERS[case]
    save(files)
    cohorts, counts, said = draft()
    assert files_of(cohorts["data"]) == tuple(f"{name}.csv" for name in list(files)[:3])
    assert counts.select("used", "groups", "targets").row(0) == (30, 15, 2)
    assert remark in said


def test_files_as_people_save_them(draft):
    folder = Path("données")
    folder.mkdir()
    S.write_csv(folder / "Métadonnées.csv", separator=";")
    genes = X.drop("id").transpose(include_header=True, column_names=X["id"].to_list())
    (folder / "RNA seq.txt").write_text("A title\n\n" + genes.write_csv(separator="\t"))
    Y.write_csv(folder / "IC50 'final'.csv", separator=";", decimal_comma=True)
    (folder / "download.csv").write_text("<html><body>Sign in</body></html>")
    cohorts, counts, said = draft("--from données")
    assert files_of(cohorts["données"]) == ("Métadonnées.csv", "RNA seq.txt", "IC50 'final'.csv")
    assert counts["groups"].item() == 15
    assert "download.csv: It is a web page" in said


def test_one_workbook(draft):
    with xlsxwriter.Workbook("all.xlsx") as book:
        for name, table in {"AUC": Y, "Clinical": S, "Expression": X}.items():
            table.write_excel(book, name)
    [cohort] = draft("")[0].values()
    assert files_of(cohort) == ("all.xlsx#Clinical", "all.xlsx#Expression", "all.xlsx#AUC")


@pytest.mark.parametrize(("scale", "units"), [(1000, {"expression": "tpm"}), (10, None)])
def test_tpm_is_declared_only_if_it_cannot_be_logged(scale, units, draft):
    save({"samples": S, "tpm": X.with_columns((pl.exclude("id") * scale).round()), "auc": Y})
    assert draft()[0]["data"].get("units") == units


@pytest.mark.parametrize(
    ("ours", "reserved"), [("train/", "test/"), ("a/", "validation/"), ("train_", "test_")]
)
def test_a_larger_test_set_is_never_developed_on(ours, reserved, draft):
    save(USUAL, ours)
    save(LARGER, reserved)
    assert draft()[1].select("role", "used").rows() == [("development", 30), ("validation", 40)]


def test_outcomes_for_testing_beside_common_features(draft):
    save({"samples": S, "expression": X, "y_train": Y[:14], "y_test": Y[14:]})
    assert draft()[1].select("role", "used").rows() == [("development", 14), ("validation", 16)]


@pytest.mark.parametrize(
    ("files", "remedy"),
    [
        ({"clinical": S.join(Y, on="id"), "expression": X}, "move it to outcomes.csv"),
        ({"everything": X.join(Y, on="id")}, "need a file each"),
        (
            {"samples": S, "expression": LARGER["expression"]},
            "no two of expression.csv, samples.csv share",
        ),
        ({}, "data is not a folder"),
    ],
)
def test_a_folder_without_a_cohort_gets_a_remedy(files, remedy, call):
    save(files)
    assert remedy in call("auditkit new study --from data", 2)
    assert not Path("protocol.toml").exists()


def test_nothing_is_overwritten(call):
    Path("protocol.toml").write_text("mine")
    Path("protocol.schema.json").write_text("mine")
    assert "exists already" in call("auditkit new study --design fusion", 2)
    assert 'Did you mean "fusion"' in call("auditkit new study other.toml --design fuson", 2)
    call("auditkit new study other.toml --design fusion")
    assert Path("protocol.toml").read_text() == Path("protocol.schema.json").read_text() == "mine"


def test_providers_folders_and_both_designs(call, tmp_path):
    demo.write(tmp_path / "demo")
    shutil.move("demo/data", "data")
    for design in ("transfer", "fusion"):
        call(f"auditkit new study {design}.toml --design {design}")
        assert "Plan:" in call(f"auditkit check {design}.toml --workers 1")
    assert "also outcomes for auc" in call("auditkit new study")
    protocol = tomllib.loads(Path("protocol.toml").read_text())
    assert protocol["outcome"]["measure"] == "gene_effect"
    assert {cohort["source"]: cohort["role"] for cohort in protocol["cohorts"].values()} == {
        "depmap": "development",
        "sanger": "validation",
        "broad-nextgen": "validation",
        "gdc": "projection",
    }
