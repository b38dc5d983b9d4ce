"""Files that could be misread without a word: each is set right, or refused with its cause."""

import os
import sys

import numpy as np
import polars as pl
import pytest
from support_data import NAN, assert_block, assert_outcomes, table_cohort, write
from support_study import guardrail_rows

import auditkit
from auditkit import cli
from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.data.cohort import CohortReader
from auditkit.data.readers.value_rules import ValueRules
from auditkit.engine.gate import Gate
from auditkit.errors import InputError, RefusedError
from auditkit.ledger.writer import Ledger
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import resolve
from auditkit.record.files import OUTCOMES

IDS = [f"S{n:02}" for n in range(40)]
LISTED = "id\n" + "\n".join(IDS)


def frame(values, ids=IDS, prefix="G"):
    columns = {f"{prefix}{at}": column for at, column in enumerate(np.transpose(values))}
    return pl.DataFrame({"id": ids, **columns})


def reader(folder, matrix, samples=LISTED, rules=None, **options):
    source = table_cohort(folder, matrix, samples, **options).source
    return CohortReader("lab", source, base=folder, measure="response", rules=rules)


@pytest.fixture
def linear():
    return np.random.default_rng(0).lognormal(4, 1.5, (40, 30))


@pytest.mark.parametrize("code", [-999, 9999, -99, 999.9, -32768, 1e200])
def test_a_code_among_features_is_refused_until_it_is_named(tmp_path, linear, code):
    values = np.log2(linear)
    values[3, 2] = code
    with pytest.raises(InputError, match=r'"G2" in "S03".*missing_codes'):
        reader(tmp_path, frame(values)).block("x")
    real = reader(tmp_path, frame(values), rules=ValueRules(real_values={"x": [code]}))
    np.testing.assert_array_equal(real.block("x").values, values)
    sealed_earlier = reader(tmp_path, frame(values), rules=ValueRules(strict=False))
    np.testing.assert_array_equal(sealed_earlier.block("x").values, values)
    named = reader(tmp_path, frame(values), rules=ValueRules({"x": [code]}))
    np.testing.assert_array_equal(named.block("x").values, np.where(values == code, NAN, values))


def test_a_code_that_recurs_need_not_be_far_off(tmp_path):
    viability = np.random.default_rng(0).uniform(-20, 120, (40, 2))
    viability[:3, 0] = -99
    with pytest.raises(InputError, match=r"x = \[-99\]"):
        reader(tmp_path, frame(viability)).block("x")


def test_counts_that_happen_to_be_99_or_999_pass(tmp_path):
    rng = np.random.default_rng(1)
    counts = np.floor(rng.lognormal(rng.normal(1, 2, 3000), 2, (40, 3000)))
    counts[:, :2] = 0
    counts[0, :2] = 99, 999
    np.testing.assert_array_equal(reader(tmp_path, frame(counts)).block("x").values, counts)


def test_a_code_among_covariates_is_refused_until_it_is_named(tmp_path, linear):
    samples = pl.DataFrame({"id": IDS, "age": [999, *range(40, 79)]})
    with pytest.raises(InputError, match=r"covariates = \[999\]"):
        reader(tmp_path, frame(linear), samples, covariates="age").block("covariates")
    rules = ValueRules({"covariates": [999]})
    block = reader(tmp_path, frame(linear), samples, rules, covariates="age").block("covariates")
    np.testing.assert_array_equal(block.values[:, 0], [NAN, *range(40, 79)])


@pytest.mark.parametrize(
    ("make", "wrong", "right"),
    [
        (lambda x: np.round(x * 1000), "tpm", "counts"),
        (lambda x: x * 1000, "tpm", "counts"),
        (np.round, "fpkm", "counts"),
        (lambda x: x / x.sum(axis=1, keepdims=True) * 1e6, "counts", "tpm"),
        (lambda x: np.log2(x + 1), "tpm", "log2_tpm"),
        (lambda x: np.log2(x + 1), "counts", "log2_tpm"),
    ],
)
def test_a_wrong_unit_is_refused_with_the_right_one(tmp_path, linear, make, wrong, right):
    with pytest.raises(InputError, match=f'declare the unit "{right}"'):
        reader(tmp_path, frame(make(linear)), units={"x": wrong}).block("x")
    assert reader(tmp_path, frame(make(linear)), units={"x": right}).block("x").unit


@pytest.mark.parametrize("units", [{}, {"x": "tpm"}])
@pytest.mark.parametrize(
    "row", ["__no_feature", "N_unmapped", "X__ambiguous", "Unassigned_NoFeatures"]
)
def test_summary_rows_are_no_genes_in_any_unit(tmp_path, units, row):
    matrix = f"gene,S1,S2\nEGFR,1,3\n{row},9000000,8000000\n"
    assert list(table_cohort(tmp_path, matrix, units=units).block("x").features) == ["EGFR"]


