"""Numbers that are equal on paper are treated as equal, whatever their last digits."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata

from auditkit.sdk import rounding


@pytest.mark.parametrize("unit", [1e-15, 1.0, 1e9])
def test_noise_changes_no_order_or_tie_in_any_unit(unit):
    rng = np.random.default_rng(0)
    exact = rng.integers(-4, 5, (40, 3)) / 7 * unit
    noisy = exact + rng.normal(size=exact.shape) * 1e-15 * unit
    exact[5, 0] = noisy[5, 0] = np.nan
    ranks = [rankdata(x, axis=0, nan_policy="omit") for x in (exact, rounding.tied(noisy, unit))]
    np.testing.assert_array_equal(*ranks)
    expected = np.argsort(exact[:, 0], kind="stable")
    np.testing.assert_array_equal(rounding.order(noisy[:, 0]), expected)
    assert rounding.largest(range(40), lambda row: noisy[row, 0]) == np.nanargmax(exact[:, 0])
    frame = pl.DataFrame({"value": noisy[:, 0]}).fill_nan(None).with_row_index()
    assert rounding.sorted_by(frame, "value")["index"].to_list() == expected.tolist()


def test_small_true_differences_are_kept():
    assert rounding.gap(0.1 + 0.2, 0.3) == 0 == rounding.gap(1e-17, 0, scale=1)
    assert rounding.gap(0.3 + 1e-9, 0.3) > 0 > rounding.gap(1e-20, 1e-18)
    assert rounding.gap(np.inf, 1) > 0
    assert rounding.tied([1e-20, 1e-18, 1.0]).tolist() == [1e-20, 1e-18, 1.0]
