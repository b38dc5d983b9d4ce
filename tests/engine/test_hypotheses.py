"""Hypotheses: their verdicts, their labels, and what no edit after the unlock can achieve."""

import copy
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom, spearmanr
from support_clinic import RESPONSE, SURVIVAL, Clinic, estimate
from support_stored import AMENDED, LATER_COHORT, STORED, copy_stored
from support_study import ONLY_METRICS, Lab, events, guardrail_rows, make_cohort, overall

from auditkit.engine.view import View
from auditkit.errors import InputError, RefusedError
from auditkit.record.study import Record
from auditkit.sdk import Guardrail, Interval
from auditkit_plugins.analyses.core import rules
from benchmarks.hypotheses import false_auroc

BLINDED, LATE = "blinded validation", "retrospective"
RIDGE = {"screen": "none", "learner": {"name": "ridge", "alpha": 1}}
STATED = {
    "bold": {"cohort": "other", "versus": 0.95},
    "marker": {"cohort": "other", "target": "T0", "versus": "marker"},
    "modest": {"cohort": "other", "versus": 0.1},
    "errors": {"cohort": "holdout", "versus": "mean", "metric": "rmse"},
    "as_good": {"cohort": "other", "model": "again", "versus": "expression", "margin": -0.4},
    "folds": {"cohort": "development", "versus": "lineage"},
    "rival": {"cohort": "other", "target": "T0", "versus": "marker"},
    "first": {"cohort": "other", "target": "T0", "versus": "marker"},
    "ranks": {"cohort": "other", "versus": 0.99, "margin": -0.1},
    "weak": {"cohort": "other", "model": "lineage", "versus": 0.3},
}


def small_lab(folder, seed, hypotheses):
    lab = Lab(folder, seed, genes=8)
    lab.keys["model"] = RIDGE
    for cohort in lab.keys["cohorts"].values():
        cohort["scale"] = "response"
    lab.keys["candidates"]["again"] = {
        "blocks": ["expression"],
        "learner": {"name": "ridge", "alpha": 2},
    }
    lab.keys["references"] = {
        "lineage": {"blocks": ["stratum"]},
        "marker": {"blocks": ["expression"], "features": ["G0", "G1"]},
    }
    lab.keys["hypotheses"] = copy.deepcopy(hypotheses)
    return lab


def rows(study):
    return {row["name"]: row for row in study.table("hypotheses").to_dicts()}


def blinded_successes(study):
    return set(study.table("hypotheses").filter(verdict="supported", evidence=BLINDED)["name"])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    lab = small_lab(tmp_path_factory.mktemp("claims"), 150, STATED)
    lab.home = os.environ["AUDITKIT_HOME"]
    return lab, lab.run(workers=1)


@pytest.fixture
def again(finished, tmp_path):
    """The finished study in a folder of its own, to amend."""
    lab = copy.copy(finished[0])
    lab.keys, lab.out = copy.deepcopy(lab.keys), shutil.copytree(lab.out, tmp_path / "study")
    return lab


def test_each_hypothesis_gets_the_verdict_of_its_interval(finished):
    lab, study = finished
    found = rows(study)
    assert {name: (row["verdict"], row["evidence"]) for name, row in list(found.items())[:6]} == {
        "bold": ("refuted", BLINDED),
        "marker": ("inconclusive", BLINDED),
        "modest": ("supported", BLINDED),
        "errors": ("supported", Record(study.folder).label("holdout")),
        "as_good": ("supported", BLINDED),
        "folds": ("supported", "cross-validated"),
    }
    predicted = study.table("predictions").filter(cohort="other", target="T0").sort("sample")
    own, marker = (
        spearmanr(predicted.filter(model=model)["predicted"], lab.external.y[:, 0]).statistic
        for model in ("expression", "marker")
    )
    assert found["marker"]["estimate"] == pytest.approx(own - marker)
    assert found["modest"]["low"] == pytest.approx(overall(study, "other")["low"] - 0.1)
    errors = [
        overall(study, "holdout", model, "rmse")["estimate"] for model in ("mean", "expression")
    ]
    assert found["errors"]["estimate"] == pytest.approx(errors[0] - errors[1])
    assert found["as_good"]["low"] < 0 < found["as_good"]["high"]


def test_secondary_p_values_are_holms_and_the_primary_one_stands_alone(finished):
    table = finished[1].table("hypotheses")
    p = table["p"].to_numpy()
    steps = [(p <= one) * p * (p[:, None] <= p).sum(axis=1) for one in p]
    expected = [p[0], *np.minimum(np.max(steps, axis=1), 1)[1:]]
    assert table["p_adjusted"].to_list() == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_named_candidate_is_confirmatory_and_verify_lists_each_hypothesis(finished):
    study = finished[1]
    assert Record(study.folder).selected == "expression"
    assert overall(study, "other", "again")["evidence"] == BLINDED
    assert overall(study, "holdout", "again")["evidence"] == "exploratory"
    verdict = study.verify()
    assert not verdict.failures
    listed = [(one["name"], one["sealed"], one["primary"]) for one in verdict.hypotheses]
    assert listed == [(name, 0, name == "bold") for name in STATED]
    assert study.replay().ok


