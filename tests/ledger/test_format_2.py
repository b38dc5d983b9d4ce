"""What format 2 adds to the verifier's rules, and that format 1 has none of it."""

import copy

import pytest
from support_ledger import Modeller, failures, rebuild

from auditkit.ledger.verifier import (
    BLINDED,
    CROSS_VALIDATED,
    EXPLORATORY,
    RETROSPECTIVE,
    History,
    verify,
)


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def hypothesis(name, **fields):
    return {"name": name, "key": "1", "cohort": "organoids"} | fields


A, B = hypothesis("a"), hypothesis("b", model="forest", versus="mean")


@pytest.mark.parametrize(("version", "kept"), [(1, RETROSPECTIVE), (2, BLINDED)])
def test_an_added_model_lowers_the_others_in_format_1_alone(tmp_path, version, kept):
    author = Modeller(tmp_path, version=version).run().remodel(late="1")
    assert author.label() == kept
    author.run()
    assert (author.label(), author.label(model="mean")) == (kept, kept)
    assert author.label(model="late") == RETROSPECTIVE and verify(tmp_path).ok
    author.append("report", cohort="organoids", model_labels={"late": BLINDED})
    assert ("for the model late" in failures(tmp_path)) == (version == 2)


def test_a_model_is_unchanged_only_with_its_key_its_predictions_and_its_selection(tmp_path):
    author = Modeller(tmp_path).run()
    assert author.remodel(net="2").run().label() == RETROSPECTIVE
    assert author.label(model="mean") == BLINDED
    author.predicted = {"net": "better"}
    assert author.remodel().run().label() == RETROSPECTIVE
    author.predicted, author.selected = {}, "forest"
    assert author.remodel().run().label() == author.label(model="forest") == RETROSPECTIVE
    author.selected = "net"
    assert author.remodel(mean=None).run().label() == RETROSPECTIVE
    assert author.remodel().run().label() == BLINDED
    assert author.label(model="forest") == EXPLORATORY


def test_a_seal_must_hold_the_predictions_and_keys_that_it_names(tmp_path):
    Modeller(tmp_path).run()
    next(tmp_path.glob("entries/*seal*/tables/predictions.net")).write_text("better")
    rebuild(tmp_path, lambda entry: entry["event"] == "seal" and entry["models"].update(net="2"))
    assert "holds other predictions" in failures(tmp_path)
    assert "a model that is not the plan's" in failures(tmp_path)


def test_a_hypothesis_in_advance_makes_its_model_confirmatory_and_a_late_one_does_not(tmp_path):
    early = Modeller(tmp_path / "early", A).run(before="open:organoids").state(A, B).run()
    assert early.listed() == [("a", BLINDED, True), ("b", BLINDED, False)]
    assert [one["sealed"] for one in verify(early.folder).hypotheses] == [0, 6]
    assert "b (secondary) on organoids, sealed by entry 6" in verify(early.folder).as_text()
    assert early.label(model="forest") == BLINDED
    early.selected = "forest"
    assert early.remodel().run().listed() == [("a", RETROSPECTIVE, True), ("b", BLINDED, False)]
    assert early.remodel(mean="2").run().listed()[1] == ("b", RETROSPECTIVE, False)

    late = Modeller(tmp_path / "late", A).run().state(B, A)
    assert late.listed() == [("b", RETROSPECTIVE, False), ("a", BLINDED, True)]
    assert (late.label(), late.label(model="forest")) == (BLINDED, EXPLORATORY)


def test_a_hypothesis_stays_on_the_record_only_once_it_was_at_stake(tmp_path):
    author = Modeller(tmp_path, hypothesis("draft")).state(A, B).run()
    assert author.state(B).listed() == [("b", BLINDED, False), ("a", "dropped", True)]
    assert author.state(A | {"key": "2"}, B).listed() == [
        ("a", RETROSPECTIVE, False),
        ("b", BLINDED, False),
        ("a", "changed", True),
    ]


def test_one_cohorts_result_fixes_the_primary_hypothesis_for_all(tmp_path):
    other = hypothesis("other", cohort="tumours")
    author = Modeller(tmp_path, other, A, external=("organoids", "tumours"))
    author.state(A, other).run(before="open:tumours").state(other, A).run()
    assert author.listed() == [("other", BLINDED, False), ("a", BLINDED, True)]


def test_a_hypothesis_about_cross_validation_must_precede_it(tmp_path):
    first, second = (hypothesis(name, cohort="development") for name in "ab")
    author = Modeller(tmp_path, first).run(before="refit").state(first, second)
    assert author.listed() == [("a", CROSS_VALIDATED, True), ("b", RETROSPECTIVE, False)]
    author.amend(lambda plan: plan["models"]["development"].update(net="2"))
    assert author.listed()[0] == ("a", RETROSPECTIVE, True)


