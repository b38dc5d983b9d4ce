"""Changes need reasons, and labels follow from the order of events."""

import shutil

import polars as pl
import pytest
from support_study import Lab, events, guardrail_rows, make_cohort, overall, write_matrix

import auditkit
from auditkit.record.status import amendments
from auditkit.record.study import Record

HOLDOUT = "internal confirmation, conditional on panel selection"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("finished") / "lab")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(lab.folder / "home"))
        lab.run()
    return lab


@pytest.fixture
def finished(first_run, tmp_path, monkeypatch):
    """A lab with a finished study, and the exposure log that has seen its outcomes."""
    lab = first_run.copy_to(tmp_path / "lab")
    monkeypatch.setenv("AUDITKIT_HOME", str(lab.folder / "home"))
    return lab


def labels(study):
    return dict(study.summary().filter(model="expression").select("cohort", "evidence").rows())


def test_the_order_of_a_study_and_its_labels(lab):
    study = lab.run(unlock=False)
    assert events(study)[-1] == "seal holdout"
    assert study.status().next_step.endswith("holdout")
    assert events(study.unlock("holdout"))[-2:] == ["refit", "seal other"]
    done = events(study.unlock("other", report=False))
    assert done[-4:] == ["unlock other", "open other", "evaluate other", "synthesise"]
    assert labels(study) == {
        "development": "cross-validated",
        "holdout": HOLDOUT,
        "other": "blinded validation",
    }
    assert events(lab.run()) == events(study.unlock("other", report=False)) == done
    assert study.verify().ok


def test_all_external_cohorts_are_sealed_before_any_is_unlocked(lab):
    lab.keys["cohorts"]["third"] = make_cohort(lab.folder / "third", 5).keys("validation")
    study = lab.run(unlock=False).unlock("holdout").unlock("third")
    assert events(study)[-5:-2] == ["seal other", "seal third", "unlock third"]
    assert not study.status().finished and "other" not in labels(study)


def test_a_changed_protocol_needs_a_reason_and_is_recorded(lab):
    lab.run(unlock=False)
    lab.keys["model"]["screen"]["top"] = 5
    with pytest.raises(auditkit.RefusedError, match="--reason"):
        lab.run()
    study = lab.run(reason="Fewer features")
    assert "+top = 5" in next(lab.out.glob("entries/*amend/diff.patch")).read_text()
    assert events(study).count("develop") == 2 and events(study).count("split") == 1
    assert labels(study)["holdout"] == HOLDOUT
    assert set(study.table("fits").filter(model="expression")["features"]) == {5}


@pytest.mark.parametrize(
    ("table", "key", "value"), [("model", "learner", "ridge"), ("outcome", "primary_metric", "mae")]
)
def test_a_change_after_the_unlock_is_retrospective(finished, table, key, value):
    finished.keys[table][key] = value
    study = finished.run(reason="A second thought")
    assert labels(study)["other"] == labels(study)["holdout"] == "retrospective"
    assert "amended-after-unlock" in study.table("guardrails")["rule"]
    assert study.verify().ok and study.replay().ok


def test_an_analysis_added_later_lowers_only_itself(finished):
    finished.keys["analyses"]["permutation"] = True
    study = finished.run(reason="A referee asked")
    assert labels(study)["other"] == "blinded validation"
    assert set(study.table("permutation").filter(cohort="other")["evidence"]) == {"retrospective"}
    assert events(study).count("unlock other") == 1


def test_undoing_an_amendment_restores_results_but_no_admitted_blinding(finished):
    metrics = auditkit.Study(finished.out).table("metrics")
    finished.keys["outcome"]["primary_metric"] = "mae"
    finished.run(reason="A second thought")
    del finished.keys["outcome"]["primary_metric"]
    study = finished.run(reason="As it was")
    assert study.table("metrics").equals(metrics) and events(study)[-1] == "amend"
    assert "amended-after-unlock" in study.table("guardrails")["rule"]
    finished.keys["cohorts"]["other"]["exposed"] = True
    finished.run(reason="I had seen them")
    del finished.keys["cohorts"]["other"]["exposed"]
    with pytest.raises(auditkit.RefusedError, match="exploratory for good"):
        finished.run(reason="No, I had not")
    assert labels(study)["other"] == "exploratory"


def test_a_pooled_benchmark_selects_a_candidate_once_it_gains_a_cohort(lab):
    lab.keys["outcome"]["task"] = "pooled"
    lab.keys["splits"] = {"drugs": {"name": "leave-one-out", "by": "target"}}
    del lab.keys["cohorts"]["discovery"]["holdout"]
    other = lab.keys["cohorts"].pop("other")
    assert "selection" not in lab.run().tables()
    lab.keys["cohorts"]["other"] = other
    study = lab.run(reason="A new cohort")
    assert labels(study)["other"] == "blinded validation"
    inner = study.table("splits").filter(fold="T0").drop_nulls("inner_fold")
    assert set(inner["unit"]) == {"T1", "T2"}


