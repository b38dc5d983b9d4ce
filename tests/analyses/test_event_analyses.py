"""What the core analyses and the forecast find on binary and survival endpoints."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score, roc_curve
from sksurv.nonparametric import kaplan_meier_estimator
from statsmodels.stats.proportion import proportion_confint
from support_events import SURVIVAL, patients, risk_layer
from support_layers import FakeStudy, figures, guardrails, make_layer, tables, with_folds

from auditkit.report.figures import render_figure
from auditkit.sdk import BINARY, Scored, Survival, Table, apply_link, inverse_link, stats
from auditkit_plugins.analyses.controls.detectable import least_detectable
from auditkit_plugins.analyses.controls.power import Power
from auditkit_plugins.analyses.core import Curves, Metrics, Permutation, References
from auditkit_plugins.analyses.core.events.panels import smooth_risks
from auditkit_plugins.analyses.core.events.steps import Bands, observed_risk, survival_steps

KINDS = pytest.mark.parametrize("kind", [BINARY, SURVIVAL], ids=lambda kind: kind.name)


def found(layer, *analyses):
    study = FakeStudy([layer], references={"mean": []})
    return [one for analysis in analyses for one in analysis().on_layer(layer, study)]


def scored_layer(kind, expect="higher", rows=150, signal=1.0, **keys):
    """The raw prediction is higher where the event occurs."""
    layer, scored = risk_layer(kind, rows, signal=signal), Scored(score="X", expect=expect, **keys)
    return replace(
        layer,
        scored=scored,
        rank_only=True,
        predicted={name: scored.sign * values for name, values in layer.predicted.items()},
        metrics={name: stats.metric_of(layer, name) for name in kind.scored_metrics},
    )


def with_risks(layer, change):
    return replace(layer, predicted=layer.predicted | {"model": change(layer.predicted["model"])})


@KINDS
@pytest.mark.parametrize(("rows", "digits"), [(43, 6), (150, 0), (404, 6)])
def test_curves_move_in_steps_of_five_patients_that_no_subtraction_splits(kind, rows, digits):
    layer = risk_layer(kind, rows, digits=digits)
    roc, calibration, decision, *_ = figures(found(layer, Curves))["curves"].panels
    groups = calibration.data.filter(shape="points")["patients"].reverse().cum_sum()
    edges = {*roc.data["patients"], *decision.data["patients"].drop_nulls(), *groups}
    assert np.diff(sorted(edges)).min() >= 5
    risks, own = layer.predicted["model"], decision.data.drop_nulls("patients")
    assert [int((risks >= x).sum()) for x in own["x"]] == own["patients"].to_list()


@pytest.mark.parametrize("rows", [12, 60, 400])
def test_a_kaplan_meier_curve_is_exact_at_steps_of_five_events(rows):
    observed, _ = patients(SURVIVAL, rows, digits=2)
    times, events = Survival.unpack(SURVIVAL.censored(observed))
    distinct, exact = kaplan_meier_estimator(events, times)
    curve = pl.DataFrame(survival_steps(SURVIVAL, observed, 2.0)).fill_nan(None)
    slope = (pl.col("y").diff() / pl.col("x").diff()).round(9)
    falls = curve.filter(slope != slope.shift(-1).fill_null(0.0))  # the corners
    assert falls["y"].to_list() == pytest.approx(
        exact[distinct.searchsorted(falls["x"], "right") - 1]
    )
    assert falls["y"][-1] == pytest.approx(exact[-1])
    passed = [0, *(np.sum(events & (times <= x)) for x in falls["x"])]
    assert len(falls) == 1 or np.diff(passed).min() >= 5
    drawn, times_drawn = curve.drop_nulls("y"), np.linspace(0, falls["x"][-1], 200)
    truth = np.append(1.0, exact)[distinct.searchsorted(times_drawn, "right")]
    assert abs(np.mean(np.interp(times_drawn, drawn["x"], drawn["y"]) - truth)) < 1 / rows + 0.002
    counted = curve.drop_nulls("at_risk")
    assert counted["at_risk"].to_list() == [np.sum(times >= x) for x in counted["x"]]
    assert not set(-np.diff([*counted["at_risk"], 0])) & {1, 2, 3, 4}


def test_the_roc_curve_lies_on_the_exact_one():
    layer = risk_layer(BINARY)
    exact = roc_curve(layer.observed[:, 0], layer.predicted["model"], drop_intermediate=False)
    drawn = figures(found(layer, Curves))["curves"].panels[0].data.select("x", "y").to_numpy()
    assert set(map(tuple, drawn.round(9))) <= set(map(tuple, np.c_[exact[:2]].round(9)))


@KINDS
def test_net_benefit_is_exact_and_withheld(kind):
    layer = risk_layer(kind)
    [table] = [one for one in found(layer, Curves) if isinstance(one, Table)]
    assert table.discloses_outcomes
    rows = table.frame.filter(model="model")
    assert rows["threshold"].to_list() == [step / 100 for step in range(1, 100)]

    def benefit(treated):
        observed = layer.observed[treated, 0]
        risk = observed.mean()
        if kind == SURVIVAL:
            risk = (
                1 - kaplan_meier_estimator(*Survival.unpack(kind.censored(observed))[::-1])[1][-1]
            )
        return treated.mean() * (risk - (1 - risk) * 0.3 / 0.7)

    risks = layer.predicted["model"][:, 0]
    row = rows.filter(threshold=0.3).select("net_benefit", "treat_all").row(0)
    assert row == pytest.approx((benefit(risks >= 0.3), benefit(risks >= 0)))


@KINDS
def test_the_smooth_curve_recovers_the_true_risk(kind):
    layer, marker = risk_layer(kind, 6000, digits=3), np.array([-1.0, 0.0, 1.0])
    true = inverse_link(kind.link, marker + (-0.5 if kind == BINARY else np.log(2 / 3)))
    at = inverse_link("logit", 0.8 * marker - 0.4)
    assert smooth_risks(Bands.of(layer, "model", 0), at) == pytest.approx(true, abs=0.03)


def test_a_share_has_wilsons_limits_with_or_without_times():
    events = np.arange(30) < 7
    expected = (7 / 30, *proportion_confint(7, 30, method="wilson"))
    timed = Survival.pack(np.where(events, 1 + np.arange(30) / 10, 5), events)
    for risk in (observed_risk(BINARY, events * 1.0), observed_risk(SURVIVAL, timed)):
        assert (risk.estimate, risk.low, risk.high) == pytest.approx(expected)


def test_a_figure_with_numbers_at_risk_is_drawn():
    figure = figures(found(risk_layer(SURVIVAL), Curves))["curves"]
    drawn = render_figure(figure, "svg").decode()
    assert all(f">{count:.0f}<" in drawn for count in figure.panels[3].data["at_risk"].drop_nulls())


@pytest.mark.parametrize(
    ("scale", "shift", "rule", "flag", "value"),
    [
        (1.25, 0.0, "risks-calibrated", "target", "T0"),
        (1.25, -1.0, "risks-off-level", "too_low", True),
        (1.25, 1.0, "risks-off-level", "too_low", False),
        (4.0, 1.0, "risks-off-spread", "too_extreme", True),
        (0.4, -0.3, "risks-off-spread", "too_extreme", False),
    ],
)
def test_miscalibration_is_named(scale, shift, rule, flag, value):
    layer = with_risks(
        risk_layer(BINARY, 300),
        lambda p: inverse_link("logit", scale * apply_link("logit", p) + shift),
    )
    assert guardrails(found(layer, Metrics))[rule].values[flag] == value


@pytest.mark.parametrize(("factor", "verdict"), [(1, "risks-calibrated"), (2, "risks-off-level")])
def test_risks_get_no_verdict_on_their_level_where_follow_up_goes_with_them(factor, verdict):
    """Both targets have the same events and risks. In the first, high risks leave early."""
    random = np.random.default_rng(1)
    hazard = 0.12 * np.exp(random.normal(size=(400, 1)))
    event = random.exponential(1 / hazard)
    leaving = random.exponential(np.hstack([0.5 / hazard, np.full_like(hazard, 6)]))
    observed = Survival.pack(np.minimum(event, leaving), event <= leaving)
    risks = np.tile(1 - np.exp(-5 * factor * hazard), 2)
    layer = make_layer(observed, {"model": risks}, outcome_type=Survival(5), metric="c_index")
    assert stats.estimate(layer, "model", "observed_expected").target_high[0] < 1
    rows = [
        one for one in found(layer, Metrics) if str(getattr(one, "rule", "")).startswith("risks")
    ]
    assert [(one.values["target"], one.rule) for one in rows] == [
        ("T0", "risks-level-unknown"),
        ("T1", verdict),
    ]


@pytest.mark.parametrize(
    ("events", "rule"),
    [
        (9, "events-not-evaluable"),
        (19, "events-too-few"),
        (181, "events-too-few"),
        (20, "events-few"),
        (100, None),
    ],
)
def test_events_are_counted(events, rule):
    layer = replace(risk_layer(BINARY, 200), observed=(np.arange(200) < events)[:, None] * 1.0)
    findings = found(layer, Metrics)
    assert [name for name in guardrails(findings) if name.startswith("events")] == (
        [rule] if rule else []
    )
    assert tables(findings)["events"]["events"].item() == events


@pytest.mark.parametrize(
    ("signal", "beyond", "worse"), [(1, True, False), (0, False, False), (-1, False, True)]
)
def test_imported_risks_are_judged_against_chance(signal, beyond, worse):
    layer = risk_layer(BINARY, signal=signal)
    alone = replace(layer, predicted={"model": layer.predicted["model"]})
    rule = "risks-beyond-chance" if beyond else "risks-not-beyond-chance"
    assert guardrails(found(alone, References))[rule].values["worse"] == worse


def test_follow_up_short_of_the_horizon_is_an_alert():
    layer = risk_layer(SURVIVAL)
    short = replace(layer, observed=Survival(horizon=1.0).censored(layer.observed))
    assert "follow-up-short" in guardrails(found(short, Metrics, Curves))
    assert "follow-up-short" not in guardrails(found(layer, Metrics))


@KINDS
def test_the_expected_direction_turns_the_finding_and_not_the_ratio(kind):
    along, against = (
        found(scored_layer(kind, expect), References, Metrics, Permutation, Curves)
        for expect in ("higher", "lower")
    )
    assert "scored-as-expected" in guardrails(along)
    assert "scored-against" in guardrails(against)
    assert [guardrails(f)["events-permutation"].values["better"] for f in (along, against)] == [
        1,
        0,
    ]
    first, second = (
        tables(findings)["metrics"].filter(model="model", target="T0")
        for findings in (along, against)
    )
    assert first["metric"].to_list() == list(kind.scored_metrics[:2])
    assert first["estimate"][0] == pytest.approx(1 - second["estimate"][0])
    limits = pl.col("estimate", "low", "high")
    wald = tables(along)["effects"].select(limits).row(0)
    assert first.select(limits).row(1) == pytest.approx(wald)
    assert second.select(limits).row(1) == pytest.approx(wald)
    assert tables(along)["cut_groups"].equals(tables(against)["cut_groups"])
    assert "scored-unclear" in guardrails(found(scored_layer(kind, signal=0), References))


def test_an_interaction_tells_a_predictive_marker_from_a_prognostic_one():
    arm = np.arange(400) % 2 * 1.0
    prognostic = scored_layer(BINARY, rows=400, signal=1.5, treatment="arm", treated=arm)
    unrelated = risk_layer(BINARY, 400, signal=0).observed
    predictive = replace(
        prognostic, observed=np.where(arm[:, None], prognostic.observed, unrelated)
    )
    assert "interaction-unclear" in guardrails(found(prognostic, References))
    findings = found(predictive, References)
    assert not guardrails(findings)["interaction-shown"].values["backwards"]
    x = predictive.predicted["model"][:, 0] / predictive.predicted["model"].std(ddof=1)
    fit = sm.Logit(predictive.observed, sm.add_constant(np.c_[x, arm, x * arm])).fit(disp=0)
    _, other, _, extra = fit.params
    effects = tables(findings)["effects"][1:]
    assert effects["estimate"].to_list() == pytest.approx(np.exp([other + extra, other, extra]))
    assert effects["p"][-1] == pytest.approx(fit.pvalues[-1], rel=1e-3)
    assert len(tables(findings)["cut_groups"]) == 4


def test_adjustment_explains_a_confounded_marker_away():
    layer = scored_layer(BINARY, rows=300)
    cause = apply_link("logit", layer.predicted["model"])
    noisy = with_risks(layer, lambda _: cause + np.random.default_rng(3).normal(size=cause.shape))
    adjusted = replace(noisy, scored=replace(layer.scored, adjust=("cause",), covariates=cause))
    assert {"scored-as-expected", "adjusted-unclear"} <= set(
        guardrails(found(adjusted, References))
    )


@pytest.mark.parametrize(("columns", "given"), [(3, True), (4, False)])
def test_an_adjusted_interval_takes_five_events_for_each_column(columns, given):
    covariates = np.random.default_rng(0).normal(size=(150, columns))
    layer = scored_layer(BINARY, adjust=("z",), covariates=covariates)
    layer = replace(layer, observed=(np.arange(150) < 20)[:, None] * 1.0)
    assert (stats.estimate(layer, "model", "adjusted_odds_ratio").low is not None) == given
    assert ("adjusted-no-interval" in guardrails(found(layer, References))) != given


def test_groups_follow_the_sealed_cut_and_none_is_smaller_than_five():
    risks = np.sort(risk_layer(BINARY).predicted["model"][:, 0])
    table = tables(found(scored_layer(BINARY, cut=0.5), References))["cut_groups"]
    assert table["samples"].to_list() == [np.sum(risks <= 0.5), np.sum(risks > 0.5)]
    findings = found(scored_layer(BINARY, cut=risks[-4]), References, Curves)
    assert "cut-one-sided" in guardrails(findings)
    assert "cut_groups" not in tables(findings)
    assert len(figures(findings)["curves"].panels) == 1


def test_perfect_separation_gets_no_ratio():
    layer = scored_layer(BINARY)
    separated = replace(layer, observed=(layer.predicted["model"] > 0.4) * 1.0)
    findings = found(separated, References, Metrics, Curves)
    assert "effect-not-finite" in guardrails(findings)
    assert tables(findings)["effects"]["estimate"].to_list() == [None]


@KINDS
def test_the_forecast_gives_the_width_that_is_then_found(kind):
    pilot = with_folds(risk_layer(kind, 400), rows=np.arange(400) % 4)
    cohort = risk_layer(kind, 200, seed=5)
    locked = replace(cohort, observed=None)
    study = FakeStudy([pilot, locked], references={"mean": []})
    forecast = tables(list(Power(attenuation=0).before_unlock(locked, study)))["power"]
    real, row = stats.estimate(cohort, "model", kind.metrics[0]), forecast.row(0, named=True)
    assert row["width"] == pytest.approx(real.high - real.low, rel=0.2)
    assert row["expected"] == pytest.approx(real.overall, abs=0.08)
    assert forecast["chance"].is_sorted(descending=True)
    study.tables["power"] = forecast.with_columns(cohort=pl.lit("clinic"))
    realised = tables(list(Power(attenuation=0).on_layer(cohort, study)))["power_realised"]
    assert realised["realised"].item() == pytest.approx(real.overall - 0.5)


def test_a_scored_endpoint_is_forecast_without_its_events():
    locked = replace(scored_layer(BINARY, rows=200), observed=None)
    table = tables(list(Power().before_unlock(locked, FakeStudy([locked]))))["power_detectable"]
    assert table["events"].to_list() == [20, 50, 100]
    random, y = np.random.default_rng(0), np.arange(200) < 50
    spread = np.std([roc_auc_score(y, x) for x in random.normal(size=(150, 200))])
    assert least_detectable(50, 150, 0.8) == pytest.approx(0.5 + 2.8 * spread, abs=0.02)
