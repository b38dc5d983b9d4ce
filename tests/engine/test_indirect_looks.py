"""An outcome that was seen in another role, or under another target's name, stays seen."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri
from support_series import (
    BLINDED,
    CROSS_VALIDATED,
    EXPLORATORY,
    RIDGE,
    SCORED,
    cohort,
    develop,
    run,
    with_columns,
)
from support_study import guardrail_rows, overall

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def named(columns, letter="D"):
    return {f"{letter}{at}": one for at, one in enumerate(columns.T)}


@pytest.mark.parametrize("compared_by", ["response", "four responses", "tissue"])
@pytest.mark.parametrize("folder", ["first", "second"])
def test_a_projection_that_was_compared_by_an_outcome_has_read_it(normal, compared_by, folder):
    lines = cohort("y", "development", named(normal(40, 3)), expression=normal(40, 10))
    shrinkage = normal(60)
    site = cohort("v", "validation", {"response": shrinkage > 0}, "b", expression=normal(60, 10))
    classes = {
        "response": np.where(shrinkage > 0, "a", "b"),
        "four responses": np.array(list("bcda"))[np.digitize(shrinkage, [-0.6, 0, 0.6])],
        "tissue": np.where(normal(60) > 0, "a", "b"),
    }
    with_columns("b.csv", kind=classes[compared_by])
    projected = {key: one for key, one in site.items() if key != "outcomes"}
    projected |= {"role": "projection", "columns": {"condition": "kind"}}
    contrast = {"analyses": {"projection": {"case": "a", "control": "b", "resamples": 100}}}
    first = run("first", {"lines": lines, "site": projected}, **RIDGE | contrast)
    assert "p" in first.table("projection").columns
    endpoints = {"endpoints": {"response": SCORED}}
    reason = "The responses have come." if folder == "first" else None
    study = run(folder, {"lines": lines, "site": site}, reason=reason, **RIDGE | endpoints)
    assert study.verify().labels["site"] == (BLINDED if compared_by == "tissue" else EXPLORATORY)
    assert not guardrail_rows(study, "earlier-tries")
    assert not any("a copy" in alert for alert in study.alerts())


@pytest.mark.parametrize("cut_by", ["response", "tissue"])
@pytest.mark.parametrize("kinds", ["ab", "a"])
def test_so_have_projections_that_were_cut_by_it(normal, cut_by, kinds):
    lines = cohort("y", "development", named(normal(40, 3)), expression=normal(40, 10))
    response = normal(60) > 0
    site = cohort("v", "validation", {"response": response}, "b", expression=normal(60, 10))
    with_columns(
        "b.csv", kind=np.where(response if cut_by == "response" else normal(60) > 0, "a", "b")
    )
    projected = {key: one for key, one in site.items() if key != "outcomes"} | {
        "role": "projection"
    }
    halves = {kind: projected | {"where": {"kind": kind}} for kind in kinds}
    run("first", {"lines": lines} | halves, **RIDGE)
    study = run("second", {"lines": lines, "site": site}, endpoints={"response": SCORED}, **RIDGE)
    assert study.verify().labels["site"] == (BLINDED if cut_by == "tissue" else EXPLORATORY)


@pytest.mark.parametrize("predicted", ["genes", "proteins"])
def test_genes_that_the_outcome_predicted_are_not_confirmed_as_its_predictors(normal, predicted):
    x, y = normal(60, 300), normal(60)
    develop("first", named(x if predicted == "genes" else normal(60, 300), "G"), y[:, None])
    picked = [f"G{at}" for at in np.argsort(-np.abs(y @ x))[:15]]
    lines = cohort("y", "development", {"D": y}, expression=x) | {"holdout": 0.3}
    model = RIDGE["model"] | {"features": picked}
    study = run("second", {"lines": lines}, **RIDGE | {"model": model})
    labels = study.verify().labels
    if predicted == "genes":
        assert overall(study, "development")["low"] > 0
        assert set(labels.values()) == {EXPLORATORY}
    else:
        assert labels["development"] == CROSS_VALIDATED


@pytest.mark.parametrize("outcome", ["the same", "another"])
def test_nor_are_they_under_new_ids(normal, outcome):
    x, y = normal(60, 300), normal(60)
    develop("first", named(x, "G"), y[:, None])
    picked = [f"G{at}" for at in np.argsort(-np.abs(y @ x))[:15]]
    y = y if outcome == "the same" else x[:, int(picked[0][1:])] + normal(60)
    lines = cohort("z", "development", {"D": y}, "b", expression=x)
    study = run(
        "second", {"lines": lines}, **RIDGE | {"model": RIDGE["model"] | {"features": picked}}
    )
    label = study.verify().labels["development"]
    assert label == (EXPLORATORY if outcome == "the same" else CROSS_VALIDATED)


@pytest.mark.parametrize("column", ["batch", "date"])
def test_a_column_of_batches_cannot_be_renamed_away(normal, column):
    cohorts = {
        "lines": cohort("y", "development", named(normal(40, 2)), expression=normal(40, 5)),
        "site": cohort("v", "validation", named(normal(40, 2)), "b", expression=normal(40, 5)),
    }
    for out, name in (("first", "batch"), ("second", column)):
        for path in ("a.csv", "b.csv"):
            pl.read_csv(path).select("id", **{name: np.arange(40) % 4}).write_csv(path)
        labels = run(out, cohorts, **RIDGE).verify().labels
    kept = {CROSS_VALIDATED, BLINDED} if column == "batch" else {EXPLORATORY}
    assert set(labels.values()) == kept


@pytest.mark.parametrize("block", ["expression", "stratum"])
def test_nor_are_genes_that_the_outcome_predicted_as_a_lineage(normal, block):
    x, y = normal(60, 100), normal(60) > 0
    first = cohort("x", "development", named(x, "G"), expression=normal(60, 3))
    with_columns("a.csv", lineage=np.where(y, "responder", "other"))
    run("first", {"lines": first}, **RIDGE | {"candidates": {"model": {"blocks": [block]}}})
    picked = [f"G{at}" for at in np.argsort(-np.abs((y - y.mean()) @ x))[:15]]
    study = develop("second", {"D": y + 0.01 * normal(60)}, x, picked)
    assert overall(study, "development")["low"] > 0
    assert study.verify().labels["development"] == EXPLORATORY


@pytest.mark.parametrize("edit", ["order", "names", "names and a sample", "echoes", "unrelated"])
def test_the_best_target_cannot_be_given_another_name_or_more_weight(normal, edit):
    x, y = normal(41, 10), normal(41, 260)
    target = {"target": "D0"} if "names" in edit else {}
    claim = {"hypotheses": {"works": {"cohort": "development", "versus": "mean", **target}}}
    scores = develop("first", named(y[:40]), x[:40], **claim).table("metrics").drop_nulls("target")
    scores = scores.filter(pl.col("fold").is_null(), model="expression", metric="spearman")
    best = [int(name[1:]) for name in scores.sort("estimate", descending=True)["target"][:20]]
    if "names" in edit:
        y[:, [0, best[0]]] = y[:, [best[0], 0]]
    elif edit != "order":
        added = y[:, best * 8] if edit == "echoes" else x[:, :1]
        y = np.hstack([y, added + 0.3 * normal(41, 160) * (1 if edit == "echoes" else 5)])
    rows = 41 if "sample" in edit else 40
    outcomes = named(y[:rows])
    outcomes = dict(reversed(outcomes.items())) if edit == "order" else outcomes
    study = develop("second", outcomes, x[:rows], **claim)
    assert edit == "order" or study.table("hypotheses")["verdict"].item() == "supported"
    honest = edit in ("order", "unrelated")
    assert study.verify().labels["development"] == (CROSS_VALIDATED if honest else EXPLORATORY)


@pytest.mark.parametrize("edit", ["order of targets", "arm", "covariate"])
def test_a_repeat_has_the_same_arms_and_covariates_but_any_order_of_targets(normal, edit):
    x, y = normal(40, 10), named(normal(40, 3))
    site = cohort("v", "validation", {"response": normal(80) > 0}, "b", expression=normal(80, 10))
    site |= {"covariates": ["arm", "age"]}
    with_columns("b.csv", arm=(normal(80) > 0).astype(int), age=normal(80))
    endpoints = {"endpoints": {"response": SCORED | {"treatment": "arm", "adjust": ["age"]}}}

    def label(out, outcomes):
        lines = cohort("y", "development", outcomes, expression=x)
        return run(out, {"lines": lines, "site": site}, **RIDGE | endpoints).verify().labels["site"]

    assert label("first", y) == BLINDED
    if edit == "arm":
        with_columns("b.csv", arm=(normal(80) > 0).astype(int))
    elif edit == "covariate":
        with_columns("b.csv", age=normal(80))
    expected = BLINDED if edit == "order of targets" else EXPLORATORY
    assert label("second", dict(reversed(y.items()))) == expected


def numbered(name, outcomes, count, **matrices):
    """A cohort whose ids, P001 and so on, could name other patients in another study."""
    keys = cohort(
        name, "validation" if "predicted" in matrices else "development", outcomes, **matrices
    )
    for path in {"a.csv", keys["outcomes"], keys.get("predictions") or "a-x.csv"}:
        table = pl.read_csv(path)
        ids = pl.Series(table.columns[0], [f"P{at + 1:03}" for at in range(len(table))])
        table.with_columns(ids)[:count].write_csv(path)
    return keys


@pytest.mark.parametrize("patients", ["same", "others"])
def test_numbered_patients_do_not_hide_a_lead_that_was_fitted_to_their_outcomes(normal, patients):
    x, y = normal(60, 300), normal(60, 12)
    first = run("first", {"lines": numbered("y", named(y), 60, expression=x)}, **RIDGE)
    fitted = first.predict({"expression": "a-x.csv"}).drop("sample").to_numpy().mean(axis=1)
    overall_response = y.mean(axis=1)
    if patients == "others":
        overall_response = (fitted := normal(60)) + normal(60)
    site = numbered("v", {"overall": overall_response}, 59, predicted=fitted)
    study = run("second", {"site": site}, title="Another question")
    assert study.summary()["low"].item() > 0 and not guardrail_rows(study, "earlier-tries")
    assert study.verify().labels["site"] == (EXPLORATORY if patients == "same" else BLINDED)


@pytest.mark.parametrize("shared", ["a score", "every id", "some ids"])
def test_numbered_patients_count_their_earlier_attempts(normal, shared):
    score = normal(60)
    for at in range(3):
        own = score if shared == "a score" else normal(60)
        count = 60 if shared == "every id" else 60 - at
        site = numbered(f"v{at}", {f"drug {at}": normal(60)}, count, predicted=own)
        study = run(f"study{at}", {"site": site}, title=f"Drug {at}")
    earlier = [row.values["earlier"] for row in guardrail_rows(study, "earlier-tries")]
    assert earlier == ([] if shared == "some ids" else [2])


@pytest.mark.parametrize("link", ["group", "xrefs", "another patient"])
def test_a_second_sample_of_a_named_patient_brings_no_new_outcome(normal, link):
    y, column = (normal(60) > 0) + 0.0, "xrefs" if link == "xrefs" else "group"
    y[:3] = 0.5
    names = [f"case-{at}y{at % 5}" for at in range(60)]
    labels = []
    for site in "ab":
        keys = cohort(site + "y", "validation", {"D": y}, site, predicted=normal(60))
        known = [site + name if link == "another patient" else name for name in names]
        with_columns(f"{site}.csv", known=pl.Series(known))
        study = run(f"study {site}", {"site": keys | {"columns": {column: "known"}}})
        labels.append(study.verify().labels["site"])
    assert labels == [BLINDED, BLINDED if link == "another patient" else EXPLORATORY]


@pytest.mark.parametrize("values", ["same", "flipped", "others", "ranks", "normal scores"])
def test_the_whole_set_of_coarse_values_is_known_under_new_ids(normal, values):
    first, other = (0.6 + 0.15 * normal(2, 60)).round(2)
    places = np.arange(1, 61) / 61
    first = {"ranks": places, "normal scores": ndtri(places)}.get(values, first).round(2)
    second = {"flipped": -first, "others": other}.get(values, first)[np.argsort(normal(60))]
    for site, y in (("a", first), ("b", second)):
        keys = cohort(site + "y", "validation", {"D": y}, site, predicted=normal(60))
        study = run(f"study {site}", {"site": keys})
    seen = values in ("same", "flipped")
    assert study.verify().labels["site"] == (EXPLORATORY if seen else BLINDED)


@pytest.mark.parametrize("summary", [np.min, np.std, None])
def test_a_summary_of_the_earlier_targets_is_no_new_outcome(normal, summary):
    y = normal(100, 20)
    develop("first", named(y), normal(100, 5))
    new = summary(y, axis=1) if summary else normal(100)
    site = cohort("v", "validation", {"overall": new}, predicted=new + 0.3 * normal(100))
    label = run("second", {"site": site}).verify().labels["site"]
    assert label == (EXPLORATORY if summary else BLINDED)


@pytest.mark.parametrize("names", ["suffixed", "codes", "unrelated"])
def test_a_second_readout_is_known_under_other_column_names(normal, names):
    x, first = normal(40, 5), normal(40, 100)
    second = normal(40, 100) + (0 if names == "unrelated" else 0.4 * first)
    develop("first", {f"drug{at}_ic50": one for at, one in enumerate(first.T)}, x)
    some = {f"AUC drug{at}": second[:, at] for at in range(0, 100, 2)}
    study = develop("second", named(second) if names == "codes" else some, x, ["G0", "G1"])
    label = study.verify().labels["development"]
    assert label == (CROSS_VALIDATED if names == "unrelated" else EXPLORATORY)


@pytest.mark.parametrize("outcome", ["picked", "real"])
def test_the_mean_of_the_targets_that_go_with_a_gene_confirms_nothing(normal, outcome):
    x, y = normal(100, 5), normal(100, 200)
    screen = cohort("y", "development", named(y), expression=x) | {"holdout": 0.2}
    table = run("first", {"lines": screen}, **RIDGE).table("predictions")
    developed = pl.read_csv("a.csv")["id"].is_in(
        table.filter(cohort="development")["sample"].implode()
    )
    picked = y[:, np.argsort((x[:, 0] * developed.to_numpy()) @ y)[:25]].mean(axis=1)
    score = picked if outcome == "picked" else x[:, 0] + normal(100)
    lines = cohort("z", "development", {"score": score}, expression=x) | {"holdout": 0.2}
    study = run("second", {"lines": lines}, **RIDGE)
    assert overall(study, "development")["low"] > 0
    exploratory = [one == EXPLORATORY for one in study.verify().labels.values()]
    assert exploratory == [outcome == "picked"] * 2


@pytest.mark.parametrize("others", [0, 11])
def test_nor_does_it_with_a_holdout_that_the_screen_lacked_or_among_other_outcomes(normal, others):
    x, y = normal(60, 20), normal(60, 200)
    develop("first", named(y), x)
    picked = [y[:, np.argsort(x[:, gene] @ y)[:25]].mean(axis=1) for gene in range(1 + others // 3)]
    scores = named(np.column_stack([normal(60, others), *picked]), "score ")
    lines = cohort("z", "development", scores, expression=x) | ({} if others else {"holdout": 0.4})
    study = run("second", {"lines": lines}, **RIDGE | {"outcome": {"measure": "class score"}})
    assert overall(study, "development")["low"] > 0
    assert set(study.verify().labels.values()) == {EXPLORATORY}


@pytest.mark.parametrize("score", ["fitted", "real"])
def test_a_score_that_was_fitted_to_one_readout_is_not_validated_on_the_next(normal, score):
    first, noise, own = normal(60, 300), normal(60), normal(60)
    develop("first", named(first), normal(60, 5))
    noise -= first[:, 7] * (first[:, 7] @ noise) / (first[:, 7] @ first[:, 7])
    second = 0.45 * first[:, 7] + noise  # too weak a link to stand out among 300 targets
    predicted = first[:, 7] + 0.1 * own if score == "fitted" else second + own
    study = run("second", {"site": cohort("v", "validation", {"D7": second}, predicted=predicted)})
    assert study.summary()["low"].item() > 0
    assert study.verify().labels["site"] == (EXPLORATORY if score == "fitted" else BLINDED)


@pytest.mark.parametrize("dropped", [True, False])
def test_cohorts_that_were_kept_after_their_unlock_are_pooled_as_exploratory(normal, dropped):
    cohorts = {"lines": cohort("y", "development", named(normal(40, 3)), expression=normal(40, 5))}
    for site in "bcd":
        outcomes = named(normal(30, 3))
        cohorts[site] = cohort(f"v{site}", "validation", outcomes, site, expression=normal(30, 5))
    keys = RIDGE | {"analyses": {"synthesis": {}}}
    study = run("study", cohorts, **keys)
    if dropped:
        del cohorts["d"]
        study = run("study", cohorts, reason="It differs.", **keys)
    assert set(study.table("synthesis")["evidence"]) == {EXPLORATORY if dropped else BLINDED}
    assert study.verify().ok


@pytest.mark.parametrize("gathered", ["bc", "bcd"])
def test_so_are_some_of_the_cohorts_that_were_tried_in_folders_of_their_own(normal, gathered):
    sites = {}
    for site in "bcd":
        sites[site] = cohort(f"v{site}", "validation", named(normal(30, 3)), site)
        outcomes = pl.read_csv(path := f"v{site}.csv")
        outcomes.with_columns(**named(normal(30, 3))).write_csv(f"p{path}")
        sites[site]["predictions"] = f"p{path}"
        run(site, {site: sites[site]}, analyses={"synthesis": {}})
    study = run("study", {site: sites[site] for site in gathered}, analyses={"synthesis": {}})
    left_out = [row.values["names"] for row in guardrail_rows(study, "cohorts-tried-before")]
    assert {name for names in left_out for name in names} == set("bcd") - set(gathered)
    assert set(study.table("synthesis")["evidence"]) == {EXPLORATORY if left_out else BLINDED}
    assert set(study.verify().labels.values()) == {BLINDED}


@pytest.mark.parametrize("earlier_feature", ["unrelated", "a first readout"])
def test_genes_that_were_targets_may_predict_an_outcome_that_played_no_part(
    normal, earlier_feature
):
    x = normal(80, 60)
    y = x[:, :3].sum(axis=1) + normal(80)
    first = normal(80) + (y if earlier_feature == "a first readout" else 0)
    develop("first", named(x, "G"), first[:, None], title="What drives expression?")
    study = develop("second", {"D": y}, x, ["G0", "G1", "G2"])
    label = CROSS_VALIDATED if earlier_feature == "unrelated" else EXPLORATORY
    assert study.verify().labels["development"] == label


def test_gaps_in_each_drug_hide_no_attempt_at_the_same_numbered_patients(normal):
    for at in range(3):
        outcomes = np.where(np.arange(60) % 10 == at, np.nan, normal(60))
        site = numbered(f"v{at}", {f"drug {at}": outcomes}, 60, predicted=normal(60))
        study = run(f"study{at}", {"site": site}, title=f"Drug {at}")
    assert [row.values["earlier"] for row in guardrail_rows(study, "earlier-tries")] == [2]