def test_claims_for_hypotheses_are_checked(tmp_path):
    history = History(Modeller(tmp_path, A).run().state(B, A).ledger.entries)

    def refused(**claims):
        return len(list(history.objections({"event": "report", **claims})))

    assert not refused(hypothesis_labels={"a": BLINDED, "b": RETROSPECTIVE}, primary="a")
    assert refused(hypothesis_labels={"b": EXPLORATORY, "unknown": BLINDED}, primary="b") == 3


@pytest.mark.parametrize("hypotheses", [[A, A], [A | {"cohort": "absent"}], [A | {"model": 1}], {}])
def test_malformed_hypotheses_are_refused_in_format_2_and_ignored_in_format_1(tmp_path, hypotheses):
    for version in (1, 2):
        study = Modeller(tmp_path / str(version), version=version).folder
        rebuild(study, lambda entry: entry["plan"].update(hypotheses=hypotheses))
        assert verify(study).ok == (version == 1) and not verify(study).hypotheses


def test_a_study_cannot_change_its_format(tmp_path):
    Modeller(tmp_path, version=1).run(before="develop")
    rebuild(tmp_path, lambda entry: entry["seq"] and entry.update(format=2))
    assert "in a study of format 1" in failures(tmp_path)


@pytest.mark.parametrize(
    ("version", "models", "net", "mean"),
    [
        (2, [], EXPLORATORY, EXPLORATORY),
        (2, ["net"], EXPLORATORY, BLINDED),
        (2, ["mean"], BLINDED, EXPLORATORY),
        (1, [], BLINDED, BLINDED),
    ],
)
def test_an_opening_can_forfeit_labels_for_good(tmp_path, version, models, net, mean):
    author = Modeller(tmp_path, version=version).run(before="open:organoids")
    author.unlock("organoids")
    author.stage("open:organoids", forfeit="they equal a feature", forfeit_models=models)
    if version == 2:
        author.run().remodel(late="1").run()
    assert (author.label(), author.label(model="mean")) == (net, mean)


@pytest.mark.parametrize(("version", "label"), [(1, CROSS_VALIDATED), (2, EXPLORATORY)])
def test_targets_chosen_after_their_cross_validation_make_it_exploratory(tmp_path, version, label):
    author = Modeller(tmp_path, version=version).run(before="develop")
    author.stage("develop", targets="best", exposure="seen", exposure_reason="3 of 40")
    assert author.label("development") == label
    for targets, expected in (("best", label), ("all", CROSS_VALIDATED)):
        author.amend(lambda plan, key=targets: plan["stages"].update(develop=key))
        author.stage("develop", targets=targets)
        assert author.label("development") == expected
    assert author.run().label() == BLINDED


@pytest.mark.parametrize("version", [1, 2])
def test_a_cohort_that_was_unlocked_and_dropped_is_still_listed(tmp_path, version):
    author = Modeller(tmp_path, external=("organoids", "locked"), version=version)
    whole = copy.deepcopy(author.run(before="open:locked").plan)
    author.amend(lambda plan: [plan["cohorts"].pop(name) for name in ("organoids", "locked")])
    [dropped] = verify(tmp_path).dropped
    assert [dropped[key] for key in ("cohort", "label", "evaluated", "seq")] == [
        "organoids",
        BLINDED,
        9,
        10,
    ]
    assert "organoids: unlocked, then DROPPED" in verify(tmp_path).as_text()
    assert not verify(author.amend(lambda plan: plan.update(whole)).folder).dropped
    author.amend(lambda plan: plan["cohorts"]["organoids"].update(role="projection"))
    assert [one["cohort"] for one in verify(tmp_path).dropped] == ["organoids"]


def publish_supplement(author, text):
    author.append("report", {"supplement.pdf": text})
    author.ledger.publish(author.ledger.entries[-1], "supplement.pdf")
    return author.folder / "supplement.pdf"


@pytest.mark.parametrize("version", [1, 2])
def test_the_supplement_is_sealed_published_and_compared(tmp_path, version):
    author = Modeller(tmp_path, version=version)
    publish_supplement(author, "first")
    top = publish_supplement(author, "second")
    assert top.read_text() == "second" and verify(tmp_path).ok and not verify(tmp_path).notes
    top.write_text("edited")
    verdict = verify(tmp_path)
    assert verdict.ok == (version == 1)
    assert (verdict.failures + verdict.notes)[0].startswith("supplement.pdf is not a copy")


def test_an_authors_own_supplement_in_a_format_1_study_is_left_alone(tmp_path):
    author = Modeller(tmp_path, version=1)
    (tmp_path / "supplement.pdf").write_text("mine")
    assert verify(tmp_path).ok and not verify(tmp_path).notes
    assert publish_supplement(author, "ours").read_text() == "mine"
