"""Single features against an outcome, on synthetic data."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata, spearmanr
from statsmodels.duration.survfunc import survdiff

from auditkit import stats
from auditkit.contracts.outcomes import BINARY, CONTINUOUS, Survival


def paired(x, y, groups=None, strata=None, kind=CONTINUOUS):
    """Each column of `x` against the same column of `y`."""
    groups = pl.Series(np.arange(len(x)) if groups is None else groups).cast(pl.String)
    pairs = (np.arange(x.shape[1]),) * 2
    strata = None if strata is None else pl.Series(strata)
    return stats.associations(x, stats.outcome_scores(kind, y), pairs, groups, strata)


def test_the_correlation_is_spearmans_and_within_strata_its_partial_form():
    random = np.random.default_rng(0)
    x = random.integers(0, 9, (90, 1)).astype(float)
    y, strata = 0.1 * x + random.normal(size=x.shape), random.choice(["a", "b", "c"], 90)
    found, oracle = paired(x, y), spearmanr(x, y)
    assert found.correlation[0] == pytest.approx(oracle.statistic)
    assert np.log(found.p[0]) == pytest.approx(np.log(oracle.pvalue), rel=0.25)
    design, ranks = (strata[:, None] == ["a", "b", "c"]) * 1.0, rankdata(np.c_[x, y], axis=0)
    residuals = ranks - design @ np.linalg.lstsq(design, ranks)[0]
    partial = np.corrcoef(residuals.T)[0, 1]
    assert paired(x, y, strata=strata).correlation[0] == pytest.approx(partial)


def test_survival_gets_the_log_rank_test():
    random = np.random.default_rng(1)
    x = random.integers(0, 2, 400).astype(float)
    death, leaving = random.exponential(np.exp(-0.3 * x)), random.uniform(0, 3, 400)
    times, status = np.minimum(death, leaving), death < leaving
    found = paired(x[:, None], Survival.pack(times, status)[:, None], kind=Survival(None))
    assert found.correlation[0] > 0
    assert np.log(found.p[0]) == pytest.approx(np.log(survdiff(times, status, x)[1]), rel=0.1)


@pytest.mark.parametrize("kind", [CONTINUOUS, BINARY, Survival(2.0)], ids=lambda kind: kind.name)
def test_noise_is_significant_no_more_than_it_should_be_with_repeated_patients_and_gaps(kind):
    random = np.random.default_rng(2)
    groups = np.repeat(np.arange(60), random.integers(1, 6, 60))
    x, y = random.normal(size=(2, 60, 1000))[:, groups] + random.normal(0, 0.2, (2, len(groups), 1))
    if kind is BINARY:
        y = (y > 0.5) * 1.0
    elif kind is not CONTINUOUS:
        y = np.exp(y) * random.choice([-1, 1, 1], (60, 1000))[groups]
    x[random.random(x.shape) < 0.1] = np.nan
    assert 0.025 < np.mean(paired(x, y, groups, kind=kind).p < 0.05) < 0.065
    assert np.mean(paired(x, y, kind=kind).p < 0.05) > 0.15  # were each sample a patient


def test_what_only_lineage_explains_does_not_hold_within_lineages():
    random = np.random.default_rng(3)
    lineage = np.arange(90) % 6
    x, y = random.normal(size=(2, 90, 500)) + lineage[:, None]
    assert (paired(x, y).p < 0.001).all()
    assert np.mean(paired(x, y, strata=lineage.astype(str)).p < 0.05) < 0.065
    of_lineage = paired(lineage[:, None] * 1.0, y[:, :1], strata=lineage.astype(str))
    unknown = paired(x[:, :1], y[:, :1], strata=[""] * 90)
    assert np.isnan([of_lineage.p, unknown.p]).all()


@pytest.mark.parametrize("shared_patients", [0, 1])
def test_a_rare_mutation_and_a_rare_event_are_not_linked_by_chance(shared_patients):
    x, y = np.zeros((2, 1000, 1))
    x[:10], y[10 - shared_patients : 20 - shared_patients] = 1, 1
    assert paired(x, y, kind=BINARY).p[0] > 0.09  # Fisher's exact test gives 1 and 0.096
