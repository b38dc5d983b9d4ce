import hashlib

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from support_data import (
    MATRIX,
    NAN,
    VALUES,
    assert_block,
    assert_outcomes,
    table_cohort,
    write,
)

from auditkit.data import cache, layouts
from auditkit.errors import InputError, RefusedError

GENES = ["EGFR", "KRAS"]
LONG = "sample,target,value\nS1,EGFR,1.5\nS1,KRAS,-2\nS2,KRAS,0.25\nS3,EGFR,3\nS3,KRAS,4\n"


@pytest.fixture
def parses(monkeypatch):
    calls, parse = [], layouts.parse
    monkeypatch.setattr(layouts, "parse", lambda *given: calls.append(1) or parse(*given))
    return calls


def test_a_file_is_parsed_once_for_each_content_and_reader(tmp_path, parses, monkeypatch):
    for folder in ("here", "moved"):
        cohort = table_cohort(tmp_path / folder)
        assert_block(cohort.block("x"), GENES, VALUES)
        assert cohort.inputs[-1].sha256 == hashlib.sha256(MATRIX.encode()).hexdigest()
    assert len(parses) == 1
    assert table_cohort(tmp_path, MATRIX.replace("1.5", "2.5")).block("x").values[0, 0] == 2.5
    monkeypatch.setattr(cache, "READER_VERSION", -1)
    table_cohort(tmp_path).block("x")
    assert len(parses) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-30], lambda b: b.replace(np.float64(1.5).tobytes(), bytes(8)), lambda b: b""],
)
def test_a_damaged_cache_entry_is_parsed_afresh(tmp_path, home, parses, damage):
    table_cohort(tmp_path).block("x")
    (entry,) = home.rglob("*.arrow")
    entry.write_bytes(damage(entry.read_bytes()))
    assert_block(table_cohort(tmp_path).block("x"), GENES, VALUES)
    assert len(parses) == 2


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path, home):
    (home / "cache").write_text("in the way")
    assert_block(table_cohort(tmp_path).block("x"), GENES, VALUES)


@pytest.mark.parametrize(
    ("outcomes", "options"),
    [
        (MATRIX, {}),
        (LONG, {}),
        (LONG.replace("sample,target,value", "id,Drug,AUC").replace("S3,KRAS", "s3,Kras"), {}),
        (pl.read_csv(LONG.encode()), {}),
        (LONG.replace("target,value", "a,b"), {"outcome_columns": {"target": "a", "value": "b"}}),
        (LONG + "S3,KRAS,3\nS3,KRAS,9\n", {"replicates": "median"}),
    ],
)
def test_outcomes_are_read_wide_or_long_and_never_stored(tmp_path, home, outcomes, options):
    cohort = table_cohort(tmp_path, outcomes=outcomes, **options)
    assert_outcomes(cohort, ["kras", "EGFR"], {"S3": [4, 3], "S2": [0.25, NAN], "S9": [NAN, NAN]})
    index = cohort.outcome_index(["EGFR", "TP53"])
    assert index.samples == ["S1", "S2", "S3"] and "TP53" not in index.targets
    assert index.measured.tolist() == [[True], [False], [True]]
    assert list(home.rglob("*")) == []


def test_a_repeated_outcome_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'"S3" occurs 2 times \(as for "KRAS"\)'):
        table_cohort(tmp_path, outcomes=LONG + "S3,KRAS,9\n").outcome_index(None)


@pytest.mark.parametrize("swapped", [MATRIX.replace("1.5", "2.5"), "<html>"])
def test_outcomes_swapped_after_the_index_are_refused(tmp_path, swapped):
    index = table_cohort(tmp_path, outcomes=MATRIX).outcome_index(None)
    with pytest.raises(RefusedError, match=r"y\.csv"):
        table_cohort(tmp_path, outcomes=swapped).read_outcomes(index, ["S1"])


def test_a_file_changed_between_two_readings_is_refused(tmp_path):
    cohort = table_cohort(tmp_path, outcomes=MATRIX)
    cohort.outcome_index(None)
    write(tmp_path, {"y.csv": MATRIX.replace("1.5", "2.5")})
    with pytest.raises(RefusedError, match="changed while it was in use"):
        cohort.outcome_index(None)


def test_a_message_quotes_no_outcome(tmp_path):
    with pytest.raises(InputError, match=r'holds "#\.#\*"'):
        table_cohort(tmp_path, outcomes=MATRIX.replace("1.5", "1.5*")).outcome_index(None)


def test_outcomes_cannot_serve_as_features(tmp_path, home):
    with pytest.raises(InputError, match="holds both the outcomes and the block"):
        table_cohort(tmp_path, outcomes=tmp_path / "x.csv").block("x")
    assert list(home.rglob("*")) == []


def test_outcomes_may_stand_in_the_samples_table_unseen(tmp_path):
    samples = "id,patient,response\nS1,P1,0.125\nS2,P2,0.5\n"
    cohort = table_cohort(tmp_path, samples=samples, outcomes=tmp_path / "samples.csv")
    assert "0.125" not in cohort.samples.write_csv()
    assert_outcomes(cohort, ["response"], {"S1": [0.125], "S2": [0.5]})


