"""Ways in which noise could look confirmed, each with an honest twin that keeps its result."""

import numpy as np
import polars as pl
import pytest
from support_layers import make_layer
from support_study import ONLY_METRICS

import auditkit
from auditkit import stats
from auditkit.engine.guards.leaks import copies_among
from auditkit.sdk import Resampling


@pytest.fixture
def noise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(5)
    return lambda *shape: random.normal(size=shape)


def cohort(role, prefix, x, y, columns=None, **keys):
    ids = [f"{prefix}{at + 100}q" for at in range(len(x))]
    return {
        "role": role,
        "source": "table",
        "samples": pl.DataFrame({"sample": ids, **(columns or {})}),
        "features": {"expression": auditkit.Block(ids, [f"G{j}" for j in range(x.shape[1])], x)},
        "outcomes": pl.DataFrame({"sample": ids, "drug": y}),
    } | keys


def run(cohorts, out="study", outcome=None, reason=None, **keys):
    protocol = {
        "title": "Noise",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "auc", **(outcome or {})},
        "cohorts": cohorts,
        "model": {"screen": {"name": "correlation", "top": 10}, "learner": "ridge"},
        "candidates": {"genes": {"blocks": ["expression"]}},
        "splits": {"nested": {"name": "group-kfold", "folds": 3, "inner_folds": 2}},
        "analyses": ONLY_METRICS | {"references": True},
    } | keys
    protocol = {key: value for key, value in protocol.items() if value is not None}
    return auditkit.run(protocol, out, unlock=True, report=False, reason=reason)


def rules(study, where):
    return set(study.table("guardrails").filter(cohort=where)["rule"])


def label(study, where):
    [found] = set(study.summary().filter(cohort=where)["evidence"])
    return found


@pytest.mark.parametrize("signal", [0, 2])
def test_a_smaller_error_is_no_win_unless_the_model_tells_samples_apart(noise, signal):
    x, y, new = noise(60, 30), noise(60), noise(100, 30)
    new += 0.6 * np.sign(x.T @ y) * (not signal)
    cohorts = {
        "first": cohort("development", "a", x, y + signal * x[:, 0], scale="auc"),
        "later": cohort("validation", "b", new, noise(100) + 2 + signal * new[:, 0], scale="auc"),
    }
    found = rules(run(cohorts, outcome={"primary_metric": "rmse"}), "later")
    assert ("finding-better" in found, "reference-artefact" in found) == (signal > 0, not signal)


@pytest.mark.parametrize("out", ["study", "new"])
def test_features_that_are_named_after_a_cross_validation_make_it_exploratory(noise, out):
    x, y = noise(40, 200), noise(40)
    cohorts = {"first": cohort("development", "a", x, y)}
    run(cohorts)
    best = [f"G{j}" for j in np.argsort(-np.abs(x.T @ y))[:10]]
    both = {
        "genes": {"blocks": ["expression"]},
        "best": {"blocks": ["expression"], "features": best},
    }
    study = run(cohorts, out, reason="A signature" if out == "study" else None, candidates=both)
    assert label(study, "development") == "exploratory" and study.verify().ok


def test_features_that_were_named_from_the_start_keep_the_label(noise):
    cohorts = {"first": cohort("development", "a", noise(40, 30), noise(40))}
    known = {"known": {"blocks": ["expression"], "features": ["G1", "G2"]}}
    run(cohorts, candidates=known)
    study = run(cohorts, "new", candidates=known | {"genes": {"blocks": ["expression"]}})
    labels = dict(study.summary().select("model", "evidence").rows())
    assert (labels["known"], labels["genes"]) == ("cross-validated", "exploratory")


