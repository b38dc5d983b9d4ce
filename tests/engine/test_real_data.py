"""The studies on real data, against results from independent scripts."""

import tomllib

import polars as pl
import pytest
from support_study import ONLY_METRICS, overall

import auditkit


def test_drug_transfer_is_near_the_reference(shared, tmp_path):
    study = auditkit.run(shared / "data/drugs/transfer.toml", tmp_path, unlock=True, report=False)
    used = study.table("samples").filter(pl.col("excluded").is_null())["cohort"]
    assert dict(used.value_counts().rows()) == {"GDSC2": 480, "CTD2": 450}
    for cohort, middle in {"development": 0.445, "holdout": 0.50, "CTD2": 0.31}.items():
        assert overall(study, cohort)["estimate"] == pytest.approx(middle, abs=0.04)
    assert study.verify().ok


def test_the_fusion_benchmark_gives_the_reference_rows_and_errors(shared, tmp_path):
    keys = tomllib.loads((shared / "data/drugs/fusion.toml").read_text(encoding="utf-8"))
    del keys["splits"]["drug_held_out"]  # the reference is for the held-out datasets
    for cohort in keys["cohorts"].values():
        cohort["path"] = str(shared / "data/drugs")
    study = auditkit.run(keys | {"analyses": ONLY_METRICS}, tmp_path, report=False)
    reference = {
        "CTD2": (9321, 2235, [0.3043, 0.3043, 0.3045, 0.3045, 0.2882]),
        "GDSC1": (7024, 4532, [0.2196, 0.2204, 0.2195, 0.2195, 0.2111]),
        "GDSC2": (6767, 4789, [0.2433, 0.2437, 0.2442, 0.2440, 0.2311]),
    }
    errors = study.table("metrics").filter(pl.col("target").is_null(), metric="rmse")
    for fold, (train, test, rmse) in reference.items():
        assert set(study.table("fits").filter(fold=fold)["rows"]) == {train}
        assert len(study.table("predictions").filter(fold=fold, model="fusion")) == test
        assert errors.filter(fold=fold)["estimate"].to_list() == pytest.approx(rmse, abs=0.001)


def blinded_verdicts(study):
    hypotheses = study.table("hypotheses")
    assert set(hypotheses["evidence"]) == {"blinded validation"}
    return hypotheses["verdict"].to_list()


def test_claims_about_drugs_get_their_verdicts_and_known_markers_lead(shared, tmp_path):
    study = auditkit.run(shared / "data/drugs/claims.toml", tmp_path, unlock=True, report=False)
    assert blinded_verdicts(study) == ["refuted", "supported", "refuted"]
    leading = study.table("features").filter(pl.col("rank") <= 2, model="expression")
    leaders = set(leading.select("target", "feature").rows())
    assert {("SN38", "SLFN11"), ("LAPATINIB", "ERBB2"), ("NAVITOCLAX", "BCL2")} <= leaders


@pytest.mark.parametrize(
    ("name", "verdicts"), [("patients", ["supported", "refuted"]), ("signature", ["supported"])]
)
def test_claims_about_patients_get_their_verdicts(shared, tmp_path, name, verdicts):
    protocol = shared / f"data/translation/{name}.toml"
    assert blinded_verdicts(auditkit.run(protocol, tmp_path, unlock=True, report=False)) == verdicts
