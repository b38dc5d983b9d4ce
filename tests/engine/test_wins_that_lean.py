"""A win loses its label if it leans on samples, targets or features that are in doubt."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support_series import (
    BLINDED,
    CROSS_VALIDATED,
    EXPLORATORY,
    RIDGE,
    claim_of,
    cohort,
    develop,
    run,
)
from support_study import guardrail_rows, overall

from auditkit.errors import AuditkitError

CLAIM = {"hypotheses": {"works": {"cohort": "site", "versus": "mean"}}}
pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def named(columns, places=None):
    return {f"D{at}": columns[:, at] for at in places or range(columns.shape[1])}


@pytest.mark.parametrize("edit", ["none", "column order", "genes", "covariate", "lineage"])
def test_an_added_sample_hides_no_edit_of_the_earlier_samples_features(normal, edit):
    x, y, age = normal(41, 30), normal(41), normal(41).round(2)
    tissue, grade = ["lung", "skin"] * 20 + ["lung"], ["low"] * 20 + ["high"] * 20 + ["middle"]

    def label(out, count):
        keys = cohort("y", "development", {"D": y[:count]}, expression=x[:count])
        known = {"age": age, "grade": grade, "lineage": tissue}
        pl.read_csv("a.csv").hstack(pl.DataFrame(known)[:count]).write_csv("a.csv")
        if edit == "column order" and count > 40:
            table = pl.read_csv("a-x.csv", infer_schema=False)
            table.select(table.columns[0], *table.columns[:0:-1]).write_csv("a-x.csv")
        both = {"candidates": {"both": {"blocks": ["expression", "covariates"]}}}
        lines = {"lines": keys | {"covariates": ["age", "grade"]}}
        return run(out, lines, **RIDGE | both).verify().labels["development"]

    assert label("first", 40) == CROSS_VALIDATED
    if edit == "genes":
        x[:, np.argsort(np.abs(y @ x))[:20]] = 0
    elif edit == "covariate":
        age = x[:, np.abs(y @ x).argmax()].round(2)
    elif edit == "lineage":
        tissue = np.where(y > 0, "lung", "skin").tolist()
    honest = edit in ("none", "column order")
    assert label("second", 41) == (CROSS_VALIDATED if honest else EXPLORATORY)


@pytest.mark.parametrize(
    ("others", "label"), [("constant", EXPLORATORY), ("real", CROSS_VALIDATED)]
)
def test_targets_that_add_no_noise_do_not_dilute_the_best_of_a_screen(normal, others, label):
    x, y = normal(40, 10), normal(40, 180)
    y[:, 20:] = 0.01 * y[:, 20:] if others == "constant" else y[:, 20:] + x[:, :1]
    net = {"screen": "none", "learner": {"name": "elastic-net", "alpha": 0.05, "l1_ratio": 0.5}}

    def screen(out, places):
        lines = {"lines": cohort(out, "development", named(y, places), expression=x)}
        return run(out, lines, **RIDGE | {"model": net})

    scores = screen("first", range(20)).table("metrics").drop_nulls("target")
    scores = scores.filter(pl.col("fold").is_null(), model="expression", metric="spearman")
    best = [int(name[1:]) for name in scores.top_k(8, by="estimate")["target"]]
    study = screen("second", [*best, *range(20, 180)])
    assert overall(study, "development")["low"] > 0
    assert study.verify().labels["development"] == label


@pytest.mark.parametrize("how", ["dropped", "blanked", "kept"])
def test_samples_picked_at_one_unlock_are_not_confirmed_by_a_second_readout(normal, how):
    lines = cohort("y", "development", {"D": normal(40)}, expression=normal(40, 10))
    x, first = normal(200, 10), normal(200)

    def unlock(out, y):
        site = cohort(f"v-{out}", "validation", {"D": y}, "b", expression=x)
        if how == "dropped" and out == "second":
            pl.read_csv("b.csv").filter(fits).write_csv("b.csv")
        return run(out, {"lines": lines, "site": site}, **RIDGE | CLAIM)

    table = unlock("first", first).table("predictions").filter(cohort="site", model="expression")
    predicted = pl.read_csv("b.csv").join(table, left_on="id", right_on="sample", how="left")
    own = predicted["predicted"].to_numpy()
    miss = np.abs((own - own.mean()) / own.std() - first)
    fits, second = miss < np.quantile(miss, 0.6), 0.6 * first + 0.8 * normal(200)
    study = unlock("second", np.where(fits | (how != "blanked"), second, np.nan))
    assert how == "kept" or overall(study, "site")["low"] > 0
    assert study.verify().labels["site"] == (BLINDED if how == "kept" else EXPLORATORY)


@pytest.mark.parametrize(("signal", "label"), [(0, EXPLORATORY), (1, BLINDED)])
def test_a_win_must_hold_without_a_few_patients_who_came_twice(normal, signal, label):
    x, new = normal(60, 100), normal(25, 100)
    new[:7] = x[:7] + 0.5 * normal(7, 100)
    weights = signal * normal(100, 40)
    y, later = normal(60, 40) + x @ weights, normal(25, 40) + new @ weights
    later[:7] = y[:7] + 0.2 * normal(7, 40)
    cohorts = {
        "lines": cohort("y", "development", named(y), expression=x),
        "site": cohort("v", "validation", named(later), "b", expression=new),
    }
    study = run("study", cohorts, **RIDGE | CLAIM)
    assert claim_of(study) == ("supported", label)
    counts = [row.values["count"] for row in guardrail_rows(study, "win-rests-on-look-alikes")]
    assert counts == ([] if signal else [7]) and study.replay(inputs=".").ok


def test_a_few_unnamed_replicates_do_not_carry_a_cross_validation(normal):
    x, y = normal(300, 200), normal(300, 100)
    x[:13], y[:13] = x[13:26] + 0.5 * normal(13, 200), y[13:26] + 0.2 * normal(13, 100)
    study = develop("study", named(y), x)
    assert overall(study, "development")["low"] > 0
    assert guardrail_rows(study, "win-rests-on-look-alikes")[0].values["count"] == 26
    assert study.verify().labels["development"] == EXPLORATORY


def test_saving_the_training_outcomes_again_hides_no_earlier_hospital(normal):
    lines = cohort("y", "development", {"D": normal(40)}, expression=normal(40, 10))
    for site in "bcd":
        with Path("y.csv").open("a") as file:
            file.write("\n")
        tested = cohort(
            f"v-{site}", "validation", {"D": normal(30)}, site, expression=normal(30, 10)
        )
        names = {"title": f"Hospital {site}", "outcome": {"measure": f"auc {site}"}}
        study = run(site, {"lines": lines, site: tested}, **RIDGE | names)
    assert [row.values["earlier"] for row in guardrail_rows(study, "earlier-tries")] == [2]


@pytest.mark.parametrize("place", ["lines", "site"])
def test_four_unnamed_patients_are_refused_with_the_keys_that_settle_it(normal, place):
    x = {name: normal(48, 100) for name in ("lines", "site")}
    x[place] = normal(4, 100).repeat(12, axis=0) + 0.25 * x[place]
    cohorts = {
        "lines": cohort("y", "development", {"D": normal(48)}, expression=x["lines"]),
        "site": cohort("v", "validation", {"D": normal(48)}, "b", expression=x["site"]),
    }
    with pytest.raises(AuditkitError, match=r"form 4 clusters .* `columns\.group` or"):
        run("study", cohorts, **RIDGE | CLAIM)