def test_edits_after_the_unlock_are_retrospective_and_the_originals_stay(finished, again):
    before, stated = rows(finished[1]), again.keys["hypotheses"]
    edits = {
        "bold": {"versus": 0.0},
        "marker": {"margin": -0.9},
        "rival": {"versus": "mean"},
        "first": {"target": "T2"},
        "ranks": {"metric": "mae", "margin": -0.5},
        "weak": {"model": "expression"},
    }
    for name, keys in edits.items():
        assert before[name]["verdict"] != "supported"
        stated[name] |= keys
    stated["renamed"] = stated.pop("modest")
    study = again.run(reason="Second thoughts", workers=1)
    after = rows(study)
    for name in (*edits, "renamed"):
        assert after[name]["low"] > after[name]["margin"] and after[name]["evidence"] == LATE
    assert blinded_successes(study) == blinded_successes(finished[1])
    for name in edits:
        assert after[f"{name} (entry 0)"] | {"name": name, "state": "in force"} == before[name]
    assert after["modest"] == before["modest"] | {"state": "dropped"}
    assert all(after[name] == before[name] for name in ("errors", "as_good", "folds"))
    assert len(guardrail_rows(study, "hypothesis-withdrawn")) == len(edits) + 1
    assert study.table("metrics").equals(finished[1].table("metrics"))
    assert events(study)[len(events(finished[1])) :] == ["amend", "evaluate other", "synthesise"]
    assert not study.verify().failures


def test_weakening_the_rival_after_the_unlock_leaves_the_first_result_on_record(finished, again):
    again.keys["references"]["marker"]["features"] = ["G7"]
    found = rows(again.run(reason="Another marker", workers=1))
    assert (found["marker"]["verdict"], found["marker"]["evidence"]) == ("supported", LATE)
    first = found["marker (entry 0)"]
    assert (first["verdict"], first["evidence"]) == ("inconclusive", BLINDED)
    assert found["modest"]["evidence"] == BLINDED


def test_a_new_folder_is_no_second_chance(again, monkeypatch):
    monkeypatch.setenv("AUDITKIT_HOME", again.home)
    again.keys["hypotheses"] = {
        "modest": STATED["modest"],
        "new": STATED["folds"] | {"versus": 0.0},
    }
    study = again.run(again.out.with_name("fresh"), workers=1)
    assert (rows(study)["modest"]["verdict"], blinded_successes(study)) == ("supported", set())
    assert guardrail_rows(study, "chosen-after-looking")


def test_no_reordering_or_dropping_eases_holms_adjustment(finished, tmp_path):
    # The bar lies just below the interval, so this hypothesis would pass alone.
    narrow = {"cohort": "other", "versus": overall(finished[1], "other")["low"] - 0.005}
    stated = {"marker": STATED["marker"], "narrow": narrow}
    stated["elsewhere"] = {"cohort": "third", "versus": 0.6}
    lab = small_lab(tmp_path, 150, stated)
    lab.keys["cohorts"]["third"] = make_cohort(tmp_path / "third", 7, n=30, genes=8).keys(
        "validation"
    )
    study = (
        lab.run(unlock=False, workers=1)
        .unlock("holdout", report=False)
        .unlock("other", report=False)
    )
    first = rows(study)
    assert (
        first["narrow"]["low"] > 0 and first["narrow"]["p"] < 0.05 < first["narrow"]["p_adjusted"]
    )
    assert (first["narrow"]["verdict"], first["elsewhere"]["verdict"]) == ("inconclusive", None)
    for names in (["narrow", "marker"], ["narrow"], [], ["narrow", "marker"]):
        lab.keys["hypotheses"] = {name: stated[name] for name in names}
        now = rows(lab.run(unlock=False, reason="Tidying", workers=1))
        assert set(now) == {"marker", "narrow"} and now["marker"]["primary"]
        assert now["narrow"] | {"state": "in force"} == first["narrow"]


@pytest.mark.parametrize(
    ("stated", "place"),
    [
        ({"cohort": "discovery"}, "cohort"),
        ({"cohort": "elsewhere"}, "cohort"),
        ({"versus": "markr"}, "versus"),
        ({"versus": True}, "versus"),
        ({"versus": 30}, "versus"),
        ({"versus": "marker", "model": "marker"}, "versus"),
        ({"versus": "marker", "margin": 5}, "margin"),
        ({"model": "imported"}, "model"),
        ({"target": "T9"}, "target"),
        ({"metric": "auroc"}, "metric"),
        ({"metric": "calibration_slope"}, "metric"),
        ({"metric": "rmse"}, "metric"),  # on another scale
    ],
)
def test_what_cannot_be_tested_is_refused_before_anything_is_written(
    again, tmp_path, stated, place
):
    again.keys["hypotheses"] = {"claim": {"cohort": "other", "versus": 0.3} | stated}
    again.keys["cohorts"]["other"]["scale"] = "another"
    with pytest.raises((InputError, RefusedError), match=rf"hypotheses\.claim\.{place}"):
        again.run(tmp_path / "never")
    assert not (tmp_path / "never").exists()