def test_ids_on_both_axes_are_refused_until_a_key_settles_it(tmp_path):
    matrix, samples = "entrez,1,2,3\n1,0.1,0.2,0.3\n2,0.4,0.5,0.6\n3,0.7,0.8,0.9\n", "id\n1\n2\n3\n"
    with pytest.raises(InputError, match=r'samples_in = { x = "columns" }'):
        table_cohort(tmp_path, matrix, samples).block("x")
    for way, first in (("columns", [0.1, 0.4, 0.7]), ("rows", [0.1, 0.2, 0.3])):
        block = table_cohort(tmp_path, matrix, samples, samples_in={"x": way}).block("x")
        assert block.values[0].tolist() == first


def repeated(column, levels, *, long=True):
    rows = [
        f"{sample},{'nib,' if long else ''}{level},{at + 10 * n}"
        for at, sample in enumerate(["S1", "S2", "S3"])
        for n, level in enumerate(levels)
    ]
    return "\n".join([f"sample,drug,{column},value" if long else f"sample,{column},nib", *rows])


@pytest.mark.parametrize("long", [True, False])
@pytest.mark.parametrize(
    ("column", "levels"),
    [("kind", ["auc", "r2"]), ("dose_uM", [0.1, 10]), ("timePoint", ["24h", "72h"]), ("c", [1, 5])],
)
def test_rows_that_measure_other_things_are_never_averaged(tmp_path, column, levels, long):
    keys = {"outcomes": repeated(column, levels, long=long), "replicates": "mean"}
    with pytest.raises(InputError, match=f'outcome_where = {{ "{column}"'):
        table_cohort(tmp_path, **keys).outcome_index(["nib"])
    chosen = table_cohort(tmp_path, **keys, outcome_where={column: levels[1]})
    assert_outcomes(chosen, ["nib"], {"S1": [10], "S2": [11], "S3": [12]})
    declared = table_cohort(tmp_path, **keys, replicate_columns=column)
    assert_outcomes(declared, ["nib"], {"S1": [5], "S2": [6], "S3": [7]})


def test_numbered_replicates_are_averaged(tmp_path):
    cohort = table_cohort(tmp_path, outcomes=repeated("Replicate", [1, 2]), replicates="mean")
    assert_outcomes(cohort, ["nib"], {"S1": [5], "S2": [6], "S3": [7]})


def test_a_long_table_with_two_columns_of_targets_is_refused(tmp_path):
    cohort = table_cohort(tmp_path, outcomes="sample,drug,target,value\nS1,nib,EGFR,1\n")
    with pytest.raises(InputError, match="outcome_columns"):
        cohort.outcome_index(None)


def test_censored_cells_are_refused_or_read_as_their_bound(tmp_path):
    matrix, samples = "id,IL6\nS1,<0.5\nS2,≥ 8\nS3,2\n", "id\nS1\nS2\nS3\n"
    with pytest.raises(InputError, match="censored_values"):
        reader(tmp_path, matrix, samples).block("x")
    with pytest.raises(InputError, match="censored_values") as refusal:
        reader(tmp_path, matrix, samples, outcomes=matrix).outcome_index(None)
    assert "S1" not in str(refusal.value) and "0.5" not in str(refusal.value)
    cohort = reader(tmp_path, matrix, samples, ValueRules(censored="bound"), outcomes=matrix)
    assert_block(cohort.block("x"), ["IL6"], {"S1": [0.5], "S2": [8], "S3": [2]})
    assert "(2)" in cohort.units["x"] and "2" not in cohort.outcome_index(None).note


def test_an_edited_gct_file_that_was_sealed_earlier_is_still_read(tmp_path):
    matrix = "#1.2\n5\t9\nName\tDescription\tS00\nEGFR\t\t1\n"
    block = reader(tmp_path, matrix, rules=ValueRules(strict=False)).block("x")
    assert_block(block, ["EGFR"], {"S00": [1]})


def study_in(folder, edits, **keys):
    """Two cohorts with one target, where `edits` replaces the first outcomes of each."""
    rng, cohorts = np.random.default_rng(2), {}
    for name, role in (("dev", "development"), ("ext", "validation")):
        ids, x = [f"{name}-{one}" for one in IDS], rng.normal(size=(40, 4))
        y = [f"{value:.4f}" for value in x[:, 0] + rng.normal(size=40)]
        y[: len(edits.get(name, ()))] = edits.get(name, ())
        files = {"x": frame(x, ids), "y": pl.DataFrame({"id": ids, "nib": y})}
        write(folder, {f"{name}/{file}.csv": one.write_csv() for file, one in files.items()})
        cohorts[name] = {
            **{"role": role, "source": "table", "path": str(folder / name), "permutations": 20},
            **{"samples": "x.csv", "features": {"x": "x.csv"}, "outcomes": "y.csv", **keys},
        }
    return {
        "title": "Synthetic",
        "seed": 1,
        "outcome": {"measure": "ic50"},
        "cohorts": cohorts,
        "model": {"learner": {"name": "ridge", "alpha": 1}},
        "candidates": {"x": {"blocks": ["x"]}},
    }


