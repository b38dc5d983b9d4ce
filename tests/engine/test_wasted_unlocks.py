"""Whatever can be known without outcomes stops a study before its first unlock."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import betabinom
from support_clinic import RESPONSE, SURVIVAL, Clinic, clinical_table
from support_study import Lab, events, write_matrix

import auditkit
from auditkit.cohorts.scale_shift import scale_shifts
from auditkit.engine.guards.scorable import chance_of
from auditkit.sdk import Block
from auditkit_plugins.learners.ridge import Ridge


@pytest.fixture
def lab(tmp_path):
    """One target, which follows G0 and G1."""
    lab = Lab(tmp_path, targets=1, signal=3)
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": 1}
    return lab


def refused_by_check(lab, cause):
    [refusal] = auditkit.check(lab.protocol).refusals
    assert cause in refusal
    with pytest.raises(auditkit.RefusedError, match=cause):
        lab.run()
    assert not lab.out.exists()


def refused_before_the_unlock(lab, cause):
    with pytest.raises(auditkit.RefusedError, match=cause):
        lab.run()
    assert not [event for event in events(lab.out) if event.startswith("unlock")]


def test_check_passes_an_honest_study_and_names_its_targets_and_direction(lab):
    lab.keys["cohorts"]["other"]["flip_outcomes"] = True
    result = auditkit.check(lab.protocol)
    assert not result.refusals
    assert all(
        part in " ".join(result.notes) for part in ("T0", "discovery: a lower", "other: a higher")
    )


def test_a_lineage_reference_without_lineages_is_refused(lab):
    lab.discovery.samples = lab.discovery.samples.with_columns(tissue=pl.lit("Lung"))
    lab.discovery.write()
    refused_by_check(lab, '"lineage" has nothing to learn')


def test_a_model_without_an_eligible_feature_is_refused(lab):
    for made in (lab.discovery, lab.external):
        made.x *= 1e-5
        made.write()
    lab.keys["model"]["screen"]["min_variance"] = 1e-8
    refused_by_check(lab, '"expression" has nothing to learn')
    lab.keys["model"]["screen"]["min_variance"] = 0
    assert not auditkit.check(lab.protocol).refusals


def test_a_holdout_too_small_to_score_is_refused(lab):
    lab.keys["cohorts"]["discovery"]["holdout"] = 0.05
    refused_by_check(lab, "Nothing could be evaluated in holdout")


def test_check_refuses_a_cohort_with_65_percent_of_the_features_unless_they_are_shared(lab):
    lab.external.x[:, :11] = np.nan
    lab.external.write()
    assert "63%" in auditkit.check(lab.protocol).refusals[0]
    lab.keys["model"]["features"] = "shared"
    assert not auditkit.check(lab.protocol).refusals


@pytest.mark.parametrize("learner", ["ridge", {"name": "random-forest", "n_estimators": 10}])
def test_the_gene_that_carries_the_model_must_be_measured(lab, learner):
    lab.keys["model"] = {"screen": "none", "learner": learner}
    lab.external.genes = ["RENAMED", *lab.external.genes[1:]]
    lab.external.write()
    refused_before_the_unlock(lab, "coverage gate")
    lab.external.genes = ["G0", *lab.external.genes[1:-1], "RENAMED"]
    lab.external.write()
    study = lab.run(reason="Named the gene as in development")
    assert study.status().cohorts[-1].label == "blinded validation"


def test_the_gene_that_carries_the_model_must_be_in_its_unit(lab):
    lab.keys["model"]["screen"]["top"] = 2
    lab.external.x[:, 0] += 12
    lab.external.write()
    refused_before_the_unlock(lab, "G0")


def test_a_cohort_that_cannot_serve_the_selected_model_is_refused(lab):
    made, path = lab.discovery, lab.folder / "discovery/noise.csv"
    write_matrix(path, made.samples["id"], made.genes[5:], made.x[:, 5:])
    write_matrix(lab.folder / "n.csv", lab.external.samples["id"], made.genes, lab.external.x)
    lab.keys["cohorts"]["discovery"]["features"]["noise"] = "discovery/noise.csv"
    lab.keys["cohorts"]["other"]["features"] = {"noise": "n.csv"}
    lab.keys["candidates"] = {"noise": {"blocks": ["noise"]}, **lab.keys["candidates"]}
    refused_before_the_unlock(lab, "which the selected model")


def test_a_refit_that_would_not_converge_is_refused(lab, monkeypatch):
    fit = Ridge.fit

    def stalls_on_all_rows(self, training, settings):
        fits = fit(self, training, settings)
        return [replace(one, converged=len(training.y) < 80) for one in fits]

    monkeypatch.setattr(Ridge, "fit", stalls_on_all_rows)
    monkeypatch.setattr(Ridge, "always_fits", False)
    monkeypatch.delattr(Ridge, "fit_strata")  # so that the host calls `fit`
    refused_before_the_unlock(lab, "did not converge")


SHIFTS = {
    "log counts": (lambda x, random: np.log2(30 * (2**x - 1).clip(0) + 1), True),
    "natural logarithms": (lambda x, random: x * np.log(2), True),
    "another platform": (lambda x, random: x + random.normal(0, 4, x.shape[1]), True),
    "another tissue": (lambda x, random: x + random.normal(0, 1, x.shape[1]), False),
    "the same": (lambda x, random: x, False),
}


@pytest.mark.parametrize(("change", "shifted"), SHIFTS.values(), ids=SHIFTS)
def test_another_unit_or_platform_is_told_from_biology(change, shifted):
    random = np.random.default_rng(0)
    x = random.uniform(0, 8, 200) + random.normal(0, 1.2, (100, 200))
    genes, ids = [f"G{at}" for at in range(200)], list(map(str, range(50)))
    known, new = Block(ids, genes, x[:50]), Block(ids, genes, change(x[50:], random))
    assert bool(list(scale_shifts({"expression": new}, {"expression": known}))) == shifted


def test_a_gene_that_was_filled_with_one_value_counts_as_unmeasured(lab):
    lab.external.x[:, 0] = 5
    lab.external.write()
    refused_before_the_unlock(lab, "same value of G0")
    lab.keys["cohorts"]["other"]["min_coverage"] = 0.3
    assert lab.run(reason="It is real").status().cohorts[-1].label == "blinded validation"


def test_a_cohort_without_the_mutation_that_the_model_relies_on_is_sealed(lab):
    lab.discovery.x[:, 0], lab.external.x[:, 0] = lab.discovery.x[:, 0] > 5.3, 0
    lab.discovery.write(), lab.external.write()
    study = lab.run()
    assert study.table("features").filter(feature="G0")["rank"].min() <= 2
    assert study.status().cohorts[-1].label == "blinded validation"


def test_outcomes_that_never_vary_are_refused_by_check(lab):
    lab.discovery.y[:] = 8
    lab.discovery.write()
    refused_by_check(lab, "T0 had the same outcome")


def test_a_small_cohort_is_told_the_key_and_one_of_few_patients_that_it_gets_no_interval(lab):
    made = lab.external
    made.samples = made.samples.with_columns(patient=pl.format("q{}", pl.int_range(40) % 4))
    made.write()
    result = auditkit.check(lab.protocol)
    assert not result.refusals and any("from 4 of the 10" in note for note in result.notes)
    made.samples, made.x, made.y = made.samples[:8], made.x[:8], made.y[:8]
    made.write()
    refused_by_check(lab, "min_outcomes")


def test_a_binary_endpoint_needs_room_for_both_classes(tmp_path):
    for size, refused in ((19, True), (20, False)):
        clinic = Clinic(tmp_path, {"response": RESPONSE}, table=clinical_table((120, size, 0)))
        assert bool(clinic.check().refusals) == refused


@pytest.mark.parametrize("endpoint", [RESPONSE, SURVIVAL], ids=["binary", "survival"])
def test_a_holdout_that_would_have_too_few_events_is_refused(tmp_path, endpoint):
    """One patient in ten has the event. Only development rows are counted."""
    rare = pl.int_range(pl.len()) % 10 == 0
    table = clinical_table((400, 80, 0)).with_columns(
        best_response=pl.when(rare).then(pl.lit("Remission")).otherwise(pl.lit("Refractory")),
        OS_STATUS=pl.when(rare).then(pl.lit("1:DECEASED")).otherwise(pl.lit("0:LIVING")),
        OS_MONTHS=pl.col("OS_MONTHS") / 3,
    )
    clinic = Clinic(tmp_path, {"event": endpoint}, table=table)
    for share, refused, noted in ((0.06, True, False), (0.2, False, True), (0.5, False, False)):
        clinic.keys["cohorts"]["lab"]["holdout"] = share
        result = clinic.check()
        assert any("too small" in one for one in result.refusals) == refused
        assert any("too small" in one for one in result.notes) == noted
    clinic.keys["cohorts"]["lab"]["holdout"] = 0.06
    with pytest.raises(auditkit.RefusedError, match="`holdout`"):
        clinic.run()
    assert not clinic.out.exists()


def test_the_chance_of_enough_events_is_beta_binomial():
    expected = betabinom(40, 13, 89).sf(9)
    assert chance_of(range(10, 41), 40, events=12, known=100) == pytest.approx(expected)


def test_a_patient_without_any_covariate_is_not_scored_and_one_with_a_gap_is(tmp_path):
    table, row = clinical_table(), pl.int_range(pl.len())
    blank = [pl.when(row != 121).then(name) for name in ("marker", "stage", "arm")]
    table = table.with_columns(*blank, pl.when(~row.is_in([121, 122])).then("age"))
    result = Clinic(tmp_path, {"response": RESPONSE}, table=table).check()
    assert result.exclusions.rows() == [("north", "no covariates features", 1)]