def test_two_targets_cannot_name_one_column(tmp_path):
    with pytest.raises(InputError, match='are both "EGFR"'):
        table_cohort(tmp_path, outcomes=MATRIX).outcome_index(["EGFR", "egfr"])


def test_data_in_memory_is_digested_by_value(tmp_path):
    def digest(frame):
        cohort = table_cohort(tmp_path, frame)
        cohort.block("x")
        return cohort.inputs[-1].sha256

    frame = pl.read_csv(MATRIX.encode())
    assert digest(frame) == digest(frame.to_pandas()) == digest(pl.concat([frame[:1], frame[1:]]))
    assert digest(frame) != digest(frame.with_columns(pl.col("KRAS") + 1e-12))


def test_samples_get_one_spelling_of_each_patient_and_lineage(tmp_path):
    listed = "id,Patient ID,tissue\nS4,NA,\nS1,P1,lung\nS2,p 1,lung\nS3,,LUNG\nS5,P1,Mars\n"
    samples = table_cohort(tmp_path, samples=listed).samples
    assert samples.select("group", "group_known", "stratum", "lineage").rows() == [
        ("P1", True, "lung", "Lung"),
        ("P1", True, "lung", "Lung"),
        ("S3", False, "lung", "Lung"),
        ("S4", False, "", ""),
        ("P1", True, "Mars", "Mars"),
    ]


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ("id,patient\nS1,P1\ns1,P2\n", "listed twice: S1, s1"),
        ("id,patient\nS1,P1\n,P2\n", "number 2 has no id"),
        ("id,patients\nS1,P1\n", 'no column "patient". Did you mean "patients"'),
    ],
)
def test_a_bad_list_of_samples_is_refused(tmp_path, listed, cause):
    with pytest.raises(InputError, match=f"samples.csv: .*{cause}"):
        _ = table_cohort(tmp_path, samples=listed, columns={"group": "patient"}).samples


def test_a_placeholder_neither_excludes_nor_links_a_sample(tmp_path):
    listed = "id,drop,also\nS1,NA,NA\nS2,no,X1; n/a\nS3,contaminated,\n"
    cohort = table_cohort(tmp_path, samples=listed, columns={"excluded": "drop", "xrefs": "also"})
    assert cohort.samples.select("excluded", "xrefs").rows() == [
        (None, ""),
        (None, "X1"),
        ("contaminated", ""),
    ]


def test_unlisted_samples_are_left_out_and_reported(tmp_path):
    cohort = table_cohort(tmp_path, MATRIX + "S9,1,1\n")
    assert_block(cohort.block("x"), GENES, VALUES)
    assert cohort.unlisted == {"x": ["S9"]}


def test_inputs_are_named_without_a_path_and_apart(tmp_path):
    write(tmp_path, {"a/d.csv": MATRIX, "b/d.csv": LONG})
    cohort = table_cohort(tmp_path, tmp_path / "a/d.csv", outcomes=tmp_path / "b/d.csv")
    cohort.block("x")
    cohort.outcome_index(None)
    names = {file.name for file in cohort.inputs}
    assert len(names) == 3
    assert not any("/" in name for name in names)
    assert not cohort.synthetic
    write(tmp_path, {"b/SYNTHETIC.txt": ""})
    assert cohort.synthetic


@pytest.mark.parametrize(
    ("unit", "given", "expected", "result"),
    [
        ("tpm", [0, 31], [0, 5], "log2_tpm"),
        ("log2_tpm", [0, 5], [0, 5], "log2_tpm"),
        ("log2_copy_ratio", [1, 2], [1, 3], "copy_ratio"),
        ("mutation_count", [0, 2], [0, 1], "carrier"),
    ],
)
def test_a_unit_is_converted_once(tmp_path, unit, given, expected, result):
    for _cached in (False, True):
        matrix = "id,A,B,C\nS1,{},{},\n".format(*given)
        block = table_cohort(tmp_path, matrix, units={"x": unit}).block("x")
        assert_block(block, list("ABC"), {"S1": [*expected, NAN]})
        assert block.unit == result


def test_a_wrong_unit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'"A" in "S1" is out of range for log2\(TPM'):
        table_cohort(tmp_path, "id,A\nS1,255\n", units={"x": "log2_tpm"}).block("x")
    logged = "id" + "".join(f",G{n}" for n in range(5000)) + "\nS1" + ",7.5" * 5000
    with pytest.raises(InputError, match="must not be taken twice"):
        table_cohort(tmp_path, logged, units={"x": "tpm"}).block("x")
    with pytest.raises(ValidationError, match='Did you mean "tpm"'):
        table_cohort(tmp_path, units={"x": "TPM"})


@pytest.mark.parametrize(("unit", "cells"), [("tpm", "3,12"), ("log2_tpm", f"2,{np.log2(13)}")])
def test_repeated_symbols_are_summed_on_the_linear_scale(tmp_path, unit, cells):
    matrix = f"id,A,A,B,B\nS1,{cells},,\n"
    cohort = table_cohort(tmp_path, matrix, units={"x": unit}, repeated_features="sum")
    assert_block(cohort.block("x"), ["A", "B"], {"S1": [4, NAN]})
