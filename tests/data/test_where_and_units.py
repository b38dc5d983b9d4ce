"""The table source's `where`, `covariates` and units."""

import numpy as np
import polars as pl
import pytest

from auditkit.catalog import Catalog
from auditkit.cohorts.side_files import plain_cohort
from auditkit.contracts.block import Block
from auditkit.data.covariates import as_in_training
from auditkit.errors import InputError

SAMPLES = pl.DataFrame(
    {
        "sample": ["a", "b", "c", "d"],
        "arm": ["Drug X", "drug x", "placebo", None],
        "dose": ["1.0", "2", "1", "NA"],
    }
)


def cohort(samples=SAMPLES, **keys):
    return plain_cohort(Catalog(), "trial", samples=samples, **keys)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"arm": "DRUG X"}, "ab"),
        ({"Arm": ["placebo", "Drug X"], "dose": 1}, "ac"),
        ({"sample": ["d"]}, "d"),
    ],
)
def test_where_keeps_the_matching_rows(where, kept):
    assert "".join(cohort(where=where).samples["sample"]) == kept


@pytest.mark.parametrize("typed", ["placebo.", "\uff50lacebo", " Placebo "])
def test_where_loses_no_row_to_a_full_stop_or_a_wide_letter(typed):
    samples = SAMPLES.with_columns(pl.col("arm").fill_null(typed))
    assert "".join(cohort(samples, where={"arm": "placebo"}).samples["sample"]) == "cd"


@pytest.mark.parametrize("where", [{"arm": "plcebo"}, {"site": 1}, {"arm": "placebo", "dose": 2}])
def test_where_that_finds_nothing_is_refused(where):
    with pytest.raises(InputError):
        _ = cohort(where=where).samples


def test_text_becomes_indicators_and_a_blank_a_gap():
    block = cohort(covariates=["arm", "dose"]).block("covariates")
    assert block.features == ["arm=Drug X", "arm=placebo", "dose"]
    np.testing.assert_array_equal(block.values, [[1, 0, 1], [1, 0, 2], [0, 1, 1], [np.nan] * 3])
    trained = as_in_training(block, ["arm=other", "dose=2", "age"]).values
    np.testing.assert_array_equal(trained.T, [[0, 0, 0, np.nan], [0, 1, 0, np.nan], [np.nan] * 4])


def test_a_word_among_numbers_is_refused():
    ages = pl.DataFrame({"sample": list("abcdefghijkl"), "age": [*map(str, range(11)), ">89"]})
    with pytest.raises(InputError, match=">89"):
        cohort(ages, covariates=["age"]).block("covariates")
    with pytest.raises(InputError, match="old"):
        as_in_training(Block(["a"], ["age=old"], np.ones((1, 1))), ["age"])


def test_counts_are_scaled_by_their_genes_alone_and_fpkm_is_logged():
    values = np.array([[10.0, 30, 5000, 700], [0, 8, 1, 1]])
    matrix = Block(["a", "b"], ["G1", "G2", "__no_feature", "N_unmapped"], values)
    counts = cohort(features={"x": matrix}, units={"x": "counts"}).block("x")
    assert counts.features == ["G1", "G2"]
    np.testing.assert_allclose(counts.values, np.log2(np.array([[25e4, 75e4], [0, 1e6]]) + 1))
    matrix = Block(["a", "b"], ["G1", "G2"], values[:, :2])
    fpkm = cohort(features={"x": matrix}, units={"x": "fpkm"}).block("x")
    np.testing.assert_allclose(fpkm.values, np.log2(values[:, :2] + 1))
