"""Oversampled rows of calls are one patient's, and strangers with the same few calls are not."""

import numpy as np
import pytest

from auditkit.data.copies import copied_calls


@pytest.mark.parametrize(("genes", "share"), [(25, 0.3), (40, 0.08)])
def test_a_class_that_was_copied_four_times_is_found(genes, share):
    calls = np.random.default_rng(0).random((120, genes)) < share
    patient = np.r_[np.arange(120), np.tile(np.arange(20), 4)]
    first = copied_calls(calls[patient].astype(float), 0 * patient)
    assert np.mean(first[120:] == first[patient[120:]]) > 0.8
    assert (calls[patient][first] == calls[patient]).all()


HONEST = {
    "rare mutations": lambda random, rows: random.random((rows, 40)) < 0.03,
    "drivers and hypermutators": lambda random, rows: (
        random.random((rows, 60))
        < np.r_[0.5, 0.3, 0.2, np.full(57, 0.005)] + 0.3 * (random.random((rows, 1)) < 0.05)
    ),
    "levels of categories": lambda random, rows: np.hstack(
        [np.eye(4)[random.choice(4, rows, p=[0.6, 0.2, 0.1, 0.1])] for _ in range(6)]
    ),
    "deleted arms": lambda random, rows: (random.random((rows, 10)) < 0.1).repeat(5, axis=1),
}


@pytest.mark.parametrize("make", HONEST.values(), ids=HONEST)
@pytest.mark.parametrize("rows", [100, 2000])
def test_strangers_who_share_their_calls_are_no_copies(make, rows):
    values = make(np.random.default_rng(0), rows).astype(float)
    assert (
        len(np.unique(values, axis=0)) < rows and copied_calls(values, np.zeros(rows, int)) is None
    )
