"""Figures that noise, selection or a pooling would flatter."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from support_layers import (
    FakeStudy,
    figures,
    make_layer,
    run_analyses,
    simulate,
    tables,
    with_folds,
)
from support_study import Lab, guardrail_rows, make_cohort, overall

from auditkit.record.leading_scores import corrected_over_folds
from auditkit.record.study import Record
from auditkit.report.checklists.study_facts import StudyFacts
from auditkit.report.citations import Results
from auditkit.report.evidence import list_layers
from auditkit.report.exhibits import list_exhibits
from auditkit.report.overview import headline
from auditkit.sdk import Table, stats
from auditkit_plugins.analyses import core
from auditkit_plugins.analyses.core.metrics import Metrics

RIDGE = {"screen": "none", "learner": {"name": "ridge", "alpha": [10]}}


def development_only(folder, **shape):
    lab = Lab(folder, **shape)
    del lab.keys["references"], lab.keys["cohorts"]["other"]
    del lab.keys["cohorts"]["discovery"]["holdout"]
    return lab


def single_genes(lab):
    genes = lab.discovery.genes
    return {gene.lower(): {"blocks": ["expression"], "features": [gene]} for gene in genes}


@pytest.mark.parametrize("folds", [None, "folds", "repeats"])
def test_targets_of_noise_do_not_dilute_the_calibration_slope(folds):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 6)) * [1, 1, 1, 0.02, 0.02, 0.02]
    y = (x * [1, 1, 1, 0, 0, 0] + random.normal(size=x.shape)) * (unit := 10.0 ** np.arange(6))
    x, y = x * unit + 7, np.where(random.random(x.shape) < 0.1, np.nan, y)
    layer = make_layer(y, {"model": x, "mean": np.ones_like(x)})
    if folds:
        layer = with_folds(layer, rows=np.arange(200) % 4, repeated=folds == "repeats")
    found = list(Metrics().on_layer(layer, FakeStudy([layer])))
    [row] = tables(found)["common_slope"].to_dicts()
    rows, columns = np.nonzero(np.isfinite(y))
    scale = np.nanstd(y, axis=0)[columns]
    design = np.c_[x[rows, columns] / scale, np.eye(6)[columns]]
    slope = np.linalg.lstsq(design, y[rows, columns] / scale)[0][0]
    assert row["estimate"] == pytest.approx(slope, abs=0.03 if folds == "repeats" else 1e-9)
    assert folds == "repeats" or 0.7 < row["low"] < 1 < row["high"] < 1.3
    printed = {one.name for one in found if isinstance(one, Table) and one.place != "data"}
    assert "calibration" in tables(found).keys() - printed


def test_one_target_keeps_its_own_line():
    layer = simulate(targets=1)
    assert "common_slope" not in tables(Metrics().on_layer(layer, FakeStudy([layer])))


@pytest.mark.parametrize("rivals", [0, 12])
def test_the_holdout_is_set_against_the_score_without_its_optimism(rivals):
    random = np.random.default_rng(3)
    y = random.normal(size=(60, 1))
    noise = sorted(random.normal(size=(rivals + 1, 60, 1)), key=lambda x: -(x * y).sum())
    predicted = dict(zip(["model", *map(str, range(rivals))], noise, strict=True))
    folds = with_folds(make_layer(y, predicted), rows=np.arange(60) % 3)
    holdout = simulate(40, 1, signal=0)
    study = FakeStudy([folds, holdout], candidates={name: ["expression"] for name in predicted})
    optimism = stats.selection_optimism(folds, study, "model")
    assert optimism > 0.05 if rivals else optimism == 0
    found = run_analyses(core, study, holdout)
    after, before = (stats.estimate(one, "model", "spearman").overall for one in (holdout, folds))
    gap = pytest.approx(after - (before - optimism))
    scores, differences = (panel.data["estimate"] for panel in figures(found)["performance"].panels)
    assert tables(found)["holdout_gap"]["estimate"].item() == gap == differences[-1]
    assert scores[0] == pytest.approx(before - optimism)


def test_citations_and_checklists_quote_the_corrected_score_and_no_full_shares(tmp_path):
    lab = development_only(tmp_path, signal=0, targets=1, genes=6)
    lab.keys |= {"model": RIDGE, "candidates": single_genes(lab)}
    lab.keys["analyses"]["drivers"] = True
    study = lab.run()
    record = Record(study.folder)
    row = study.summary().filter(model=record.selected).row(0, named=True)
    plain, corrected = (f"{abs(row[key]):.3f}" for key in ("estimate", "corrected"))
    name = f"development/nested/{record.selected}/spearman"
    for said in (Results(record).cite(name), StudyFacts(record).performance()):
        assert corrected in said and plain not in said
    exhibits = list_exhibits(record)
    assert study.table("leading_features")["fold_share"].min() == 1
    assert "fold_share" not in exhibits.find("leading_features").frame.columns
    assert not any("%" in one["label"][0] for one in exhibits.find("drivers").sources.values())


def test_a_screen_that_keeps_most_features_is_not_stable_for_that(tmp_path):
    lab = development_only(tmp_path, signal=0, targets=2, genes=40)
    lab.keys["model"] = RIDGE | {"screen": {"name": "correlation", "top": 30}}
    lab.keys["analyses"]["stability"] = True
    [row] = guardrail_rows(lab.run(), "features-near-chance")
    random = np.random.default_rng(0)
    sets = [set(random.choice(40, 30, replace=False)) for _ in range(40)]
    chance = np.mean([len(a & b) / len(a | b) for a, b in combinations(sets, 2)])
    assert row.values["jaccard"] > 0.5 and row.values["chance"] == pytest.approx(chance, abs=0.01)


def test_the_summary_has_its_columns_from_the_start_and_averages_held_out_datasets(tmp_path):
    lab = development_only(tmp_path, signal=0, targets=1, genes=4)
    small = make_cohort(tmp_path / "small", 5, n=20, signal=0, targets=1, genes=4)
    small.y += 3
    small.write()
    lab.keys["cohorts"]["small"] = small.keys("development")
    lab.keys["outcome"] |= {"primary_metric": "rmse", "scales": "keep"}
    lab.keys["splits"]["datasets"] = {"name": "leave-one-out", "by": "cohort"}
    lab.keys["model"] = RIDGE
    study = lab.run()
    record, rows = Record(study.folder), study.summary().filter(split="datasets")
    early = Record(record.ledger, before=2).primary_scores()
    assert early.is_empty() and early.schema == rows.schema

    metrics = study.table("metrics").filter(pl.col("target").is_null(), metric="rmse")
    own = metrics.filter(split="datasets", model=record.selected)
    mean, pooled = own.drop_nulls("fold")["estimate"].mean(), own["estimate"][0]
    [row] = rows.filter(model=record.selected).to_dicts()
    assert row["estimate"] == pytest.approx(mean) != pooled and row["low"] is None
    sealed = own.head(1).with_columns(corrected=pooled + 0.1, corrected_low=0, corrected_high=9)
    moved = corrected_over_folds(sealed, metrics, ["datasets"]).row(0, named=True)
    assert (moved["corrected"], moved["corrected_low"]) == (pytest.approx(mean + 0.1), None)
    shown = headline(record, list_layers(record)).frame.row(1)
    assert row["estimate"] in shown
    nested = study.summary().filter(split="nested", model="mean")["estimate"].item()
    assert nested == overall(study, "development", "mean", "rmse")["estimate"]
