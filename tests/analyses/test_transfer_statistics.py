from itertools import permutations, product

import numpy as np
import pytest
from scipy import stats as reference

from auditkit_plugins.analyses import ranks
from auditkit_plugins.analyses.transfer import contrasts, pooling


def column(*values):
    return np.array(values, dtype=float)[:, None]


def test_the_papers_sign_test():
    assert pooling.sign_test(15, 20, 0.5) == pytest.approx(0.0207, abs=5e-5)
    for positive in (0, 3, 9):
        expected = reference.binomtest(positive, 9, 0.25, alternative="greater").pvalue
        assert pooling.sign_test(positive, 9, 0.25) == pytest.approx(expected)


def test_the_papers_agreement_of_target_performance():
    # With 20 untied pairs, rho = 0.2782 means that the squared rank differences sum to 960.
    rng, first = np.random.default_rng(0), np.arange(20.0)
    orders = (rng.permutation(first) for _ in range(10_000))
    second = next(order for order in orders if ((order - first) ** 2).sum() == 960)
    found = pooling.agreement(np.r_[first, np.nan], np.r_[second, 1])
    assert found == pytest.approx((20, 0.2782, 0.2350), abs=5e-5)


def test_the_papers_pooled_correlation():
    fixed, _, _ = pooling.pool(column(0.2447, 0.3221), column(0.1093, 0.0873))
    found = fixed.estimate[0], fixed.low[0], fixed.high[0]
    assert found == pytest.approx((0.2924, 0.1660, 0.4094), abs=1e-4)
    assert pooling.z_errors(column(0.1666), column(0.4702)) == pytest.approx(0.0873, abs=5e-5)


def test_pooling_matches_statsmodels_and_skips_gaps():
    from statsmodels.stats.meta_analysis import combine_effects

    rho, errors = np.array([0.1, 0.6, -0.2, 0.35]), np.array([0.1, 0.15, 0.2, 0.08])
    expected = combine_effects(np.arctanh(rho), errors**2, method_re="dl")
    fixed, random, i_squared = pooling.pool(column(*rho, np.nan), column(*errors, 0.1))
    assert np.arctanh(fixed.estimate) == pytest.approx(expected.mean_effect_fe)
    assert np.arctanh(random.estimate) == pytest.approx(expected.mean_effect_re)
    assert np.arctanh([random.low[0], random.high[0]]) == pytest.approx(expected.conf_int()[1])
    assert i_squared == pytest.approx(expected.i2)
    z = expected.mean_effect_fe / expected.sd_eff_w_fe
    assert fixed.p == pytest.approx(2 * reference.norm.sf(z))


def test_equal_cohorts_have_no_heterogeneity_and_one_cohort_is_not_pooled():
    fixed, random, i_squared = pooling.pool(
        np.array([[0.3, 0.3], [0.3, np.nan]]), np.full((2, 2), 0.1)
    )
    assert (i_squared[0], random.low[0]) == (0, fixed.low[0])
    assert np.isnan([fixed.estimate[1], random.estimate[1], i_squared[1]]).all()


def test_the_target_bootstrap_matches_scipy():
    values = np.random.default_rng(1).normal(size=20)
    expected = reference.bootstrap(
        (values,), np.mean, n_resamples=20_000, method="percentile", rng=2
    )
    student = pooling.target_mean(np.r_[values, np.nan], None, 0)
    assert (student.low, student.high) == pytest.approx(
        reference.ttest_1samp(values, 0).confidence_interval()
    )
    found = pooling.target_mean(np.r_[values, np.nan], 20_000, 0)
    assert found.estimate == pytest.approx(values.mean())
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.015)


def test_the_block_permutation_matches_full_enumeration():
    rng = np.random.default_rng(3)
    cohorts = []
    for _ in range(2):
        x = rng.normal(size=(4, 5))
        cohorts.append((ranks.centred_ranks(x + rng.normal(size=x.shape)), ranks.centred_ranks(x)))
    signs = [
        [reference.pearsonr(y[list(order)], x).statistic > 1e-9 for order in permutations(range(4))]
        for y, x in cohorts
    ]
    counts = np.array([(first & second).sum() for first, second in product(*signs)])
    count, p = pooling.block_permutation(cohorts, 40_000, 0)
    assert count == counts[0]
    assert p == pytest.approx((counts >= count).mean(), abs=0.005)


def test_the_block_permutation_holds_its_level_with_correlated_targets_and_gaps():
    rng = np.random.default_rng(0)

    def side(gaps):
        values = rng.normal(size=(25, 1)) + rng.normal(size=(25, 12))
        values[rng.random(values.shape) < gaps] = np.nan
        return np.nan_to_num(ranks.centred_ranks(values))

    trials = ([(side(0.2), side(0)) for _ in "ab"] for _ in range(300))
    p = np.array([pooling.block_permutation(one, 199, seed)[1] for seed, one in enumerate(trials)])
    assert 0.01 < (p <= 0.05).mean() < 0.075


