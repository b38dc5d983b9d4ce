import numpy as np
import pytest
from support_data import table_cohort

from auditkit.data import neighbours
from auditkit.data.identity import near_identical, repeated_profiles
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


def pairs(found):
    return {tuple(sorted(pair)) for pair in found.select("sample", "other").rows()}


def test_a_profile_that_one_table_has_twice_is_found():
    values = expression()
    values[70], values[71] = values[3], jitter(values[4])
    assert pairs(repeated_profiles(block("a", values))) == {("a3", "a70"), ("a4", "a71")}
    assert repeated_profiles(block("a", expression(noise=0.1))).is_empty()


def clinical(kind, rows=600):
    """Synthetic patients, of whom each two share their first five values."""
    random = np.random.default_rng(2)
    shared = np.repeat(random.normal(60, 12, (rows // 2, 5)), 2, axis=0)
    rare = random.random((rows, 30)) < 0.03
    rest = {
        "nothing": np.empty((rows, 0)),
        "constants": np.tile(np.arange(25.0), (rows, 1)),
        "flags": rare,
        "standardised flags": (rare - rare.mean(0)) / rare.std(0),
        "small values": random.normal(1, 0.02, (rows, 20)) * np.arange(1, 21),
    }
    return np.hstack([shared, rest[kind]])


@pytest.mark.parametrize(
    "kind", ["nothing", "constants", "flags", "standardised flags", "small values"]
)
def test_patients_who_share_five_values_are_no_twins(kind):
    values = clinical(kind)
    assert repeated_profiles(block("a", values)).is_empty()
    assert near_identical(block("a", values[::2]), block("b", values[1::2])).is_empty()


def test_a_patient_entered_twice_is_found_whatever_the_columns_scales():
    values = clinical("small values")
    values[-1] = values[0]
    assert pairs(repeated_profiles(block("a", values))) == {("a0", "a599")}


@pytest.mark.parametrize("width", [30, 300])
@pytest.mark.parametrize(("factor", "shift"), [(1e5, 0), (1e-5, 0), (1, -1e5), (None, 0)])
def test_the_same_copies_are_found_whatever_a_features_unit(width, factor, shift):
    random = np.random.default_rng(4)
    values = random.normal(size=(100, width))
    values[-3:] = values[:3] + random.normal(0, 0.15, (3, width))
    if factor is None:  # a unit for each column of a table, or one for a whole block of genes
        values *= 10.0 ** random.integers(-5, 6, width if width < 100 else 1)
    else:
        values[:, 1] = values[:, 1] * factor + shift
    assert pairs(repeated_profiles(block("a", values))) == {
        (f"a{n}", f"a{97 + n}") for n in range(3)
    }
    found = near_identical(block("a", values[:90]), block("b", values[90:]))
    assert pairs(found) == {(f"a{n}", f"b{7 + n}") for n in range(3)}


def test_the_search_of_large_cohorts_agrees_with_comparing_all_pairs(monkeypatch):
    random = np.random.default_rng(3)
    values = random.normal(size=(1000, 4)) @ random.normal(size=(4, 25))
    values += random.normal(size=values.shape)
    values[-40:] = values[:40] + random.normal(size=(40, 25)) * np.linspace(0, 0.2, 40)[:, None]
    values[random.random(values.shape) < 0.03] = np.nan
    whole, a, b = block("a", values), block("a", values[:700]), block("b", values[700:])
    expected = pairs(near_identical(a, b)), pairs(repeated_profiles(whole))
    monkeypatch.setattr(neighbours, "MOST_PAIRS", 0)
    assert (pairs(near_identical(a, b)), pairs(repeated_profiles(whole))) == expected
    assert len(expected[0] & {(f"a{n}", f"b{260 + n}") for n in range(40)}) >= 38


def test_a_crowd_of_copies_gives_a_few_pairs_for_each():
    values = np.vstack([expression(), np.tile(expression()[0], (60, 1))])
    found = repeated_profiles(block("a", values))
    assert found["sample"].n_unique() == 61
    assert len(found) < 10 * 61
