"""The default intervals, against leaving each group out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats as scipy
from statsmodels.stats.multitest import multipletests
from support_layers import FakeStudy, make_layer, simulate, with_folds

from auditkit.sdk import Resampling, stats

LAYER = simulate(40, 3, repeats=2, gaps=0.1)


def macro_spearman(layer, model, rows):
    pairs = zip(layer.observed[rows].T, layer.predicted[model][rows].T, strict=True)
    return np.mean([scipy.spearmanr(y, x, nan_policy="omit").statistic for y, x in pairs])


def by_hand(statistic):
    """The plain value, the bias-corrected one and the standard error, over LAYER's 20 donors."""
    donors = np.arange(40) // 2
    whole = statistic(donors >= 0)
    pseudo = [20 * whole - 19 * statistic(donors != donor) for donor in range(20)]
    return whole, np.mean(pseudo), scipy.sem(pseudo)


def test_a_correlation_gets_students_limits_on_fishers_scale():
    whole, centre, error = by_hand(lambda rows: macro_spearman(LAYER, "model", rows))
    reach = np.array(scipy.t.interval(0.95, 19, centre - whole, error)) / (1 - whole**2)
    found = stats.estimate(LAYER, "model", "spearman")
    assert (found.overall, found.standard_error) == pytest.approx((whole, error))
    assert (found.low, found.high) == pytest.approx(np.tanh(np.arctanh(whole) + reach))


