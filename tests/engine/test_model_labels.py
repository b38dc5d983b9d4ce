"""A label belongs to a model on a cohort: a model added after the unlock lowers only itself."""

import shutil

import numpy as np
import polars as pl
import pytest
from support_ledger import make_key
from support_stored import WAITING, copy_stored
from support_study import Lab, make_cohort, overall, write_matrix

import auditkit
from auditkit.catalog import Catalog
from auditkit.engine.gate import Gate
from auditkit.ledger import custodian
from auditkit.ledger.writer import Ledger
from auditkit.operations.commit import commit_table

BLINDED, LATE = "blinded validation", "retrospective"
HOLDOUT = "internal confirmation, conditional on panel selection"
BASELINE = {"blocks": ["expression"], "screen": {"name": "variance", "top": 2}, "learner": "ridge"}


@pytest.fixture(scope="module")
def unlocked(tmp_path_factory):
    """A finished study, and the exposure log that has seen its outcomes."""
    lab = Lab(tmp_path_factory.mktemp("unlocked") / "lab")
    lab.keys["analyses"]["references"] = True
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(lab.folder / "home"))
        lab.run()
    return lab


@pytest.fixture
def lab(unlocked, tmp_path, monkeypatch):
    lab = unlocked.copy_to(tmp_path / "lab")
    monkeypatch.setenv("AUDITKIT_HOME", str(lab.folder / "home"))
    return lab


def labels(study, cohort="other", table="metrics"):
    pairs = study.table(table).filter(cohort=cohort).select("model", "evidence").unique().rows()
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def test_a_referees_baseline_is_retrospective_and_nothing_else_is(lab):
    before = auditkit.Study(lab.out)
    metrics, said = before.table("metrics"), before.table("guardrails").filter(cohort="other")
    lab.keys["references"]["referee"] = BASELINE
    study = lab.run(reason="A referee asked", report=True)
    verdict = study.verify()
    assert verdict.ok and study.replay().ok
    assert study.table("metrics").filter(pl.col("model") != "referee").equals(metrics)
    for cohort, label in (("holdout", HOLDOUT), ("other", BLINDED)):
        expected = dict.fromkeys(["expression", "lineage", "mean"], label) | {"referee": LATE}
        assert labels(study, cohort) == labels(study, cohort, "references") == expected
        assert (verdict.labels[cohort], verdict.cohorts[cohort]["models"]) == (label, expected)
        [status] = [one for one in study.status().cohorts if one.cohort == cohort]
        assert (status.label, list(status.lower_models)) == (label, ["referee"])
    rows = study.table("guardrails").filter(cohort="other")
    assert rows.filter(evidence=BLINDED).equals(said)
    late = rows.filter(evidence=LATE)["observed"]
    assert len(late) and late.str.contains("referee").all()
    assert "seen-before" not in study.table("guardrails")["rule"]
    page = (lab.out / "report.html").read_text(encoding="utf-8")
    assert "referee (reference), retrospective" in page.lower()
    first = next(one for one in Ledger(lab.out).entries if one.get("stage") == "seal:other")
    assert f"other cohort were sealed in ledger entry {first['seq']}," in page

    lab.keys["references"]["referee"] = BASELINE | {"screen": "none"}
    assert labels(lab.run(reason="Once more"))["referee"] == LATE, "no amendment raises it"


def test_a_new_block_and_a_candidate_that_is_not_selected_change_no_label(lab):
    rng = np.random.default_rng(0)
    for made, name in ((lab.discovery, "discovery"), (lab.external, "other")):
        path = f"{made.folder.name}/protein.csv"
        noise = rng.normal(size=(len(made.x), 4))
        write_matrix(lab.folder / path, made.samples["id"], list("ABCD"), noise)
        lab.keys["cohorts"][name]["features"]["protein"] = path
    lab.keys["candidates"]["protein"] = {"blocks": ["protein"]}
    study = lab.run(reason="A referee asked")
    assert labels(study)["expression"] == BLINDED
    assert labels(study, "holdout")["expression"] == HOLDOUT


def test_a_model_keeps_its_label_under_a_release_that_changed_a_default(lab, monkeypatch):
    screen = Catalog().find("screen", "correlation").value
    monkeypatch.setattr(screen.model_fields["top"], "default", 8)  # the value that was sealed
    monkeypatch.setattr(screen.model_fields["max_missing"], "default", 0.01)
    lab.keys["references"]["referee"] = BASELINE
    study = lab.run(reason="A referee asked")
    assert (labels(study)["expression"], labels(study)["referee"]) == (BLINDED, LATE)


