"""The small rules of development, each on its own."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from auditkit.modelling.cross_validation import FoldResult, mean_jaccard, modal_settings
from auditkit.modelling.preprocessing import _medians
from auditkit.modelling.tuning import FIT_RECORD, best_setting
from auditkit.sdk import BlockStatistics, Units, deal_groups
from auditkit_plugins.screens import Correlation


def test_ties_go_to_the_earlier_setting():
    assert best_setting(np.array([5, 5, 5]), np.array([0.1, 0.3, 0.3 + 1e-15]), 1) == 1
    assert best_setting(np.array([5, 5, 5]), np.array([0.4, 0.3, 0.2]), -1) == 2
    assert best_setting(np.array([3, 4, 4]), np.array([0.9, 0.1, 0.2]), 1) == 2
    assert best_setting(np.array([0, 0]), np.full(2, np.nan), 1) == 0


def folds(*choices):
    records = [np.array([(setting, score, True, 9, 0)], FIT_RECORD) for setting, score in choices]
    return [FoldResult(None, {"m": record}, {}, {}) for record in records]


def test_the_modal_setting_and_its_ties():
    assert modal_settings(folds((2, 0.1), (2, 0.1), (0, 0.9)), "m", 1) == [2]
    assert modal_settings(folds((0, 0.1), (0, 0.3), (1, 0.3), (1, 0.2), (2, 0.9)), "m", 1) == [1]
    assert modal_settings(folds((3, 0.2), (1, 0.2)), "m", 1) == [1]


def test_jaccard_is_the_mean_over_pairs_of_folds():
    sets = ([1, 2, 3], [2, 3, 4], [1, 2, 3])
    fits = {"m": {"width": np.array([3])}}
    results = [FoldResult(None, fits, {"m": [np.array(features)]}, {}) for features in sets]
    assert mean_jaccard(results, "m") == [(0.5 + 1 + 0.5) / 3]


@given(st.lists(st.tuples(st.integers(0, 5) | st.just(np.nan), st.integers(1, 4)), min_size=1))
def test_a_weighted_median_is_the_median_of_repeated_values(pairs):
    values, counts = np.array(pairs, dtype=float).T
    repeated = np.repeat(values, counts.astype(int))
    expected = 0 if np.isnan(repeated).all() else np.nanmedian(repeated)
    assert _medians(values[None], [0], np.arange(len(values)), counts)[0] == expected


@given(st.lists(st.integers(1, 4), min_size=5, max_size=120), st.integers(0, 99))
def test_groups_stay_whole_and_folds_are_even(sizes, seed):
    groups = [f"p{i}" for i, size in enumerate(sizes) for _ in range(size)]
    strata = [f"s{int(group[1:]) % 7 % 4}" for group in groups]
    parts = deal_groups(Units(range(len(groups)), groups, strata), [0.2] * 5, seed)
    assert len(set(zip(groups, parts, strict=True))) == len(sizes)
    counts = np.bincount(parts, minlength=5)
    assert counts.min() > 0 and np.ptp(counts) <= 2 * max(sizes)


def test_strata_are_balanced_and_rare_ones_are_merged():
    strata = ["big"] * 50 + ["middle"] * 10 + ["a", "a", "b", "c", "d"]
    ids = [f"s{i}" for i in range(65)]
    parts = deal_groups(Units(ids, ids, strata), [0.2] * 5, 1)
    assert set(Counter(parts[:50]).values()) == {10} and set(Counter(parts[50:60]).values()) == {2}
    assert sorted(parts[60:]) == [0, 1, 2, 3, 4]
    assert (parts != deal_groups(Units(ids, ids, strata), [0.2] * 5, 2)).any()


def test_the_screen_applies_eligibility_and_breaks_ties_by_position():
    def block(correlation, missing=0.0, variance=1.0):
        shape = np.ones(len(correlation))
        return BlockStatistics("b", missing * shape, variance * shape, np.array(correlation))

    gappy = block([0.9, 0.8, 0.7], missing=np.array([0.21, 0.2, 0]), variance=np.array([1, 1, 0]))
    tied = block([0.5, -0.5 - 1e-15, 0.1, -0.6])
    assert [list(kept) for kept in Correlation(top=3).select([gappy, tied])] == [[1], [0, 3]]
    each = Correlation(top=2, per_block=True).select([gappy, tied])
    assert [list(kept) for kept in each] == [[1], [0, 3]]
    assert list(Correlation(top=50).select([gappy])[0]) == [1]
    in_small_units = block([0.9, 0.8], variance=np.array([1e-8, 2e-8]))
    assert list(Correlation(top=50).select([in_small_units])[0]) == [0, 1]
    assert list(Correlation(top=50, min_variance=1e-8).select([in_small_units])[0]) == [1]