def test_a_model_that_the_cohort_cannot_serve_is_refused_before_the_holdout_is_spent(tmp_path):
    lab = small_lab(tmp_path, 151, {"marker": STATED["marker"]})
    lab.external.genes[7] = "unknown"
    lab.external.write()
    lab.keys["references"]["marker"]["features"] = ["G7"]
    with pytest.raises(RefusedError, match=r"hypotheses\.marker"):
        lab.run(workers=1)
    assert not [event for event in events(lab.out) if event.startswith("unlock")]


def test_learned_and_scored_endpoints_are_judged_by_their_own_metrics(tmp_path):
    clinic = Clinic(tmp_path, {"response": RESPONSE, "death": SURVIVAL})
    clinic.keys["endpoints"]["response"] |= {"score": "death", "expect": "higher"}
    clinic.keys["outcome"]["targets"] = ["death"]
    clinic.keys["analyses"] = ONLY_METRICS
    clinic.keys["hypotheses"] = {
        "risk": {"cohort": "north", "versus": "mean", "metric": "brier"},
        "backwards": {"cohort": "north", "target": "response", "versus": 0.5},
    }
    study = clinic.run()
    risk, backwards = rows(study).values()
    gain = estimate(study, "north", "death", "brier", "mean") - estimate(
        study, "north", "death", "brier"
    )
    assert (risk["verdict"], risk["estimate"]) == ("supported", pytest.approx(gain))
    assert (backwards["verdict"], backwards["metric"]) == ("refuted", "auroc")
    assert backwards["estimate"] == pytest.approx(
        estimate(study, "north", "response", "auroc") - 0.5
    )


def test_the_plan_holds_the_head_and_keeps_text_as_text(tmp_path):
    lab = small_lab(tmp_path, 152, {"<script>x": {"cohort": "holdout", "versus": 0.2}})
    del lab.keys["analyses"]["hypothesis-power"]
    study = lab.run(unlock=False, workers=1)
    [forecast] = study.table("hypothesis_power").to_dicts()
    assert (forecast["chance"] > 0.8) == (forecast["samples_needed"] <= forecast["samples"])
    assert len(study.verdicts()) == 2  # that it is untested, and its forecast
    plan = study.plan()
    page = plan.html.read_text(encoding="utf-8")
    assert plan.head == study.status().head and plan.head in page
    assert "&lt;script&gt;x" in page and "<script" not in page
    assert not study.verify(head=plan.head).failures


def test_the_primary_comparison_is_settled_by_the_first_unlock(tmp_path):
    lab = small_lab(tmp_path, 153, {})
    lab.keys["cohorts"]["discovery"]["holdout"] = 0
    third = make_cohort(tmp_path / "third", 8, n=30, genes=8)
    lab.keys["cohorts"]["third"] = third.keys("validation")
    lab.run(workers=1)
    lab.keys["cohorts"]["other"] = lab.keys["cohorts"].pop("other")
    lab.keys["hypotheses"] = {"late": {"cohort": "third", "versus": 0.0}}
    record = Record(lab.run(reason="The other way round", workers=1).folder)
    assert record.primary_layer == ("other", None)
    layers = View(record, None, {}).layers
    assert {one.cohort: one.comparisons for one in layers} == {
        "development": 3,
        "other": 1,
        "third": 3,
    }


@pytest.mark.parametrize(
    ("p", "comparisons", "won"), [(0.02, 1, True), (0.02, 3, False), (0.01, 3, True)]
)
def test_a_secondary_win_needs_bonferronis_adjustment(p, comparisons, won):
    score = rules.Score("a cohort", "expression", "correlation", Interval(0.3, 0.1, 0.5))
    win = Guardrail("", "", "", rule="finding-better")
    layer = SimpleNamespace(comparisons=comparisons, tries=1)
    assert (rules.among_layers(win, score, p, layer) is win) == won


def test_a_study_of_format_1_gains_a_hypothesis(tmp_path):
    stored = copy_stored(AMENDED, tmp_path)
    claim = '\n[hypotheses.{0}]\ncohort = "{0}"\nversus = "mean"\n'
    stored.add_to_protocol(LATER_COHORT + claim.format("later") + claim.format("organoids"))
    study = stored.run(reason="Another cohort", unlock=True, workers=1)
    labels = {name: row["evidence"] for name, row in rows(study).items()}
    assert labels == {"later": BLINDED, "organoids": LATE}
    assert events(study).count("develop") == events(STORED / AMENDED / "study").count("develop")
    assert not study.verify().failures


def test_false_hypotheses_are_seldom_supported():
    hits = false_auroc(np.random.default_rng(0), 60, cohorts=100)
    supported = hits["a number"] + hits["a model"]
    assert 0 < sum(supported) <= binom.isf(0.01, len(supported), 0.035)
