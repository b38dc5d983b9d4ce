"""Who is excluded and why, and what is refused before a seal."""

import numpy as np
import polars as pl
import pytest
from support_study import Lab, events, overall, write_matrix

import auditkit
from auditkit.record.study import Record
from auditkit.sdk import Learner, LinearFit, hookimpl


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def excluded(study, cohort):
    rows = study.table("samples").filter(cohort=cohort).drop_nulls("excluded")
    return dict(rows.select("sample", "excluded").rows())


def rules(study):
    return set(study.table("guardrails")["rule"])


def test_every_exclusion_has_its_reason(lab):
    lab.discovery.y[0], lab.discovery.x[1] = np.nan, np.nan
    lab.discovery.write()
    assert excluded(lab.run(unlock=False), "discovery") == {
        "discovery-000": "no measured outcome",
        "discovery-001": "no expression features",
    }


@pytest.mark.parametrize("role", ["validation", "exploratory"])
def test_overlap_is_excluded_from_a_validation_cohort_only(tmp_path, role):
    lab = Lab(tmp_path, genes=400)
    made = lab.external
    made.samples = made.samples.with_columns(made.samples["patient"].scatter(0, "DISCOVERY-p003"))
    made.x[4] = lab.discovery.x[9]  # and sample 5 is of the same patient
    made.write()
    lab.keys["cohorts"]["other"]["role"] = role
    study = lab.run()
    found = dict(study.table("identity").filter(cohort="other").select("sample", "basis").rows())
    assert found == {
        "external_lab-000": "same patient",
        "external_lab-004": "near-identical expression profile",
        "external_lab-005": "same patient as an overlapping sample",
    }
    predicted = set(study.table("predictions").filter(cohort="other")["sample"])
    if role == "validation":
        assert set(excluded(study, "other")) == set(found) and predicted.isdisjoint(found)
        assert overall(study, "other")["evidence"] == "blinded validation"
    else:
        assert predicted >= set(found) and "overlap-kept" in rules(study)


def drop_genes(lab, genes):
    made = lab.external
    kept = [i for i, gene in enumerate(made.genes) if gene not in genes]
    path = made.folder / "expression.csv"
    write_matrix(path, made.samples["id"], [made.genes[i] for i in kept], made.x[:, kept])


def test_the_coverage_gate_weighs_features_by_their_squared_coefficients(tmp_path):
    lab = Lab(tmp_path, genes=200)
    lab.keys["model"]["screen"]["top"] = 10
    drop_genes(lab, ["G0", *lab.external.genes[100:]])
    study = lab.run()
    used = study.table("models").filter(cohort="holdout", model="expression")
    there, weight = pl.col("feature").is_in(lab.external.genes[1:100]), pl.col("coefficient") ** 2
    shares = used.group_by("target").agg(weight.filter(there).sum() / weight.sum())
    coverage = study.table("coverage").filter(model="expression")
    assert dict(coverage["target", "weighted"].rows()) == pytest.approx(dict(shares.rows()))
    assert coverage.filter("passed")["finite"].min() < 0.8
    targets = set(study.table("predictions").filter(cohort="other", model="expression")["target"])
    assert targets == {"T1", "T2"} and "coverage-failed" in rules(study)


@pytest.mark.parametrize("how", ["absent", "blank"])
def test_a_cohort_with_too_few_features_is_not_sealed(lab, how):
    if how == "absent":
        drop_genes(lab, lab.external.genes[:20])
    else:
        lab.external.x[:, :20] = np.nan
        lab.external.write()
    with pytest.raises(auditkit.RefusedError, match="coverage gate"):
        lab.run()
    assert "seal other" not in events(lab.out)


def test_linear_values_are_refused_before_anything_is_spent(lab):
    lab.external.x = 2**lab.external.x
    lab.external.write()
    assert "another scale" in auditkit.check(lab.protocol).refusals[0]
    with pytest.raises(auditkit.RefusedError, match="another scale"):
        lab.run()
    assert not lab.out.exists()
    lab.keys["cohorts"]["other"]["allow_shift"] = True
    assert "scale-shift" in rules(lab.run())


