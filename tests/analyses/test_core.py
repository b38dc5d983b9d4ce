from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from support_layers import (
    FakeStudy,
    figures,
    guardrails,
    run_analyses,
    simulate,
    tables,
    with_folds,
)

from auditkit.sdk import Figure, Guardrail, Table, stats
from auditkit_plugins.analyses import core
from auditkit_plugins.analyses.core.references import References


@pytest.fixture(scope="module")
def study():
    folds = simulate(120, 4, gaps=0.1, repeats=2)
    folds.predicted["noisy"] = folds.predicted["model"] + simulate(120, 4, seed=9).observed
    holdout = simulate(70, 4, seed=1, repeats=2)
    holdout.observed[5:, 3] = np.nan
    external = simulate(60, 4, seed=2, cohort="other", role="validation", rank_only=True)
    stability = pl.DataFrame(
        {"model": ["model"] * 2, "target": ["T0", "T1"], "jaccard": [0.2, 0.6]}
    )
    return FakeStudy(
        [with_folds(folds, rows=np.arange(120) // 2 % 3 + 1), holdout, external],
        candidates={"model": ["expression"], "noisy": ["expression", "mutation"]},
        tables={"stability": stability},
    )


@pytest.fixture(scope="module")
def found(study):
    return {layer.cohort: run_analyses(core, study, layer) for layer in study.layers}


def test_the_metrics_table_follows_the_contract(study, found):
    table, layer = tables(found["development"])["metrics"], study.layers[0]
    assert table.columns == ["fold", "model", "target", "metric", "estimate", "low", "high"]
    assert not table.select("fold", "model", "target", "metric").is_duplicated().any()
    for fold, rows in ((None, slice(None)), ("2", layer.folds[1].test_rows)):
        pairs = zip(layer.observed[rows].T, layer.predicted["model"][rows].T, strict=True)
        expected = [spearmanr(y, x, nan_policy="omit").statistic for y, x in pairs]
        got = table.filter(pl.col("fold").eq_missing(fold), model="model", metric="spearman")
        assert got["target"].to_list() == [None, *layer.targets]
        assert got["estimate"].to_list() == pytest.approx([np.mean(expected), *expected])
        assert got["low"].null_count() == (0 if fold is None else 5)


def test_another_scale_gets_rank_metrics_only(found):
    external = tables(found["other"])
    assert external["metrics"]["metric"].unique().to_list() == ["spearman"]
    assert "rmse" not in external["target_results"].columns
    assert "rank-only" in guardrails(found["other"])
    assert "rank-only" not in guardrails(found["holdout"])


def test_a_target_with_too_few_outcomes_is_listed(found):
    holdout = tables(found["holdout"])
    assert holdout["not_evaluable"].rows() == [("T3", 5, "too few")]
    assert holdout["metrics"].filter(target="T3")["estimate"].is_null().all()
    assert guardrails(found["holdout"])["not-evaluable"].values["names"] == ["T3"]
    assert "not_evaluable" not in tables(found["other"])


def test_the_holdout_gap_compares_the_same_targets(study, found):
    before, after = (stats.estimate(one, "model", "spearman").targets for one in study.layers[:2])
    [gap] = tables(found["holdout"])["holdout_gap"].to_dicts()
    assert gap["estimate"] == pytest.approx((after - before)[:3].mean())
    assert gap["low"] < gap["estimate"] < gap["high"]
    assert tables(found["holdout"])["group_means"]["rows"].to_list() == [70, 35]


def test_candidates_are_compared_with_the_first(found):
    development = tables(found["development"])
    first, second = development["candidates"].to_dicts()
    assert first["selected"] and first["difference"] is None
    assert second["difference"] == pytest.approx(second["estimate"] - first["estimate"])
    assert development["stability_summary"].rows() == [("model", 0.4, 0.2, 0.6)]
    fired = set(guardrails(found["development"]))
    assert {"candidate-worse", "selection-corrected", "features-unstable"} <= fired


def test_each_layer_has_one_finding_and_printable_results(found):
    for findings in found.values():
        assert [f.kind for f in findings if isinstance(f, Guardrail)].count("finding") == 1
        frames = [f.frame for f in findings if isinstance(f, Table)]
        frames += [panel.data for f in findings if isinstance(f, Figure) for panel in f.panels]
        for frame in frames:
            printed = [name for name in frame.columns if not name.endswith(("low", "high"))]
            assert 0 < len(printed) <= 9 and frame.height and frame.equals(frame.fill_nan(None))


def test_many_targets_are_summarised():
    layer = simulate(30, 41)
    findings = run_analyses(core, FakeStudy([layer]), layer)
    [panel] = figures(findings)["target_results"].panels
    assert panel.kind == "histogram" and panel.data["count"].sum() == 41
    assert all(f.place == "data" for f in findings if isinstance(f, Table) and len(f.frame) > 40)


@pytest.mark.parametrize("rows", [1, 8])
def test_a_layer_with_nothing_evaluable_says_so(study, rows):
    layer = simulate(rows, 4)
    fired = guardrails(run_analyses(core, replace(study, layers=[study.layers[0], layer]), layer))
    assert fired["finding-nothing-evaluable"].kind == "alert"


def test_results_are_bounded_to_the_declared_targets(study):
    assert guardrails(run_analyses(core, study))["declared-targets"].values["targets"] == 4


def test_noise_does_not_beat_a_reference_that_is_nearly_constant_within_folds():
    random, folds = np.random.default_rng(0), np.arange(60) % 5
    observed, noise, wobble = random.normal(size=(3, 60, 40))
    means = np.array([observed[folds != fold].mean(axis=0) for fold in folds])
    predicted = {"model": noise, "lineage": means + 1e-4 * wobble, "mean": means}
    layer = with_folds(
        replace(simulate(60, 40), observed=observed, predicted=predicted), rows=folds
    )
    assert stats.difference(layer, "model", "lineage", "spearman").low < 0
    layer = replace(layer, pooling="plain")
    assert stats.difference(layer, "model", "lineage", "spearman").low > 0.1

    fired = guardrails(References().on_layer(layer, FakeStudy([layer])))
    assert {"finding-no-signal", "reference-unclear"} <= set(fired)