def test_copies_of_one_target_fool_the_binomial_but_not_the_block_permutation():
    values = ranks.centred_ranks(np.tile(np.arange(30.0)[:, None], 20))
    count, p = pooling.block_permutation([(values, values)] * 2, 4000, 0)
    assert pooling.sign_test(count, 20, 0.5) < 1e-5
    assert p == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("second", "pooled_q", "cohort_q", "tier"),
    [(0.1, 0.049, 0.049, "A"), (0.1, 0.05, 0.049, "B"), (0.1, 0.049, 0.05, "B"), (0, 0, 0, "C")],
)
def test_tiers(second, pooled_q, cohort_q, tier):
    found = pooling.tiers(column(0.3, second), np.array([pooled_q]), column(0.9, cohort_q), 0.05)
    assert found == [tier]


def test_partial_spearman_matches_the_inverse_correlation_matrix():
    rng, strata = np.random.default_rng(4), np.arange(60) % 3
    x = (rng.normal(size=(60, 3)) + strata[:, None]).round(1)
    y = (x + rng.normal(size=x.shape)).round(1)
    x[:7, 1] = y[:7, 1] = np.nan
    for target, found in enumerate(ranks.partial_spearman(y, x, strata)):
        rows = np.c_[y[:, target], x[:, target], strata == 1, strata == 2]
        inverse = np.linalg.inv(reference.spearmanr(rows[np.isfinite(rows[:, 0])]).statistic)
        assert found == pytest.approx(-inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1]))


def test_a_lineage_mean_has_no_partial_correlation():
    strata = np.arange(30) % 3
    observed = np.random.default_rng(0).normal(size=(30, 1)) + strata[:, None]
    assert ranks.partial_spearman(observed, 0.1 * strata[:, None], strata) == [0]


def test_a_tie_for_the_short_list_goes_to_the_earlier_name_and_gaps_come_last():
    chosen = ranks.lowest(np.array([[0.0, 1, 1, np.nan]]), ["D", "C", "B", "A"], 2)
    assert chosen.tolist() == [[True, False, True, False]]


def test_cliffs_delta_counts_pairs_and_is_positive_for_lower_cases():
    rng = np.random.default_rng(5)
    cases, controls = rng.normal(-1, size=(38, 3)).round(1), rng.normal(size=(11, 3)).round(1)
    p, delta = contrasts.mann_whitney(cases, controls)
    assert delta == pytest.approx(np.sign(controls[None] - cases[:, None]).mean(axis=(0, 1)))
    assert (delta > 0).all()
    assert p[1] == pytest.approx(reference.mannwhitneyu(cases[:, 1], controls[:, 1]).pvalue)


def test_the_bootstrap_of_medians_matches_scipy():
    rng = np.random.default_rng(6)
    cases, controls = rng.normal(size=(38, 2)), rng.normal(size=(41, 2))

    def difference(first, second, axis):
        return np.median(first, axis) - np.median(second, axis)

    expected = reference.bootstrap(
        (cases, controls), difference, n_resamples=20_000, method="percentile", rng=0
    )
    estimate, *limits = contrasts.median_difference(cases, controls, 20_000, 0)
    assert estimate == pytest.approx(difference(cases, controls, 0))
    assert np.array(limits) == pytest.approx(np.array(expected.confidence_interval), abs=0.025)


def test_a_worked_standardised_difference():
    first = np.array([[1, 0.1], [3, 0.1], [5, 0.1], [np.nan, 0.1]])
    second = np.array([[0, 0.3], [2, 0.3]])
    found = contrasts.standardised_differences(first, second)
    assert found == pytest.approx([(3 - 1) / np.sqrt((4 + 2) / 2), np.nan], nan_ok=True)


def test_principal_components_match_scikit_learn():
    from sklearn.decomposition import PCA

    values = np.random.default_rng(7).normal(size=(15, 40)) * np.arange(1, 41)
    expected = PCA(2)
    scores = expected.fit_transform(reference.zscore(values))
    found, shares = contrasts.principal_components(values)
    assert np.abs(found) == pytest.approx(np.abs(scores))
    assert shares == pytest.approx(expected.explained_variance_ratio_)


@pytest.mark.parametrize(
    ("second", "p"), [([1, 2, 3], 2 / 6), ([3, 2, 1], 2 / 6), ([2, 1, 3, 4, 5], 10 / 120)]
)
def test_agreement_of_a_few_targets_has_an_exact_p(second, p):
    found = pooling.agreement(np.arange(len(second), dtype=float), np.array(second, dtype=float))
    assert found[2] == pytest.approx(p)


@pytest.mark.parametrize("count", [5, 9, 14, 50, 51, 200])
@pytest.mark.parametrize("places", [1, 9])  # one place gives ties and zeros
def test_rank_tests_equal_scipys(count, places):
    gains, other = np.random.default_rng(count).normal(0.2, 1, (2, count)).round(places)
    expected = reference.wilcoxon(gains, alternative="greater").pvalue
    assert ranks.signed_rank_p(gains) == pytest.approx(expected, rel=1e-9)
    gappy = np.column_stack([gains, np.where(other > 1, np.nan, other)])
    expected = reference.rankdata(gappy, axis=0, nan_policy="omit")
    np.testing.assert_array_equal(ranks.centred_ranks(gappy), expected - np.nanmean(expected, 0))
    if count > 10:
        expected = count, *reference.spearmanr(gains, other)
        assert pooling.agreement(gains, other) == pytest.approx(expected, rel=1e-9)
