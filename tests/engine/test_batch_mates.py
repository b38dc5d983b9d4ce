"""Small plates that lie on both sides of a split must not confirm a model that knows the plate."""

import numpy as np
import polars as pl
import pytest
from support_series import BLINDED, EXPLORATORY, RIDGE, claim_of, cohort, run, with_columns
from support_study import guardrail_rows, overall

from auditkit.errors import InputError

PLATE = np.arange(200) // 4
pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def plates(x, y, rows, name, role, site, plate=PLATE):
    outcomes = {f"D{at}": one for at, one in enumerate(y[rows].T)}
    keys = cohort(name, role, outcomes, site, expression=x[rows])
    with_columns(f"{site}.csv", plate=plate[rows])
    return keys


@pytest.mark.parametrize("case", ["plates", "a flip of centred outcomes", "a real signal too"])
def test_one_tested_sample_of_each_plate_confirms_only_what_its_mates_do_not_tell(normal, case):
    x, y = normal(200, 400) + 0.35 * normal(50, 400)[PLATE], normal(200, 30) + normal(50, 30)[PLATE]
    if flips := "flip" in case:
        y -= y.reshape(50, 4, 30).mean(axis=1)[PLATE]
    if is_real := "real" in case:
        x, y = x + (factor := normal(200, 1)) * normal(400), y + factor
    own = np.arange(200) % 4 == 0
    cohorts = {
        "lines": plates(x, y, ~own, "y", "development", "a"),
        "site": plates(x, y, own, "v", "validation", "b") | {"flip_outcomes": flips},
    }
    claim = {"hypotheses": {"works": {"cohort": "site", "versus": "mean"}}}
    study = run("study", cohorts, **RIDGE | claim)
    assert claim_of(study) == ("supported", BLINDED if is_real else EXPLORATORY)
    assert bool(guardrail_rows(study, "shared-batches")) != is_real


def test_plates_of_two_win_nothing_in_cross_validation(normal):
    plate = np.arange(200) // 2
    x, y = (
        normal(200, 400) + 0.35 * normal(100, 400)[plate],
        normal(200, 30) + normal(100, 30)[plate],
    )
    keys = plates(x, y, slice(None), "y", "development", "a", plate)
    claim = {"hypotheses": {"works": {"cohort": "development", "versus": "mean"}}}
    study = run("study", {"lines": keys}, **RIDGE | claim)
    assert overall(study, "development")["low"] > 0
    assert claim_of(study)[0] == "inconclusive"


@pytest.mark.parametrize(("signal", "verdict"), [(0, "inconclusive"), (1, "supported")])
def test_samples_of_no_known_batch_do_not_stand_in_for_their_batches(normal, signal, verdict):
    site = np.arange(160) % 4
    x = normal(160, 20) + normal(4, 20)[site]
    y = normal(160, 5) + 2 * normal(4, 5)[site] + signal * x[:, :5]
    named = np.where(np.arange(160) < 100, site.astype(str), "Unknown")
    keys = plates(x, y, slice(None), "y", "development", "a", named)
    claim = {"hypotheses": {"works": {"cohort": "development", "versus": "mean"}}}
    assert claim_of(run("study", {"lines": keys}, **RIDGE | claim))[0] == verdict


@pytest.mark.parametrize("model", ["an overshooting booster", "a signature"])
def test_a_model_that_learned_to_run_backwards_confirms_nothing(normal, model):
    site, own = np.arange(200) // 10, np.arange(200) % 10 < 4
    x, y = np.eye(20)[site], normal(200, 4)
    y -= y.reshape(20, 10, 4).mean(axis=1)[site]
    steps = {"n_estimators": 2, "learning_rate": 2.5, "max_depth": 25}
    booster = "sklearn.ensemble.GradientBoostingRegressor"
    learner = {"name": "sklearn", "estimator": booster, "parameters": steps}
    if model == "a signature":
        x, learner = normal(200, 1), "fixed"
        y += np.where(own[:, None], x, -0.3 * x)
    cohorts = {
        "lines": plates(x, y, ~own, "y", "development", "a", np.arange(200)),
        "site": plates(x, y, own, "v", "validation", "b", np.arange(200)),
    }
    keys = {
        "model": {"screen": "none", "learner": learner},
        "hypotheses": {"works": {"cohort": "site", "versus": "mean"}},
    }
    study = run("study", cohorts, **RIDGE | keys)
    assert claim_of(study) == ("supported", BLINDED if model == "a signature" else EXPLORATORY)
    assert bool(guardrail_rows(study, "ran-backwards")) != (model == "a signature")


