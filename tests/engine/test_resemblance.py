"""One patient under two ids, whose outcomes were measured again, shows in the cohort as a whole."""

import numpy as np
import polars as pl
import pytest

from auditkit.engine.guards.resemblance import Comparison, look_alikes


@pytest.fixture
def random():
    return np.random.default_rng(0)


def across(first, later):
    origin = np.repeat([0, 1], [len(first), len(later)])
    rows = np.arange(len(origin))
    compared = Comparison(origin, rows, rows[origin == 1], rows[origin == 0])
    return look_alikes(np.vstack([first, later]).astype(float), compared)


def within(values, group=None):
    rows = np.arange(len(values))
    compared = Comparison(0 * rows, rows if group is None else group, rows, rows)
    return look_alikes(values.astype(float), compared)


def profiles(random, kind, error):
    """Two measurements of 200 patients."""
    if kind == "calls":
        return (random.random((200, 200)) < 0.05) & (random.random((2, 200, 200)) > error)
    return random.normal(size=(200, kind)) + error * random.normal(size=(2, 200, kind))


@pytest.mark.parametrize(("kind", "error"), [(3, 0.03), (5, 0.1), (19, 0.4), ("calls", 0.2)])
def test_patients_who_come_twice_are_found_and_strangers_are_not(random, kind, error):
    first, again = profiles(random, kind, error)
    rows, partners = across(first[:100], again[:60])
    assert np.mean(rows - 100 == partners) > 0.9
    assert not across(first[:100], again[100:])
    twice = np.vstack([first[:60], again[:60]])
    assert within(twice)
    assert not within(twice, group=np.arange(120) % 60)
    assert not within(first)


def test_assays_that_agree_poorly_still_show_the_same_patients(random):
    lineages = random.normal(size=(5, 300))[np.arange(200) % 5] / 2
    first, again = lineages + profiles(random, 300, 1.5)  # they correlate at about 0.35
    assert across(first[:100], again[:60])
    assert not across(first[:100], again[100:])


def three_factors(random):
    return random.normal(size=(600, 3)) @ random.normal(size=(3, 200))


def test_patients_come_twice_in_a_block_that_three_factors_drive(random):
    first, again = random.normal(three_factors(random), 0.03, (2, 600, 200))
    assert across(first[:100], again[:60]) and within(np.vstack([first[:60], again[:60]]))


HONEST = {
    "rounded": lambda random: (2 * random.normal(size=(600, 4))).round(),
    "clinical": lambda random: np.c_[
        random.normal(60, 10, 600).round(), random.integers([2, 2, 3, 4], size=(600, 4))
    ],
    "nearly one feature": lambda random: random.normal(random.normal(size=(600, 1)), 0.1, (600, 6)),
    "subtypes": lambda random: random.normal(4 * np.eye(10)[random.integers(10, size=600)]),
    "three factors": lambda random: random.normal(three_factors(random), 0.2),
    "rare mutations": lambda random: random.random((600, 100)) < 0.01,
    "deleted arms": lambda random: (random.random((600, 40)) < 0.04).repeat(5, axis=1),
}


@pytest.mark.parametrize("make", HONEST.values(), ids=HONEST)
@pytest.mark.parametrize("size", [40, 300])
def test_honest_cohorts_whose_patients_often_look_alike_pass(random, make, size):
    values = make(random)
    assert not within(values[:size]) and not across(values[:size], values[size : 2 * size])


@pytest.mark.parametrize("study", ["rotterdam-gbsg", "testicular"])
def test_real_patients_pass_unless_they_come_twice(shared, random, study):
    file = shared / "data/clinical" / study / "features.csv"
    table = pl.read_csv(file, infer_schema_length=None).drop_nulls()
    values = random.permutation(table[:, 1:].to_numpy())
    assert not within(values) and not across(values[:250], values[250:500])
    assert across(values[:250], values[:150])
