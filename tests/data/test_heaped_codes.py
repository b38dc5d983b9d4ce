"""A code for "missing" is found whatever the unit of the values around it."""

import numpy as np
import pytest

from auditkit.data.suspect_values import Inspection


def found_in(values):
    inspection = Inspection("outcomes")
    names = [[str(at) for at in range(size)] for size in values.shape]
    return np.isnan(inspection.mended(values, *names))


@pytest.mark.parametrize("unit", [0.001, 1.0, 1000.0])
@pytest.mark.parametrize("whole", [False, True])
def test_a_recurring_code_is_found_beyond_and_amid_the_values(unit, whole):
    values = np.random.default_rng(0).lognormal(2, 1, (200, 3)) * unit
    values = values.round() if whole else values
    values[:12, 1] = 9999
    np.testing.assert_array_equal(found_in(values), values == 9999)


def test_counts_that_pass_through_a_code_and_a_floor_near_one_are_measurements():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.uniform(900, 1100, 600), (1000, 600)).astype(float)
    assert ((counts == 999).sum(axis=0) >= 5).sum() > 100
    assert not found_in(counts).any()
    assert not found_in(rng.normal(-80, 30, (2000, 2)).clip(-100).round()).any()
