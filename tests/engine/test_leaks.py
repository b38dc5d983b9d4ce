"""Outcomes among the features, or given as predictions, earn no label. A strong marker does."""

import shutil

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata
from support_clinic import SURVIVAL, Clinic, clinical_table
from support_study import Lab, guardrail_rows, write_matrix

import auditkit
from auditkit.engine.guards.leaks import copies_among
from auditkit.errors import RefusedError

BLINDED = "blinded validation"
SCALES = {
    "as it is": lambda y: y,
    "flipped percent": lambda y: 50 - 100 * y,
    "exponent": np.exp,
    "ranks": rankdata,
    "rounded": lambda y: y.round(1),
    "with gaps": lambda y: np.where(np.arange(len(y)) % 4, y, np.nan),
}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_a_copy_is_found_on_any_scale_and_a_strong_marker_is_none(scale):
    outcomes, features = noise(40, 30), noise(40, 2000, seed=1)
    features[:, 5] = outcomes[:, 2] + 0.1 * features[:, 5]
    features[:, 77] = scale(outcomes[:, 9])
    assert copies_among(features, outcomes) == [(77, 9)]


def test_a_binary_outcome_is_copied_by_its_classes_and_not_by_a_marker_that_separates_them():
    marker = noise(60, 1)
    outcome = (marker > 0.5) * 1.0
    assert copies_among(np.hstack([marker, marker > 0]), outcome) == []
    assert copies_among(np.hstack([noise(60, 3000, seed=1), 2 - outcome]), outcome) == [(3000, 0)]


@pytest.mark.parametrize("samples", [5, 8, 12, 30])
def test_small_samples_and_rare_events_do_not_match_by_chance(samples):
    features, outcomes = noise(samples, 4000), noise(samples, 50, seed=1)
    assert copies_among(features, outcomes) == []
    assert copies_among((features > 1.3) * 1.0, (outcomes > 1.3) * 1.0) == []


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path, n=60)
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": [1]}
    del lab.keys["references"]
    return lab


def test_a_copy_on_the_development_rows_is_refused_before_anything_is_sealed(lab):
    lab.discovery.x[:, 7] = np.exp(-lab.discovery.y[:, 1])
    lab.discovery.write()
    [refusal] = auditkit.check(lab.protocol).refusals
    assert "G7" in refusal and "T1" in refusal
    with pytest.raises(RefusedError, match="G7"):
        lab.run()
    assert not lab.out.exists()


def test_a_copy_on_locked_rows_alone_forfeits_that_label_after_the_unlock(lab):
    lab.external.x[:, 7] = 5 + lab.external.y[:, 1] / 2
    lab.external.write()
    assert auditkit.check(lab.protocol).refusals == []
    study = lab.run()
    labels = study.verify().labels
    assert labels["other"] == "exploratory" and labels["holdout"].startswith("internal")
    [alert] = guardrail_rows(study, "outcome-among-features")
    assert (alert.kind, alert.values["features"], alert.values["targets"]) == (
        "alert",
        ["G7"],
        ["T1"],
    )


def test_a_marker_that_is_perfect_in_one_cohort_by_luck_keeps_the_label(lab):
    for made in (lab.discovery, lab.external):
        made.y[:, 0] = (made.x[:, 0] > 5) * 1.0
        made.x[:, 0] = 4 + 2 * made.y[:, 0]
    lab.discovery.x[::20, 0] = 10 - lab.discovery.x[::20, 0]
    lab.discovery.write()
    lab.external.write()
    lab.keys["outcome"]["continuous"] = True
    assert copies_among(lab.external.x, lab.external.y) == [(0, 0)]
    assert lab.run().verify().labels["other"] == BLINDED


@pytest.mark.parametrize("key", ["predictions", "features"])
def test_a_file_of_outcomes_is_refused_in_another_role_by_its_digest(lab, key):
    keys = lab.keys["cohorts"]["other"]
    shutil.copy(lab.external.folder / "outcomes.csv", lab.folder / "copy.csv")
    keys[key] = "copy.csv" if key == "predictions" else {"expression": "copy.csv"}
    assert [one for one in auditkit.check(lab.protocol).refusals if "copy.csv" in one]


@pytest.mark.parametrize(("error", "label"), [(0, "exploratory"), (0.15, BLINDED)])
def test_rescaled_outcomes_given_as_predictions_forfeit_the_label(lab, error, label):
    made = lab.external
    predicted = 100 * (made.y + error * noise(*made.y.shape))
    write_matrix(lab.folder / "predicted.csv", made.samples["id"], made.targets, predicted)
    cohort = made.keys("validation", predictions="predicted.csv")
    lab.keys = {key: lab.keys[key] for key in ("title", "seed", "outcome", "analyses")}
    lab.keys["cohorts"] = {"other": cohort}
    study = lab.run()
    assert study.verify().ok and study.verify().labels["other"] == label
    assert len(guardrail_rows(study, "outcome-as-prediction")) == (not error)


@pytest.mark.parametrize(
    ("column", "refused"),
    [
        (pl.col("OS_MONTHS") * 30.4, True),
        (pl.col("OS_STATUS").replace({"1:DECEASED": "dead", "0:LIVING": "alive"}), True),
        (pl.col("auc"), False),
    ],
    ids=["days of follow-up", "vital status", "a prognostic score"],
)
def test_either_half_of_a_survival_outcome_is_refused_as_a_covariate(tmp_path, column, refused):
    table = clinical_table().with_columns(at_last_visit=column)
    clinic = Clinic(tmp_path, {"death": SURVIVAL}, table=table)
    for cohort in clinic.keys["cohorts"].values():
        cohort["covariates"].append("at_last_visit")
    assert ["at_last_visit" in one for one in clinic.check().refusals] == (
        [True] if refused else []
    )