@pytest.mark.parametrize("screen", ["none", {"name": "variance", "top": 1}])
def test_a_reference_that_sees_one_lineage_does_not_silence_the_alert(normal, screen):
    lineage = np.arange(160) % 8
    x, y = normal(160, 30) + normal(8, 30)[lineage], normal(160, 4) + normal(8, 4)[lineage]
    outcomes = {f"D{at}": one for at, one in enumerate(y.T)}
    cohorts = {"lines": cohort("y", "development", outcomes, expression=x)}
    with_columns("a.csv", tissue=lineage)
    references = {"lineage": {"blocks": ["stratum"], "screen": screen, "learner": "ridge"}}
    study = run("study", cohorts, references=references, **RIDGE)
    assert bool(guardrail_rows(study, "explained-by-lineage")) == (screen != "none")


@pytest.mark.parametrize(("signal", "verdict"), [(0, "inconclusive"), (1, "supported")])
def test_a_win_must_hold_within_two_kinds_of_batch_at_once(normal, signal, verdict):
    site, plate = np.arange(160) % 2, np.arange(160) // 2 % 2
    x = normal(160, 30) + 1.5 * np.repeat(np.c_[site, plate, 0 * site], 10, axis=1)
    y = normal(160, 2) + 1.5 * (site + plate)[:, None] + signal * x[:, -2:]
    keys = plates(x, y, slice(None), "y", "development", "a", plate)
    with_columns("a.csv", site=site)
    claim = {"hypotheses": {"works": {"cohort": "development", "versus": "mean"}}}
    study = run("study", {"lines": keys}, **RIDGE | claim)
    assert claim_of(study)[0] == verdict
    said = [row.values["batch"] for row in guardrail_rows(study, "lead-rests-on-batches")]
    assert set(said) == (set() if signal else {"plate and site"})


@pytest.mark.parametrize("signal", [0, 1])
def test_a_gene_that_marks_a_plate_neither_replicates_nor_passes_a_permutation_test(normal, signal):
    plate, own = np.arange(200) // 2 % 2, np.arange(200) % 2 == 0
    x = normal(200, 3) + 2 * plate[:, None]
    y = normal(200, 1) + 2 * plate[:, None] + signal * x.sum(axis=1, keepdims=True)
    cohorts = {
        "lines": plates(x, y, ~own, "y", "development", "a", plate),
        "site": plates(x, y, own, "v", "validation", "b", plate),
    }
    study = run("study", cohorts, analyses={}, **RIDGE)
    assert overall(study, "site")["low"] > 0
    verdicts = set(study.table("replication")["verdict"])
    assert verdicts == {"replicated" if signal else "not replicated"}
    p = study.table("permutation").filter(cohort="site", model="expression")["p"].min()
    assert (p < 0.05) == bool(signal)


def test_a_win_over_a_reference_that_learned_the_lineages_raises_no_alert(normal):
    lineage = np.arange(400) % 8
    own = normal(400, 4)
    x = np.c_[own, np.eye(8)[lineage] + 0.05 * normal(400, 8)]
    y = 0.4 * own + 0.5 * normal(400, 4) + 1.5 * normal(8, 4)[lineage]
    keys = plates(x, y, slice(None), "y", "development", "a", lineage.astype(str))
    references = {"lineage": {"blocks": ["stratum"], "screen": "none", "learner": "ridge"}}
    cohorts = {"lines": keys | {"columns": {"stratum": "plate"}}}
    study = run("study", cohorts, references=references, **RIDGE)
    rows = study.table("references").filter(model="lineage")
    assert rows["difference_low"][0] > 0
    assert not guardrail_rows(study, "explained-by-lineage")


@pytest.mark.parametrize(("signal", "verdict"), [(0, "inconclusive"), (1, "supported")])
@pytest.mark.parametrize("column", ["hospital_name", "Centre.ID"])
def test_many_clinics_of_one_patient_hide_no_large_hospital(normal, column, signal, verdict):
    site = np.r_[np.arange(60) % 2, 2 + np.arange(80)]
    shift = np.select([site == 0, site == 1], [-2.0, 2.0])[:, None]
    x = normal(140, 10) + shift * normal(10)
    y = normal(140) + shift[:, 0] + signal * 2 * (x[:, 0] - x[:, 0].mean())
    keys = cohort("y", "development", {"D": y}, expression=x)
    with_columns("a.csv", **{column: site})
    claim = {"hypotheses": {"works": {"cohort": "development", "versus": "mean"}}}
    study = run("study", {"lines": keys}, **RIDGE | claim)
    assert overall(study, "development")["low"] > 0 and claim_of(study)[0] == verdict


