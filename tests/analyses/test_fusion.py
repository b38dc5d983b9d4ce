from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from support_layers import (
    FakeStudy,
    figures,
    guardrails,
    make_layer,
    run_analyses,
    simulate,
    tables,
    with_folds,
)

from auditkit.sdk import Block, Guardrail, Interval
from auditkit_plugins.analyses import core, fusion

ORIGINS = np.repeat(["A", "B"], 30)


@pytest.fixture(scope="module")
def study():
    """Two datasets with two drugs each and 20 samples in common. Both models are noise."""
    random = np.random.default_rng(0)
    observed, expression, both = random.normal(size=(3, 60, 4))
    observed[:30, 2:] = observed[30:, :2] = observed[0, 0] = np.nan
    ids = [f"S{row}" for row in (*range(30), *range(10, 40))]
    layer = make_layer(
        observed,
        {"expression": expression, "fusion": 3 * both, "mean": np.zeros((60, 4))},
        groups=ids,
        columns={"origin": ORIGINS, "sample": ids},
        pooled=True,
        metric="rmse",
    )
    blocks = {name: random.normal(size=(60, 5)) for name in ("expression", "mutation")}
    blocks["mutation"][:6] = blocks["expression"][:, 0] = np.nan
    return FakeStudy(
        [
            with_folds(layer, targets=[1, 2, 1, 2], repeated=True, split="drugs"),
            with_folds(layer, rows=ORIGINS, by="cohort", split="datasets"),
        ],
        candidates={"expression": ["expression"], "fusion": ["expression", "mutation"]},
        references={"mean": []},
        selected=None,
        blocks={("development", n): Block(ids, list("abcde"), v) for n, v in blocks.items()},
    )


def test_fold_errors_equal_scikit_learn(study):
    layer = study.layers[1]
    found = tables(run_analyses(fusion, study, layer))
    cells = np.isfinite(layer.observed) & (ORIGINS == "A")[:, None]
    y, first, second = (
        values[cells] for values in (layer.observed, *list(layer.predicted.values())[:2])
    )
    [row] = found["fold_errors"].filter(fold="A", model="fusion").to_dicts()
    assert row["mae"] == pytest.approx(mean_absolute_error(y, second))
    assert row["rmse"] == pytest.approx(root_mean_squared_error(y, second))
    assert row["difference"] == pytest.approx(row["rmse"] - root_mean_squared_error(y, first))
    assert found["fold_scores"]["difference"][0] == row["difference"]
    assert found["fold_sizes"].rows() == [("A", 60, 59, 2, 30, 20), ("B", 59, 60, 2, 30, 20)]


def test_per_target_metrics_stand_beside_pooled_ones(study):
    layer = study.layers[1]
    found = tables(run_analyses(fusion, study, layer))
    squared = (layer.observed - layer.predicted["fusion"]) ** 2
    each = np.sqrt(np.nanmean(squared, axis=0))
    [row] = found["pooled_and_per_target"].filter(model="fusion").to_dicts()
    assert row["pooled_rmse"] == pytest.approx(np.sqrt(np.nanmean(squared)))
    assert row["target_rmse"] == pytest.approx(each.mean())
    assert found["target_audit"]["candidate"].to_list() == pytest.approx(each)


@pytest.mark.parametrize("position", [0, 1])
def test_folds_give_one_finding_and_no_claim_from_an_interval(study, position):
    layer = study.layers[position]
    findings = run_analyses(core, study, layer) + run_analyses(fusion, study, layer)
    rows = [finding for finding in findings if isinstance(finding, Guardrail)]
    assert [row.rule for row in rows if row.kind == "finding"] == ["folds-all-worse"]
    values = [value for row in rows for value in row.values.values()]
    assert not any(isinstance(value, Interval) and value.low is not None for value in values)


def test_the_first_alert_is_the_training_mean_across_datasets(study):
    rows = guardrails(findings := run_analyses(fusion, study))
    alerts = [f for f in findings if isinstance(f, Guardrail) and f.kind == "alert"]
    assert (alerts[0].rule, alerts[0].values["reference"]) == ("baseline-wins-every-fold", "mean")
    assert alerts[0].values["held_out"].rule == "held-out-cohort"
    assert len(alerts) == 2
    assert {"learner-fixed", "folds-not-independent", "availability-differs"} <= set(rows)


def test_availability_counts_outcome_rows_and_correlations_use_samples(study):
    found = tables(run_analyses(fusion, study))
    complete = found["availability"].filter(block="All blocks")
    assert complete.select("rows", "missing").rows() == [(59, 11), (60, 0), (119, 11)]
    assert found["declared_targets"]["rows"].to_list() == [29, 30, 30, 30]
    x, y = (np.nanmean(block.values[6:30], axis=1) for block in study.blocks.values())
    assert found["block_correlations"]["pearson"][0] == pytest.approx(pearsonr(x, y).statistic)


def test_one_candidate_and_many_folds():
    layer = with_folds(simulate(20, 13), targets=np.arange(13))
    findings = run_analyses(fusion, FakeStudy([layer]), layer)
    assert guardrails(findings)["folds-one-candidate"].kind == "finding"
    [panel] = figures(findings)["fold_scores"].panels
    assert panel.data.filter(series="model")["count"].sum() == 13

    empty = replace(layer, min_outcomes=21)
    assert "folds-not-evaluable" in guardrails(run_analyses(fusion, FakeStudy([empty]), empty))


def test_a_per_target_study_by_patient_is_left_alone():
    layer = with_folds(simulate(), rows=np.arange(80) % 2)
    study = FakeStudy([layer])
    assert run_analyses(fusion, study, layer) + run_analyses(fusion, study) == []
