from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats as reference
from support_layers import FakeStudy, figures, guardrails, make_layer, simulate, tables, with_folds

from auditkit.report.figures import render_figure
from auditkit.sdk import Block, stats
from auditkit_plugins.analyses.transfer import (
    CoverageThresholds,
    DomainShift,
    Hierarchy,
    Imputation,
    Projection,
)

LEVELS = np.arange(6.0)


def projection(shift=0.0, conditions=("Tumor", "Normal"), paired=False):
    """Twenty tumour samples in pairs from ten donors, then eight normal samples."""
    values = LEVELS + 0.1 * np.random.default_rng(0).normal(size=(28, 6))
    values[:20, 0] += shift
    groups = [*np.arange(20) // 2, *range(9 if paired else 10, 18)][:28]
    return make_layer(
        None,
        {"model": values, "mean": np.tile(LEVELS, (28, 1))},
        groups=groups,
        columns={"condition": [conditions[0]] * 20 + [conditions[1]] * 8},
        cohort="pancreas",
        role="projection",
    )


def project(layer):
    return list(Projection().on_layer(layer, FakeStudy([layer])))


@pytest.mark.parametrize("conditions", [("Tumor", "Normal"), ("tumor ", "NORMAL")])
def test_contrasts_are_made_on_case_means(conditions):
    layer = projection(-0.5, conditions)
    values, found = layer.predicted["model"], project(layer)
    cases, controls = values[:20].reshape(10, 2, 6).mean(axis=1), values[20:]
    table = tables(found)["projection"]
    p = reference.mannwhitneyu(cases, controls).pvalue
    assert table["median"].to_numpy() == pytest.approx(np.median(cases, axis=0))
    assert table["q"].to_numpy() == pytest.approx(reference.false_discovery_control(p))
    assert table["cliffs_delta"][0] == 1
    assert table["in_top"].to_list() == [10, 10, 10, 0, 0, 0]
    assert set(guardrails(found)) == {"projection", "projections-differ"}
    assert guardrails(found)["projection"].kind == "limit"


def test_equal_conditions_do_not_differ():
    rules = guardrails(project(projection(paired=True)))
    assert set(rules) == {"projection", "projections-do-not-differ"}


def matched(alike, shift=0.0):
    """The table of 40 donors with a tumour and a normal sample each, for 200 targets."""
    tumours, own = np.random.default_rng(1).normal(size=(2, 40, 200))
    normals = alike * tumours + np.sqrt(1 - alike**2) * own
    layer = make_layer(
        None,
        {"model": np.vstack([tumours + shift, normals[::-1]])},
        groups=[*range(40), *range(39, -1, -1)],
        columns={"condition": ["Tumor"] * 40 + ["Normal"] * 40},
        role="projection",
    )
    found = Projection(resamples=500).on_layer(layer, FakeStudy([layer]))
    table = tables(list(found))["projection"]
    return table[[table["target"].index_of(one) for one in layer.targets]], tumours + shift, normals


def test_opposed_pairs_keep_the_level_of_the_interval_and_the_test():
    table, tumours, normals = matched(-0.9)
    assert ((table["low"] <= 0) & (table["high"] >= 0)).mean() >= 0.93
    assert (table["p"] < 0.05).mean() <= 0.08
    assert (reference.mannwhitneyu(tumours, normals).pvalue < 0.05).mean() > 0.11


def test_the_paired_test_matches_swapping_labels_within_donors():
    table, tumours, normals = matched(0.9, shift=0.1)
    ranks = np.split(reference.rankdata(np.r_[tumours[:, 0], normals[:, 0]]), 2)
    swapped = reference.permutation_test(
        ranks, lambda own, _, axis: own.sum(axis), permutation_type="samples", rng=0
    )
    assert table["p"][0] == pytest.approx(swapped.pvalue, abs=0.02)


@pytest.mark.parametrize("drop", [[], ["condition"]])
def test_a_projection_without_controls_is_only_summarised(drop):
    layer = projection(conditions=("Tumor", "Tumor"))
    found = project(replace(layer, samples=layer.samples.drop(drop)))
    assert tables(found)["projection"].columns == ["target", "median", "in_top"]
    assert set(guardrails(found)) == {"projection"}


def test_the_hierarchy_is_set_beside_other_cohorts_and_the_training_means():
    layer, other = projection(2.5), simulate(30, 6, cohort="other", role="validation")
    found = list(Hierarchy().on_study(FakeStudy([other, layer])))
    own = np.median(layer.predicted["model"][:20].reshape(10, 2, 6).mean(axis=1), axis=0)
    compared = np.median(other.predicted["model"], axis=0), LEVELS

    def exact(medians):
        test = reference.permutation_test(
            (medians,), lambda x: reference.spearmanr(own, x).statistic, permutation_type="pairings"
        )
        return test.statistic, test.pvalue

    expected = [exact(medians) for medians in compared]
    table = tables(found)["target_hierarchy"]
    assert table.select("spearman", "p").to_numpy() == pytest.approx(np.array(expected))
    assert "target-hierarchy" in guardrails(found)
    hierarchy = figures(found)["target_hierarchy"]
    assert hierarchy.caption.values["note"].values["condition"] == "Tumor"
    assert list(Hierarchy().on_study(FakeStudy([layer]))) == []
    imported = replace(layer, predicted={"model": layer.predicted["model"]})
    assert list(Hierarchy().on_study(FakeStudy([other, imported]))) == []


def coverage(finite):
    columns = {"cohort": "pancreas", "model": "model", "features": 100, "passed": True}
    rows = [
        columns | {"target": f"T{target}", "present": round(100 * share), "finite": share}
        for target, share in enumerate([finite, 1.0, 1.0, 1.0, 1.0, 1.0])
    ]
    return {"coverage": pl.DataFrame(rows)}


@pytest.mark.parametrize(
    ("lowest", "eligible", "rule"),
    [(0.95, (6, 6, 6), "coverage-robust"), (0.94, (6, 6, 5), "coverage-fragile")],
)
def test_coverage_thresholds(lowest, eligible, rule):
    found = list(CoverageThresholds().on_study(FakeStudy([projection()], tables=coverage(lowest))))
    assert tables(found)["coverage_thresholds"].select("^at_.*$").row(0) == eligible
    assert set(guardrails(found)) == {rule}


def refill(offset, finite=0.97):
    layer = projection(-0.5)
    sealed = layer.predicted["model"]
    fills = {("pancreas", "zero"): sealed + offset * np.eye(6)[0], ("pancreas", "mean"): sealed}
    study = FakeStudy([layer], tables=coverage(finite), fills=fills)
    return list(Imputation().on_layer(layer, study))


@pytest.mark.parametrize(("offset", "kept", "rule"), [(0.3, 28, "stable"), (9, 0, "matters")])
def test_a_fill_moves_short_lists_but_no_contrast(offset, kept, rule):
    found = refill(offset)
    row = tables(found)["imputation"].row(0, named=True)
    assert (row["mean_change"], row["largest_change"]) == pytest.approx((offset / 6, offset))
    assert row["kept"] == kept
    assert tables(found)["imputation_targets"].row(0) == ("T0", 3, pytest.approx(offset), 0)
    assert tables(found)["imputation_contrasts"].row(0)[2:] == (0, 0)
    assert set(guardrails(found)) == {f"imputation-{rule}"}


def test_full_coverage_needs_no_imputation_check():
    assert refill(1.0, finite=1.0) == []


@pytest.mark.parametrize(("size", "rule"), [(0.49, "domain-similar"), (0.51, "domain-shifted")])
def test_domain_shift_uses_the_models_features_that_every_cohort_has(size, rule):
    layers = [with_folds(simulate(28), rows=np.arange(28) % 2), projection()]
    known = reference.zscore(np.random.default_rng(0).normal(size=(28, 5)), ddof=1)
    moved = known + np.array([0.1, size, 1.5, np.nan, 50])
    labels = list("abcde")
    blocks = {
        (layer.cohort, "expression"): Block(layer.samples["sample"], labels, values)
        for layer, values in zip(layers, (known, moved), strict=True)
    }
    used = pl.DataFrame(
        {"cohort": "external", "model": "model", "block": "expression", "feature": labels[:4]}
    )
    found = list(DomainShift().on_study(FakeStudy(layers, tables={"models": used}, blocks=blocks)))
    assert tables(found)["domain_shift"].row(0)[3:] == pytest.approx((3, size, 1 / 3, 0))
    assert set(guardrails(found)) == {rule}
    labelled_by = {tuple(one.cohorts) for one in found if hasattr(one, "cohorts")}
    assert labelled_by == {("pancreas",)}
    curve, points = figures(found)["domain_shift_expression"].panels
    assert (curve.data["y"][-1], points.data.height) == (1, 56)


@pytest.mark.parametrize(("normals", "has_limits"), [(4, False), (5, True)])
def test_a_median_of_a_few_cases_has_no_interval(normals, has_limits):
    layer = stats.subset(projection(), np.arange(20 + normals))
    found = project(layer)
    assert tables(found)["projection"]["low"].fill_nan(None).count() == 6 * has_limits
    assert render_figure(figures(found)["projection"], "svg")
