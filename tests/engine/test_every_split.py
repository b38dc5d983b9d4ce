"""Whatever split a study has, its analyses run after the unlock."""

import pytest
from support_clinic import RESPONSE, SURVIVAL, Clinic
from support_study import Lab, overall

SHUFFLED = {"shuffled": {"name": "group-shuffle", "seeds": [1, 2], "inner_folds": 2}}


def lab_without_holdout(folder, splits, analysis):
    lab = Lab(folder, n=30, genes=6, targets=1)
    del lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys |= {"splits": splits, "analyses": {analysis: True}}
    return lab


def test_seeded_splits_are_no_baseline_for_an_external_cohort(tmp_path):
    study = lab_without_holdout(tmp_path, SHUFFLED, "attenuation").run()
    assert study.verify().labels["other"] == "blinded validation"
    assert not study.table("guardrails")["rule"].str.starts_with("attenuat").any()


@pytest.mark.parametrize("endpoint", [RESPONSE, SURVIVAL])
def test_seeded_splits_serve_an_endpoint(tmp_path, endpoint):
    clinic = Clinic(tmp_path, {"endpoint": endpoint})
    clinic.keys["splits"] = SHUFFLED
    assert clinic.run().verify().labels["north"] == "blinded validation"


def test_leave_one_out_forecasts_from_its_pooled_score(tmp_path):
    splits = {"each": {"name": "leave-one-out", "inner_folds": 2}}
    study = lab_without_holdout(tmp_path, splits, "power").run(unlock=False)
    forecast = study.table("power").filter(attenuation=0.0, reference="mean").row(0, named=True)
    assert forecast["expected"] == pytest.approx(overall(study, "development")["estimate"])
    assert 0 < forecast["chance"] < 1