def test_an_external_cohort_needs_the_selected_models_blocks_only(lab):
    made = lab.discovery
    write_matrix(made.folder / "noise.csv", made.samples["id"], ["N1", "N2"], made.x[::-1, -2:])
    lab.keys["cohorts"]["discovery"]["features"]["noise"] = "discovery/noise.csv"
    lab.keys["candidates"]["both"] = {"blocks": ["expression", "noise"]}
    assert 'other cannot serve the model "both"' in auditkit.check(lab.protocol).notes[0]
    study = lab.run()
    assert study.table("selection").filter("selected")["model"].to_list() == ["expression"]
    assert not excluded(study, "other")


def test_scales_differ_unless_declared_the_same(lab):
    assert set(lab.run("first").table("metrics").filter(cohort="other")["metric"]) == {"spearman"}
    for cohort in lab.keys["cohorts"].values():
        cohort["scale"] = "units"
    assert overall(lab.run(), "other", metric="rmse")["estimate"] == pytest.approx(1, abs=0.25)


def test_a_projection_stops_at_its_seal(lab):
    lab.keys["cohorts"]["other"]["role"] = "projection"
    del lab.keys["cohorts"]["other"]["outcomes"]
    study = lab.run()
    assert "unlock other" not in events(study) and study.status().finished
    assert len(study.table("predictions").filter(cohort="other", model="expression")) == 120
    with pytest.raises(auditkit.RefusedError, match="nothing to unlock"):
        study.unlock("other")


def test_no_lineage_reference_where_most_lineages_are_unknown(lab):
    lab.external.samples = lab.external.samples.with_columns(tissue=pl.lit("Elsewhere"))
    lab.external.write()
    study = lab.run()
    assert set(study.table("predictions").filter(cohort="other")["model"]) == {"expression", "mean"}
    assert "lineages-mostly-unmatched" in rules(study)


class Stubborn(Learner):
    """Its better setting never converges."""

    options: list[str] = ["good but unconverged", "poor"]  # noqa: RUF012

    def settings(self):
        return [{"kind": kind} for kind in self.options]

    def fit(self, training, settings):
        slopes = np.linalg.lstsq(training.x, training.y)[0]
        poor = [setting["kind"] == "poor" for setting in settings]
        return [LinearFit(-slopes if one else slopes, 0.0, converged=one) for one in poor]


class StubbornPlugin:
    @hookimpl
    def register_learners(self, register):
        register("stubborn", Stubborn)


def test_convergence_outranks_the_score(lab):
    lab.keys["model"]["learner"] = "stubborn"
    study = lab.run(plugins=[StubbornPlugin()])
    assert set(study.table("settings").filter(model="expression")["value"]) == {"poor"}


def test_a_final_fit_that_did_not_converge_is_refused(lab):
    lab.keys["model"]["learner"] = {"name": "stubborn", "options": ["good but unconverged"]}
    with pytest.raises(auditkit.RefusedError, match="did not converge"):
        lab.run(plugins=[StubbornPlugin()])
    assert "seal holdout" not in events(lab.out)
    assert "folds-not-converged" in rules(auditkit.Study(lab.out))


def test_a_target_with_too_few_outcomes_is_not_evaluable(lab):
    lab.external.y[5:, 2] = np.nan
    lab.external.write()
    study = lab.run()
    scores = study.table("metrics").filter(cohort="other", model="expression").drop_nulls("target")
    evaluated = scores.drop_nulls("estimate")
    assert set(evaluated["target"]) == {"T0", "T1"}
    assert overall(study, "other")["estimate"] == pytest.approx(evaluated["estimate"].mean())


