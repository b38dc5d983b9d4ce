"""Whatever is chosen after its result was seen is exploratory, and nothing else is."""

import shutil

import numpy as np
import polars as pl
import pytest
from support_study import ONLY_METRICS

import auditkit

BLINDED, EXPLORATORY, CROSS_VALIDATED = "blinded validation", "exploratory", "cross-validated"
NOISE = np.random.default_rng(3).normal(size=(8, 30, 30))
WEAK, STRONG = {"blocks": ["weak"]}, {"blocks": ["strong"]}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cohort(role, prefix, y, **blocks):
    ids = [f"{prefix}{at + 100}q" for at in range(len(y))]
    blocks = blocks or {
        "weak": NOISE[0, :, :3],
        "strong": y[:, None] + NOISE[1, :, :3],
    }
    return {
        "role": role,
        "source": "table",
        "samples": pl.DataFrame({"sample": ids}),
        "features": {
            name: auditkit.Block(ids, [f"{name}{j}" for j in range(x.shape[1])], x)
            for name, x in blocks.items()
        },
        "outcomes": pl.DataFrame({"sample": ids, "drug": y}),
    }


FIRST = cohort("development", "a", NOISE[2, 0])


def protocol(**keys):
    return {
        "title": "Noise",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "auc"},
        "cohorts": {"first": FIRST},
        "model": {"screen": "none", "learner": {"name": "ridge", "alpha": 10}},
        "candidates": {"weak": WEAK},
        "splits": {"nested": {"name": "group-kfold", "folds": 3, "inner_folds": 2}},
        "analyses": ONLY_METRICS,
    } | keys


def run(out, **keys):
    reason = "Thought again" if out == "same" else None
    return auditkit.run(
        protocol(**keys), "one" if reason else out, unlock=True, report=False, reason=reason
    )


def labels(study):
    verdict = study.verify()
    assert verdict.ok
    return verdict.labels


def claim(**keys):
    return {"cohort": "development", "versus": 0} | keys


BOTH = {"candidates": {"weak": WEAK, "strong": STRONG}}
RIVAL = {"references": {"rival": STRONG}}
OTHER_VALUES = cohort("development", "a", NOISE[2, 0], weak=NOISE[3, :, :3], strong=NOISE[4])
CHOICES = {
    "a reference is promoted": (RIVAL, {"candidates": {"strong": STRONG}}),
    "a reference is also listed last": (RIVAL, RIVAL | BOTH),
    "a reference is dropped": (RIVAL, {}),
    "one candidate is kept": (BOTH, {"candidates": {"strong": STRONG}}),
    "the best candidate comes first": (BOTH, {"candidates": {"strong": STRONG, "weak": WEAK}}),
    "another metric": ({}, {"outcome": {"measure": "auc", "primary_metric": "pearson"}}),
    "other values under the same names": ({}, {"cohorts": {"first": OTHER_VALUES}}),
}


@pytest.mark.parametrize("choice", CHOICES)
def test_a_choice_after_cross_validation_is_exploratory(choice):
    before, after = CHOICES[choice]
    assert labels(run("one", **before))["development"] == CROSS_VALIDATED
    out = "same" if "reference" in choice and "last" in choice else "two"
    assert labels(run(out, **after))["development"] == EXPLORATORY


def test_the_best_hypothesis_cannot_be_made_primary_in_a_new_folder():
    stated = {"high": claim(versus=0.9), "low": claim()}
    run("one", hypotheses=stated)
    study = run("two", hypotheses=dict(reversed(stated.items())))
    assert set(study.table("hypotheses")["evidence"]) == {EXPLORATORY}


def test_renaming_and_adding_rivals_keep_the_label():
    run("one", candidates={"strnog": STRONG})
    study = run("two", candidates={"strong": STRONG, "weak": WEAK}, references={"rival": WEAK})
    assert labels(study)["development"] == CROSS_VALIDATED
    assert not any("cross-validated" in alert for alert in study.alerts())
    evidence = dict(study.summary().select("model", "evidence").rows())
    assert (evidence["strong"], evidence["weak"]) == (CROSS_VALIDATED, EXPLORATORY)


