import math

import pytest

from auditkit.sdk import Interval, stats, words
from auditkit_plugins.analyses.core import rules
from auditkit_plugins.analyses.core.rules import Contrast, Score

SANGER = Interval(0.1015, 0.0637, 0.1357)
SPEARMAN, RMSE = stats.METRICS["spearman"], stats.METRICS["rmse"]


def score(value=SANGER):
    return Score("sanger", "expression", "metric", value)


def against(other, difference, own=SANGER, metric="spearman", by_fold=()):
    return Contrast(other, stats.Comparison(stats.METRICS[metric], difference, own, by_fold))


def lineage(*difference, **more):
    return against("lineage", Interval(*difference), **more)


def test_the_sanger_figures_refuse_better_than_lineage():
    contrast = lineage(0.0462, -0.0065, 0.0986)
    finding = rules.finding(score(), [against("mean", SANGER), contrast])
    assert (finding.rule, finding.kind) == ("finding-unclear", "finding")
    assert finding.values["other"] == "lineage"
    assert finding.values["difference"] == contrast.difference
    [row] = rules.against_reference(score(), contrast)
    assert row.rule == "reference-unclear"
    permutation = rules.permutation(
        "sanger",
        "expression",
        "",
        0.099,
        0.02,
        0.0004,
        permutations=9999,
        strata=5,
        metric=SPEARMAN,
    )
    assert (permutation.rule, permutation.values["p"].values["p"]) == (
        "permutation-beyond-strata",
        0.0004,
    )


def test_the_holdout_figures_permit_it():
    holdout = Interval(0.4094, 0.3730, 0.4383)
    contrasts = [lineage(0.1125, 0.0765, 0.1472), against("mean", holdout)]
    finding = rules.finding(score(holdout), contrasts)
    assert (finding.rule, finding.values["other"]) == ("finding-better", "lineage")
    assert finding.values["difference"].estimate == 0.1125


@pytest.mark.parametrize(
    ("metric", "difference", "rule", "kind", "finding"),
    [
        ("spearman", (0.05, 0.0001, 0.1), None, None, "better"),
        ("spearman", (0.05, 0.0, 0.1), "unclear", "detail", "unclear"),
        ("spearman", (0.0, -0.1, 0.1), "unclear", "detail", "unclear"),
        ("spearman", (-0.05, -0.1, 0.0), "behind", "alert", "unclear"),
        ("spearman", (-0.05, -0.1, -0.0001), "worse", "alert", "worse"),
        ("spearman", (0.05,), "no-interval", "detail", "unclear"),
        ("rmse", (0.05, 0.0001, 0.1), "worse", "alert", "worse"),
        ("rmse", (-0.05, -0.1, -0.0001), None, None, "better"),
    ],
)
def test_a_reference_on_each_side_of_zero(metric, difference, rule, kind, finding):
    own, contrast = score(), lineage(*difference, metric=metric)
    rows = [(row.rule, row.kind) for row in rules.against_reference(own, contrast)]
    assert rows == ([(f"reference-{rule}", kind)] if rule else [])
    assert rules.finding(own, [contrast]).rule == f"finding-{finding}"


def test_a_reference_below_chance_is_not_beaten_by_noise():
    noise, lead = Interval(0.01, -0.02, 0.04), (0.08, 0.04, 0.12)
    assert (
        rules.against_reference(score(noise), lineage(*lead, own=noise))[0].rule
        == "reference-artefact"
    )
    contrasts = [lineage(*lead, own=noise), against("mean", noise, noise)]
    assert rules.finding(score(noise), contrasts).rule == "finding-no-signal"
    assert lineage(*lead, by_fold=[0.0]).comparison.verdict == "artefact"
    assert lineage(*lead, by_fold=[0.001]).comparison.verdict == "better"
    row = rules.against_candidate(score(noise), lineage(*lead, own=noise), 0.01)
    assert row.rule == "candidate-artefact"


def test_findings_without_an_estimate_or_an_interval_claim_nothing():
    assert rules.finding(score(Interval(math.nan)), []).kind == "alert"
    assert rules.finding(score(Interval(0.9)), [lineage(0.5)]).rule == "finding-no-comparison"


@pytest.mark.parametrize(
    ("difference", "candidate", "holdout"),
    [
        ((0.01, 0.0001, 0.02), "better", "better"),
        ((0.0010, -0.0047, 0.0066), "unclear", "similar"),
        ((-0.01, -0.02, -0.0001), "worse", "worse"),
    ],
)
def test_candidates_and_the_holdout_gap(difference, candidate, holdout):
    alone, among = (rules.against_candidate(score(), lineage(*difference), p) for p in (0.04, 0.05))
    assert alone.rule == f"candidate-{candidate}"
    assert among.rule == f"candidate-{'unclear' if candidate == 'unclear' else 'one-of-several'}"
    assert (
        rules.holdout_gap("", stats.Comparison(SPEARMAN, Interval(*difference))).rule
        == f"holdout-{holdout}"
    )


