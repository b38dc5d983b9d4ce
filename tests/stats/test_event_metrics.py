"""The metrics of binary and survival outcomes, against other libraries."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.metrics import brier_score_loss, roc_auc_score
from sksurv import metrics as sksurv
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from support_events import SURVIVAL, patients

from auditkit.sdk import BINARY, Metric, Resamples, Survival, stats
from auditkit.stats.lookup import installed_metric
from auditkit.stats.resampling import in_lanes

EVERY = [(kind, name) for kind in (BINARY, SURVIVAL) for name in kind.metrics]


def score(kind, name, observed, predicted):
    return stats.score(installed_metric(name, kind), observed, predicted)[0]


def logit(y, x, **options):
    return sm.GLM(y, x, sm.families.Binomial(), **options).fit(tol=1e-12)


def cox(observed, x):
    times, events = Survival.unpack(SURVIVAL.censored(observed))
    return sm.PHReg(times, x, events, ties="efron").fit()


def test_binary_metrics():
    y, risks = patients(BINARY)
    log_odds, brier = np.log(risks / (1 - risks)), brier_score_loss(y, risks)
    expected = {
        "auroc": roc_auc_score(y, risks),
        "brier": brier,
        "scaled_brier": 1 - brier / brier_score_loss(y, np.full(len(y), y.mean())),
        "observed_expected": y.sum() / risks.sum(),
        "calibration_intercept": logit(y, np.ones(len(y)), offset=log_odds).params[0],
        "calibration_slope": logit(y, sm.add_constant(log_odds)).params[1],
        "odds_ratio": np.exp(logit(y, sm.add_constant(risks / risks.std(ddof=1))).params[1]),
    }
    assert {name: score(BINARY, name, y, risks) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("digits", [1, 6])
def test_survival_metrics(digits):
    observed, risks = patients(SURVIVAL, digits=digits)
    times, events = Survival.unpack(SURVIVAL.censored(observed))
    # scikit-survival weighs an event by the censoring just after it, and has no controls at the
    # horizon itself. Censoring a moment later gives it the same convention as ours.
    later = Surv.from_arrays(events, times + np.where(events, 1, 1 + 2e-7))
    end = SURVIVAL.horizon + 1 + 1e-7
    risk = 1 - kaplan_meier_estimator(events, times)[1][-1]
    brier, null = (
        sksurv.brier_score(later, later, 1 - given, end)[1][0]
        for given in (risks, np.full(len(risks), risk))
    )
    expected = {
        "c_index": sksurv.concordance_index_censored(events, times, risks)[0],
        "uno_c": sksurv.concordance_index_ipcw(later, later, risks, end)[0],
        "auroc": sksurv.cumulative_dynamic_auc(later, later, risks, end)[0][0],
        "brier": brier,
        "scaled_brier": 1 - brier / null,
        "observed_expected": risk / risks.mean(),
        "calibration_slope": cox(observed, np.log(-np.log(1 - risks))).params[0],
        "hazard_ratio": np.exp(cox(observed, risks / risks.std(ddof=1)).params[0]),
    }
    found = {name: score(SURVIVAL, name, observed, risks) for name in expected}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "name"), EVERY)
def test_resamples_and_permutations_are_scored_as_their_rows(kind, name):
    observed, risks = patients(kind, 60)
    observed[::7] = np.nan
    random, metric = np.random.default_rng(1), installed_metric(name, kind).plugin
    counts = random.poisson(size=(5, 60)).astype(np.uint8)
    resamples = Resamples(observed[None], risks[None], in_lanes(counts, 60))
    copies = [score(kind, name, observed.repeat(n), risks.repeat(n)) for n in counts]
    assert metric.score_resamples(resamples)[0] == pytest.approx(copies)
    assert Metric.score_resamples(metric, resamples)[0] == pytest.approx(copies)
    sources = np.array([random.permutation(60) for _ in range(4)], np.uint32)
    fast = metric.score_permutations(observed[None], risks[None], in_lanes(sources, 60))
    if fast is not None:
        assert fast[0] == pytest.approx([score(kind, name, observed[s], risks) for s in sources])


@pytest.mark.parametrize(("kind", "fit"), [(BINARY, logit), (SURVIVAL, cox)])
def test_an_adjusted_effect_and_its_error(kind, fit):
    observed, risks = patients(kind)
    columns = np.column_stack([risks, risks + np.random.default_rng(2).normal(size=150) > 0.5])
    columns[:9, 1] = np.nan
    found = stats.effect(kind, observed, columns, np.arange(150))
    design = sm.add_constant(columns[9:], prepend=False) if kind == BINARY else columns[9:]
    theirs = fit(observed[9:], design)
    assert (found.coefficient, found.error, found.p, found.rows) == pytest.approx(
        (theirs.params[0], theirs.bse[0], theirs.pvalues[0], 141), rel=1e-4
    )
    assert [found.ratio.low, found.ratio.high] == pytest.approx(np.exp(theirs.conf_int()[0]), 1e-4)


def test_copies_of_a_patient_do_not_narrow_an_effect():
    observed, risks = patients(BINARY)
    once = stats.effect(BINARY, observed, risks[:, None], np.arange(150))
    copied = (values.repeat(4, axis=0) for values in (observed, risks[:, None], np.arange(150)))
    assert stats.effect(BINARY, *copied).error == pytest.approx(once.error, rel=0.2)


@pytest.mark.parametrize("kind", [BINARY, SURVIVAL])
def test_a_covariate_that_separates_or_repeats_leaves_the_effect(kind):
    observed, risks = patients(kind)
    spared = ~kind.events(observed) & (np.arange(150) < 12)
    alone = stats.effect(kind, observed[~spared], risks[~spared, None], np.arange(150)[~spared])
    columns = np.column_stack([risks, spared, spared, np.ones(150)])
    found = stats.effect(kind, observed, columns, np.arange(150))
    assert (found.coefficient, found.error) == pytest.approx((alone.coefficient, alone.error), 1e-4)
    assert np.isnan(stats.effect(kind, observed, columns[:, [0, 0]], np.arange(150)).coefficient)


@pytest.mark.parametrize("name", ["c_index", "auroc"])
def test_permutations_of_thousands_of_rows_are_scored_as_their_rows(name):
    random = np.random.default_rng(5)
    observed = Survival.pack(random.integers(1, 90, 2500), random.random(2500) < 0.5)
    observed[::50], risks = np.nan, random.random(2500).round(4)
    sources = np.array([random.permutation(2500) for _ in range(2)], np.uint32)
    metric = installed_metric(name, Survival(60)).plugin
    fast = metric.score_permutations(observed[None], risks[None], in_lanes(sources, 2500))
    for found, moved in zip(fast[0], observed[sources], strict=True):
        known = ~np.isnan(moved)
        assert found == pytest.approx(metric.score(moved[known], risks[known], np.ones(2450)))


def test_perfect_separation_has_no_slope_and_no_ratio():
    risks = np.linspace(0.1, 0.9, 40)
    for kind, observed, ratio in (
        (BINARY, (risks > 0.5) * 1.0, "odds_ratio"),
        (SURVIVAL, Survival.pack(2.5 - 2 * risks, np.ones(40)), "hazard_ratio"),
    ):
        assert score(kind, kind.metrics[0], observed, risks) == 1
        assert np.isnan(
            [score(kind, n, observed, risks) for n in ("calibration_slope", ratio)]
        ).all()


@pytest.mark.parametrize(("kind", "nobody"), [(BINARY, 0.0), (SURVIVAL, -3.0)])
def test_without_events_only_the_errors_are_defined(kind, nobody):
    risks = np.linspace(0.1, 0.9, 20)
    found = {name: score(kind, name, np.full(20, nobody), risks) for name in kind.metrics}
    defined = {name: value for name, value in found.items() if not np.isnan(value)}
    assert defined == pytest.approx({"brier": np.mean(risks**2), "observed_expected": 0})


def test_follow_up_that_ends_before_the_horizon_says_nothing_of_it():
    observed, risks = patients(SURVIVAL)
    short = Survival(horizon=1.0).censored(observed)
    undefined = {name for name in SURVIVAL.metrics if np.isnan(score(SURVIVAL, name, short, risks))}
    assert undefined == {"auroc", "brier", "scaled_brier", "observed_expected"}
