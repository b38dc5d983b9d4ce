"""A quick, seeded part of `python -m benchmarks.further_coverage`."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from support_layers import FakeStudy, tables

from auditkit_plugins.analyses.transfer import Attenuation
from benchmarks.further_coverage import cohort, synthesis


def test_the_intervals_of_means_over_many_targets_hold_the_truth():
    held = defaultdict(list)
    for seed in range(40):
        for name, right in synthesis(np.random.default_rng(seed), (20, 20), 60, 0.8, 0.0):
            held[name].extend(right)
    assert len(held) == 4 and all(np.mean(own) >= 0.87 for own in held.values())


def test_attenuation_is_the_change_within_targets_even_from_a_pooled_score():
    inside, outside = (cohort(np.random.default_rng(n), n, 4, 0.5, 0.0) for n in (40, 30))
    levels = np.arange(4) * 5
    inside = replace(
        inside,
        cohort="holdout",
        role="holdout",
        pooled=True,
        observed=inside.observed + levels,
        predicted={"model": inside.predicted["model"] + levels},
    )
    found = tables(list(Attenuation().on_study(FakeStudy([inside, outside]))))
    row = found["attenuation"].row(0, named=True)
    assert row["estimate"] == pytest.approx(row["external"] - row["internal"])
