import numpy as np
import pytest
from support_data import table_cohort

from auditkit.data.identity import near_identical
from auditkit.sdk import Block


def block(prefix, values):
    rows, columns = values.shape
    return Block([f"{prefix}{n}" for n in range(rows)], [f"G{n}" for n in range(columns)], values)


def expression(noise=0.7):
    """Synthetic: 90 samples in three lineages, over gene means that dominate the profiles."""
    random = np.random.default_rng(0)
    lineages = random.normal(0, 1, (3, 300))[np.arange(90) % 3]
    return np.maximum(random.gamma(2, 2, 300) + lineages + random.normal(0, noise, (90, 300)), 0)


def jitter(values):
    return values + np.random.default_rng(1).normal(0, 0.1, values.shape)


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v,
        jitter,
        lambda v: 2**v - 1,
        lambda v: 2 ** jitter(v),
        lambda v: (v - v.mean(1, keepdims=True)) / v.std(1, keepdims=True),
        lambda v: (v - v.mean(0)) / v.std(0),
        lambda v: np.where(np.random.default_rng(1).random(v.shape) < 0.2, np.nan, v),
    ],
    ids=["same", "noise", "linear", "linear with noise", "by sample", "by gene", "gaps"],
)
def test_a_renamed_copy_is_found(change):
    values = expression()
    found = near_identical(block("a", values[:50]), block("b", change(values[48:])))
    assert found.select("sample", "other").rows() == [("a48", "b0"), ("a49", "b1")]


def test_a_copy_is_found_among_two_samples():
    values = expression()
    assert near_identical(block("a", values[:2]), block("b", 2 ** values[1:2])).rows() == [
        ("a1", "b0", 1.0)
    ]


def test_a_tight_lineage_raises_no_alarm():
    values = expression(noise=0.1)
    assert near_identical(block("a", values[:50]), block("b", values[50:])).is_empty()


def test_profiles_that_say_little_raise_no_alarm():
    mutations = np.zeros((40, 300))
    mutations[::2, 0] = 1
    assert near_identical(block("a", mutations), block("b", mutations)).is_empty()
    few = expression()[:, :5]
    assert near_identical(block("a", few), block("b", few)).is_empty()


@pytest.mark.parametrize("name", ["expression", "copy_number"])
def test_real_lines_are_told_apart(shared, tmp_path, name):
    folder = shared / "data/drugs"
    a, b = (
        table_cohort(
            tmp_path, folder / f"{name}.csv.gz", folder / f"samples-{part}-CTD2.csv"
        ).block("x")
        for part in ("not-in", "in")
    )
    planted = Block([*b.samples, "copy"], b.features, np.vstack([b.values, a.values[7] * 2]))
    assert near_identical(a, planted).select("sample", "other").rows() == [(a.samples[7], "copy")]