def test_a_difference_takes_its_limits_from_its_parts_as_zou_does():
    def limits(model):
        whole, centre, error = by_hand(lambda rows: macro_spearman(LAYER, model, rows))
        reach = centre - whole + error * scipy.t.ppf([0.025, 0.5, 0.975], 19)
        return np.tanh(np.arctanh(whole) + reach / (1 - whole**2))

    left_out = [
        [macro_spearman(LAYER, model, np.arange(40) // 2 != donor) for donor in range(20)]
        for model in ("model", "lineage")
    ]
    together = np.corrcoef(left_out)[0, 1]
    (l1, r1, u1), (l2, r2, u2) = limits("model"), limits("lineage")
    down = np.sqrt((r1 - l1) ** 2 + (u2 - r2) ** 2 - 2 * together * (r1 - l1) * (u2 - r2))
    up = np.sqrt((u1 - r1) ** 2 + (r2 - l2) ** 2 - 2 * together * (u1 - r1) * (r2 - l2))
    found = stats.compare(LAYER, "model", "lineage").difference
    assert (found.low, found.high) == pytest.approx((r1 - r2 - down, r1 - r2 + up))
    for limit in (found.low, found.high):
        assert stats.compare(LAYER, "model", "lineage", margin=limit).p == pytest.approx(0.05)


def test_any_statistic_can_be_resampled_and_a_mean_gets_the_t_interval():
    layer = simulate(25, 1)
    values = layer.observed[:, 0]
    found = stats.resampled(layer, lambda weights: weights @ values / weights.sum(axis=1))
    test = scipy.ttest_1samp(values, 0.3)
    assert found.limits() == pytest.approx(test.confidence_interval())
    assert found.p_value(0.3) == pytest.approx(test.pvalue)


@pytest.mark.parametrize("bootstrap", ["groups", "within-strata"])
@pytest.mark.parametrize("rows", [90, 3000], ids=["each group", "blocks of groups"])
def test_strata_are_kept_if_asked_and_many_groups_are_dealt_into_blocks(bootstrap, rows):
    layer = simulate(rows, 1, resampling=Resampling(1, bootstrap))
    noise = np.random.default_rng(0).normal(size=rows)
    values = noise + 3 * (np.arange(rows) % 3)
    found = stats.resampled(layer, lambda weights: weights @ values / weights.sum(axis=1))
    assert len(found.deviations) == min(rows, 500)
    expected = scipy.sem(values if bootstrap == "groups" else noise)
    assert found.standard_error == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("target", [None, LAYER.targets[0]])
@pytest.mark.parametrize("metric", ["spearman", "rmse", "r2"])
@pytest.mark.parametrize("versus", ["lineage", "mean", 0.5])
def test_p_crosses_the_level_at_the_intervals_limits(target, metric, versus):
    def compared(layer=LAYER, margin=0.0):
        return stats.compare(layer, "model", versus, metric=metric, target=target, margin=margin)

    gain = compared().gain
    margins = (gain.low - 1e-6, gain.low + 1e-6, gain.high - 1e-6, gain.high + 1e-6)
    assert [compared(margin=one).p < 0.05 for one in margins] == [True, False, False, True]
    # The papers' percentiles reproduce figures, and decide no verdict.
    papers = replace(LAYER, resampling=replace(LAYER.resampling, intervals="percentile"))
    assert compared(papers).p == pytest.approx(compared().p)


def test_an_interval_is_stretched_to_hold_its_estimate_and_p_follows():
    x, noise = np.random.default_rng(0).normal(size=(2, 15, 3000))
    layer = make_layer(x + noise, {"m": x})
    found = stats.estimate(layer, "m", "spearman")
    assert found.overall == found.low < 6 / np.pi * np.arcsin(np.sqrt(0.5) / 2) < found.high
    p = [stats.compare(layer, "m", found.low + step).p for step in (-1e-6, 1e-6)]
    assert p[0] < 0.05 < p[1]


def test_a_perfect_score_is_not_certain():
    y = np.random.default_rng(0).normal(size=(12, 1))
    found = stats.estimate(make_layer(y, {"m": y}), "m", "spearman")
    assert (found.low, found.high) == pytest.approx((0.025 ** (1 / 12), 1))


def test_too_few_groups_give_no_interval_overall_or_for_a_target():
    assert stats.estimate(simulate(18, 1, repeats=2), "model", "spearman").low is None
    layer = simulate(20, 2, repeats=2)
    layer.observed[:2, 0] = np.nan
    found = stats.estimate(layer, "model", "spearman")
    assert found.low is not None and np.isnan(found.target_low).tolist() == [True, False]


def test_holm_matches_statsmodels():
    p = [0.04, 0.001, 0.03, 0.7, 0.03]
    adjusted = stats.holm([*p, np.nan])
    assert adjusted[:5] == pytest.approx(multipletests(p, method="holm")[1])
    assert np.isnan(adjusted[5])


def test_the_best_of_many_noises_loses_its_lead_and_a_clear_winner_keeps_it():
    random = np.random.default_rng(0)
    y, *noises = random.normal(size=(21, 100, 1))
    predicted = {f"m{at}": noise for at, noise in enumerate(noises)}

    def score_and_optimism(predicted, **resampling):
        layer = with_folds(make_layer(y, predicted), rows=np.arange(100) % 5)
        layer = replace(
            layer,
            samples=layer.samples.with_columns(stratum="sample"),
            resampling=replace(layer.resampling, **resampling),
        )
        scores = {m: stats.estimate(layer, m, "spearman").overall for m in predicted}
        best = max(scores, key=scores.get)
        study = FakeStudy([layer], candidates=predicted, selected=best)
        assert stats.selection_optimism(replace(layer, role="holdout"), study, best) == 0
        return scores[best], stats.selection_optimism(layer, study, best)

    score, optimism = score_and_optimism(predicted)
    assert score > 0.15 and abs(score - optimism) < 0.1
    # With a lineage for each sample, these leave no standard error.
    fixed = score_and_optimism(predicted, bootstrap="within-strata", intervals="percentile")
    assert fixed == pytest.approx((score, optimism))
    assert score_and_optimism(predicted | {"winner": y + 0.2 * noises[0]})[1] < 0.01


@pytest.mark.parametrize(("metric", "truth"), [("rmse", np.sqrt(0.75)), ("spearman", 0.4826)])
def test_one_targets_interval_seldom_flatters_in_a_small_cohort(metric, truth):
    """Each of 4,000 independent targets is a cohort of 20, with a Pearson correlation of 0.5."""
    gene, error = np.random.default_rng(0).normal(size=(2, 20, 4000))
    layer = make_layer(0.5 * gene + np.sqrt(0.75) * error, {"model": 0.5 * gene})
    found = stats.estimate(layer, "model", metric)
    above, below = np.mean(found.target_low > truth), np.mean(found.target_high < truth)
    assert (below if metric == "rmse" else above) <= 0.035
    assert 0.03 <= above + below <= 0.07


@pytest.mark.parametrize("signal", [0, 1])
def test_the_skill_behind_a_selected_models_error_loses_its_optimism_too(signal):
    y, *noises = np.random.default_rng(0).normal(size=(301, 100, 1))
    predicted = {f"m{at}": 0.1 * (signal * y + noise) for at, noise in enumerate(noises)}
    layer = make_layer(y, predicted)
    best = max(predicted, key=lambda name: np.corrcoef(y.T, predicted[name].T)[0, 1])
    assert stats.compare(layer, best, 5.0, metric="rmse").verdict == "better"
    selected = stats.compare(layer, best, 5.0, metric="rmse", optimism=0.01)
    assert selected.verdict == ("better" if signal else "artefact")
