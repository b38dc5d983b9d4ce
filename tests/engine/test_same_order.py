from itertools import permutations

import numpy as np
import pytest
from scipy.stats import rankdata

from auditkit.engine.same_order import agreement, ranks_of


def test_ranks_are_dense_and_a_gap_is_zero():
    values = np.random.default_rng(0).integers(0, 9, (5, 30)).astype(float)
    values[values == 4] = np.nan
    expected = np.nan_to_num(rankdata(values, "dense", axis=1, nan_policy="omit"))
    assert np.array_equal(ranks_of(values), expected)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6]),
        ([1, 1, 1, 1, 2, 2], [1, 1, 1, 1, 2, 2]),
        ([1, 1, 2, 2, 3, 4], [1, 2, 2, 2, 3, 3]),
    ],
)
def test_the_evidence_is_the_exact_chance_of_no_swapped_pair(first, second):
    def no_swap(shuffled):
        return (np.subtract.outer(first, first) * np.subtract.outer(shuffled, shuffled) >= 0).all()

    chance = np.mean([no_swap(one) for one in permutations(second)])
    for other in (np.array(second), 9 - np.array(second)):
        found = agreement(np.array([[*first, 0, 5]]), np.array([[*other, 3, 0]]))
        assert found.breaks[0] == 0 and found.bits[0] == pytest.approx(-np.log2(chance))
        assert found.same_ties[0] == (first == second)
