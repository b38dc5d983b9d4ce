"""Outcomes that were read stay read in another role or guise. Each case has an honest twin."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support_study import ONLY_METRICS

import auditkit

BLINDED, EXPLORATORY, CROSS_VALIDATED = "blinded validation", "exploratory", "cross-validated"
X = np.random.default_rng(1).normal(size=(2, 60, 6))
Y = np.random.default_rng(2).normal(size=(8, 60))
AGAIN = Y[0] + 0.3 * Y[7]
CHOSEN = {"genes": {"blocks": ["expression"], "features": ["G1", "G2"]}}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cohort(role, place=0, size=60, **outcomes):
    ids = [f"{'ab'[place]}{at + 100}q" for at in range(size)]
    genes = [f"G{at}" for at in range(6)]
    return {
        "role": role,
        "source": "table",
        "samples": pl.DataFrame({"sample": ids, "site": ["north", "south"] * (size // 2)}),
        "features": {"expression": auditkit.Block(ids, genes, X[place, :size])},
        "outcomes": pl.DataFrame({"sample": ids} | {n: y[:size] for n, y in outcomes.items()}),
    }


def run(out, cohorts, measure="auc", **keys):
    protocol = {"title": out, "seed": 1, "outcome": {"measure": measure}, "cohorts": cohorts}
    if "signatures" not in keys:
        protocol |= {
            "model": {"screen": "none", "learner": {"name": "ridge", "alpha": 10}},
            "candidates": {"genes": {"blocks": ["expression"]}},
            "splits": {"nested": {"name": "group-kfold", "folds": 3, "inner_folds": 2}},
        }
    protocol |= {"analyses": ONLY_METRICS} | keys
    study = auditkit.run(protocol, out, unlock=True, report=False)
    return study.verify().labels, set(study.table("guardrails").filter(kind="alert")["rule"])


def signature():
    Path("weights.csv").write_text("feature,weight\nG1,1\nG2,-1\n")
    known = {"blocks": ["expression"], "weights": "weights.csv"}
    return {"signatures": {"known": known}, "outcome": {"measure": "auc", "targets": ["A"]}}


ADDED = {
    "a target": cohort("development", size=50, A=Y[0], B=Y[1]),
    "many targets": cohort("development", size=50, **dict(zip("ABCDEF", Y, strict=False))),
    "samples": cohort("development", A=Y[0]),
}


@pytest.mark.parametrize("added", ADDED)
def test_adding_excuses_no_edit_of_the_gene_list(added):
    listed = {"genes": {"blocks": ["expression"], "features": [{"file": "genes.csv"}]}}
    Path("genes.csv").write_text("feature\nG1\nG2\nG3\n")
    run("one", {"lab": cohort("development", size=50, A=Y[0])}, candidates=listed)
    assert run("two", {"lab": ADDED[added]}, candidates=listed)[0]["development"] == CROSS_VALIDATED
    Path("genes.csv").write_text("feature\nG1\nG2\n")
    assert run("three", {"lab": ADDED[added]}, candidates=listed)[0]["development"] == EXPLORATORY


@pytest.mark.parametrize(("values", "label"), [(AGAIN, EXPLORATORY), (Y[1], BLINDED)])
def test_development_samples_that_were_measured_again_are_no_validation(values, label):
    run("one", {"lab": cohort("development", A=Y[0])})
    labels, alerts = run("two", {"lab": cohort("validation", A=values)}, **signature())
    assert labels["lab"] == label and ("other-outcomes-tried" in alerts) == (label == BLINDED)


@pytest.mark.parametrize(("values", "seen"), [(AGAIN, True), (Y[1], False)])
def test_another_measure_is_new_only_if_it_does_not_correlate(values, seen):
    run("one", {"lab": cohort("development", A=Y[0])})
    lab = cohort("development", A=values) | {"holdout": 0.4}
    labels, alerts = run("two", {"lab": lab}, "ic50", candidates=CHOSEN)
    assert [one == EXPLORATORY for one in labels.values()] == [seen, seen]
    assert ("chosen-after-looking" in alerts) == seen


@pytest.mark.parametrize(
    ("keys", "label"), [({"candidates": CHOSEN}, EXPLORATORY), ({}, CROSS_VALIDATED)]
)
def test_an_unlocked_cohort_can_be_cross_validated_only_as_planned_before(keys, label):
    run("one", {"lab": cohort("development", A=Y[0]), "clinic": cohort("validation", 1, A=Y[1])})
    labels, alerts = run("two", {"clinic": cohort("development", 1, A=Y[1])}, **keys)
    assert labels["development"] == label
    assert ("other-outcomes-cross-validated" in alerts) == (not keys)


def test_a_signature_that_is_tried_site_by_site_says_so():
    def told(out, site):
        clinic = cohort("validation", A=Y[0]) | {"where": {"site": site}}
        return "cohorts-tried-before" in run(out, {site: clinic}, **signature())[1]

    assert [told("one", "north"), told("two", "north"), told("three", "south")] == [0, 0, 1]


def test_another_endpoint_cannot_be_put_first():
    lab = cohort("development", A=(Y[0] > 0) * 1, B=(Y[1] > 0) * 1)

    def label(out, order):
        return run(
            out,
            {"lab": lab},
            outcome={"measure": "response", "targets": list(order)},
            endpoints={name: {"type": "binary"} for name in order},
            model={"screen": "none", "learner": {"name": "logistic", "alpha": 1, "l1_ratio": 0}},
        )[0]["development"]

    assert [label("one", "AB"), label("two", "BA")] == [CROSS_VALIDATED, EXPLORATORY]


@pytest.mark.parametrize("signal", [0, 3])
def test_a_brier_score_under_a_number_needs_a_model_that_beats_chance(signal):
    made = [
        cohort(role, at, A=(signal * X[at, :, 0] + Y[at] > 0.9) * 1)
        for at, role in enumerate(["development", "validation"])
    ]
    run(
        "one",
        dict(zip(["lab", "clinic"], made, strict=True)),
        outcome={"measure": "response", "targets": ["A"]},
        endpoints={"A": {"type": "binary"}},
        model={"screen": "none", "learner": {"name": "logistic", "alpha": 0.1, "l1_ratio": 0}},
        hypotheses={"small": {"cohort": "clinic", "metric": "brier", "versus": 0.4}},
    )
    [verdict] = auditkit.Study("one").table("hypotheses")["verdict"]
    assert verdict == ("supported" if signal else "inconclusive")


def test_new_names_for_a_candidate_and_its_hypothesis_keep_every_label():
    cohorts = {"lab": cohort("development", A=Y[0]), "clinic": cohort("validation", 1, A=Y[1])}

    def named(name, versus=0):
        claim = {"cohort": "clinic", "model": name, "versus": versus}
        return run(name, cohorts, candidates={name: CHOSEN["genes"]}, hypotheses={name: claim})

    first = named("one")
    assert named("two") == first and first[0]["clinic"] == BLINDED
    assert named("three", versus=-0.5)[0]["clinic"] == EXPLORATORY
