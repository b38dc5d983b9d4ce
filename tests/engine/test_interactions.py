"""A treatment interaction is claimed only if nothing plainer explains it."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr
from support_series import BLINDED, EXPLORATORY, RIDGE, SCORED, cohort, run, with_columns
from support_study import guardrail_rows

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def test_an_interaction_allows_for_the_other_endpoints(normal):
    x, new, arm = normal(60, 3), normal(200, 3), (normal(200) > 0).astype(int)
    outcomes = {f"e{at}": normal(200) > 0 for at in range(30)}
    outcomes["real"] = 2 * new[:, 0] * (2 * arm - 1) + normal(200) > 0
    cohorts = {
        "lines": cohort("y", "development", {"D0": x[:, 0] + 0.3 * normal(60)}, expression=x),
        "site": cohort("v", "validation", outcomes, "b", expression=new) | {"covariates": ["arm"]},
    }
    with_columns("b.csv", arm=arm)
    endpoints = dict.fromkeys(outcomes, SCORED | {"treatment": "arm"})
    study = run("study", cohorts, **RIDGE | {"endpoints": endpoints, "analyses": {}})
    shown = study.table("guardrails").filter(rule="interaction-shown")
    real = pl.col("observed").str.contains("for real ")
    assert shown.filter(real)["evidence"].to_list() == [BLINDED]
    assert set(shown.remove(real)["evidence"]) == {EXPLORATORY}
    lucky = study.table("replication").filter(verdict="replicated")["q"]
    labels = study.table("guardrails").filter(rule="drivers-replicated")["evidence"]
    assert lucky.min() * len(outcomes) > 0.05 and set(labels) == {EXPLORATORY}


@pytest.mark.parametrize(
    "trial", ["skewed", "not randomised", "narrow arm", "curve", "covariate", "real"]
)
def test_an_interaction_has_no_plainer_cause(normal, trial):
    known, z, lot = np.exp(normal(100, 1)), normal(400), normal(400)
    arm = (lot + (2 * z if trial == "not randomised" else 0) > 0).astype(int)
    z *= np.where(arm, 0.3, 1.5) if trial == "narrow arm" else 1
    curves = {"not randomised": 3 * z.clip(0) - 1.5, "narrow arm": np.sign(z), "real": 2 * z * arm}
    receptor = (z + normal(400) > 0).astype(int)
    curves |= {"curve": 3 * z.clip(0) - 2.5 * arm, "covariate": 2 * arm * receptor - 0.7}
    risk = curves.get(trial, 0.8 * z)
    marker, response = 2 + 0.5 * z, risk + normal(400) > 0
    if trial == "skewed":  # one patient has a very high marker, and no response
        extreme = np.flatnonzero(arm == 0)[0]
        marker[extreme], response[extreme] = 20, False
    cohorts = {
        "lines": cohort("y", "development", {"D0": known[:, 0] + normal(100)}, expression=known),
        "site": cohort("v", "validation", {"response": response}, "b", expression=marker[:, None]),
    }
    cohorts["site"] |= {"covariates": ["arm", "receptor"]}
    with_columns("b.csv", arm=arm, receptor=receptor)
    endpoints = {"response": SCORED | {"treatment": "arm", "adjust": ["receptor"]}}
    study = run("study", cohorts, **RIDGE | {"endpoints": endpoints, "analyses": {}})
    assert study.table("effects")["p"][-1] < 0.05
    causes = {"skewed": "shape", "curve": "shape", "covariate": "covariates"}
    rule = f"rests-on-{causes[trial]}" if trial in causes else "arms-differ"
    rule = "shown" if trial == "real" else rule
    rules = study.table("guardrails")["rule"]
    assert rules.filter(rules.str.starts_with("interaction")).to_list() == [f"interaction-{rule}"]


@pytest.mark.parametrize("trial", ["fading", "real"])
def test_an_interaction_must_hold_over_the_follow_up_that_both_arms_had(normal, trial):
    known, z, arm = normal(60, 1), normal(500), np.arange(500) % 2
    early, late = -np.log(ndtr(normal(2, 500))) / 0.3
    early *= np.exp(-1.2 * z * (arm if trial == "real" else 1))
    event, end = np.where(early < 1, early, 1 + late), np.where(arm, 1.2, 6) + 0.1 * normal(500)
    outcomes = {"years": np.minimum(event, end), "relapsed": (event <= end) * 1}
    site = cohort("v", "validation", outcomes, "b", expression=z[:, None]) | {"covariates": ["arm"]}
    with_columns("b.csv", arm=arm)
    lines = cohort("y", "development", {"D0": known[:, 0] + 0.3 * normal(60)}, expression=known)
    relapse = SCORED | {
        "type": "survival",
        "time": "years",
        "status": "relapsed",
        "treatment": "arm",
    }
    keys = RIDGE | {"endpoints": {"relapse": relapse}, "analyses": {}}
    study = run("study", {"lines": lines, "site": site}, **keys)
    assert study.table("effects")["p"][-1] < 0.05
    assert guardrail_rows(
        study, f"interaction-{'shown' if trial == 'real' else 'rests-on-follow-up'}"
    )
