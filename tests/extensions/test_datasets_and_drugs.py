"""Several synthetic datasets of drugs: harmonised scales, common drugs, features and classes."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata, spearmanr, zscore
from support_study import Lab, guardrail_rows, make_cohort, overall

from auditkit.sdk import InputError

BY_DATASET = {"dataset": {"name": "leave-one-out", "by": "cohort"}}


def pooled(folder, targets):
    lab = Lab(folder, n=60, genes=targets + 1, targets=targets)
    del lab.keys["references"], lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["outcome"] = {"measure": "response", "task": "pooled", "primary_metric": "rmse"}
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 1}}
    return lab


def two_datasets(folder):
    lab = pooled(folder, 3)
    lab.keys["cohorts"]["other"]["role"], lab.keys["splits"] = "development", BY_DATASET
    return lab


@pytest.mark.parametrize(
    ("scales", "oracle"),
    [("zscore", zscore), ("rank", lambda y: (rankdata(y) - 0.5) / len(y))],
)
def test_harmonising_removes_a_datasets_level_and_spread(tmp_path, scales, oracle):
    lab = two_datasets(tmp_path)
    for made, level, spread in ((lab.discovery, 0, 1), (lab.external, 100, 10)):
        made.y = level + spread * (made.x[:, :1] + 0.1 * made.y)
        made.write()
    lab.keys["outcome"]["scales"] = scales
    study = lab.run()
    predicted = study.table("predictions").filter(model="expression", origin="other")
    predicted = predicted.sort("sample", "target")["predicted"].to_numpy()
    truth = oracle(lab.external.y.ravel())
    error = np.sqrt(np.mean((truth - predicted).reshape(-1, 3) ** 2, axis=0)).mean()
    found = study.table("metrics").filter(
        pl.col("target").is_null(), fold="other", model="expression", metric="rmse"
    )
    assert found["estimate"].item() == pytest.approx(error)
    assert error < 0.4 * truth.std()
    assert len(guardrail_rows(study, "outcomes-harmonised")) == 1


def test_common_drugs_are_matched_across_spellings_and_recall_is_told_from_transfer(tmp_path):
    lab, rng = two_datasets(tmp_path), np.random.default_rng(7)
    whole = make_cohort(tmp_path / "whole", 0, n=120, genes=300, signal=0)
    sensitivity = whole.y[:, :1]
    for made, rows, offset, names in (
        (lab.discovery, slice(0, 90), 0, ["AZD-8055", "Shared", "First only"]),
        (lab.external, slice(30, 120), 2, ["AZD8055", "Shared", "Second only"]),
    ):
        made.samples, made.x, made.genes = whole.samples[rows], whole.x[rows], whole.genes
        made.y, made.targets = offset + sensitivity[rows] + 0.3 * rng.normal(size=(90, 3)), names
        made.write()
    lab.keys["outcome"]["scales"], lab.keys["analyses"]["common-targets"] = "keep", True
    study = lab.run()
    pairs, first, second = study.table("common_targets"), lab.discovery.y[30:], lab.external.y[:60]
    assert pairs.select("target", "samples").rows() == [("AZD-8055", 60), ("Shared", 60)]
    expected = [spearmanr(first[:, at], second[:, at]).statistic for at in range(2)]
    assert pairs["spearman"].to_list() == pytest.approx(expected)
    assert pairs["offset"].to_list() == pytest.approx((second - first).mean(axis=0)[:2])
    transfer = study.table("common_transfer").filter(model="expression", fold="other")
    found = {row["cells"]: row for row in transfer.to_dicts()}
    new, seen = found["Common, new donors"], found["Common, donors in training"]
    assert (new["rows"], seen["rows"], found["Not common"]["rows"]) == (60, 120, 90)
    assert seen["spearman"] > 0.85  # the features are noise, and only identify the samples
    assert abs(new["spearman"]) < 0.4
    assert (
        len(guardrail_rows(study, "common-agreement") + guardrail_rows(study, "common-transfer"))
        == 2
    )


@pytest.mark.parametrize(("prefix", "rule"), [("T", "common-unpaired"), ("U", "common-none")])
def test_datasets_that_cannot_be_compared_say_why(tmp_path, prefix, rule):
    lab = two_datasets(tmp_path)
    lab.external.targets = [f"{prefix}{at}" for at in range(3)]
    lab.external.write()
    lab.keys["outcome"]["scales"], lab.keys["analyses"]["common-targets"] = "keep", True
    assert len(guardrail_rows(lab.run(), rule)) == 1


def with_drug_features(folder, features, levels):
    """Twelve drugs in four classes, whose outcomes are their level and a little noise."""
    lab = pooled(folder, 12)
    names = {"drug": lab.discovery.targets}
    pl.DataFrame(names | features).write_csv(folder / "drugs.csv")
    pl.DataFrame(names | {"class": list("aaabbbcccddd")}).write_csv(folder / "classes.csv")
    for made in (lab.discovery, lab.external):
        made.y = levels + 0.05 * made.y
        made.write()
    for cohort in lab.keys["cohorts"].values():
        cohort["scale"] = "one assay"
    lab.keys["outcome"]["target_features"] = "drugs.csv"
    lab.keys["candidates"]["drugs"] = {"blocks": ["expression", "target_features"]}
    lab.keys["analyses"] |= {"model-extensions": True, "class-split": True, "availability": True}
    return lab


def test_features_that_only_name_the_class_help_with_a_new_drug_but_not_a_new_class(tmp_path):
    member = np.repeat(np.eye(4), 3, axis=0)
    features = {f"in_{name}": column for name, column in zip("abcd", member.T, strict=True)}
    lab = with_drug_features(tmp_path, features, member @ [-3, -1, 1, 3])
    del lab.keys["cohorts"]["other"]
    lab.keys["splits"] = {
        "drug": {"name": "leave-one-out", "by": "target"},
        "class": {"name": "leave-one-out", "by": "class", "classes": "classes.csv"},
    }
    study = lab.run()
    tested = study.table("splits").filter(split="class", fold="b", part="test")
    assert tested["unit"].to_list() == ["T3", "T4", "T5"]
    found = {row["split"]: row for row in study.table("model_extensions").to_dicts()}
    assert found["drug"]["against"] == "expression"
    assert found["drug"]["score"] < 0.1
    # The mean of the other three classes misses a level by a third as much again.
    assert found["class"]["score"] == pytest.approx(2 * 4 / 3, abs=0.02)
    result = guardrail_rows(study, "extension-target-features")[0].values["result"]
    assert (result.values["wins"], result.values["folds"]) == (12, 12)
    assert len(guardrail_rows(study, "classes-and-targets-held-out")) == 1


def test_drug_features_pass_the_screen_and_reach_an_external_cohort(tmp_path):
    noise, potency = np.random.default_rng(7).normal(size=(2, 12))
    lab = with_drug_features(tmp_path, {"noise": noise, "potency": potency}, potency)
    lab.keys["cohorts"]["discovery"]["holdout"] = 0.25
    lab.keys["model"]["screen"] = {"name": "correlation", "top": 1}
    study = lab.run()
    used = study.table("models").filter(cohort="external", block="target_features")
    assert used["feature"].to_list() == ["noise", "potency"]
    assert overall(study, "other", "drugs", "rmse")["estimate"] < 0.1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("drugs.csv", "drug,size\nT0,1\n", "gives no features for T1"),
        ("classes.csv", "drug,class\nT0,a\nT0,b\n", "must have two columns: each target, once"),
    ],
)
def test_a_faulty_table_of_drugs_is_named(tmp_path, name, text, message):
    lab = with_drug_features(tmp_path, {"size": range(12)}, 0)
    lab.keys["splits"] = {"by": {"name": "leave-one-out", "by": "class", "classes": "classes.csv"}}
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} {message}"):
        lab.run()
