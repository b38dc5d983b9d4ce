"""Binary and survival outcomes as single floats, and the links of their models."""

import numpy as np
import pytest
from scipy.special import logit
from sksurv.nonparametric import nelson_aalen_estimator

from auditkit.sdk import BINARY, Survival, apply_link, inverse_link


def test_times_and_status_survive_packing_even_at_time_0():
    times, status = np.array([0, 0, 2.5, 7, np.nan, 1]), np.array([1, 0, 1, 0, 1, np.nan])
    packed = Survival.pack(times, status).astype(np.float32).astype(float) + 0.0
    assert Survival().valid(packed).all()
    np.testing.assert_array_equal(Survival.unpack(packed)[0], [0, 0, 2.5, 7, np.nan, np.nan])
    assert Survival.unpack(packed)[1].tolist() == [True, False, True, False, False, False]


def test_a_negative_time_or_another_status_is_not_valid():
    assert not Survival().valid(Survival.pack([-1, -1, 3, np.inf], [1, 0, 2, 1])).any()
    assert BINARY.valid(np.array([0, 1, np.nan, 2, 0.5])).tolist() == [True] * 3 + [False] * 2


def test_an_event_at_the_horizon_counts_and_others_who_reach_it_are_event_free():
    kind, values = Survival(5), np.array([4, -4, 5, -5, 6, -6, np.nan])
    np.testing.assert_array_equal(kind.censored(values), [4, -4, 5, -5, -5, -5, np.nan])
    assert np.flatnonzero(kind.event_free(values)).tolist() == [3, 4, 5]
    assert (kind.information(values), Survival().information(values)) == (2, 3)
    assert BINARY.information(np.array([[1, 1], [1, 0], [1, 1], [np.nan, 1]])).tolist() == [0, 1]


def test_martingale_residuals_follow_the_nelson_aalen_hazard():
    rng = np.random.default_rng(0)
    times, events = rng.integers(1, 8, 50), rng.random(50) < 0.6
    steps, hazards = nelson_aalen_estimator(events, times)
    residuals = Survival().martingale_residuals(Survival.pack(times, events))
    np.testing.assert_allclose(residuals, events - hazards[np.searchsorted(steps, times)])


@pytest.mark.parametrize(
    ("link", "oracle"), [("logit", logit), ("cloglog", lambda p: np.log(-np.log(1 - p)))]
)
def test_a_link_and_its_inverse_stay_finite(link, oracle):
    risks = np.array([1e-6, 0.3, 0.999])
    np.testing.assert_allclose(apply_link(link, risks), oracle(risks))
    np.testing.assert_allclose(inverse_link(link, oracle(risks)), risks)
    extremes = inverse_link(link, np.array([-1e6, 1e6]))
    assert np.isfinite([oracle(extremes), apply_link(link, np.array([0.0, 1.0]))]).all()
