"""A cohort's finding and a hypothesis about the same result never disagree."""

import numpy as np
import polars as pl
import pytest
from support_study import ONLY_METRICS, guardrail_rows, overall

import auditkit


def cohort(role, prefix, seed, correlation):
    """100 samples whose one feature has just this correlation with the outcome."""
    ids = [f"{prefix}{at:03}q" for at in range(100)]
    values = np.random.default_rng(seed).normal(size=(100, 2))
    x, rest = 10 * np.linalg.qr(values - values.mean(axis=0))[0].T
    y = correlation * x + np.sqrt(1 - correlation**2) * rest
    return {
        "role": role,
        "source": "table",
        "scale": "auc",
        "samples": pl.DataFrame({"sample": ids}),
        "features": {"genes": auditkit.Block(ids, ["G"], x[:, None])},
        "outcomes": pl.DataFrame({"sample": ids, "drug": y}),
    }


LEAD, BOLD = {"cohort": "clinic", "versus": "mean"}, {"cohort": "development", "versus": 0.99}
HOPELESS = {f"bold{at}": BOLD | {"versus": 0.6 + at / 1000} for at in range(9)}


@pytest.mark.parametrize(
    ("correlation", "hypotheses", "verdict", "rule"),
    [
        (0.25, {"lead": LEAD}, "supported", "finding-better"),
        (0.25, {"lead": LEAD | {"versus": 0}}, "supported", "finding-better"),
        (0.25, {"lead": LEAD | {"versus": -0.5}}, "supported", "secondary-one-of-several"),
        (0.28, HOPELESS | {"lead": LEAD}, "inconclusive", "secondary-one-of-several"),
    ],
    ids=["primary", "against chance", "another claim", "one of ten"],
)
def test_the_hypothesis_decides(tmp_path, correlation, hypotheses, verdict, rule):
    protocol = {
        "title": "A narrow lead",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "auc", "primary_metric": "pearson"},
        "cohorts": {
            "lab": cohort("development", "a", 0, 0.6),
            "clinic": cohort("validation", "b", 1, correlation),
        },
        "model": {"screen": "none", "learner": {"name": "ridge", "alpha": 1}},
        "candidates": {"genes": {"blocks": ["genes"]}},
        "hypotheses": hypotheses,
        "analyses": {name: keys for name, keys in ONLY_METRICS.items() if name != "references"},
    }
    study = auditkit.run(protocol, tmp_path / "study", unlock=True, report=False, workers=1)
    lead = study.table("hypotheses").filter(name="lead").row(0, named=True)
    assert lead["verdict"] == verdict
    rules = study.table("guardrails").filter(cohort="clinic")["rule"]
    assert {"finding-better", "secondary-one-of-several"} & set(rules) == {rule}
    if verdict == "inconclusive":
        [row] = [one for one in guardrail_rows(study, rule) if "clinic" in one.observed]
        assert 2 * lead["p"] < 0.05 < row.values["p_adjusted"] == lead["p_adjusted"]


@pytest.mark.parametrize("metric", ["pearson", "rmse"])
def test_beating_a_rival_that_is_worse_than_chance_supports_nothing(tmp_path, metric):
    clinic = cohort("validation", "b", 1, 0.1)
    outcomes, x = clinic["outcomes"], clinic.pop("features")["genes"].values[:, 0]
    backwards = 2 * x - 2 * outcomes["drug"].to_numpy()
    clinic["predictions"] = {}
    for name, values in {"noise": x, "backwards": backwards}.items():
        outcomes.with_columns(drug=values).write_csv(tmp_path / f"{name}.csv")
        clinic["predictions"][name] = str(tmp_path / f"{name}.csv")
    claim = {"cohort": "clinic", "model": "noise", "metric": metric}
    protocol = {
        "title": "A hollow lead",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "auc"},
        "cohorts": {"clinic": clinic},
        "hypotheses": {"lead": claim | {"versus": "backwards"}},
        "analyses": ONLY_METRICS,
    }
    study = auditkit.run(protocol, tmp_path / "study", unlock=True, report=False, workers=1)
    [lead] = study.table("hypotheses").to_dicts()
    assert lead["verdict"] == "inconclusive" and lead["estimate"] > 0.5
    if metric == "rmse":
        assert (lead["low"], lead["high"], lead["p"]) == (None, None, None)
    else:
        own = overall(study, "clinic", "noise", "pearson")
        assert lead["low"] == pytest.approx(own["low"]) and own["low"] < 0
        assert 0.05 < lead["p"] < 1


@pytest.mark.parametrize(("correlation", "hollow"), [(0.05, True), (0.5, False)])
def test_support_for_a_bar_below_chance_says_if_the_model_beat_chance(
    tmp_path, correlation, hollow
):
    protocol = {
        "title": "A low bar",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "auc"},
        "cohorts": {"lab": cohort("development", "a", 0, correlation)},
        "model": {"screen": "none", "learner": {"name": "ridge", "alpha": 1}},
        "candidates": {"genes": {"blocks": ["genes"]}},
        "hypotheses": {"low": {"cohort": "development", "versus": "mean", "margin": -0.6}},
        "analyses": ONLY_METRICS,
    }
    study = auditkit.run(protocol, tmp_path / "study", report=False, workers=1)
    assert study.table("hypotheses")["verdict"].to_list() == ["supported"]
    assert bool(guardrail_rows(study, "hypothesis-met-by-chance")) == hollow