def test_a_cohort_is_added_to_a_finished_study_without_retraining(finished):
    before = len(events(finished.out))
    finished.keys["cohorts"]["third"] = make_cohort(finished.folder / "third", 5).keys("validation")
    with pytest.raises(auditkit.InputError, match=r"still locked. To add a cohort.*--reason"):
        auditkit.Study(finished.out).unlock("third")
    with pytest.raises(auditkit.RefusedError, match=r"adds the cohort third .* keep their labels"):
        finished.run()
    study = finished.run(reason="A new cohort")
    [added] = guardrail_rows(study, "cohort-added")
    assert "third" in added.values["added"]
    assert guardrail_rows(study, "amended-after-unlock") == []
    *earlier, amend = Record(finished.out).entries[: before + 1]
    for part, key in (("stages", "develop"), ("analyses", "new"), ("cohorts", "other")):
        plan = amend["plan"] | {part: amend["plan"][part] | {key: "changed"}}
        assert amendments([*earlier, amend | {"plan": plan}])[-1]["added"] == []
    stages = [f"{stage} third" for stage in ("seal", "unlock", "open", "evaluate")]
    assert events(study)[before:] == ["amend", *stages, "synthesise"]
    assert labels(study)["third"] == labels(study)["other"] == "blinded validation"


def test_deleting_the_study_does_not_restore_blinding(finished):
    shutil.rmtree(finished.out)
    assert labels(finished.run())["other"] == "blinded validation", "the same again is a replay"
    shutil.rmtree(finished.out)
    finished.keys["model"]["screen"]["top"] = 5
    study = finished.run()
    assert labels(study)["other"] == labels(study)["holdout"] == "exploratory"
    assert "seen-before" in study.table("guardrails")["rule"]


def test_another_seed_does_not_make_a_fresh_holdout(lab):
    lab.run(unlock=False)
    lab.keys["seed"] = 2
    assert labels(lab.run("again"))["holdout"] == "exploratory"


def test_a_changed_feature_file_is_refused_without_a_reason(lab):
    study = lab.run(unlock=False)
    lab.external.x[0, 0] += 1
    lab.external.write()
    with pytest.raises(auditkit.RefusedError, match=r"expression\.csv has changed"):
        study.unlock("holdout")


def test_a_study_holds_no_local_path_and_can_move(lab, tmp_path_factory):
    lab.keys["cohorts"]["other"]["outcomes"] = str(lab.external.folder / "outcomes.csv")
    lab.run(unlock=False)
    moved = shutil.move(lab.out, tmp_path_factory.mktemp("elsewhere") / "study")
    study = auditkit.Study(moved).unlock("holdout").unlock("other", report=False)
    sealed = [moved / "ledger.jsonl", *(p for p in moved.glob("entries/**/*") if p.is_file())]
    assert not [path for path in sealed if lab.folder.name.encode() in path.read_bytes()]
    assert study.replay().from_inputs


def test_diff_names_what_differs(finished):
    first = auditkit.Study(finished.out)
    assert first.diff(first).same
    finished.keys["model"]["screen"]["top"] = 3
    found = first.diff(finished.run("second"))
    assert "-top = 8\n+top = 3" in found.protocol and found.shared_entries == 0
    row = found.results.filter(cohort="other", model="expression").row(0, named=True)
    assert (row["evidence"], row["evidence_second"]) == ("blinded validation", "exploratory")


@pytest.mark.parametrize("form", ["wide", "long"])
def test_predictions_made_elsewhere_are_sealed_and_evaluated(lab, form):
    made = lab.external
    path = lab.folder / "network.csv"
    write_matrix(path, made.samples["id"], made.targets, made.x[:, :3] - made.x[:, 1:4])
    if form == "long":
        names = {"variable_name": "Target", "value_name": "Predicted"}
        pl.read_csv(path).unpivot(index="id", **names).rename({"id": "sample"}).write_csv(path)
    lab.keys = {key: lab.keys[key] for key in ("title", "seed", "outcome")}
    lab.keys["cohorts"] = {"other": made.keys("validation", predictions="network.csv")}
    study = lab.run(report=form == "wide")
    row = overall(study, "other", "imported")
    assert row["estimate"] > 0.6 and row["evidence"] == "blinded validation"
    assert study.verify().ok and study.replay().ok
    if form == "wide":
        assert "training was not observed" in (lab.out / "report.html").read_text(encoding="utf-8")


def test_an_amendment_after_a_custodians_release_is_no_longer_early():
    events = [{"event": "amend"}, {"event": "receipt", "cohort": "held"}, {"event": "amend"}]
    assert [one["opened"] for one in amendments(events)] == [[], ["held"]]
