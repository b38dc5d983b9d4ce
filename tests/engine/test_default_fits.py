"""Genes of noise must not gain from a baseline that was fitted poorly."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from support_series import BLINDED, claim_of, cohort, run, with_columns
from support_study import guardrail_rows, overall

import auditkit
from auditkit.errors import InputError

REFITTED = "clinical (default fit)"
TREE = {"learner": {"name": "sklearn", "estimator": "sklearn.tree.DecisionTreeRegressor"}}
RIDGE = {"learner": {"name": "ridge", "alpha": [30]}}
CLAIM = {"adds": {"cohort": "new", "versus": "clinical"}}


@pytest.fixture(autouse=True)
def own_log(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDITKIT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def study_of(baseline, combined=None, signal=0.0, kind="references", **more):
    """Synthetic outcomes follow age, and with `signal` a gene too."""
    random, cohorts = np.random.default_rng(0), {}
    for name, role, rows in (("old", "development", 100), ("new", "validation", 300)):
        age, genes = random.normal(size=rows), random.normal(size=(rows, 4))
        outcomes = {"D": age + signal * genes[:, 0] + random.normal(size=rows)}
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


@pytest.mark.parametrize(
    ("baseline", "combined", "added"),
    [
        (TREE, TREE, True),
        (RIDGE, {}, True),
        (RIDGE, RIDGE, False),
        ({}, TREE, False),
        (TREE, {"blocks": ["expression"]}, False),
    ],
)
def test_the_default_fit_is_added_only_where_a_win_would_be_in_doubt(baseline, combined, added):
    study = study_of(baseline, combined, unlock=False)
    assert (REFITTED in study.table("metrics")["model"]) == added


def test_no_other_model_can_take_its_name():
    study_of(TREE, unlock=False)
    with Path("study.toml").open("a", encoding="utf-8") as protocol:
        protocol.write(f'\n[references."{REFITTED}"]\nblocks = ["stratum"]\n')
    with pytest.raises(InputError, match="is taken"):
        auditkit.check("study.toml")
