"""Ordinary edits after a look at the results raise no label, and hide no result."""

import shutil

import numpy as np
import polars as pl
import pytest
from support_study import Lab, guardrail_rows, make_cohort, overall

import auditkit
from auditkit.record.study import Record
from auditkit.report.evidence import list_layers

BLINDED, EXPLORATORY, CROSS_VALIDATED = "blinded validation", "exploratory", "cross-validated"
RETRIES = ["chosen-after-looking", "cross-validated-before", "other-targets-tried"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A study with the validation cohorts "other" and "third", and the log that saw it."""
    lab = Lab(tmp_path_factory.mktemp("finished") / "lab", n=60)
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": [1]}
    lab.keys["splits"]["nested"] = {"name": "group-kfold", "folds": 3}
    del lab.keys["references"], lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["cohorts"]["third"] = make_cohort(lab.folder / "third", 5, n=40).keys("validation")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(lab.folder / "home"))
        lab.run()
    return lab


@pytest.fixture
def lab(finished, tmp_path, monkeypatch):
    lab = finished.copy_to(tmp_path / "lab")
    monkeypatch.setenv("AUDITKIT_HOME", str(lab.folder / "home"))
    return lab


def labels(study):
    verdict = study.verify()
    assert verdict.ok
    return verdict.labels


def rules(study, among):
    return [rule for rule in study.table("guardrails")["rule"] if rule in among]


def keep(made, rows):
    made.samples, made.x, made.y = made.samples[rows], made.x[rows], made.y[rows]


def export_again(lab, values):
    """Replaces the cohort "other" with a cohort "again" of the same samples."""
    made = lab.external
    made.folder, made.y = lab.folder / "again", values
    del lab.keys["cohorts"]["other"]
    lab.keys["cohorts"]["again"] = made.write().keys("validation")


def test_an_identical_rerun_keeps_every_label_and_raises_no_alert(lab):
    first, second = auditkit.Study(lab.out), lab.run("second")
    assert labels(second) == labels(first) and second.alerts() == first.alerts()
    assert labels(second)["other"] == BLINDED


def test_flipped_outcomes_are_no_replay(lab):
    lab.keys["cohorts"]["other"]["flip_outcomes"] = True
    found = labels(lab.run("second"))
    assert (found["other"], found["third"]) == (EXPLORATORY, BLINDED)


def test_a_rescaled_subset_under_new_names_is_seen_in_a_new_folder(lab):
    made = lab.external
    keep(made, slice(5, 35))
    made.samples = made.samples.with_columns(pl.col("id", "patient") + "-qc")
    export_again(lab, np.exp(made.y))
    assert labels(lab.run("second"))["again"] == EXPLORATORY


def test_new_values_for_the_same_samples_are_blind_in_another_study_but_not_in_this_one(lab):
    export_again(lab, lab.external.y + np.random.default_rng(1).normal(0, 0.6, (40, 3)))
    assert labels(lab.run("second"))["again"] == BLINDED
    shutil.rmtree(lab.folder / "home")
    assert labels(lab.run(reason="Measured again"))["again"] == EXPLORATORY


@pytest.mark.parametrize("out", [None, "second"])
def test_development_rows_make_no_holdout(lab, out):
    if not out:
        shutil.rmtree(lab.folder / "home")
    lab.keys["cohorts"] = {"discovery": lab.keys["cohorts"]["discovery"] | {"holdout": 0.3}}
    found = labels(lab.run(out, reason="A holdout"))
    assert (found["holdout"], found["development"]) == (EXPLORATORY, EXPLORATORY)


def test_cohorts_that_swap_roles_have_been_seen(lab):
    cohorts = lab.keys["cohorts"]
    cohorts["discovery"]["role"], cohorts["other"]["role"] = "validation", "development"
    del cohorts["third"]
    shutil.rmtree(lab.folder / "home")
    assert labels(lab.run(reason="The other way round"))["discovery"] == EXPLORATORY


def test_a_dropped_cohort_stays_with_its_results(lab):
    before = overall(auditkit.Study(lab.out), "third")
    del lab.keys["cohorts"]["third"]
    study = lab.run(reason="Tidied", report=True)
    [row] = study.summary().filter("dropped", model="expression").to_dicts()
    assert (row["cohort"], row["estimate"], row["evidence"]) == (
        "third",
        before["estimate"],
        BLINDED,
    )
    [alert] = [one for one in study.alerts() if f"{before['estimate']:.3f}" in one]
    page = (lab.out / "report.html").read_text(encoding="utf-8")
    assert "third" in alert and alert in page.partition("</section>")[0]


def test_a_rerun_of_a_part_says_so_and_keeps_its_label(lab):
    del lab.keys["cohorts"]["third"]
    study = lab.run("second")
    [alert] = guardrail_rows(study, "part-of-earlier-study")
    assert (alert.kind, alert.values["names"], labels(study)["other"]) == (
        "alert",
        ["third"],
        BLINDED,
    )


@pytest.mark.parametrize("kind", ["renamed", "saved again", "behind a holdout", "new"])
def test_a_cohort_that_was_unlocked_elsewhere_does_not_pass_for_pending(lab, kind):
    cohorts = lab.keys["cohorts"]
    del cohorts["third"]
    export_again(lab, lab.external.y.round(3) if kind == "saved again" else lab.external.y)
    if kind == "behind a holdout":
        cohorts["discovery"]["holdout"] = 0.25
    if kind == "new":
        cohorts["again"] = make_cohort(lab.folder / "fourth", 6, n=40).keys("validation")
    study = lab.run("second", unlock=False)
    told = [row.values for row in guardrail_rows(study, "unlocked-elsewhere")]
    assert [(one["name"], one["count"]) for one in told] == [("again", 40)] * (kind != "new")
    assert list_layers(Record(study.folder))[-1].status == {
        "new": "sealed, still locked",
        "saved again": "locked here, but perhaps unlocked in another study",
    }.get(kind, "locked here, but unlocked in another study")
    if kind == "renamed":
        assert study.verify().ok and study.replay(inputs=lab.folder).ok
        assert not guardrail_rows(lab.run("second"), "unlocked-elsewhere")


def test_trying_one_cohort_after_another_is_told(lab):
    fourth = make_cohort(lab.folder / "fourth", 6, n=40).keys("validation")
    lab.keys["cohorts"] = {"discovery": lab.keys["cohorts"]["discovery"], "other": fourth}
    study = lab.run("second")
    [alert] = guardrail_rows(study, "cohorts-tried-before")
    assert (alert.values["names"], labels(study)["other"]) == (["other", "third"], BLINDED)


def test_leaving_every_cohort_out_is_told(lab):
    lab.keys["cohorts"] = {"discovery": lab.keys["cohorts"]["discovery"]}
    study = lab.run("second")
    [alert] = guardrail_rows(study, "cohorts-tried-before")
    assert alert.values["names"] == ["other", "third"] and study.replay().ok


def cross_validate(lab, out):
    lab.keys["cohorts"] = {"discovery": lab.keys["cohorts"]["discovery"]}
    if not out:
        shutil.rmtree(lab.folder / "home", ignore_errors=True)
    study = lab.run(out, reason="A second thought")
    assert overall(study, "development")["evidence"] == labels(study)["development"]
    return labels(study)["development"], rules(study, RETRIES)


def choose_targets(lab):
    lab.keys["outcome"]["targets"] = ["T2"]


def leave_samples_out(lab):
    keep(lab.discovery, slice(6, None))
    lab.discovery.write()


@pytest.mark.parametrize("out", [None, "second"])
@pytest.mark.parametrize("change", [choose_targets, leave_samples_out])
def test_choosing_after_a_cross_validation_makes_it_exploratory(lab, change, out):
    change(lab)
    assert cross_validate(lab, out) == (EXPLORATORY, ["chosen-after-looking"])


def test_a_study_of_mostly_new_targets_is_cross_validated(lab):
    made = lab.discovery
    made.y = np.c_[made.y[:, 0], np.random.default_rng(0).normal(size=(60, 7))]
    made.targets = lab.keys["outcome"]["targets"] = ["T0", *"ABCDEFG"]
    made.write()
    assert cross_validate(lab, "second") == (CROSS_VALIDATED, ["other-targets-tried"])


def test_another_seed_is_exploratory_and_the_first_design_stays_as_it_was(lab):
    seed, lab.keys["seed"] = lab.keys["seed"], 2
    assert cross_validate(lab, "seed") == (EXPLORATORY, ["chosen-after-looking"])
    assert cross_validate(lab, None)[0] == EXPLORATORY
    assert auditkit.Study(lab.out).replay().ok
    lab.keys["seed"] = seed
    assert cross_validate(lab, None) == (CROSS_VALIDATED, [])


def test_a_rare_endpoint_and_another_horizon_have_been_seen(tmp_path):
    lab = Lab(tmp_path, n=60)
    made = make_cohort(tmp_path / "clinic", 3, n=60)
    times = np.random.default_rng(0).uniform(1, 9, 60)
    made.targets = ["toxic", "years", "died"]
    made.y = np.c_[np.isin(np.arange(60), [4, 30, 41]), times, np.arange(60) % 3 > 0]
    lab.keys["cohorts"] = {"discovery": lab.discovery.keys("development")}
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": [1]}
    lab.keys["outcome"]["min_outcomes"] = 3
    toxic = {"type": "binary", "score": "T0"}
    death = {
        "type": "survival",
        "time": "years",
        "status": "died",
        "score": "T0",
        "expect": "lower",
    }
    for at, (endpoints, label) in enumerate(
        [
            ({"toxic": toxic | {"expect": "lower"}}, BLINDED),
            ({"toxic": toxic | {"expect": "higher"}}, EXPLORATORY),
            ({"death": death | {"horizon": 5}}, BLINDED),
            ({"survival": death | {"horizon": 7}}, EXPLORATORY),
        ]
    ):
        lab.keys["endpoints"], lab.keys["cohorts"]["clinic"] = (
            endpoints,
            made.write().keys("validation"),
        )
        study = lab.run(f"study {at}")
        assert labels(study)["clinic"] == label, endpoints
        assert len(guardrail_rows(study, "other-outcomes-tried")) == (at == 2)


def test_a_baseline_that_is_added_in_a_new_folder_is_alone_in_being_retrospective(lab):
    lab.keys["references"] = {"tissue": {"blocks": ["stratum"], "screen": "none"}}
    study = lab.run("second")
    assert labels(study)["other"] == BLINDED
    assert overall(study, "other")["evidence"] == BLINDED
    assert overall(study, "other", "tissue")["evidence"] == "retrospective"


def test_a_secondary_cohort_keeps_its_adjustment_when_a_rerun_leaves_others_out(lab):
    lab.keys["cohorts"]["fourth"] = make_cohort(lab.folder / "fourth", 6, n=40).keys("validation")
    lab.run("second")
    del lab.keys["cohorts"]["third"]
    study = lab.run("fewer")
    assert labels(study)["fourth"] == BLINDED and rules(study, ["part-of-earlier-study"])
    assert Record(study.folder).comparisons("fourth", None, None) == 4