@pytest.mark.parametrize(("signal", "verdict"), [(0, "inconclusive"), (1, "supported")])
def test_the_gaps_of_poor_samples_confirm_no_genes(signal, verdict):
    random, cohorts = np.random.default_rng(0), {}
    for site, role in (("a", "development"), ("b", "validation")):
        poor, x = random.random(150) < 0.3, random.lognormal(size=(150, 300))
        x[:, :3] = random.normal(size=(150, 3))
        y = 2 * poor + random.normal(size=150) + signal * x[:, :3].sum(axis=1)
        x[poor[:, None] & (random.random(x.shape) < 0.5)] = np.nan
        cohorts[site] = cohort(f"y{site}", role, {"D": y}, site, expression=x)
    claim = {"hypotheses": {"works": {"cohort": "b", "versus": "mean"}}}
    study = run("study", cohorts, candidates=RIDGE["candidates"], **claim)
    assert overall(study, "b")["low"] > 0 and claim_of(study) == (verdict, BLINDED)
    assert ("each pattern of missing values" in study.verdicts()[0]) == (not signal)
    patterns = study.table("gap_patterns").filter(cohort="b")
    complete = [f"b-{at}x{at % 7}" for at in np.flatnonzero(~poor)]
    assert set(patterns.filter(pattern=0)["sample"]) == set(complete)
    assert study.replay(inputs=".").ok
    with pytest.raises(InputError, match="through its gaps"):
        run("off", cohorts, gap_patterns=False, **RIDGE)


def test_a_large_pattern_of_gaps_hides_no_smaller_one():
    random = np.random.default_rng(0)
    old_panel, poor = random.random((2, 200)) < 0.4
    x = np.where(np.c_[np.tile(old_panel, (40, 1)).T, np.tile(poor, (8, 1)).T], np.nan, 1.0)
    x[random.random(x.shape) < 0.03] = np.nan
    keys = cohort(
        "y",
        "development",
        {"D": random.normal(size=200)},
        expression=x * random.normal(size=x.shape),
    )
    patterns = run("study", {"lines": keys}, **RIDGE).table("gap_patterns")
    ids = [f"a-{at}x{at % 7}" for at in np.flatnonzero(poor)]
    shares = patterns.group_by("pattern").agg(pl.col("sample").is_in(ids).mean())["sample"]
    assert set(shares) == {0, 1}


@pytest.mark.parametrize(("each", "label"), [(4, BLINDED), (1, EXPLORATORY)])
def test_a_tissue_of_a_few_patients_is_not_one_patient(normal, each, label):
    tissues, cohorts = 2 * normal(30, 100), {}
    for site, role, count in (("a", "development", 4), ("b", "validation", each)):
        tissue = np.arange(30 * count) % 30
        x = tissues[tissue] + normal(len(tissue), 100)
        cohorts[site] = cohort(f"y{site}", role, {"D": normal(len(x))}, site, expression=x)
        with_columns(f"{site}.csv", tissue=tissue)
    assert run("study", cohorts, **RIDGE).verify().labels["b"] == label


@pytest.mark.parametrize(("column", "verdict"), [("plate", "inconclusive"), ("site", "supported")])
def test_a_plate_is_a_batch_even_as_the_stratum_and_a_tissue_is_told_of(normal, column, verdict):
    kind = np.arange(80) % 4
    x, y = normal(80, 10) + 2 * normal(4, 10)[kind], normal(80) + 2 * kind
    keys = cohort("y", "development", {"D": y}, expression=x) | {"columns": {"stratum": column}}
    with_columns("a.csv", **{column: kind})
    study = run(
        "study",
        {"lines": keys},
        references={"lineage": {"blocks": ["stratum"]}},
        hypotheses={"works": {"cohort": "development", "versus": "mean"}},
        analyses={"references": False},
        **RIDGE,
    )
    assert claim_of(study)[0] == verdict
    assert bool(guardrail_rows(study, "explained-by-lineage")) == (column == "site")
