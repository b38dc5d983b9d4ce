from dataclasses import replace

import numpy as np
import pytest
from scipy import stats as scipy
from statsmodels.stats.multitest import multipletests
from support_layers import make_layer, simulate, with_folds

from auditkit.sdk import Resampling, stats


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_equals_scipy_on_each_permutation_with_ties_and_gaps(alternative):
    resampling = Resampling(1, permutations=39, alternative=alternative)
    layer = simulate(60, 3, signal=-0.2, gaps=0.2, digits=0, repeats=2, resampling=resampling)
    layer.predicted["model"][:6, 2] = np.nan
    means = stats.group_means(layer)

    def correlations(rows):
        pairs = zip(means.observed[rows].T, means.predicted["model"].T, strict=True)
        return [scipy.spearmanr(y, x, nan_policy="omit").statistic for y, x in pairs]

    null = np.array([correlations(rows) for rows in stats.permutation_sources(means, 39)])
    found = np.array(correlations(np.arange(30)))
    size = np.abs if alternative == "two-sided" else np.asarray
    target_p = (1 + (size(null) >= size(found) - 1e-12).sum(axis=0)) / 40

    test = stats.permutation_test(layer, "model")
    assert test.statistic == pytest.approx(found.mean())
    assert test.null == pytest.approx(null.mean(axis=1))
    assert test.p == (1 + (size(null.mean(axis=1)) >= size(found.mean())).sum()) / 40
    assert test.target_p == pytest.approx(target_p)
    assert test.target_q == pytest.approx(multipletests(target_p, method="fdr_bh")[1])


def test_outcomes_stay_in_their_stratum_and_fold():
    folds = np.arange(60) % 2
    layer = with_folds(simulate(60, 1), rows=folds)
    sources, strata = stats.permutation_sources(layer, 50), layer.samples["stratum"].to_numpy()
    assert (np.sort(sources) == np.arange(60)).all() and (sources != np.arange(60)).mean() > 0.8
    assert (strata[sources] == strata).all() and (folds[sources] == folds).all()


def test_the_least_p_follows_the_plus_one_rule_and_lineage_alone_cannot_pass():
    layer = simulate(90, 4, signal=3)
    assert stats.permutation_test(layer, "model").p == 1 / 200
    assert stats.permutation_test(layer, "mean").p == 1
    assert stats.permutation_test(layer, "lineage").p == 1


def test_targets_that_are_not_evaluable_are_not_tested():
    layer = simulate(40, 2)
    layer.observed[5:, 0] = np.nan
    test = stats.permutation_test(layer, "model")
    assert np.isnan(test.target_q[0]) and test.target_q[1] == test.target_p[1] == test.p
    assert np.isnan(stats.permutation_test(replace(layer, min_outcomes=41), "model").p)


def test_benjamini_hochberg_equals_statsmodels_with_ties_and_gaps():
    p = np.random.default_rng(0).random(50).round(1) ** 3
    p[::9] = np.nan
    q, tested = stats.benjamini_hochberg(p), ~np.isnan(p)
    assert q[tested] == pytest.approx(multipletests(p[tested], method="fdr_bh")[1])
    assert np.isnan(q[~tested]).all()


def test_holds_its_level_with_repeated_donors_and_lineage_effects():
    random = np.random.default_rng(2)
    donors = np.repeat(np.arange(40), np.tile([1, 2, 3, 6], 10))
    strata, rejected = donors % 3, []
    for seed in range(200):
        x, y = random.normal(size=(2, 40, 2))[:, donors] + 0.3 * random.normal(size=(2, 120, 2))
        x, y = x + strata[:, None], y + strata[:, None]
        y[random.random(y.shape) < 0.1] = np.nan
        resampling = Resampling(seed, permutations=99)
        layers = (
            make_layer(y, {"m": x}, groups=groups, strata=kept, resampling=resampling)
            for groups, kept in ((donors, strata), (None, strata), (donors, None))
        )
        rejected.append([stats.permutation_test(layer, "m").p <= 0.05 for layer in layers])
    right, without_donors, without_strata = np.sum(rejected, axis=0)
    assert scipy.binomtest(right, 200, 0.05).pvalue > 0.01
    assert without_donors > 25 and without_strata > 100
