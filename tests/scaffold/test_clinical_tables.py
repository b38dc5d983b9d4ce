"""`new study` on a folder that holds a clinical table."""

import tomllib

import pytest
from support_clinic import clinical_table

import auditkit
from auditkit.errors import InputError
from auditkit.scaffold.study import new_study

OS = {"type": "survival", "time": "OS_MONTHS", "status": "OS_STATUS", "horizon": 60}


def draft(folder):
    new_study(folder / "protocol.toml")
    return tomllib.loads((folder / "protocol.toml").read_text("utf-8"))


def write_expression(folder, table):
    folder.mkdir(exist_ok=True)
    table.select("sample", EGFR="marker", KRAS="age").write_csv(folder / "expression.csv")


def test_one_table_is_a_whole_study(tmp_path):
    table = clinical_table().drop("auc", "site")
    responded = table["best_response"].replace({"Remission": "yes", "Refractory": "no"})
    table.with_columns(responded).write_csv(tmp_path / "clinical.csv")
    keys = draft(tmp_path)
    assert keys["endpoints"] == {"os": OS, "best_response": {"type": "binary"}}
    [cohort] = keys["cohorts"].values()
    assert cohort["covariates"] == ["marker", "age", "stage", "arm"]
    assert not auditkit.check(tmp_path / "protocol.toml").refusals


def test_a_clinical_table_beside_a_matrix_gives_the_outcomes(tmp_path):
    table = clinical_table()
    write_expression(tmp_path, table)
    table.select("sample", "patient", "OS_MONTHS", "OS_STATUS").write_csv(tmp_path / "clinical.csv")
    assert draft(tmp_path)["outcome"]["targets"] == ["os"]
    assert not auditkit.check(tmp_path / "protocol.toml").refusals


def test_patients_beside_cell_lines_leave_the_direction_to_the_author(tmp_path):
    lines, patients = (clinical_table().filter(site=site) for site in ("north", "lab"))
    write_expression(tmp_path / "lines", lines)
    lines.select("sample", "auc").write_csv(tmp_path / "lines/outcomes.csv")
    write_expression(tmp_path / "people", patients)
    patients.select("sample", "OS_MONTHS", "OS_STATUS").write_csv(tmp_path / "people/clinical.csv")
    assert draft(tmp_path)["cohorts"]["people"]["role"] == "validation"
    with pytest.raises(InputError, match="expect"):
        auditkit.check(tmp_path / "protocol.toml")
