"""Overlap, grouping and joins, in whole protocols."""

import numpy as np
import polars as pl
import pytest
from support_study import Lab, guardrail_rows, overall, write_matrix

import auditkit


def renamed(made, **columns):
    made.samples = made.samples.with_columns(pl.Series(name, ids) for name, ids in columns.items())
    made.write()


def used(lab):
    cohorts = auditkit.check(lab.protocol).cohorts
    return dict(cohorts.select("cohort", "used").rows())


def test_overlap_is_found_under_any_spelling_and_says_why(tmp_path):
    lab = Lab(tmp_path)
    ours = ["NCI-H23", "A549_LUNG", "TCGA-AB-0001-01A", "4711"]
    theirs = ["NCIH23", "A549", "TCGA.AB.0001.06A", "4711.0"]
    for made, ids in ((lab.discovery, ours), (lab.external, theirs)):
        renamed(made, id=[*ids, *made.samples["id"][4:]])
    found = lab.run().table("identity").filter(cohort="other", action="excluded")
    assert {row[0]: row[1:] for row in found.select("sample", "other_sample", "basis").rows()} == {
        "NCIH23": ("NCI-H23", "same id but for punctuation"),
        "A549": ("A549_LUNG", "same id but for a provider's prefix or suffix"),
        "TCGA.AB.0001.06A": ("TCGA-AB-0001-01A", "same patient"),
        "4711.0": ("4711", "same id but for how a number is written"),
    }


def test_ids_that_are_punctuated_apart_are_only_a_possible_overlap(tmp_path):
    lab = Lab(tmp_path)
    sides = (
        (lab.discovery, ["KM-H2", "PT1-12", "NCI-H23", "one"], ["u", "v", "w", "D1-23"]),
        (lab.external, ["KMH-2", "PT11-2", "NCIH23", "two"], ["x", "v", "y", "D12-3"]),
    )
    for made, ids, patients in sides:
        rest = made.samples["id"][4:]
        renamed(made, id=[*ids, *rest], patient=[*patients, *rest])
    excluded = auditkit.check(lab.protocol).exclusions.filter(cohort="other")
    assert dict(excluded.drop("cohort").rows()) == {
        "may overlap discovery (a similar id, perhaps by coincidence)": 2,
        "overlaps discovery (same id but for punctuation)": 1,
        "overlaps discovery (same patient)": 1,
    }


@pytest.mark.parametrize(("column", "form"), [("id", "{}"), ("id", "S{:02}"), ("patient", "P{}")])
def test_two_counts_from_one_are_asked_about(tmp_path, column, form):
    lab = Lab(tmp_path, n=24)
    for made in (lab.discovery, lab.external):
        patients = made.samples["id"].to_list()
        counts = [form.format(n + 1) for n in range(len(patients))]
        renamed(made, **{"patient": patients} | {column: counts})
    with pytest.raises(auditkit.InputError, match='numbering = "own"'):
        auditkit.check(lab.protocol)
    for answer, kept in (("own", 40), ("shared", 16)):
        lab.keys["cohorts"]["other"]["numbering"] = answer
        assert used(lab)["other"] == kept


def test_one_table_or_the_same_profiles_need_no_question(tmp_path):
    lab = Lab(tmp_path, n=24)
    lab.external.x[:24] = lab.discovery.x
    for made in (lab.discovery, lab.external):
        renamed(made, id=[str(n + 1) for n in range(len(made.x))])
    assert used(lab)["other"] == 16
    renamed(lab.external, patient=[str(n // 2 + 1) for n in range(40)], site=["a", "b"] * 20)
    for name, role, site in (("discovery", "development", "a"), ("other", "exploratory", "b")):
        lab.keys["cohorts"][name] = lab.external.keys(role, where={"site": site})
    assert used(lab) == {"discovery": 20, "other": 20}


def test_development_cohorts_with_their_own_numbers_share_no_patient(tmp_path):
    lab = Lab(tmp_path, n=40)
    for made in (lab.discovery, lab.external):
        ids = [str(n + 1) for n in range(40)]
        renamed(made, id=ids, patient=ids)
    lab.keys["outcome"]["scales"] = "keep"
    lab.keys["cohorts"]["other"] = lab.external.keys("development", numbering="own")
    study = lab.run()
    assert study.table("samples")["group"].n_unique() == 80
    assert {"7", "other:7"} <= set(study.table("predictions")["sample"])
    assert overall(study, "development")["estimate"] > 0.5  # each row kept its own outcomes


def test_profiles_entered_twice_are_one_group_so_noise_scores_nothing(tmp_path):
    lab = Lab(tmp_path, n=120, genes=100, signal=0)
    made = lab.discovery
    made.x[60:], made.y[60:] = made.x[:60], made.y[:60]
    renamed(made, patient=made.samples["id"].to_list())
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 1}}
    study = lab.run()
    samples = study.table("samples").filter(cohort="discovery").sort("sample")
    assert samples["group"][:60].to_list() == samples["group"][60:].to_list()
    assert samples["group"].n_unique() == 60
    assert overall(study, "development")["estimate"] < 0.3
    assert guardrail_rows(study, "repeats-grouped")[0].values["count"] == 120


def test_files_that_r_rewrote_are_read_as_the_clean_ones(tmp_path):
    lab = Lab(tmp_path)
    made, ids = lab.external, lab.external.samples["id"].str.replace("-", ".")
    lab.discovery.genes[0], lab.discovery.targets[0] = "HLA-A", "MLN-4924"
    lab.discovery.write()
    write_matrix(made.folder / "expression.csv", ids, ["HLA.A", *made.genes[1:]], made.x)
    write_matrix(made.folder / "outcomes.csv", ids, ["MLN.4924", "T1", "Alias"], made.y)
    del lab.keys["outcome"]["targets"]
    assert any('"Alias" = "TARGET"' in note for note in auditkit.check(lab.protocol).notes)
    lab.keys["cohorts"]["other"]["synonyms"] = {"Alias": "T2"}
    result = auditkit.check(lab.protocol)
    assert result.cohorts.filter(cohort="other").select("used", "targets").row(0) == (40, 3)
    assert set(result.blocks["coverage"]) == {"100.0%"}


def test_two_development_cohorts_spell_a_drug_differently(tmp_path):
    lab = Lab(tmp_path)
    lab.discovery.targets[0], lab.external.targets[0] = "MLN4924", "MLN-4924"
    lab.discovery.write(), lab.external.write()
    lab.keys["outcome"] = {"measure": "response", "scales": "keep"}
    lab.keys["cohorts"]["other"]["role"] = "development"
    assert "The targets (3) are: MLN4924, T1, T2." in auditkit.check(lab.protocol).notes


def test_a_failed_match_shows_both_sides(tmp_path):
    lab = Lab(tmp_path)
    made = lab.external
    made.genes = [f"probe{n}" for n in range(30)]
    made.write()
    refusal = " ".join(auditkit.check(lab.protocol).refusals)
    assert "probe0" in refusal and "G0" in refusal
    barcodes = [f"chip{n}" for n in range(40)]
    write_matrix(made.folder / "expression.csv", made.genes, barcodes, np.array(made.x.T))
    with pytest.raises(auditkit.InputError, match=r"(?s)external_lab-000.*chip0"):
        auditkit.check(lab.protocol)


def test_a_new_study_cannot_ask_for_the_rules_of_0_1(tmp_path):
    lab = Lab(tmp_path)
    lab.keys["cohorts"]["other"]["exact_ids"] = True
    with pytest.raises(auditkit.InputError, match="exact_ids"):
        auditkit.check(lab.protocol)