@pytest.mark.parametrize("cohort", ["discovery", "external"])
def test_a_cohort_in_which_no_target_is_evaluable_is_refused_at_once(lab, cohort):
    made = getattr(lab, cohort)
    made.y[np.arange(len(made.y))[:, None] // 9 != np.arange(3)] = np.nan
    made.write()
    with pytest.raises(auditkit.RefusedError, match="Nothing could be evaluated"):
        lab.run()
    assert not lab.out.exists()


def test_check_tells_of_sparse_targets_and_of_twins(tmp_path):
    lab = Lab(tmp_path, genes=400)
    lab.discovery.x[40:] = lab.discovery.x[:40]
    lab.external.y[5:, 2] = np.nan
    lab.discovery.write(), lab.external.write()
    notes = " ".join(auditkit.check(lab.protocol).notes)
    assert "development: 80 samples repeat another" in notes
    assert "other: 1 of 3 targets have under 10 measured samples" in notes and "(T2)" in notes


def test_patients_that_a_shared_sample_links_stay_together(lab):
    """The second cohort numbers its patients apart, and has one more sample of each."""
    made, shared = lab.external, lab.discovery.samples["id"][:20].str.to_uppercase()
    patients = [f"q{number % 20}" for number in range(40)]
    made.samples = made.samples.with_columns(
        id=shared.append(made.samples["id"][20:]), patient=pl.Series(patients)
    )
    lab.keys["cohorts"]["other"] = made.write().keys("development")
    lab.keys["outcome"]["scales"] = "keep"
    study = lab.run(unlock=False)
    tested = study.table("splits").filter(pl.col("inner_fold").is_null(), part="test")
    fold = dict(tested.select("unit", "fold").rows())  # and none for the holdout
    ids = lab.discovery.samples["id"][:20], made.samples["id"][:20], made.samples["id"][20:]
    assert all(len(set(map(fold.get, linked))) == 1 for linked in zip(*ids, strict=True))
    assert len(set(map(fold.get, ids[0]))) == 4


def test_a_looser_rule_for_blocks_reaches_a_sealed_cohort(lab):
    for name, made in (("discovery", lab.discovery), ("other", lab.external)):
        kept = slice(5 if name == "other" else 0, None)
        write_matrix(made.folder / "more.csv", made.samples["id"][kept], ["M"], made.x[kept, :1])
        lab.keys["cohorts"][name]["features"]["more"] = f"{made.folder.name}/more.csv"
    lab.keys["candidates"]["expression"]["blocks"].append("more")
    del lab.keys["cohorts"]["discovery"]["holdout"]
    assert len(excluded(lab.run(unlock=False), "other")) == 5
    lab.keys["require_blocks"] = "any"
    assert not excluded(lab.run(unlock=False, reason="Keep more samples"), "other")


def test_a_patient_overlaps_however_the_id_is_spaced_or_dashed(tmp_path):
    lab = Lab(tmp_path)
    pasted = {"external_lab-p000": "Discovery\N{EN DASH} p001"}
    lab.external.samples = lab.external.samples.with_columns(pl.col("patient").replace(pasted))
    lab.external.write()
    excluded = auditkit.check(lab.protocol).exclusions
    assert excluded.rows() == [("other", "overlaps discovery (same patient)", 1)]


def test_a_seal_counts_the_chosen_targets_that_the_cohort_measures(tmp_path):
    lab = Lab(tmp_path, targets=4)
    lab.keys["outcome"]["choose"] = {"name": "most-variable", "top": 2}
    lab.keys["cohorts"]["discovery"]["holdout"] = 0
    lab.discovery.y[:, :2] *= 5
    lab.external.y, lab.external.targets = lab.external.y[:, 1:], lab.external.targets[1:]
    lab.discovery.write()
    lab.external.write()
    record = Record(lab.run(unlock=False).folder)
    assert sorted(record.targets) == ["T0", "T1"] and record.cohorts["other"]["targets"] == 1