def test_a_referees_clinical_baseline_changes_no_other_label(lab):
    for made, name in ((lab.discovery, "discovery"), (lab.external, "other")):
        ages = made.samples.with_columns(age=pl.int_range(pl.len()) % 17 + 50)
        ages.write_csv(lab.folder / made.folder.name / "samples.csv")
        lab.keys["cohorts"][name]["covariates"] = ["age"]
    lab.keys["references"]["referee"] = BASELINE | {"blocks": ["covariates"]}
    study = lab.run(reason="A referee asked")
    assert (labels(study)["expression"], labels(study)["referee"]) == (BLINDED, LATE)


def select_another(lab):
    lab.keys["candidates"] = {"first": {"blocks": ["expression"]}} | lab.keys["candidates"]


def change_the_training_data(lab):
    path = lab.folder / "discovery/expression.csv"
    pl.read_csv(path).with_columns(pl.col("G0").round(1)).write_csv(path)


def ungroup_the_samples(lab):
    path = lab.folder / "external_lab/samples.csv"
    pl.read_csv(path).with_columns(patient="id").write_csv(path)


@pytest.mark.parametrize(
    "change",
    [
        select_another,
        change_the_training_data,
        ungroup_the_samples,
        lambda lab: lab.keys["cohorts"]["other"].update(flip_outcomes=True),
        lambda lab: lab.keys["references"].clear(),
    ],
)
def test_what_changes_the_result_is_still_retrospective(lab, change):
    change(lab)
    study = lab.run(reason="A second thought")
    assert set(labels(study).values()) == {LATE}
    assert study.verify().ok and study.verify().labels["other"] == LATE


def test_a_second_opening_does_not_forget_that_the_outcomes_had_been_seen(lab):
    shutil.rmtree(lab.out)
    lab.keys["model"]["screen"]["top"] = 5
    assert labels(lab.run())["expression"] == "exploratory"
    shutil.rmtree(lab.folder / "home")
    lab.keys["references"]["referee"] = BASELINE
    study = lab.run(reason="A referee asked")
    assert (labels(study)["expression"], labels(study)["referee"]) == ("exploratory", LATE)
    assert "seen-before" in study.table("guardrails")["rule"]


def test_outcomes_that_are_read_otherwise_lose_the_label_whatever_the_key_says(lab, monkeypatch):
    read = Gate.open
    monkeypatch.setattr(Gate, "open", lambda *args: read(*args) ** (1 + (args[2] == "other")))
    lab.keys["references"]["referee"] = BASELINE
    study = lab.run(reason="A referee asked")
    assert labels(study)["expression"] == "exploratory"
    assert labels(study, "holdout")["expression"] == HOLDOUT


def test_a_baseline_counts_in_full_on_a_cohort_that_is_still_locked(lab):
    lab.keys["references"]["referee"] = BASELINE
    lab.keys["cohorts"]["third"] = make_cohort(lab.folder / "third", 5).keys("validation")
    study = lab.run(reason="A referee asked")
    assert (labels(study)["referee"], labels(study, "third")["referee"]) == (LATE, BLINDED)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_a_custodians_release_serves_the_second_seal_too(tmp_path):
    lab, key = Lab(tmp_path), make_key(tmp_path / "key")
    commit_table(lab.external.folder / "outcomes.csv", f"{key}.pub", tmp_path / "vault")
    del lab.keys["cohorts"]["other"]["outcomes"], lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["cohorts"]["other"]["commitment"] = "vault/commitment.json"
    study = lab.run()
    custodian.release(tmp_path / "vault", lab.out, "other", key, tmp_path / "release")
    study.unlock("other", release=tmp_path / "release", report=False)
    lab.keys["references"]["referee"] = BASELINE
    study = lab.run(reason="A referee asked")
    assert study.status().next_step.endswith(" other")
    study.unlock("other", report=False)
    assert (labels(study)["expression"], labels(study)["referee"]) == (BLINDED, LATE)
    assert study.verify(custodians=f"{key}.pub").assurance.level == "custodian"


def test_a_format_1_study_stays_format_1_and_is_labelled_by_cohort(tmp_path):
    stored = copy_stored(WAITING, tmp_path)
    stored.study.unlock("holdout", report=False)
    stored.add_to_protocol('\n[references.referee]\nblocks = ["expression"]\nlearner = "ridge"\n')
    study = stored.run(reason="A referee asked").unlock("holdout", report=False)
    ledger = Ledger(stored.out)
    assert ledger.format == 1 and study.verify().ok
    assert not [one for one in ledger.entries if "models" in {*one, *one.get("plan", ())}]
    assert overall(study, "holdout", "mean")["evidence"] == study.verify().labels["holdout"] == LATE