def test_a_slip_that_is_mended_before_any_result_costs_nothing():
    with pytest.raises(auditkit.InputError):
        run("one", candidates={"weak": {"blocks": ["waek"]}})
    assert labels(run("one"))["development"] == CROSS_VALIDATED


@pytest.mark.parametrize(("measure", "told"), [("gene_effect", False), ("auc", True)])
def test_another_measure_of_the_same_samples_is_another_study(measure, told):
    run("one")
    other = cohort("development", "a", NOISE[2, 1])
    study = run("two", outcome={"measure": measure}, cohorts={"first": other}, seed=2)
    assert labels(study)["development"] == CROSS_VALIDATED
    assert ("other-outcomes-cross-validated" in study.table("guardrails")["rule"]) == told


def test_a_cohort_that_is_made_primary_after_its_unlock_is_exploratory():
    north, south = (
        cohort("validation", name, NOISE[2, at], weak=NOISE[at, :, :3])
        for at, name in ((5, "b"), (6, "c"))
    )
    run("one", cohorts={"first": FIRST, "north": north, "south": south})
    found = labels(run("two", cohorts={"first": FIRST, "south": south, "north": north}))
    assert found == {"development": CROSS_VALIDATED, "south": EXPLORATORY, "north": BLINDED}


def test_the_best_imported_model_cannot_be_made_the_first():
    later = cohort("validation", "b", NOISE[2, 2])
    del later["features"]
    for at, name in enumerate("pq"):
        later["outcomes"].with_columns(drug=NOISE[3, at]).write_csv(f"{name}.csv")

    def label(out, order):
        cohorts = {"later": later | {"predictions": {name: f"{name}.csv" for name in order}}}
        keys = {"title": "Noise", "seed": 1, "outcome": {"measure": "auc"}, "cohorts": cohorts}
        keys["analyses"] = ONLY_METRICS
        return labels(auditkit.run(keys, out, unlock=True, report=False))["later"]

    assert [label("one", "pq"), label("two", "pq")] == [BLINDED, BLINDED]
    assert label("three", "qp") == EXPLORATORY


@pytest.mark.parametrize(
    ("names_aliquots", "groups", "label"), [(False, 15, CROSS_VALIDATED), (True, 30, EXPLORATORY)]
)
def test_patients_who_are_in_development_twice_count_once_or_forfeit_its_label(
    names_aliquots, groups, label
):
    x = np.repeat(np.hstack(NOISE[:3])[:15], 2, axis=0) + 0.5 * np.hstack(NOISE[3:6])
    y = np.repeat(NOISE[6, 0, :15], 2) + 0.2 * NOISE[6, 1]
    cohorts = {"first": (made := cohort("development", "a", y, weak=x))}
    if names_aliquots:
        made["samples"] = made["samples"].with_columns(patient=pl.col("sample") + "1")
    assert any("columns.group" in note for note in auditkit.check(protocol(cohorts=cohorts)).notes)
    study = run("one", cohorts=cohorts)
    assert study.table("samples")["group"].n_unique() == groups
    assert labels(study)["development"] == label and study.replay().ok


@pytest.mark.parametrize("fill", [np.mean, np.median])
def test_samples_that_were_filled_with_the_usual_values_are_excluded(fill):
    x, calls = NOISE[0] + 5, NOISE[1].round()
    x[:3], calls[3] = fill(x[3:], axis=0).round(2), 0
    made = cohort("development", "a", NOISE[2, 0], weak=x, calls=calls)
    study = run("one", cohorts={"first": made}, candidates={"both": {"blocks": ["weak", "calls"]}})
    excluded = study.table("samples").drop_nulls("excluded")
    assert excluded["sample"].to_list() == ["a100q", "a101q", "a102q"]


def test_samples_are_kept_where_all_of_them_have_many_gaps():
    random = np.random.default_rng(0)
    x = np.where(random.random((90, 200)) < 0.8, np.nan, random.normal(size=(90, 200)))
    made = cohort("development", "a", random.normal(size=90), weak=x)
    study = run("one", cohorts={"first": made})
    assert study.table("samples")["excluded"].count() == 0


