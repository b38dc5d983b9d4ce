"""Samples are known again by their features, and strangers are not."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact

from auditkit.data.mates import excess_bits
from auditkit.engine.exposure import ExposureLog, Look, Reading
from auditkit.engine.exposure.associations import same_associations
from auditkit.engine.exposure.sketches import Features
from auditkit.errors import InputError


@pytest.fixture
def random():
    return np.random.default_rng(0)


def reading(prefix, x, y, names=None):
    y = y.reshape(len(x), -1).astype(float)
    blocks = {"genes": names or [f"G{at}" for at in range(x.shape[1])]}
    features = Features(blocks, len(x), lambda at: x[:, at].T.astype(float), y.T)
    samples, targets = ([f"{prefix}{at}q" for at in range(count)] for count in y.shape)
    return Reading(samples, targets, y, features=features)


def shared_with(old, new):
    log = ExposureLog()
    log.note(old, Look("first", locked=True))
    looks = log.looks()[-1:]
    return next((found for _, found in log.looks_at(new, looks)), None)


ROWS = {"same": range(100), "come and go": range(10, 110), "half": range(50)}


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(
    ("kept", "rows", "scale"),
    [
        *((kept, rows, np.log) for kept in (1, 2, 3, 10) for rows in ("same", "come and go")),
        (3, "half", np.array),
    ],
)
def test_the_best_genes_give_the_same_patients_away(random, kept, rows, scale, renamed):
    x, y = random.normal(8, 1, (210, 1000)), random.random(210) < 0.4
    best = np.argsort(-np.abs(np.corrcoef(x[:100].T, y[:100])[-1, :-1]))[:kept]
    names = [f"G{at}" for at in (range(kept) if renamed else best)]
    first, rows = reading("a", x[:100], y[:100]), random.permutation(ROWS[rows])
    found = shared_with(first, reading("b", scale(x[rows][:, best]), y[rows], names))
    assert found.targets == 1 and found.samples >= 0.4 * len(rows)
    paired, earlier = found.earlier()
    assert np.mean(earlier[0] - 1 == y[rows][paired]) > 0.95
    assert not shared_with(first, reading("c", scale(x[110:, best]), y[110:], names))


@pytest.mark.parametrize("left_out", [0, 7])
def test_samples_that_are_swapped_for_others_count_as_left_out(random, left_out):
    x, y = random.normal(size=(120, 20)), random.random(120) < 0.5
    later = reading("b", x[left_out:] * 3, y[left_out:])
    found = shared_with(reading("a", x[:100], y[:100]), later)
    assert (found.samples, found.samples_left_out) == (100 - left_out, left_out)


def test_one_of_many_targets_is_known_by_its_own_best_genes(random):
    x, y = random.normal(size=(60, 3000)), random.normal(size=(60, 100))
    best = np.argsort(-np.abs(x.T @ (y[:, 71] - y[:, 71].mean())))[:3]
    later = reading("b", np.exp(x[:, best]), y[:, 71] > 0, [f"G{at}" for at in best])
    found = shared_with(reading("a", x, y), later)
    assert (found.samples, found.targets, found.targets_left_out) == (60, 1, 99)


def test_a_subgroup_with_unchanged_values_is_known_though_its_ranks_moved(random):
    x, y = random.normal(size=(200, 10)).round(2), random.random(200) < 0.5
    x[:30] += 2
    assert shared_with(reading("a", x, y), reading("b", x[:30], y[:30])).samples == 30


def clinical(random, n):
    age, nodes = random.normal(60, 10, n).round(), random.poisson(2, n)
    return np.c_[age, nodes, random.integers([2, 3, 4], size=(n, 3))]


COHORTS = {
    "mutations": lambda random, n: random.random((n, 80)) < np.geomspace(0.3, 0.02, 80),
    "five clinical values": clinical,
    "one marker": lambda random, n: random.normal(size=(n, 1)),
    "one marker, five times": lambda random, n: random.normal(size=(n, 1)) * np.arange(1, 6),
    "lineages": lambda random, n: np.eye(8)[np.arange(n) % 8] * 5 + random.normal(size=(n, 8)),
}


@pytest.mark.parametrize("make", COHORTS.values(), ids=COHORTS)
def test_strangers_are_not_linked_even_if_a_marker_nearly_decides_their_outcomes(random, make):
    def cohort(prefix, error):
        x = make(random, 100).astype(float)
        y = (x[:, 0] - x[:, 0].mean()) / x[:, 0].std() + error * random.normal(size=100) > 0
        return reading(prefix, x, y), x, y

    first, x, y = cohort("a", 2)
    assert shared_with(first, reading("b", x[::-1], y[::-1])).targets == 1
    for error in (0, 0.05, 0.5):
        assert not shared_with(cohort("c", error)[0], cohort("d", error)[0])


@pytest.mark.parametrize(
    "file",
    ["clinical/rotterdam-gbsg/features.csv", "translation/breast-patients/expression.csv.gz"],
)
def test_real_patients_are_linked_to_themselves_alone(shared, random, file):
    x = pl.read_csv(shared / "data" / file, infer_schema_length=None)[:, 1:300].to_numpy()
    x, y = random.permutation(x), random.random(len(x)) < 0.3
    half = len(x) // 2
    first = reading("a", x[:half], y[:half])
    assert shared_with(first, reading("b", x[20:half] * 2, y[20:half])).targets == 1
    assert not shared_with(first, reading("c", x[half:], y[half:]))


def test_the_bound_on_chance_is_fishers_exact_test():
    p = fisher_exact([[20, 80], [9, 291]], alternative="greater").pvalue
    assert excess_bits(20, 100, 9, 300) == pytest.approx(-np.log2(p))


def test_a_sketch_is_private_and_is_named_if_damaged(home, random):
    calls = reading("a", random.random((100, 50)) < 0.1, random.random(100))
    ExposureLog().note(calls, Look("first", locked=True))
    [path] = home.rglob("*.sketch")
    # Unenciphered, calls would repeat a few bytes.
    assert np.bincount(np.fromfile(path, np.uint8)).max() < 0.01 * path.stat().st_size
    path.write_bytes(path.read_bytes()[:-1])
    log, renamed = ExposureLog(), reading("b", random.random((100, 50)), random.random(100))
    with pytest.raises(InputError, match=path.name):
        list(log.looks_at(renamed, log.looks()))


@pytest.mark.parametrize("rows", [range(100), range(2, 100)])
def test_a_few_calls_give_a_cohort_away_by_how_they_go_with_its_outcome(random, rows):
    x, y = random.random((100, 1000)) < 0.3, random.random(100) < 0.5
    best = np.argsort(-np.abs(np.corrcoef(x.T, y)[-1, :-1]))[:8]
    names, rows = [f"G{at}" for at in best], random.permutation(rows)
    found = shared_with(reading("a", x, y), reading("b", x[rows][:, best], y[rows], names))
    assert (found.targets, found.samples_left_out) == (1, 100 - len(rows))


@pytest.mark.parametrize("prevalence", [0.03, 0.3])
def test_new_patients_in_whom_calls_truly_go_with_the_outcome_are_strangers(random, prevalence):
    def cohort():
        y = np.arange(100) % 2
        x = random.random((8, 100)) < prevalence * (0.5 + y)
        return y[None] + 1, x + 1

    assert not any(same_associations(cohort(), cohort()).any() for _ in range(1000))


def test_constant_outcomes_are_no_match(random):
    constant, genes = np.ones((1, 40), int), random.integers(1, 40, (2, 30, 40))
    assert not same_associations((constant, genes[0]), (constant, genes[1])).any()
