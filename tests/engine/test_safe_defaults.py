"""Results that the defaults once got wrong, each beside an honest twin."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from support_study import Lab, guardrail_rows, overall, write_matrix

import auditkit
from auditkit.protocol.problems import Problems


def ridge_lab(folder, **shape):
    lab = Lab(folder, **shape)
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 1}}
    del lab.keys["references"]
    return lab


def frame_of(made, x):
    ids = made.samples["id"][: len(x)]
    return pl.DataFrame(x, schema=made.genes, orient="row").fill_nan(None).insert_column(0, ids)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """T1 is constant and T2 barely trained. G29 is nearly silent, but for one external sample,
    and five external samples are nearly empty. The outcomes' sign is flipped."""
    lab = ridge_lab(tmp_path_factory.mktemp("faulty"), targets=4)
    known, new = lab.discovery, lab.external
    known.y[:, 1], new.y[:, 1], known.y[6:, 2] = 8, 8, np.nan
    known.x[:, 29], new.x[:, 29] = 0.01 * (known.y[:, 0] > 1), 0
    new.x[10, 29], new.x[:5, :25] = 5, np.nan
    for made, name in ((known, "discovery"), (new, "other")):
        made.write()
        lab.keys["cohorts"][name] |= {"flip_outcomes": True, "scale": "one"}
    return lab, lab.run()


def test_constant_and_untrained_targets_leave_the_mean(faulty):
    _, study = faulty
    scores = study.table("metrics").filter(cohort="other", model="expression", metric="spearman")
    by_target = dict(scores["target", "estimate"].rows())
    assert by_target["T1"] is None and by_target["T2"] is None
    assert by_target[None] == pytest.approx((by_target["T0"] + by_target["T3"]) / 2)
    reasons = study.table("not_evaluable").filter(cohort="other")["target", "reason"]
    assert dict(reasons.rows()) == {"T1": "constant", "T2": "not predicted"}
    assert guardrail_rows(study, "outcomes-constant")
    assert overall(study, "other", model="mean")["estimate"] == 0
    assert study.table("metrics").filter(cohort="other")["evidence"][0] == "blinded validation"


def test_nearly_empty_samples_are_excluded_unless_any_block_will_do(faulty):
    lab, study = faulty
    excluded = study.table("samples").filter(cohort="other").drop_nulls("excluded")
    assert excluded["sample"].to_list() == lab.external.samples["id"][:5].to_list()
    lab.keys["require_blocks"] = "any"
    assert auditkit.check(lab.protocol).exclusions.is_empty()
    del lab.keys["require_blocks"]


def test_predictions_are_scikit_learns_on_held_values_in_the_labs_own_sign(faulty):
    lab, study = faulty
    x, new = lab.discovery.x, lab.external.x[5:]
    scaler = StandardScaler().fit(x)
    oracle = Ridge(alpha=1).fit(scaler.transform(x), lab.discovery.y[:, 0])
    held = new.clip(x.min(axis=0) - np.ptp(x, axis=0), x.max(axis=0) + np.ptp(x, axis=0))
    assert (held != new).sum() == 1
    predicted = study.predict(frame_of(lab.external, new))
    assert predicted["T0"].to_numpy() == pytest.approx(oracle.predict(scaler.transform(held)))
    assert abs(oracle.predict(scaler.transform(new))).max() > 10 * predicted["T0"].abs().max()
    assert predicted["T2"].is_null().all()


def test_a_sample_is_treated_alike_alone_and_in_a_batch(faulty):
    lab, study = faulty
    x = lab.external.x[11:17].copy()
    x[0, :25], x[1, :29], x[2, 20:23] = np.nan, x[1, :29] + 5, np.nan
    frame = frame_of(lab.external, x)
    batch = study.predict(frame)
    assert batch["T0"].is_null().to_list() == [True, True, False, False, False, False]
    for row in (0, 1):
        with pytest.raises(auditkit.RefusedError):
            study.predict(frame[row : row + 1])
    for row in (2, 3):
        assert study.predict(frame[row : row + 1]).row(0) == batch.row(row)


def test_cross_validation_holds_new_values_too(tmp_path):
    lab = ridge_lab(tmp_path, targets=1, genes=5)
    del lab.keys["cohorts"]["other"], lab.keys["cohorts"]["discovery"]["holdout"]
    lab.discovery.x[:, 4] = 0.01 * (lab.discovery.y[:, 0] > 1)
    lab.discovery.x[0, 4] = 5
    lab.discovery.write()
    assert lab.run().table("predictions")["predicted"].abs().max() < 10
    lab.keys["clip_features"] = False
    assert lab.run("free").table("predictions")["predicted"].abs().max() > 50


