"""Several samples of one patient are found from synthetic profiles, and strangers are not."""

import numpy as np
import pytest

from auditkit.data.replicates import in_runs, replicates


@pytest.fixture
def random():
    return np.random.default_rng(0)


def profiles(random, patient, kind, error):
    if kind == "calls":
        calls = random.random((patient.max() + 1, 300)) < 0.05
        return 1.0 * (calls[patient] & (random.random((len(patient), 300)) > error))
    return random.normal(random.normal(size=(patient.max() + 1, kind))[patient], error)


@pytest.mark.parametrize(("kind", "error"), [(3, 0.03), (10, 0.2), (100, 0.5), ("calls", 0.1)])
@pytest.mark.parametrize("sizes", [[2] * 60, [6] * 20, [50] * 12, [1, 2, 3, 6, 20, 50] * 4])
def test_any_number_of_replicates_is_found(random, kind, error, sizes):
    patient = np.repeat(np.arange(len(sizes)), sizes)
    first = replicates(profiles(random, patient, kind, error), 0 * patient)
    assert len(set(zip(patient, first, strict=True))) <= 1.1 * len(sizes)
    assert len(set(first)) >= 0.7 * len(sizes)


@pytest.mark.parametrize("count", [4, 6])
def test_a_few_patients_are_found_if_their_samples_are_nearly_copies(random, count):
    patient = np.arange(72) % count
    values = profiles(random, patient, 100, 0.3)
    assert np.array_equal(replicates(values, 0 * patient), patient)
    assert replicates(values, 1 + patient) is None


@pytest.mark.parametrize(("kind", "subtype"), [(4, 0.1), (100, 0.6), ("calls", 0.3)])
def test_strangers_named_lineages_and_a_few_large_subtypes_are_not(random, kind, subtype):
    rows = np.arange(200)
    assert replicates(profiles(random, rows, kind, 0.1), 0 * rows) is None
    assert replicates(profiles(random, rows, kind, 0.1).round(), 0 * rows) is None
    assert replicates(profiles(random, rows % 4, kind, subtype), 0 * rows) is None
    assert replicates(profiles(random, rows % 40, kind, 0.1), 1 + rows % 40) is None


def test_replicates_are_found_among_too_many_rows_to_compare_all(random):
    patient = np.arange(4200) % 700
    assert np.array_equal(replicates(profiles(random, patient, 40, 0.2), 0 * patient), patient)


def test_outcomes_run_only_if_they_are_finely_recorded(random):
    assert in_runs(random.normal(size=30).repeat(4)).all()
    for digits in range(4):
        assert not in_runs(random.normal(size=300).round(digits)).any()
    assert not in_runs(np.log1p(random.poisson(20, 300))).any()