@pytest.mark.parametrize(("cell", "key"), [("-999", "missing_codes"), ("1e12", "censored_values")])
def test_development_outcomes_with_a_code_or_overflow_are_refused(tmp_path, cell, key):
    with pytest.raises(InputError, match=f"dev-S00.*{key}"):
        auditkit.run(study_in(tmp_path, {"dev": [cell]}), tmp_path / "study", report=False)
    assert not (tmp_path / "study").exists()


def test_a_survival_time_that_is_a_code_is_refused_until_it_is_named(tmp_path):
    protocol = study_in(tmp_path, {})
    del protocol["cohorts"]["ext"], protocol["model"]
    protocol["outcome"]["targets"] = ["os"]
    protocol["endpoints"] = {"os": {"type": "survival", "time": "t", "status": "s", "horizon": 50}}
    rows = {"id": [f"dev-{one}" for one in IDS], "t": [9999, *range(1, 40)], "s": [0, 1] * 20}
    pl.DataFrame(rows).write_csv(tmp_path / "dev/y.csv")

    def times():
        assembly = Assembly(resolve(Document.of_values(protocol), Catalog()))
        return np.abs(Gate(assembly).development()[:, 0])

    with pytest.raises(InputError, match=r"outcomes = \[9999\]"):
        times()
    protocol["cohorts"]["dev"]["missing_codes"] = {"outcomes": [9999]}
    np.testing.assert_array_equal(times(), [NAN, *range(1, 40)])


def test_locked_outcomes_are_set_right_and_counted_only_after_the_unlock(tmp_path):
    edits = {"dev": [">3"], "ext": ["-999", "-999", "1e200", ">3", ">3"]}
    protocol, out = study_in(tmp_path, edits, censored_values="bound"), tmp_path / "study"

    def counts(study):
        rules = ["censored-outcomes", "missing-codes-in-outcomes", "overflow-in-outcomes"]
        return [[row.values["count"] for row in guardrail_rows(study, rule)] for rule in rules]

    assert counts(auditkit.run(protocol, out, report=False)) == [[1], [], []]

    path = tmp_path / "ext/y.csv"
    sealed = path.read_bytes()
    path.write_bytes(sealed.replace(b"\n", b"\r\n"))
    with pytest.raises(RefusedError, match="dos2unix"):
        auditkit.run(protocol, out, report=False, unlock=True)
    path.write_bytes(sealed)

    study = auditkit.run(protocol, out, report=False, unlock=True)
    assert counts(study) == [[1, 2], [2], [1]]
    [file] = out.glob(f"entries/*-open-ext/{OUTCOMES}")
    opened = pl.read_parquet(file).sort("sample")
    assert opened["sample"].to_list() == [f"ext-{one}" for one in IDS[2:]]
    assert opened["value"][0] == opened["value"][1:].max()
    assert set(study.table("metrics").filter(cohort="ext")["evidence"]) == {"blinded validation"}

    protocol["cohorts"]["ext"]["real_values"] = {"outcomes": [-999]}
    study = auditkit.run(protocol, out, report=False, unlock=True, reason="They were measured.")
    assert set(study.table("metrics").filter(cohort="ext")["evidence"]) == {"exploratory"}


def test_running_out_of_memory_is_a_message(monkeypatch, capsys):
    monkeypatch.delenv("AUDITKIT_TRACEBACK", raising=False)
    monkeypatch.setattr(sys, "argv", ["auditkit", "check", "protocol.toml"])
    monkeypatch.setattr("auditkit.cli.app.app", lambda prog_name: np.empty(2**55))
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert "out of memory" in capsys.readouterr().err


def test_a_folder_of_the_users_own_entries_is_left_alone(tmp_path):
    write(tmp_path, {"entries/2024-notes/a.txt": "mine"})
    with pytest.raises(InputError, match="2024-notes"), Ledger(tmp_path).locked():
        pass
    assert (tmp_path / "entries/2024-notes/a.txt").read_text() == "mine"


@pytest.mark.skipif(os.name == "nt", reason="Windows paths are Unicode")
def test_a_path_that_is_not_utf8_is_refused(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        Ledger(tmp_path / os.fsdecode(b"caf\xe9"))


def test_a_stray_full_stop_makes_no_other_level_or_lineage(tmp_path, linear):
    classes = ["ii.", *(["I", "II", "N.O.S."] * 13)]
    samples = pl.DataFrame({"id": IDS, "stage": classes, "lineage": classes})
    cohort = reader(tmp_path, frame(linear), samples, covariates="stage")
    assert list(cohort.block("covariates").features) == ["stage=I", "stage=II", "stage=N.O.S."]
    assert set(cohort.samples["stratum"]) == {"I", "II", "N.O.S."}
