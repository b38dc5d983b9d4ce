"""Leads that have a plainer cause than prediction, each with an honest twin that keeps its win."""

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import spearmanr
from support_layers import make_layer, with_folds

from auditkit.sdk import BINARY, Survival, stats


def wins(layer, metric, chance=0.0):
    return stats.compare(layer, "model", chance, metric=metric).side > 0


@pytest.mark.parametrize(("metric", "targets"), [("spearman", 1), ("spearman", 3), ("pearson", 1)])
def test_a_rare_marker_wins_on_a_skewed_outcome_only_if_it_is_real(metric, targets):
    random, carrier = np.random.default_rng(0), np.arange(80)[:, None] < 8
    predicted = {"model": np.tile(carrier * 1.0, targets)}

    def capped():
        return np.where(random.random((80, 1)) < 0.1, random.uniform(0, 9, (80, targets)), 10)

    on_noise = [wins(make_layer(capped(), predicted), metric) for _ in range(60)]
    assert sum(on_noise) <= 3  # no carrier responds in 43% of these
    responders = np.where(carrier, random.uniform(0, 5, (80, targets)), capped())
    assert wins(make_layer(-responders, predicted), metric)


@pytest.mark.parametrize("patients", ["repeated", "distinct"])
def test_a_patients_further_biopsies_add_no_events(patients):
    events, carrier = (np.arange(100) % 4 == 3) * 1.0, (np.arange(100) % 25 == 0) * 1.0
    rows = np.repeat(np.arange(100), 5)
    groups = rows if patients == "repeated" else None
    fields = {"groups": groups, "outcome_type": BINARY, "metric": "auroc"}
    layer = make_layer(events[rows, None], {"model": carrier[rows, None]}, **fields)
    assert (stats.estimate(layer, "model", "auroc").low is None) == (patients == "repeated")


@pytest.mark.parametrize("column", ["origin", "batch"])
@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("folds", [0, 5])
def test_a_win_must_hold_within_batches(column, signal, folds):
    own, noise = np.random.default_rng(1).normal(size=(2, 90, 1))
    batch = np.arange(90)[:, None] % 3
    observed, predicted = 2 * batch + signal * own + noise, 2 * batch + own
    layer = make_layer(observed, {"model": predicted}, columns={column: batch[:, 0].astype(str)})
    layer = with_folds(layer, rows=np.arange(90) % folds) if folds else layer
    found = stats.compare(layer, "model", 0.0, metric="spearman")
    assert found.gain.low > 0
    assert (found.verdict, found.doubt) == (("better", None) if signal else ("artefact", column))
    if not folds:
        by_batch = (one.reshape(30, 3) for one in (observed, predicted))
        within = spearmanr(*((one - one.mean(axis=0)).ravel() for one in by_batch)).statistic
        assert found.retest.comparison.gain.estimate == pytest.approx(within)


@pytest.mark.parametrize("signal", [0, 1])
def test_an_auroc_is_not_won_by_predicting_the_length_of_follow_up(signal):
    random = np.random.default_rng(2)
    recruited, own = random.normal(size=(2, 400, 1))
    score = recruited + 0.4 * own
    event, leaving = random.exponential(7 * np.exp(-signal * score)), 1 + 7 * ndtr(-recruited)
    observed = Survival.pack(np.minimum(event, leaving), event <= leaving)
    layer = make_layer(observed, {"model": ndtr(score)}, outcome_type=Survival(5), metric="auroc")
    found = stats.compare(layer, "model", 0.5)
    assert found.gain.low > 0 and stats.follow_up_trend(layer, "model") > 3
    assert found.doubt == (None if signal else stats.FOLLOW_UP)
    shuffled = make_layer(observed, {"model": ndtr(own)}, outcome_type=Survival(5))
    assert stats.follow_up_trend(shuffled, "model") < 2


@pytest.mark.parametrize("metric", ["rmse", "spearman"])
def test_a_win_is_no_surer_than_the_models_own_skill(normal, metric):
    y = normal(400, 1)
    slight = 0.15 * y + normal(400, 1)
    layer = make_layer(y, {"model": 0.1 * slight, "backwards": normal(400, 1) - y})
    found = stats.compare(layer, "model", "backwards", metric=metric)
    assert found.verdict == "better"
    assert np.log(found.p) == pytest.approx(np.log(spearmanr(y, slight).pvalue), abs=1)
    assert stats.difference(layer, "model", "backwards", metric).uncertainty.p_value(0) < 1e-12


@pytest.mark.parametrize("followed", [2, 20])
def test_an_auroc_at_the_horizon_needs_ten_patients_who_reached_it(normal, followed):
    times = np.where(np.arange(80) < followed, 2.0, np.linspace(0.1, 0.9, 80))[:, None]
    kind = Survival(1.0)
    observed = kind.censored(Survival.pack(times, np.arange(80)[:, None] % 3 > 0))
    layer = make_layer(observed, {"model": ndtr(normal(80, 1))}, outcome_type=kind, metric="auroc")
    assert (stats.estimate(layer, "model", "auroc").low is None) == (followed == 2)
    assert stats.estimate(layer, "model", "c_index").low is not None


@pytest.mark.parametrize("effect", [0, 0.3])
def test_a_marker_that_is_common_where_events_are_wins_only_within_sites(effect):
    random = np.random.default_rng(0)
    site = np.arange(400) % 2
    marker = random.random(400) < np.where(site, 0.9, 0.1)
    events = random.random(400) < np.where(site, 0.6, 0.15) + effect * marker
    layer = make_layer(
        1.0 * events[:, None],
        {"model": 0.3 + 0.4 * marker[:, None]},
        columns={"site": site.astype(str)},
        outcome_type=BINARY,
        metric="auroc",
    )
    found = stats.compare(layer, "model", 0.5)
    assert found.gain.low > 0 and found.verdict == ("better" if effect else "artefact")
    if not effect:
        x, y = (one - np.bincount(site, one)[site] / 200 for one in (marker, events))
        assert found.retest.comparison.difference.estimate == pytest.approx(np.corrcoef(x, y)[0, 1])


def test_a_true_marker_keeps_its_win_where_sites_differ_in_both_markers_and_events():
    random = np.random.default_rng(0)
    site = np.arange(400) % 2
    marker = random.random(400) < np.where(site, 0.3, 0.05)
    events = random.logistic(size=400) < 2 * marker + 2 * site - 2
    predicted, columns = {"model": 0.3 + 0.4 * marker[:, None]}, {"site": site.astype(str)}
    layer = make_layer(
        1.0 * events[:, None], predicted, columns=columns, outcome_type=BINARY, metric="auroc"
    )
    found = stats.compare(layer, "model", 0.5)
    assert found.retest and found.verdict == "better"