def with_targets(made, count):
    more = {f"drug{at}": NOISE[7, at] for at in range(count)}
    return made | {"outcomes": made["outcomes"].with_columns(**more)}


def test_a_panel_that_was_chosen_by_its_scores_is_exploratory_and_one_by_spread_is_not():
    for rule, label in (("most-variable", CROSS_VALIDATED), ("most-predictable", EXPLORATORY)):
        made = with_targets(FIRST, 5)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AUDITKIT_HOME", f"home of {rule}")
            outcome = {"measure": "auc", "choose": {"name": rule, "top": 1}}
            study = run(rule, cohorts={"first": made}, outcome=outcome, hypotheses={"h": claim()})
        assert study.table("hypotheses")["evidence"].item() == labels(study)["development"] == label


def test_the_best_subgroups_cannot_be_joined():
    sites = FIRST | {"samples": FIRST["samples"].with_columns(site=np.arange(30) % 3)}
    outcome = {"measure": "auc", "min_outcomes": 5}
    found = [
        labels(
            run(
                f"sites {own}", outcome=outcome, cohorts={"first": sites | {"where": {"site": own}}}
            )
        )
        for own in ([0], [1], [0, 2])
    ]
    assert [one["development"] for one in found] == [CROSS_VALIDATED, CROSS_VALIDATED, EXPLORATORY]


def test_the_best_target_of_an_unlock_cannot_be_cross_validated_there():
    later = with_targets(cohort("validation", "b", NOISE[2, 3], weak=NOISE[5, :, :3]), 3)
    first = FIRST | {
        "outcomes": FIRST["outcomes"].with_columns(drug0=NOISE[6, 0], drug1=NOISE[6, 1])
    }
    run("one", cohorts={"first": first, "later": later})
    best = {"measure": "auc", "targets": ["drug1"]}
    study = run("two", outcome=best, cohorts={"later": later | {"role": "development"}})
    assert labels(study)["development"] == EXPLORATORY


def test_a_smaller_error_that_shows_no_skill_supports_no_hypothesis():
    skewed = np.exp(1.5 * NOISE[:6].ravel())
    cohorts = {
        name: cohort(role, name, y, weak=NOISE[at].reshape(-1, 3)) | {"scale": "auc"}
        for name, role, y, at in (
            ("a", "development", skewed[:300], 6),
            ("b", "validation", skewed[300:600], 7),
        )
    }
    median = {"name": "sklearn", "estimator": "sklearn.dummy.DummyRegressor"}
    median["parameters"] = {"strategy": "median"}
    better = claim(cohort="b", versus="mean", metric="mae")
    stated = {"better": better, "as_good": better | {"margin": -0.001}}
    study = run(
        "one", cohorts=cohorts, model={"screen": "none", "learner": median}, hypotheses=stated
    )
    for row in study.table("hypotheses").to_dicts():
        assert row["verdict"] == "inconclusive" and row["low"] is None and row["estimate"] > 0


@pytest.mark.parametrize(("blanked", "label"), [(3, EXPLORATORY), (0, CROSS_VALIDATED)])
def test_an_added_target_does_not_excuse_blanked_outcomes(blanked, label):
    run("one")
    drug = np.where(np.arange(30) < blanked, np.nan, NOISE[2, 0])
    outcomes = FIRST["samples"].with_columns(old=pl.Series(drug).fill_nan(None), new=NOISE[2, 1])
    study = run("two", cohorts={"first": FIRST | {"outcomes": outcomes}})
    assert labels(study)["development"] == label


@pytest.mark.parametrize(("row", "label"), [(0, EXPLORATORY), (1, CROSS_VALIDATED)])
def test_the_same_values_are_known_under_new_ids_and_features(row, label):
    run("one")
    again = cohort("development", "b", NOISE[2, row, ::-1], weak=NOISE[5, :, :2])
    assert labels(run("two", cohorts={"first": again}))["development"] == label