@pytest.mark.parametrize("within", [False, True])
@pytest.mark.parametrize("cause", ["lineage", "cohort"])
def test_a_score_that_lineages_or_batches_explain_raises_an_alert(noise, cause, within):
    side = np.arange(80) % 2
    x = noise(80, 30) + np.outer(side, noise(30))
    y = noise(80) + (3 * (x[:, 0] - x[side == 1, 0].mean() * side) if within else 4 * side)
    cohorts = {"all": cohort("development", "a", x, y, {"tissue": np.where(side, "Lung", "Skin")})}
    if cause == "cohort":
        cohorts = {
            name: cohort("development", name, x[side == at], y[side == at], scale="auc")
            for at, name in enumerate(["north", "south"])
        }
    found = rules(run(cohorts), "development")
    alert = "explained-by-lineage" if cause == "lineage" else "lead-rests-on-batches"
    assert (alert in found) != within
    assert ("finding-better" in found) == (within or cause == "lineage")


@pytest.mark.parametrize("folds", [20, 40])
@pytest.mark.parametrize("signal", [0, 4])
def test_mutations_that_no_other_sample_has_predict_nothing_in_small_folds(noise, folds, signal):
    x = np.eye(40)[:, :38]
    x[: 16 if signal else 4, 0] = 1
    lines = cohort("development", "a", x, noise(40))
    drugs = {f"drug{at}": noise(40) + signal * x[:, 0] for at in range(10)}
    lines["outcomes"] = lines["outcomes"].select(
        "sample", **{n: pl.Series(v) for n, v in drugs.items()}
    )
    split = {"name": "group-kfold", "folds": folds} if folds < 40 else {"name": "leave-one-out"}
    model = {"screen": "none", "learner": {"name": "ridge", "alpha": 30}}
    score = run({"lines": lines}, model=model, splits={"small": split}).summary().row(0, named=True)
    assert score["low"] > 0.4 if signal else score["estimate"] < 0.1 and score["high"] < 0.4


@pytest.mark.parametrize("kernel", ["sigmoid", "rbf"])
def test_predictions_that_only_follow_their_folds_get_no_interval(noise, kernel):
    x, honest = noise(30, 4), kernel == "rbf"
    parameters = {"kernel": kernel, "coef0": -1, "gamma": 0.1 if honest else 0.01}
    parameters["alpha"] = 0.1 if honest else 60
    learner = {"name": "sklearn", "estimator": "sklearn.kernel_ridge.KernelRidge"}
    model = {"screen": "none", "learner": learner | {"parameters": parameters}}
    lines = cohort("development", "a", x, noise(30) + 4 * honest * x[:, 0])
    splits, analyses = (
        {"small": {"name": "leave-one-out"}},
        ONLY_METRICS | {"negative-controls": {}},
    )
    study = run({"lines": lines}, model=model, splits=splits, analyses=analyses)
    assert "controls-not-run" in rules(study, "development")
    score = study.summary().row(0, named=True)
    assert score["estimate"] > 0.6 and (score["low"] is not None) == honest
    assert ("follows-its-folds" in rules(study, "development")) != honest


@pytest.mark.parametrize("error", [0, 1])
def test_a_class_that_was_cut_from_a_feature_raises_an_alert(noise, error):
    x = noise(80, 3)
    cohorts = {"first": cohort("development", "a", x, (x[:, 0] + error * noise(80) > 0) * 1)}
    study = run(
        cohorts,
        outcome={"targets": ["drug"]},
        endpoints={"drug": {"type": "binary"}},
        model={
            "screen": {"name": "correlation", "top": 1},
            "learner": {"name": "logistic", "alpha": 0.1, "l1_ratio": 0},
        },
    )
    assert ("next-to-perfect" in rules(study, "development")) == (not error)


@pytest.mark.parametrize("same", [True, False])
def test_development_samples_that_were_profiled_again_are_no_validation(noise, same):
    x, y, new = noise(50, 60), noise(50), noise(50, 60)
    later = (x + 0.5 * new, y) if same else (new, (2 * new[:, 0] + y).round(1))
    cohorts = {
        "first": cohort("development", "a", x, y if same else (2 * x[:, 0] + noise(50)).round(1)),
        "later": cohort("validation", "b", *later),
    }
    study = run(cohorts)
    assert study.verify().labels["later"] == ("exploratory" if same else "blinded validation")


