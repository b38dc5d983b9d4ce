"""Bins of measured against predicted values are right, and give no sample's outcome away."""

import numpy as np
import pytest
from scipy.stats import zscore

from auditkit_plugins.analyses.core.binned import LEAST_GROUPS, bin_means


def made(rows, targets):
    rng = np.random.default_rng(0)
    predicted = rng.normal(size=(rows, targets))
    return predicted, predicted + rng.normal(size=(rows, targets))


def test_one_target_keeps_its_units():
    x, y = made(100, 1)
    bins = bin_means(x, y, np.arange(100), same_scale=True)
    tenths = np.argsort(x[:, 0]).reshape(10, 10)
    assert bins["predicted"].to_list() == pytest.approx(x[tenths, 0].mean(axis=1))
    assert bins["measured"].to_list() == pytest.approx(y[tenths, 0].mean(axis=1))
    assert bins["measured_sd"].to_list() == pytest.approx(y[tenths, 0].std(axis=1, ddof=1))


def test_differences_between_targets_do_not_pass_for_agreement():
    x, y = made(50, 3)
    levels = np.array([0, 100, 200])
    bins = bin_means(x + levels, y + levels, np.arange(50), same_scale=True)
    ordered = np.take_along_axis(zscore(y), np.argsort(x, axis=0), axis=0)
    assert bins["measured"].to_list() == pytest.approx(ordered.reshape(10, -1).mean(axis=1))


def test_bins_widen_until_each_has_enough_donors():
    x, y = made(60, 1)
    donors = np.argsort(np.argsort(x[:, 0])) // 4
    bins = bin_means(x, y, donors, same_scale=True)
    assert bins.height == 3 and bins["groups"].min() >= LEAST_GROUPS


def test_nothing_is_given_where_every_binning_would_disclose_or_mislead():
    x, y = made(40, 1)
    donors = np.arange(40)
    assert bin_means(x[:9], y[:9], donors[:9], same_scale=True) is None
    assert bin_means(x, y, donors % 4, same_scale=True) is None
    assert bin_means(x, (x > np.median(x)) * 1.0, donors, same_scale=True) is None
    assert bin_means(np.ones_like(x), y, donors, same_scale=True) is None
