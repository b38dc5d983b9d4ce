"""No later version, no move and no missing file of a finished cohort strands a study."""

import json
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support_stored import AMENDED, WAITING, copy_stored
from support_study import Lab, events, make_cohort, overall, write_matrix

import auditkit
from auditkit.catalog import Catalog
from auditkit.engine.planning.declared import declared
from auditkit.engine.planning.stage_keys import CarriedKeys, Outline, plan_of
from auditkit.record.study import Record

BLINDED = "blinded validation"


def labels(study):
    return {cohort.cohort: cohort.label for cohort in study.status().cohorts}


def rules(study):
    return set(study.table("guardrails")["rule"])


def regroup(monkeypatch):
    """Stand in for a version that groups, splits and matches samples in another way."""

    def one_patient(cohorts):
        return cohorts[0].samples.with_columns(group=pl.col("sample").str.head(-1))

    def everyone_overlaps(later, earlier):
        return later.samples.select(
            "sample", other_cohort=pl.lit("lines"), other_sample="sample", basis=pl.lit("same id")
        )

    monkeypatch.setattr("auditkit.cohorts.assembly.linked_samples", one_patient)
    monkeypatch.setattr("auditkit.cohorts.assembly.holdout_groups", lambda *_: ["lines-00"])
    return everyone_overlaps


def test_a_waiting_study_goes_on_after_a_move_and_under_other_grouping_code(tmp_path, monkeypatch):
    stored = copy_stored(WAITING, tmp_path / "project")
    before, everyone_overlaps = Record(stored.out), regroup(monkeypatch)
    samples, plan = before.table("samples"), before.plan
    study = auditkit.Study((tmp_path / "project").rename(tmp_path / "renamed") / WAITING / "study")
    study.unlock("holdout", report=False)
    # The cohort is sealed now, so code that would exclude all its samples comes too late.
    monkeypatch.setattr("auditkit.cohorts.assembly.find_overlap", everyone_overlaps)
    study.unlock("organoids", report=False)
    record = Record(study.folder)
    assert record.finished and record.plan == plan and record.ledger.format == 1
    assert "amend" not in events(study) and study.verify().ok
    assert_frame_equal(study.table("samples").filter(cohort="lines"), samples)
    assert labels(study)["organoids"] == BLINDED
    assert record.cohorts["holdout"]["samples"] == (samples["part"] == "holdout").sum()


@pytest.mark.usefixtures("blank_figure_files")
def test_a_finished_study_opens_predicts_replays_and_exports(tmp_path, monkeypatch):
    stored = copy_stored(AMENDED, tmp_path, located=False)
    study = stored.study
    assert study.verify().ok and all(study.table(name).width for name in study.tables())
    sealed = study.table("predictions").filter(
        cohort="organoids", model=Record(stored.out).selected
    )
    data = stored.folder / "data"
    predicted = study.predict(
        data / "synthetic-organoids-expression.csv",
        samples=data / "synthetic-organoids-samples.csv",
    )
    assert_frame_equal(predicted, sealed.pivot("target", index="sample", values="predicted"))
    regroup(monkeypatch)
    replayed = study.replay(inputs=stored.folder)
    assert replayed.from_inputs and replayed.differences == []
    assert auditkit.Study(study.export(tmp_path / "export").folder).verify().ok


def test_a_cohort_is_added_to_a_stored_study_with_or_without_the_other_files(tmp_path, monkeypatch):
    regroup(monkeypatch)
    whole, bare = (copy_stored(AMENDED, tmp_path / name) for name in ("whole", "bare"))
    bare.remove_files_of("lines", "organoids")
    before, earlier_labels = len(events(whole.out)), labels(whole.study)
    for stored in (whole, bare):
        stored.add_to_protocol()
        stored.run(reason="A new cohort")
        study = stored.study.unlock("later", report=stored is bare)
        done = [event.partition(" ")[0] for event in events(study)[before:]]
        assert done[:6] == ["amend", "seal", "unlock", "open", "evaluate", "synthesise"]
        assert labels(study) == earlier_labels | {"later": BLINDED}
        assert study.verify().ok and Record(stored.out).ledger.format == 1
    assert_frame_equal(whole.study.table("metrics"), bare.study.table("metrics"))
    assert Record(whole.out).inputs == Record(bare.out).inputs
    assert Record(whole.out).cohorts == Record(bare.out).cohorts
    unchecked = {"profiles-not-compared", "analysis-without-files"}
    assert unchecked <= rules(bare.study) and not unchecked & rules(whole.study)
    assert events(bare.out)[-1] == "report"