def test_copies_within_a_validation_cohort_count_once(noise):
    x, y = noise(15, 60).repeat(4, axis=0), noise(15).repeat(4)
    cohorts = {
        "first": cohort("development", "a", noise(40, 60), noise(40)),
        "later": cohort("validation", "b", x, y),
        "honest": cohort("validation", "c", noise(30, 60), noise(30)),
    }
    samples = run(cohorts).table("samples")
    assert [samples.filter(cohort=n)["group"].n_unique() for n in ("later", "honest")] == [15, 30]


@pytest.mark.parametrize(
    ("role", "rule"),
    [("validation", "cohorts-tried-before"), ("development", "other-samples-tried")],
)
def test_subgroups_that_are_tried_in_turn_are_disclosed_and_a_rerun_is_not(noise, role, rule):
    sites = cohort(role, "b", noise(60, 30), noise(60), {"site": ["north", "south"] * 30})
    others = {}
    if role == "validation":
        others = {"first": cohort("development", "a", noise(40, 30), noise(40))}

    def tried(site, out):
        study = run(others | {"site": sites | {"where": {"site": site}}}, out)
        return rule in study.table("guardrails")["rule"]

    assert not tried("north", "one") and not tried("north", "again")
    assert tried("south", "two")


def test_replicates_of_unnamed_patients_count_once_or_forfeit_the_label(noise):
    def made(role, prefix, alike=1):
        x = alike * noise(15, 60).repeat(8, axis=0) + 0.5 * noise(120, 60)
        return cohort(role, prefix, x, noise(15).repeat(8))

    subtypes = {"lineage": [f"type {at // 8}" for at in range(120)]}
    x, y = noise(15, 60).repeat(8, axis=0) + 0.5 * noise(120, 60), noise(120)
    cohorts = {
        "first": made("development", "a"),
        "later": made("validation", "b"),
        "unlike": made("validation", "c", alike=0),
        "honest": cohort("validation", "d", x, y, subtypes),
    }
    study = run(cohorts)
    groups = [study.table("samples").filter(cohort=n)["group"].n_unique() for n in cohorts]
    assert groups == [15, 15, 120, 120]
    assert "replicates-grouped" in rules(study, "development") & rules(study, "later")
    assert "outcomes-in-runs" in rules(study, "unlike") and label(study, "unlike") == "exploratory"
    assert label(study, "later") == label(study, "honest") != "exploratory"


def test_replicates_that_share_their_outcomes_are_refused_until_the_patient_is_named(noise):
    x, y = noise(30, 100).repeat(3, axis=0) + 0.5 * noise(90, 100), noise(30).repeat(3)
    aliquots = {"patient": [f"A{at + 100}" for at in range(90)]}
    with pytest.raises(auditkit.RefusedError, match="group = "):
        run({"first": cohort("development", "a", x, y, aliquots)})
    patients = {"patient": [f"P{at // 3 + 100}" for at in range(90)]}
    study = run({"first": cohort("development", "a", x, y, patients)})
    assert label(study, "development") == "cross-validated"
    assert "finding-better" not in rules(study, "development")


def test_a_copy_of_the_outcome_with_two_corrections_is_refused_and_a_strong_marker_is_not(noise):
    x, y = noise(60, 30), noise(60)
    x[:, 0] = y + 0.1 * noise(60)
    assert (
        label(run({"first": cohort("development", "a", x, y)}), "development") == "cross-validated"
    )
    x[:, 0] = y + (np.arange(60) < 2)
    with pytest.raises(auditkit.RefusedError, match="G0 matches drug"):
        run({"first": cohort("development", "a", x, y)}, "new")


@pytest.mark.parametrize("filled", ["feature", "outcome"])
def test_a_copy_whose_gaps_were_filled_is_found_and_a_marker_with_zeros_is_not(noise, filled):
    x, y = noise(60, 30), noise(60, 1)
    x[:, 0], x[:, 1] = y[:, 0] + 0.1 * noise(60), y[:, 0]
    (x if filled == "feature" else y)[::4] = 0
    assert copies_among(x, y) == [(1, 0)]
    assert copies_among(np.delete(x, 1, axis=1), y) == []


