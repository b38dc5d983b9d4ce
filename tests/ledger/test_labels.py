import pytest
from support_ledger import Author, failures, make_plan

from auditkit.ledger import verifier
from auditkit.ledger.verifier import BLINDED, EXPLORATORY, RETROSPECTIVE


def setting(cohort="organoids", **facts):
    return lambda plan: plan["cohorts"][cohort].update(facts)


def rename(plan):
    plan.update(make_plan(("fresh",)))


def test_labels_of_an_orderly_study(finished):
    assert verifier.verify(finished).labels == {
        "development": "cross-validated",
        "holdout": "internal confirmation, conditional on panel selection",
        "organoids": "blinded validation",
    }
    assert verifier.weakest([BLINDED, EXPLORATORY, "cross-validated"]) == EXPLORATORY


@pytest.mark.parametrize(
    ("panel", "ending"),
    [
        ("development", ""),
        ("all", ""),
        ("author-declared", ", conditional on panel selection (author-declared independent)"),
    ],
)
def test_the_holdout_depends_on_how_the_panel_was_chosen(tmp_path, panel, ending):
    author = Author(tmp_path, make_plan(panel=panel)).run(before="refit")
    assert author.label("holdout") == "internal confirmation" + ending


def test_only_the_selected_candidate_and_references_confirm(finished):
    labels = [Author(finished).label(model=model) for model in ("net", "mean", "runner-up")]
    assert labels == [BLINDED, BLINDED, EXPLORATORY]


@pytest.mark.parametrize(
    ("stage", "fields", "expected"),
    [
        ("seal", {"overlap": 1}, EXPLORATORY),
        ("seal", {"role": "exploratory"}, EXPLORATORY),
        ("seal", {"outcomes": []}, EXPLORATORY),
        ("open", {"exposure": "seen"}, EXPLORATORY),
        ("open", {"exposure": "replay"}, BLINDED),
    ],
)
def test_overlap_role_and_exposure(tmp_path, stage, fields, expected):
    author = Author(tmp_path).run(before=f"{stage}:organoids")
    if stage == "open":
        author.unlock("organoids")
    author.stage(f"{stage}:organoids", **fields)
    assert author.run().label() == expected


def test_a_projection_is_evaluated_and_never_unlocked(tmp_path):
    plan = make_plan()
    setting(role="projection")(plan)
    del plan["stages"]["open:organoids"]
    author = Author(tmp_path, plan).run()
    assert verifier.verify(tmp_path).ok and author.label() == "projection"
    author.unlock("organoids")
    assert "unlocks a projection" in failures(tmp_path)


def test_amending_before_the_unlock_costs_nothing(tmp_path):
    author = Author(tmp_path).run(before="open:organoids")
    assert author.amend(setting(evaluation="2"), redo="organoids").run().label() == BLINDED


def test_only_the_analysis_added_after_the_unlock_is_retrospective(study):
    author = Author(study).amend(lambda plan: plan["analyses"].update(subgroups="1"))
    assert author.label(analysis="metrics") == BLINDED
    assert author.label(analysis="subgroups") == RETROSPECTIVE
    assert "analysis subgroups: retrospective" in verifier.verify(study).as_text()


def test_a_cohort_added_later_is_blinded_if_its_outcomes_are_new(study):
    author = Author(study, outcomes="b" * 64)
    author.amend(lambda plan: plan.update(make_plan(("organoids", "new")))).run()
    assert (author.label(), author.label("new")) == (BLINDED, BLINDED)


def test_renaming_a_cohort_does_not_lock_it_again(study):
    assert Author(study).amend(rename).run().label("fresh") == RETROSPECTIVE
    assert verifier.verify(study).ok


def test_choosing_between_two_seals_after_the_unlock_is_retrospective(tmp_path):
    author = Author(tmp_path).run(before="open:organoids").amend(redo="organoids").run()
    assert author.amend(lambda plan: plan.update(make_plan())).run().label() == RETROSPECTIVE


def test_an_amendment_after_the_unlock_cannot_raise_a_label(tmp_path):
    plan = make_plan()
    setting(role="exploratory")(plan)
    author = Author(tmp_path, plan).run().amend(lambda plan: plan.update(make_plan(panel="all")))
    assert (author.label(), author.label("holdout")) == (EXPLORATORY, verifier.CONDITIONAL)


def test_admitted_exposure_cannot_be_withdrawn_or_renamed_away(tmp_path):
    author = Author(tmp_path).run(before="open:organoids").amend(setting(exposed=True))
    assert author.amend(setting(exposed=False)).label() == EXPLORATORY
    assert author.amend(rename).run().label("fresh") == EXPLORATORY


def test_cohorts_sealed_together_may_share_a_file(tmp_path):
    plan = make_plan(("first", "second"))
    setting("first", exposed=True)(plan)
    author = Author(tmp_path, plan).run()
    assert (author.label("first"), author.label("second")) == (EXPLORATORY, BLINDED)


@pytest.mark.parametrize(
    ("stage", "fields", "claim", "allowed"),
    [
        ("evaluate:holdout", {}, verifier.CONDITIONAL, True),
        ("evaluate:holdout", {}, EXPLORATORY, True),
        ("evaluate:holdout", {}, "internal confirmation", False),
        ("evaluate:holdout", {}, "proven", False),
        ("evaluate:development", {}, BLINDED, False),
        ("synthesise", {}, BLINDED, True),
        ("synthesise", {"cohorts": ["holdout", "organoids"]}, BLINDED, False),
    ],
)
def test_a_claim_may_be_lower_and_never_higher(tmp_path, stage, fields, claim, allowed):
    Author(tmp_path).run(before=stage).stage(stage, labels={"metrics": claim}, **fields)
    assert verifier.verify(tmp_path).ok == allowed


def test_current_entries_leave_out_what_was_superseded(study):
    entries = Author(study).amend(redo="organoids").run().ledger.entries
    current = [entry["seq"] for entry in verifier.current_entries(entries)]
    assert current == [1, 2, 3, 4, 6, 7, 8, 13, 15, 16, 18, 19]
