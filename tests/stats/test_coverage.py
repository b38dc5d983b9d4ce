"""A quick, seeded part of `python -m benchmarks coverage`."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import binom, norm
from support_layers import make_layer
from support_metrics import MedianError

from auditkit.sdk import CONTINUOUS, Resampling, stats
from benchmarks import coverage
from benchmarks.coverage_studies import cross_validation, external_cohorts, spearman_of


def is_plausible(hits, goal):
    """False if so many hits, or so few, would occur less than once in 100 at the goal's limits."""
    low, high = goal
    return (
        binom.ppf(0.01, len(hits), low / 100) <= sum(hits) <= binom.isf(0.01, len(hits), high / 100)
    )


@pytest.mark.parametrize(("groups", "targets", "cohorts"), [(15, 1, 600), (15, 300, 100)])
def test_coverage_with_repeated_donors_and_gaps(groups, targets, cohorts):
    random, donors = np.random.default_rng(0), np.r_[:groups, : groups // 3]
    hits = {"jackknife": [], "percentile": []}
    for cohort in range(cohorts):
        x, noise = random.normal(size=(2, groups, targets))[:, donors]
        y = np.where(random.random(x.shape) < 0.1, np.nan, 0.5 * x + np.sqrt(0.75) * noise)
        for intervals in list(hits)[: 1 + (cohort < 20)]:
            resampling = Resampling(cohort, resamples=100, intervals=intervals)
            layer = make_layer(y, {"m": x}, groups=donors, resampling=resampling)
            found = stats.estimate(layer, "m", "spearman")
            if found.low is not None:
                hits[intervals].append(found.low <= spearman_of(0.5) <= found.high)
    assert len(hits["jackknife"]) > 0.98 * cohorts
    assert is_plausible(hits["jackknife"], coverage.NOMINAL)
    assert is_plausible(hits["percentile"], coverage.NOMINAL) == (targets == 1)


def test_a_difference_between_strong_correlations_is_covered_in_few_groups():
    x, noise, blur = np.random.default_rng(0).normal(size=(3, 15, 4000))
    layer = make_layer(0.8 * x + 0.6 * noise, {"m": x, "other": 0.6 * x + 0.8 * blur})
    found, truth = stats.difference(layer, "m", "other", "pearson"), 0.8 - 0.8 * 0.6
    assert 0.93 < np.mean((found.target_low <= truth) & (truth <= found.target_high)) < 0.97


@pytest.mark.parametrize(
    ("study", "studies", "goals"),
    [
        (
            partial(external_cohorts, groups=15, targets=60, messy=True, cohorts=3),
            1,
            dict.fromkeys(["spearman", "difference", "one target"], coverage.NOMINAL),
        ),
        (
            partial(cross_validation, targets=60, signal=0, candidates=5),
            2,
            dict.fromkeys(["spearman", "one target"], coverage.ON_NOISE)
            | {"selected beats the mean": (0, 3.5), "some beat the first": (0, 6)},
        ),
        (
            partial(cross_validation, targets=60, signal=0.6, candidates=2),
            2,
            dict.fromkeys(["first", "difference", "one target"], coverage.WITH_SIGNAL),
        ),
    ],
    ids=["external cohorts", "noise", "signal"],
)
def test_whole_studies(study, studies, goals):
    for rate in coverage.rates("test", study, studies, goals):
        assert is_plausible(rate.hits, rate.goal), rate.as_row()


def test_a_median_is_bootstrapped_because_the_jackknife_fails_for_it():
    class Jackknifed(MedianError):
        smooth = True

    random, truth = np.random.default_rng(0), norm.ppf(0.75)
    for metric, covers in ((MedianError(), True), (Jackknifed(), False)):
        metrics, hits = {"medae": stats.NamedMetric.of("medae", metric, CONTINUOUS)}, []
        for _ in range(40):
            layer = make_layer(
                random.normal(size=(41, 1)), {"m": np.zeros((41, 1))}, metrics=metrics
            )
            found = stats.estimate(layer, "m", "medae")
            hits.append(found.low <= truth <= found.high)
        assert is_plausible(hits, coverage.AT_LEAST_90) == covers