def test_failed_samples_that_were_filled_in_are_refused_or_forfeit_the_label(noise):
    def made(role, prefix, blank, zero):
        x, y = noise(40, 30) + 5, noise(40) + 5
        x[:blank], y[:zero] = 0.01 * np.abs(noise(blank, 30)), 0
        return cohort(role, prefix, x, y)

    with pytest.raises(auditkit.RefusedError, match=r"4 development samples \(a100q"):
        run({"first": made("development", "a", 4, 4)}, "refused")
    study = run(
        {
            "first": made("development", "a", 0, 4),
            "failed": made("validation", "b", 4, 4),
            "honest": made("validation", "c", 0, 4),
        }
    )
    labels = study.verify().labels
    assert (labels["failed"], labels["honest"]) == ("exploratory", "blinded validation")


def test_percentiles_give_no_win_that_the_default_interval_does_not(noise):
    def compared(observed, predicted, **keys):
        layer = make_layer(observed, {"model": predicted}, resampling=Resampling(1, **keys))
        found = stats.compare(layer, "model", 0.0)
        return found, stats.estimate(layer, "model", layer.metric).low

    false_wins = 0
    for signal in [0] * 40 + [5]:
        observed = noise(12, 1)
        predicted = noise(12, 1) + signal * observed
        default, _ = compared(observed, predicted)
        asked, low = compared(observed, predicted, intervals="percentile", resamples=5)
        assert (asked.verdict, asked.p) == (default.verdict, default.p)
        false_wins += low > 0 and asked.verdict != "better"
    assert false_wins and asked.verdict == "better" and asked.difference.low == low


@pytest.mark.parametrize("prefix", ["a", "b"])
def test_a_split_by_cohort_that_tests_its_training_samples_raises_an_alert(noise, prefix):
    x = noise(30, 30)
    cohorts = {
        "north": cohort("development", "a", x, noise(30), scale="auc"),
        "south": cohort(
            "development", prefix, x if prefix == "a" else noise(30, 30), noise(30), scale="auc"
        ),
    }
    split = {"name": "leave-one-out", "by": "cohort", "inner_folds": 2}
    study = run(cohorts, splits={"sites": split})
    assert ("split-reuses-samples" in rules(study, "development")) == (prefix == "a")


def test_other_outcomes_of_the_same_samples_are_disclosed_and_keep_their_label(noise):
    x, new = noise(30, 30), noise(30, 30)

    def disclosed(out, y):
        cohorts = {
            "first": cohort("development", "a", x, y[0]),
            "later": cohort("validation", "b", new, y[1]),
        }
        study = run(cohorts, out)
        assert label(study, "development") == "cross-validated"
        assert label(study, "later") == "blinded validation"
        return [
            "other-outcomes-cross-validated" in rules(study, "development"),
            "other-outcomes-tried" in rules(study, "later"),
        ]

    y = noise(2, 30)
    assert not any(disclosed("one", y))
    assert all(disclosed("two", y + 0.5 * noise(2, 30)))
    assert not any(disclosed("one-again", y))


def test_patients_who_were_measured_again_forfeit_the_label_and_a_shared_lineage_does_not(noise):
    lineages = 2 * noise(4, 100).repeat(10, axis=0)
    x, y = lineages + noise(40, 100), noise(40)
    study = run(
        {
            "first": cohort("development", "a", x, y),
            "again": cohort("validation", "b", x + 0.6 * noise(40, 100), y + 0.3 * noise(40)),
            "honest": cohort("validation", "c", lineages + noise(40, 100), noise(40)),
        }
    )
    alerted = study.table("guardrails").filter(rule="samples-resemble-development")["cohort"]
    assert alerted.to_list() == ["again"]
    assert study.verify().labels == {
        "development": "cross-validated",
        "again": "exploratory",
        "honest": "blinded validation",
    }


