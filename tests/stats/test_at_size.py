"""Large cohorts are resampled in bounded memory, and give the answers of small ones."""

import tracemalloc

import numpy as np
import pytest
from scipy.stats import norm
from support_layers import make_layer

from auditkit.sdk import stats
from auditkit.stats import jackknife, permutation


def normal_layer(rows, targets=1, signal=0.5):
    x, noise = np.random.default_rng(0).normal(size=(2, rows, targets))
    return make_layer(signal * x + np.sqrt(1 - signal**2) * noise, {"m": x})


def test_a_large_cohort_has_few_blocks_and_the_right_standard_error():
    layer = normal_layer(50_000)
    assert len(jackknife.row_counts(layer)) == 51
    error = stats.estimate(layer, "m", "pearson").standard_error
    assert error == pytest.approx(0.75 / np.sqrt(50_000), rel=0.25)


def test_permutations_in_batches_are_tested_as_they_are_drawn(monkeypatch):
    monkeypatch.setattr(permutation, "MOST_SOURCES", 2**16)
    rows, count = 2000, 1000
    stats.permutation_test(normal_layer(20), "m", "spearman")  # compiles
    layer = normal_layer(rows, signal=0.03)
    tracemalloc.start()
    found = stats.permutation_test(layer, "m", "spearman", permutations=count)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * count  # all at once, they take 8 bytes a cell
    y, x = (side[:, 0].argsort().argsort() for side in (layer.observed, layer.predicted["m"]))
    sources = stats.permutation_sources(layer, count)
    assert len(np.unique(sources, axis=0)) == count
    assert found.null == pytest.approx([np.corrcoef(y[moved], x)[0, 1] for moved in sources])
    tails = 2 if layer.resampling.alternative == "two-sided" else 1
    assert found.p == pytest.approx(tails * norm.sf(found.statistic * np.sqrt(rows)), abs=0.04)