def test_a_rise_in_error_is_a_worse_holdout():
    assert (
        rules.holdout_gap("RMSE", stats.Comparison(RMSE, Interval(0.1, 0.05, 0.15))).rule
        == "holdout-worse"
    )


@pytest.mark.parametrize(
    ("statistic", "null_mean", "p", "strata", "rule"),
    [
        (0.1, 0.0, 0.049, 3, "beyond-strata"),
        (0.1, 0.0, 0.049, 1, "beyond-null"),
        (0.1, 0.0, 0.05, 3, "within-null"),
        (-0.1, 0.0, 0.001, 3, "wrong-side"),
        (-0.1, -0.3, 0.001, 3, "wrong-side"),
    ],
)
def test_permutation(statistic, null_mean, p, strata, rule):
    row = rules.permutation(
        "x", "m", "", statistic, null_mean, p, permutations=9999, strata=strata, metric=SPEARMAN
    )
    assert row.rule == f"permutation-{rule}"


def names(rows):
    return [row.rule for row in rows]


def test_selection_is_optimistic_only_where_there_was_a_choice():
    assert rules.selection(score(), "expression", 1) == []
    assert names(rules.selection(score(), "b", 2)) == ["selected-simpler", "selection-corrected"]
    unmeasured = rules.selection(score(Interval(0.1)), "expression", 2)
    assert names(unmeasured) == ["selected-best", "selection-optimism"]


def test_only_a_panel_chosen_beforehand_qualifies_the_holdout():
    assert names(rules.panel("preselected", 20)) == ["panel-preselected"]
    assert names(rules.panel("author-declared", 20, by_rule=True)) == ["pool-author-declared"]
    assert rules.panel("development", 20) == rules.panel("all", 20) == []


def test_unknown_donors_may_overstate_precision():
    assert rules.unknown_donors("x", 94, 0) == []
    assert names(rules.unknown_donors("x", 94, 1)) == ["groups-unknown"]


def test_stability_and_discoveries():
    assert rules.stability("m", 0.649, 0.6).rule == "features-near-chance"
    assert rules.stability("m", 0.649, 0.01).rule == "features-beyond-chance"
    assert rules.stability("m", 0.5).rule == "features-stable"
    assert rules.stability("m", 0.999).rule == "features-stable"
    assert rules.stability("m", 1).rule == "features-constant"
    assert rules.stability("m", 0.499).rule == "features-unstable"
    found = rules.discoveries("x", ["CDK6", "MDM4"], 17, 20, correlation=True)
    assert (found.rule, found.values["passed"]) == ("targets-discovered", ["CDK6", "MDM4"])
    assert rules.discoveries("x", [], 18, 20, correlation=True).rule == "targets-none-discovered"


def test_a_small_number_is_never_printed_as_zero():
    values = [0.4071, -0.00004, 0.0, 1234.56, math.nan]
    assert [words.number(v) for v in values] == ["0.407", "−0.000040", "0", "1,234.6", "undefined"]


def test_the_finding_is_not_restated_for_the_reference_that_it_quotes():
    other = against("tissue", Interval(0.06, -0.01, 0.1))
    found, row = rules.conclusions(score(), [lineage(0.04, -0.01, 0.1), other])
    assert (found.rule, found.values["other"]) == ("finding-unclear", "lineage")
    assert (row.rule, row.values["other"]) == ("reference-unclear", "tissue")
    assert rules.conclusions(score(), [lineage(-0.04, -0.1, 0.01)])[1].kind == "alert"


@pytest.mark.parametrize(
    ("difference", "fired"),
    [
        ((-0.05, -0.1, -0.0001), []),
        ((-0.05, -0.1, 0.0), ["error-not-below-mean"]),
        ((0.05, 0.0, 0.1), ["error-not-below-mean"]),
        ((0.05, 0.0001, 0.1), ["error-above-mean"]),
        ((0.05,), []),
    ],
)
def test_errors_against_the_training_mean(difference, fired):
    rows = rules.errors(
        "here", "model", "RMSE", 0.4, 0.4, stats.Comparison(RMSE, Interval(*difference))
    )
    assert [row.rule for row in rows] == fired


def test_an_interval_has_one_precision_but_no_limit_is_rounded_onto_zero():
    assert Interval(0.019, 0.0042, 0.036).text() == "0.019 (95% CI 0.004 to 0.036)"
    assert Interval(0.019, -0.0002, 0.036).text() == "0.019 (95% CI −0.0002 to 0.036)"


@pytest.mark.parametrize(
    ("metric", "difference", "said"),
    [
        ("rmse", (-0.3, -0.4, -0.1), "lower than that of lineage by 0.300 (95% CI 0.100 to 0.400)"),
        ("spearman", (0.3, 0.1, 0.4), "lead over lineage was +0.300 (95% CI 0.100 to 0.400)"),
    ],
)
def test_a_win_reads_as_one_whichever_way_its_metric_runs(metric, difference, said):
    finding = rules.finding(score(), [lineage(*difference, metric=metric)])
    assert finding.rule == "finding-better" and said in finding.observed