def test_patients_who_come_twice_with_five_features_are_named_by_check_and_forfeit(noise):
    x, y = noise(60, 5), noise(60)
    cohorts = {
        "first": cohort("development", "a", x, y),
        "again": cohort("validation", "b", x + 0.05 * noise(60, 5), y + 0.3 * noise(60)),
        "honest": cohort("validation", "c", noise(60, 5), noise(60)),
    }
    labels = run(cohorts).verify().labels
    assert (labels["again"], labels["honest"]) == ("exploratory", "blinded validation")
    protocol = {
        "title": "Noise",
        "seed": 1,
        "outcome": {"measure": "auc"},
        "cohorts": cohorts,
        "candidates": {"genes": {"blocks": ["expression"]}},
    }
    [note] = [one for one in auditkit.check(protocol).notes if "exploratory" in one]
    assert "again" in note


def test_new_ids_and_two_rescaled_genes_do_not_make_a_holdout_new(noise):
    x, y = noise(2, 60, 100), noise(2, 60)
    run({"first": cohort("development", "a", x[0], y[0])})
    best = np.argsort(-np.abs(x[0].T @ y[0]))[:2]
    for at, expected in enumerate(["exploratory", "internal confirmation"]):
        genes, outcomes = np.exp(x[at][::-1, best]), y[at][::-1].round(1)
        later = cohort("development", "bc"[at], genes, outcomes, holdout=0.4)
        assert label(run({"later": later}, f"later-{at}"), "holdout").startswith(expected)


def test_a_cohort_without_features_is_known_by_its_predictions(noise):
    def labelled(prefix, predicted, y):
        keys = cohort("validation", prefix, noise(80, 1), y)
        del keys["features"]
        keys["predictions"] = f"{prefix}.csv"
        keys["outcomes"].with_columns(drug=predicted).write_csv(keys["predictions"])
        return label(run({prefix: keys}, prefix, candidates=None, splits=None, model=None), prefix)

    predicted, y = noise(2, 80), noise(2, 80).round()
    assert labelled("a", predicted[0], y[0]) == "blinded validation"
    assert labelled("b", predicted[0, ::-1] ** 3, y[0, ::-1]) == "exploratory"
    assert labelled("c", predicted[1], y[1]) == "blinded validation"


def test_adding_samples_twice_is_disclosed_and_keeps_the_label(noise):
    x, y = noise(50, 30), noise(50)
    for size in (30, 40, 50):
        study = run({"first": cohort("development", "a", x[:size], y[:size])}, f"of-{size}")
        found = rules(study, "development")
        assert ("samples-added" in found) == (size > 30) and "cross-validated-before" not in found
        assert label(study, "development") == "cross-validated"


@pytest.mark.parametrize("out", ["study", "new"])
def test_a_known_marker_that_is_added_as_a_reference_leaves_the_model_its_label(noise, out):
    cohorts = {"first": cohort("development", "a", noise(30, 30), noise(30))}
    run(cohorts)
    known = {"known": {"blocks": ["expression"], "features": ["G1"]}}
    study = run(cohorts, out, reason="A marker" if out == "study" else None, references=known)
    own = dict(study.summary().select("model", "evidence").rows())
    assert (own["genes"], own["known"]) == ("cross-validated", "exploratory") and study.verify().ok


@pytest.mark.parametrize("kind", ["measured", "a small panel", "one of two panels", "sparse"])
def test_samples_that_a_join_filled_with_zeros_are_left_out(noise, kind):
    x, y = noise(80, 30) + 5, noise(80) + 5
    if kind == "sparse":
        x[noise(80, 30) < 0.5] = 0
    x = x[:, :6] if kind == "a small panel" else x
    x[:20, 10 * (kind == "one of two panels") :], y[55:] = 0, 0
    study = run({"first": cohort("development", "a", x, y)})
    assert study.table("samples")["excluded"].count() == (0 if kind == "sparse" else 20)