@pytest.mark.parametrize("signal", [0, 2])
def test_a_pooled_task_is_judged_within_targets_against_their_own_means(tmp_path, signal):
    lab = ridge_lab(tmp_path, signal=0, genes=5)
    for made, name in ((lab.discovery, "discovery"), (lab.external, "other")):
        made.y += np.array([-6, 0, 6]) + signal * made.x[:, :1]
        made.write()
        lab.keys["cohorts"][name]["scale"] = "one"
    write_matrix(tmp_path / "drugs.csv", lab.discovery.targets, "abc", np.eye(3))
    lab.keys["outcome"] |= {"task": "pooled", "target_features": "drugs.csv"}
    lab.keys["outcome"]["primary_metric"] = "rmse"
    lab.keys["candidates"]["expression"]["blocks"].append("target_features")
    lab.keys["analyses"] |= {"references": True, "target-audit": True}
    study = lab.run()
    means = study.table("predictions").filter(cohort="other", model="mean")
    means = means.group_by("target").agg(pl.col("predicted").mean()).sort("target")
    assert means["predicted"].to_numpy() == pytest.approx(lab.discovery.y.mean(axis=0))
    assert len(guardrail_rows(study, "finding-better")) == (3 if signal else 0)
    assert (overall(study, "other")["estimate"] > 0.3) == bool(signal)
    beside = study.table("pooled_and_per_target").filter(cohort="other", model="expression")
    assert beside["pooled_spearman"].item() > 0.8
    assert overall(study, "other")["evidence"] == "blinded validation"
    if signal:
        assert study.replay().ok
    lab.keys["outcome"]["within_targets"] = False
    with pytest.raises(auditkit.InputError, match="within_targets"):
        auditkit.check(lab.protocol)


def test_a_lineage_reference_is_not_beaten_on_lineages_that_it_never_saw(tmp_path):
    lab = Lab(tmp_path, targets=1, genes=5)
    del lab.keys["cohorts"]["other"], lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["splits"]["by_lineage"] = {"name": "leave-one-out", "by": "lineage", "inner_folds": 2}
    lab.keys["analyses"]["references"] = True
    compared = lab.run().table("references").filter(model="lineage")
    assert compared["split"].to_list() == ["nested"]


def test_a_pooled_study_planned_over_all_rows_is_scored_within_targets(tmp_path, monkeypatch):
    lab = ridge_lab(tmp_path, signal=0, genes=5)
    for made, name in ((lab.discovery, "discovery"), (lab.external, "other")):
        made.y += np.array([-6, 0, 6])
        made.write()
        lab.keys["cohorts"][name]["scale"] = "one"
    write_matrix(tmp_path / "drugs.csv", lab.discovery.targets, "abc", np.eye(3))
    lab.keys["outcome"] |= {"task": "pooled", "target_features": "drugs.csv"}
    lab.keys["candidates"]["expression"]["blocks"].append("target_features")
    lab.keys["outcome"]["within_targets"] = False  # as in every study that 0.1.0 began
    add = Problems.add
    monkeypatch.setattr(Problems, "add", lambda s, at, *a: "within_targets" in at or add(s, at, *a))
    study = lab.run()
    row = overall(study, "other")
    assert row["low"] < 0 < row["high"] < 0.4 and row["evidence"] == "blinded validation"
    errors = study.table("metrics").filter(cohort="other", model="mean", metric="rmse")
    expected = np.sqrt(np.square(lab.external.y - lab.discovery.y.mean(axis=0)).mean(axis=0))
    assert errors.drop_nulls("target").sort("target")["estimate"].to_numpy() == pytest.approx(
        expected
    )
    assert len(guardrail_rows(study, "pooled-score-corrected")) == 3


def test_a_score_over_held_out_drugs_has_no_interval_and_one_over_samples_has(tmp_path):
    """On noise that score is the luck of a few drugs' means, which more samples do not shrink."""
    lab, random = ridge_lab(tmp_path, signal=0, genes=7, targets=6), np.random.default_rng(0)
    del lab.keys["cohorts"]["other"], lab.keys["cohorts"]["discovery"]["holdout"]
    lab.discovery.y += random.normal(0, 2, 6)
    lab.discovery.write()
    write_matrix(tmp_path / "drugs.csv", lab.discovery.targets, "abc", random.normal(size=(6, 3)))
    lab.keys["outcome"] |= {"task": "pooled", "target_features": "drugs.csv"}
    lab.keys["candidates"]["expression"]["blocks"].append("target_features")
    lab.keys["splits"]["drugs"] = {"name": "leave-one-out", "by": "target"}
    study = lab.run()
    rows = study.table("metrics").filter(pl.col("fold").is_null(), model="expression")
    new_drugs = rows.filter(split="drugs", metric="spearman")
    assert new_drugs["estimate"].count() == 7 and new_drugs["low"].count() == 0
    assert rows.filter(split="nested", metric="spearman")["low"].count() == 7
    assert not guardrail_rows(study, "no-interval")


@pytest.mark.parametrize("signal", [0, 2])
def test_the_luck_of_a_few_held_out_lineages_is_no_win(tmp_path, signal):
    """Three lineages happen to rise together in one gene and in the outcome."""
    lab = ridge_lab(tmp_path, signal=signal, targets=1, genes=5)
    del lab.keys["cohorts"]["other"], lab.keys["cohorts"]["discovery"]["holdout"]
    made = lab.discovery
    level = 6.0 * made.samples["tissue"].rank("dense").to_numpy()
    made.x[:, 4] = level + 0.1 * made.x[:, 4]
    made.y[:, 0] += level
    made.write()
    lab.keys["splits"] = {"tissues": {"name": "leave-one-out", "by": "lineage", "inner_folds": 2}}
    study = lab.run()
    folds = study.table("metrics").filter(model="expression", metric="spearman", target="T0")
    row = overall(study, "development")
    assert row["estimate"] == pytest.approx(folds.drop_nulls("fold")["estimate"].mean(), abs=0.03)
    assert (row["low"] > 0) == bool(signal)