@pytest.mark.parametrize("group", [False, "biopsy"])
def test_a_column_that_plainly_names_patients_cannot_be_switched_off(group):
    def check(group, **columns):
        columns["biopsy"] = [f"b{at}x" for at in range(30)]
        samples = FIRST["samples"].hstack(pl.DataFrame(columns))
        first = FIRST | {"samples": samples, "columns": {"group": group}}
        return auditkit.check(protocol(cohorts={"first": first}))

    pairs = [f"p{at // 2}x" for at in range(30)]
    with pytest.raises(auditkit.InputError, match='group = "Patient ID"'):
        check(group, **{"Patient ID": pairs, "donor": pairs[1:] + pairs[:1]})
    check("patient", patient=pairs)
    check(group, mouse=pairs, case=["yes", "no"] * 15, patient=[f"p{at}x" for at in range(30)])


def test_a_search_through_measures_is_told_and_a_second_measure_is_not():
    def is_told(at, out):
        cohorts = {"first": cohort("development", "a", NOISE[6, at], weak=NOISE[0, :, :3])}
        study = run(out, cohorts=cohorts, outcome={"measure": f"assay{at}"})
        return "other-outcomes-cross-validated" in study.table("guardrails")["rule"]

    assert [is_told(at, f"try{at}") for at in range(3)] == [False, False, True]
    assert not is_told(0, "repeat")


@pytest.mark.parametrize("keys", [BOTH, {}])
def test_a_selected_score_is_corrected_with_the_analyses_off(keys):
    study = auditkit.run(protocol(**keys), "one")
    page = (study.folder / "report.html").read_text(encoding="utf-8")
    assert ("optimism of its selection removed; uncorrected" in page) == bool(keys)


@pytest.mark.parametrize(("kept", "label"), [("c", EXPLORATORY), ("bc", BLINDED)])
def test_an_unlock_in_a_copy_of_the_folder_counts(kept, label):
    def cohorts(names):
        sites = {
            name: cohort("validation", name, NOISE[7, at], weak=NOISE[3 + at, :, :3])
            for at, name in enumerate("bc")
        }
        return {"first": FIRST} | {name: sites[name] for name in names}

    auditkit.run(protocol(cohorts=cohorts("bc")), "one", unlock=False, report=False)
    shutil.copytree("one", "copy")
    run("copy", cohorts=cohorts("bc"))
    study = run("same", cohorts=cohorts(kept))
    assert labels(study)["c"] == label
    rules = set(study.table("guardrails")["rule"])
    assert ("part-of-earlier-study" in rules) == (kept == "c")


@pytest.mark.parametrize(("features", "label"), [(0, EXPLORATORY), (1, CROSS_VALIDATED)])
def test_coarse_outcomes_are_known_by_rescaled_features(features, label):
    scores = (3 * NOISE[2, 0]).round(1)
    run("one", cohorts={"first": cohort("development", "a", scores, weak=NOISE[0])})
    again = cohort("development", "b", 2 * scores[::-1], weak=2 * NOISE[features, ::-1, :-1] + 1)
    assert labels(run("two", cohorts={"first": again}))["development"] == label


def test_a_rerun_keeps_its_label_where_samples_share_their_mutations():
    calls = 1.0 * (NOISE[1, :, :5] > 0)
    cohorts = {"first": cohort("development", "a", NOISE[2, 0], weak=calls)}
    for out in ("one", "two"):
        assert labels(run(out, cohorts=cohorts))["development"] == CROSS_VALIDATED


@pytest.mark.parametrize("resaved", [True, False])
def test_saving_the_training_outcomes_again_hides_no_earlier_cohort(resaved):
    def site(name, at):
        return {name: cohort("validation", name, NOISE[7, at], weak=NOISE[3 + at, :, :3])}

    run("one", cohorts={"first": FIRST} | site("b", 0))
    other = cohort("development", "z", NOISE[2, 1], weak=NOISE[5, :, :3])
    first = FIRST | {"outcomes": FIRST["outcomes"].reverse()} if resaved else other
    study = run("two", cohorts={"first": first} | site("c", 1))
    assert labels(study)["c"] == BLINDED
    assert ("cohorts-tried-before" in study.table("guardrails")["rule"]) == resaved
