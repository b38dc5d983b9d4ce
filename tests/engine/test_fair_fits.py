"""Genes of noise must not gain from a baseline that was fitted poorly."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from support_series import BLINDED, claim_of, cohort, run, with_columns
from support_study import guardrail_rows, overall

import auditkit
from auditkit.catalog import Catalog
from auditkit.errors import InputError
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import resolve

REFITTED, BOOSTED = "clinical (default fit)", "clinical (boosted fit)"
TREE = {"learner": {"name": "sklearn", "estimator": "sklearn.tree.DecisionTreeRegressor"}}
RIDGE = {"learner": {"name": "ridge", "alpha": [30]}}
LINEAGE = {"blocks": ["stratum"], "screen": "none", "learner": "stratum-mean"}
CLAIM = {"adds": {"cohort": "new", "versus": "clinical"}}


@pytest.fixture(autouse=True)
def own_log(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDITKIT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def study_of(baseline, combined=None, signal=0.0, kind="references", effect=np.positive, **more):
    """Synthetic outcomes follow age, and with `signal` a gene too."""
    random, cohorts = np.random.default_rng(0), {}
    for name, role, rows in (("old", "development", 100), ("new", "validation", 300)):
        age, genes = random.normal(size=rows), random.normal(size=(rows, 4))
        outcomes = {"D": effect(age) + signal * genes[:, 0] + random.normal(size=rows)}
        keys = cohort(f"y-{name}", role, outcomes, name, expression=genes)
        with_columns(f"{name}.csv", age=pl.Series(age))
        cohorts[name] = keys | {"covariates": ["age"]}
    models = {"candidates": {}, "references": {}}
    models[kind]["clinical"] = {"blocks": ["covariates"]} | baseline
    models["candidates"]["combined"] = {"blocks": ["expression", "covariates"]} | (combined or {})
    return run("study", cohorts, **models | more)


@pytest.mark.parametrize("kind", ["references", "candidates"])
def test_noise_beside_age_does_not_beat_a_tree_of_age(kind):
    analyses = {"hypothesis-power": True}
    study = study_of(TREE, kind=kind, hypotheses=CLAIM, analyses=analyses)
    scores = {one: overall(study, "new", one)["estimate"] for one in ("clinical", REFITTED)}
    known = pl.read_csv("new.csv").join(pl.read_csv("y-new.csv"), on="id")
    assert scores[REFITTED] == pytest.approx(spearmanr(known["age"], known["D"]).statistic)
    assert overall(study, "new", "combined")["low"] > scores["clinical"]
    assert claim_of(study) == ("inconclusive", BLINDED)
    assert guardrail_rows(study, "reference-fitted-poorly")
    assert bool(guardrail_rows(study, "finding-better")) == (kind == "candidates")  # over the mean
    assert study.table("hypothesis_power")["gain"].max() < 0.05
    assert study.replay(inputs=".").ok


def test_a_real_gene_beside_age_still_beats_it():
    study = study_of(TREE, signal=0.8, hypotheses=CLAIM)
    assert claim_of(study) == ("supported", BLINDED)
    assert not guardrail_rows(study, "reference-fitted-poorly")
    assert guardrail_rows(study, "finding-better")[-1].values["references"] == ["clinical", "mean"]


@pytest.mark.parametrize(("signal", "verdict"), [(0, "inconclusive"), (1.2, "supported")])
def test_a_learner_that_follows_a_curve_in_age_lends_the_genes_no_win(signal, verdict):
    forest = {"learner": {"name": "random-forest", "n_estimators": 20, "max_features": 1.0}}
    splits = {"nested": {"name": "group-kfold", "folds": 2, "inner_folds": 2}}
    study = study_of({}, forest, signal, effect=np.square, hypotheses=CLAIM, splits=splits)
    assert overall(study, "new", "combined")["low"] > overall(study, "new", "clinical")["high"]
    assert claim_of(study) == (verdict, BLINDED)


@pytest.mark.parametrize(
    ("baseline", "combined", "added"),
    [
        (TREE, TREE, {REFITTED, BOOSTED}),
        (RIDGE, RIDGE, {REFITTED}),
        (RIDGE | {"features": ["age"]}, {}, set()),
        ({}, {}, set()),
        ({}, TREE, {BOOSTED}),
        (TREE, {"blocks": ["expression"]}, set()),
        (TREE | {"blocks": ["covariates", "stratum"]}, {}, {REFITTED}),
        (LINEAGE, {"blocks": ["expression", "stratum"]}, set()),
    ],
)
def test_fits_are_added_only_where_a_win_would_be_in_doubt(baseline, combined, added):
    assert added_for(baseline, combined) == added


@pytest.mark.parametrize("baseline", [RIDGE | {"features": ["age"]}, LINEAGE])
def test_where_an_error_decides_even_a_marker_or_the_lineages_can_be_fitted_poorly(baseline):
    combined = {"blocks": ["expression", "covariates", "stratum"]}
    assert added_for(baseline, combined, primary_metric="rmse") == {REFITTED}


@pytest.mark.parametrize("named", [True, False])
def test_a_candidate_is_a_baseline_if_a_hypothesis_is_to_beat_it(named):
    genes = {"blocks": ["expression"], "features": ["G0", "G1"]} | RIDGE
    study = study_of(genes, kind="candidates", hypotheses=CLAIM if named else {}, unlock=False)
    assert (REFITTED in study.table("metrics")["model"]) == named


def test_a_baseline_that_an_amendment_spoils_is_fitted_again():
    study_of({}, hypotheses=CLAIM, unlock=False)
    assert claim_of(study_of(TREE, hypotheses=CLAIM, reason="A tree.")) == ("inconclusive", BLINDED)


def added_for(baseline, combined, **outcome):
    models = {
        "candidates": {"combined": {"blocks": ["expression", "covariates"]} | combined},
        "references": {"clinical": {"blocks": ["covariates"]} | baseline},
    }
    lines = cohort("y", "development", {"D": np.zeros(3)}, expression=np.zeros((3, 2)))
    keys = {"title": "Synthetic", "seed": 1, "outcome": {"measure": "auc"} | outcome} | models
    keys["cohorts"] = {"lines": lines | {"covariates": ["age"]}}
    protocol = resolve(Document.of_values(keys), Catalog())
    return protocol.references.keys() - {"clinical", "mean"}


def test_no_other_model_can_take_its_name():
    study_of(TREE, unlock=False)
    with Path("study.toml").open("a", encoding="utf-8") as protocol:
        protocol.write(f'\n[references."{REFITTED}"]\nblocks = ["stratum"]\n')
    with pytest.raises(InputError, match="is taken"):
        auditkit.check("study.toml")