@pytest.mark.parametrize("gone", [[], ["outcomes"], ["samples"]])
def test_a_development_file_that_has_changed_is_refused_when_a_cohort_is_added(tmp_path, gone):
    stored = copy_stored(AMENDED, tmp_path, located=False)
    for name in gone:
        (stored.folder / f"data/synthetic-lines-{name}.csv").unlink()
    with (stored.folder / "data/synthetic-lines-expression.csv").open("a") as file:
        file.write("\n")
    stored.add_to_protocol()
    with pytest.raises(auditkit.AuditkitError) as refused:
        stored.run(reason="A new cohort")
    assert refused.type is auditkit.RefusedError and "lines-expression.csv" in str(refused.value)
    assert events(stored.out)[-1] == "sign"


@pytest.fixture(scope="module")
def finished_lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("finished"), n=60)
    lab.run()
    return lab


@pytest.fixture
def lab_without_files(finished_lab, tmp_path):
    """A finished format 2 study. Its cohorts' arrays are at hand, and their files are not."""
    lab = Lab(tmp_path, n=60)
    shutil.copytree(finished_lab.out, lab.out, ignore=shutil.ignore_patterns("locations.json"))
    for made in (lab.discovery, lab.external):
        shutil.rmtree(made.folder)
    return lab


def test_the_sketch_finds_copied_profiles_and_the_sealed_samples_find_ids(lab_without_files):
    lab = lab_without_files
    third = make_cohort(lab.folder / "third", 5, n=40)
    third.x[0], third.x[1] = 2 * lab.discovery.x[7], lab.external.x[3]
    third.samples[2, "patient"] = lab.discovery.samples["patient"][9]
    lab.keys["cohorts"]["third"] = third.write().keys("validation")
    study = lab.run(reason="A new cohort")
    found = study.table("identity").filter(cohort="third").select("other_sample", "basis").rows()
    twin = "near-identical expression profile"
    assert found == [
        ("discovery-007", twin),
        ("external_lab-003", twin),
        ("discovery-009", "same patient"),
    ]
    assert "profiles-compared-by-sketch" in rules(study)
    assert "profiles-not-compared" not in rules(study)
    assert labels(study)["third"] == labels(study)["other"] == BLINDED and study.verify().ok
    lab.discovery.write(), lab.external.write()
    replayed = study.replay()
    assert replayed.from_inputs and replayed.differences == []


def test_without_files_a_shift_of_scale_and_a_change_that_needs_them_are_refused(lab_without_files):
    lab = lab_without_files
    third, before = make_cohort(lab.folder / "third", 5, n=40), events(lab.out)
    third.x = 2**third.x
    lab.keys["cohorts"]["third"] = third.write().keys("validation")
    with pytest.raises(auditkit.RefusedError, match="another scale"):
        lab.run(reason="A new cohort")
    del lab.keys["cohorts"]["third"]
    lab.keys["model"]["screen"]["top"] = 3
    with pytest.raises(auditkit.InputError, match=r"discovery.samples\.csv"):
        lab.run(reason="Fewer features")
    assert events(lab.out) == before


def test_predictions_made_elsewhere_gain_a_cohort_without_the_files_of_the_first(tmp_path):
    lab, second = Lab(tmp_path, n=20), make_cohort(tmp_path / "second", 5, n=40)
    lab.keys = {key: lab.keys[key] for key in ("title", "seed", "outcome", "analyses")}
    lab.keys["cohorts"] = {}
    for made in (lab.external, second):
        name = made.folder.name
        write_matrix(made.folder / "made.csv", made.samples["id"], made.targets, made.x[:, :3])
        lab.keys["cohorts"][name] = made.keys("validation", predictions=f"{name}/made.csv")
        study = lab.run(reason="A new cohort")
        shutil.rmtree(made.folder)
    assert labels(study) == {"external_lab": BLINDED, "second": BLINDED}
    assert events(study).count("seal external_lab") == 1 and study.verify().ok


def test_a_cohort_written_above_a_sealed_one_is_the_one_that_gives_way(lab_without_files):
    lab = lab_without_files
    lab.discovery.write(), lab.external.write()
    third = make_cohort(lab.folder / "third", 5, n=40)
    third.x[0] = lab.external.x[0]
    lab.keys["cohorts"] = {"third": third.write().keys("validation")} | lab.keys["cohorts"]
    study = lab.run(reason="A new cohort")
    assert study.table("identity").select("cohort", "other_cohort").rows() == [("third", "other")]
    assert events(study).count("seal other") == 1 and labels(study)["other"] == BLINDED


def test_a_dropped_cohort_returns_only_beside_those_that_it_was_compared_with(lab_without_files):
    lab = lab_without_files
    lab.discovery.write(), lab.external.write()
    other = lab.keys["cohorts"].pop("other")
    third = make_cohort(lab.folder / "third", 5, n=40)
    third.x[0] = lab.external.x[0]
    lab.keys["cohorts"]["third"] = third.write().keys("validation")
    lab.run(reason="Another cohort in its place", unlock=False)
    lab.keys["cohorts"]["other"] = other
    study = lab.run(reason="Both", unlock=False)
    assert study.table("identity").select("cohort", "other_cohort").rows() == [("other", "third")]


def test_moved_inputs_are_found_by_digest_even_if_others_took_their_place(tmp_path):
    lab = Lab(tmp_path / "project", n=60)
    lab.keys["cohorts"]["other"]["path"] = str(lab.folder)
    lab.keys["cohorts"]["discovery"]["outcomes"] = str(lab.discovery.folder / "outcomes.csv")
    lab.run(out="results/study", unlock=False)
    moved = lab.folder.rename(tmp_path / "renamed")
    Lab(tmp_path / "project", seed=7, n=60)
    study = auditkit.Study(moved / "results/study").unlock("holdout", report=False)
    assert events(study)[-1] == "seal other" and study.replay().from_inputs
    alone = shutil.move(study.folder, tmp_path / "study")
    moved.rename(tmp_path / "unrelated")
    with pytest.raises(auditkit.InputError, match="auditkit run PROTOCOL"):
        auditkit.Study(alone).unlock("other")


def test_a_study_made_from_frames_gives_a_call_that_unlocks_it(tmp_path, monkeypatch):
    monkeypatch.setattr("auditkit.Study.report", lambda study: None)
    lab = Lab(tmp_path, n=60)

    def in_memory():
        keys = lab.keys["cohorts"]["discovery"]
        frames = {name: pl.read_csv(lab.folder / keys[name]) for name in ("samples", "outcomes")}
        features = {"expression": pl.read_csv(lab.folder / keys["features"]["expression"])}
        return lab.keys | {"cohorts": {"discovery": keys | frames | {"features": features}}}

    auditkit.run(in_memory(), lab.out)
    study = auditkit.Study(lab.out)
    with pytest.raises(auditkit.InputError) as refused:
        study.unlock("holdout")
    call = study.status().next_step
    assert str(refused.value).endswith(call)
    eval(call, {"auditkit": auditkit, "protocol": in_memory()})
    assert study.status().finished and overall(study, "holdout")["estimate"] > 0.3


def outline(record, change=lambda protocol: None):
    protocol = json.loads(json.dumps(record.protocol_json))
    change(protocol)
    declaration = declared(protocol, record.inputs, record.environment["plugins"], Catalog(), {})
    return Outline(declaration, "all", True, True, False, ["nested"], {"other": True}, [])


@pytest.mark.parametrize(
    ("table", "first_changed"),
    [
        ((), "split"),
        (("outcome",), "split"),
        (("cohorts", "discovery"), "split"),
        (("splits", "nested"), "split"),
        (("candidates", "expression"), "develop"),
        (("candidates", "expression", "learner"), "develop"),
        (("analyses", "metrics"), "evaluate:development"),
        (("cohorts", "other"), "seal:other"),
    ],
)
def test_a_key_that_no_list_names_is_covered(finished_lab, monkeypatch, table, first_changed):
    def add_key(keys):
        for name in table:
            keys = keys[name]
        keys["added_later"] = 1

    record = Record(finished_lab.out)
    keys = CarriedKeys()
    keys.remember(outline(record), record.plan)
    assert plan_of(outline(record), keys.key_of)["stages"] == record.plan["stages"]
    today = auditkit.engine.planning.declared.essentials

    def with_added_key(protocol, catalog):
        add_key(found := today(protocol, catalog))
        return found

    monkeypatch.setattr("auditkit.engine.planning.declared.essentials", with_added_key)
    stages = plan_of(outline(record), keys.key_of)["stages"]
    changed = [stage for stage, key in stages.items() if key != record.plan["stages"][stage]]
    assert changed[0] == first_changed and "evaluate:other" in changed


def test_a_key_that_meant_something_else_under_an_old_default_is_not_reused(finished_lab):
    record = Record(finished_lab.out)
    plan = plan_of(outline(record), CarriedKeys().key_of)
    keys = CarriedKeys()
    keys.remember(outline(record, lambda protocol: protocol.update(require_blocks="any")), plan)
    stages = plan_of(outline(record), keys.key_of)["stages"]
    assert not set(stages.values()) & set(plan["stages"].values())
