import bz2
import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support_data import MATRIX, NAN, SAMPLES, VALUES, assert_block, table_cohort, write

from auditkit.data.cohort import CohortReader
from auditkit.data.readers import limits, text
from auditkit.data.readers.tables import read_table
from auditkit.data.readers.value_rules import ValueRules
from auditkit.errors import InputError
from auditkit.sdk import Block

GENES = ["EGFR", "KRAS"]
FRAME = pl.read_csv(MATRIX.encode())


def saved(writer):
    writer(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return buffer.getvalue()


def each_line(change):
    return lambda clean: "".join(change(line) + "\n" for line in clean.splitlines())


SAME = {
    "tabs": lambda s: s.replace(",", "\t"),
    "semicolons with decimal commas": lambda s: s.replace(",", ";").replace(".", ","),
    "spaces": lambda s: s.replace(",,", ",NA,").replace(",", " "),
    "space after the separator": lambda s: s.replace(",", ", "),
    "windows": lambda s: "\ufeff" + s.replace("\n", "\r\n"),
    "old mac": lambda s: s.replace("\n", "\r"),
    "no last line break": str.rstrip,
    "empty rows": lambda s: "\n" + s.replace("\nS2", "\n\n,,\n  \nS2") + ",,\n\n",
    "title": lambda s: "Screen results\n\n" + s,
    "title with a comma": lambda s: "Exported 3 May, 2024\n" + s,
    "title with many commas": lambda s: "Screens, lines, genes, dates, and so on\n" + s,
    "padded title": lambda s: "Screen results,,\n,,\n" + s,
    "comments": lambda s: "# gene-model: a, b, c\n" * 80 + s,
    "group names": lambda s: "Details,,Values\n" + s,
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "trailing separator": each_line(lambda line: line + ","),
    "columns reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "ids second": each_line(lambda line: ",".join(line.split(",")[at] for at in (1, 0, 2))),
    "named row counter": lambda s: pd.read_csv(io.StringIO(s)).reset_index().to_csv(),
    "row counter": lambda s: pd.read_csv(io.StringIO(s)).to_csv(),
    "header case": lambda s: s.replace("id,patient", " ID , Patient"),
    "gzip": lambda s: gzip.compress(s.encode()),
    "parquet": lambda s: saved(pl.read_csv(s.encode()).write_parquet),
    "pandas parquet": lambda s: saved(pd.read_csv(io.StringIO(s), index_col=0).to_parquet),
    "arrow": lambda s: saved(pl.read_csv(s.encode()).write_ipc),
    "workbook": lambda s: saved(pl.read_csv(s.encode()).write_excel),
    "polars": lambda s: pl.read_csv(s.encode()),
    "pandas": lambda s: pd.read_csv(io.StringIO(s)),
    "pandas with an index": lambda s: pd.read_csv(io.StringIO(s), index_col=0),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_saved_another_way_gives_the_same_cohort(tmp_path, form):
    samples = SAMPLES if form == "title with many commas" else SAME[form](SAMPLES)
    cohort = table_cohort(tmp_path, SAME[form](MATRIX), samples)
    assert cohort.samples.select("sample", "group", "stratum").rows() == [
        ("S1", "P1", "Lung"),
        ("S2", "P1", "Lung"),
        ("S3", "P2", "Skin"),
    ]
    block = cohort.block("x")
    order = np.argsort(block.features)
    assert_block(
        Block(block.samples, sorted(block.features), block.values[:, order]), GENES, VALUES
    )


@pytest.mark.parametrize(
    "matrix",
    [
        '"EGFR"\t"KRAS"\n"S1"\t1.5\t-2\n"S2"\tNA\t0.25\n"S3"\t3\t4\n',
        "gene,S1,S2,S3\nEGFR,1.5,,3\nKRAS,-2,0.25,4\n",
        MATRIX.replace("S1", " s 1").replace("-2", "−2"),
        MATRIX.replace(",,", ",#N/A,") + "Total,4.5,2.25\n",
        'id,EGFR,KRAS\nS1,"1,5",-2\nS2,,"0,25"\nS3,3,4\n',
        workbook(notes=[["Read me"]], data=[["A title"], [], FRAME.columns, *FRAME.rows()]),
        Block(list(VALUES), GENES, np.array(list(VALUES.values()))),
        "S1,S2,S3,gene\n1.5,,3,EGFR\n-2,0.25,4,KRAS\n",
        ",line,EGFR,KRAS\n0,S1,1.5,-2\n1,S2,,0.25\n2,S3,3,4\n",
        FRAME.select("EGFR", "KRAS", line="id"),
        "Table 1. Results of all screens\nid EGFR KRAS\nS1 1.5 -2\nS2 NA 0.25\nS3 3 4.0\n",
        MATRIX.replace("S1", "S1\u200b"),
    ],
    ids=[
        *("r", "genes in rows", "id case", "total", "quoted commas", "notes sheet", "block"),
        *("genes last", "counter", "frame with ids last", "spaces and a title", "invisible mark"),
    ],
)
def test_other_forms_of_a_matrix(tmp_path, matrix):
    assert_block(table_cohort(tmp_path, matrix).block("x"), GENES, VALUES)


def test_a_first_feature_named_like_a_row_counter_is_kept(tmp_path):
    block = table_cohort(tmp_path, "V1,V2,id\n0.5,1,S1\n1.5,2,S2\n").block("x")
    assert_block(block, ["V1", "V2"], {"S1": [0.5, 1], "S2": [1.5, 2]})


def test_numbers_stay_ids_and_labels(tmp_path):
    matrix, samples = "id,mean,1956,43847\n1,1,2,3\n2,4,5,6\n", "id\n1\n2\n"
    block = table_cohort(tmp_path, matrix.replace("id", ""), samples).block("x")
    assert_block(block, ["mean", "1956", "43847"], {"1": [1, 2, 3], "2": [4, 5, 6]})


def test_samples_joined_end_to_end_gain_no_sample(tmp_path):
    joined = table_cohort(tmp_path, samples=SAMPLES + "id,patient,tissue\nS4,P3,\n")
    assert joined.samples["sample"].to_list() == ["S1", "S2", "S3", "S4"]


def test_a_missing_header_is_noticed_in_the_samples_and_through_the_cache(tmp_path):
    with pytest.raises(InputError, match='"S1", whose row stands in place of a header'):
        table_cohort(tmp_path, samples=SAMPLES.partition("\n")[2]).block("x")
    for _ in range(2):
        with pytest.raises(InputError, match="Put the names of the columns above"):
            table_cohort(tmp_path, "S1,1,2\nS2,3,4\n").block("x")


def test_a_total_is_no_sample(tmp_path):
    with pytest.raises(InputError, match=r'samples\.csv: "Total" looks like a summary'):
        _ = table_cohort(tmp_path, samples=SAMPLES + "Total,,\n").samples


REFUSED = {
    "web page": "\n<!DOCTYPE html><html><body>Verify that you are human",
    "web page, not a table": '<div class="a">\n<p>Sign in, please</p>\n</div>',
    "JSON": '{"message": "Not authorised", "code": 403}',
    "PDF": b"%PDF-1.4\n%\xe2\xe3",
    "other means than gzip": bz2.compress(MATRIX.encode()),
    '"Total" looks like a summary': "gene,S1,S2\nA,1,2\nTotal,1,2\nB,0,0\n",
    '"Mean" looks like a summary': "id,A,B,Mean\nS1,1,3,2\n",
    "45537 are dates": MATRIX.replace("KRAS", "45537"),
    "2-Sep are dates": MATRIX.replace("KRAS", "2-Sep (4735)"),
    "digits are grouped": MATRIX.replace("1.5", '"1,234.5"'),
    "a row number before them": "id,A,B\n1,S1,0.5,\n2,S2,0.25,\n",
    'first row is that of the sample "S1"': "S1,1,2\nS2,3,4\nS3,5,6\n",
    "cannot be aligned": "id    EGFR  KRAS\nS1    1.5   2.0\nS2    3.25  4.0\n",
    "is empty": "",
    "no values": "id,EGFR,KRAS\n",
    "no header row": "S1,1.5,2.5\nS2,0.5,0.25\n",
    "Line 4 has 2 cells where the header has 3.*cut short": MATRIX[:-3],
    "Line 2 has 4 cells": MATRIX.replace("1.5", "1,5"),
    "Line 2 has 2 cells": "id,A,B\nS1,1\nS2,2,3,4\nS3,5,6\n",
    "unclosed quotation mark": MATRIX.replace("S3", '"S3'),
    "gzip data is cut short": gzip.compress(MATRIX.encode())[:-12],
    "cut short or damaged": saved(FRAME.write_parquet)[:-20],
    "workbook that is cut short": saved(FRAME.write_excel)[:-200],
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "not UTF-8": MATRIX.encode("utf-16"),
    "encoding": MATRIX.replace("KRAS", "Ké").encode("cp1252"),
    'Row "S1", column "EGFR" holds "1.5x"': MATRIX.replace("1.5", "1.5x"),
    'holds "1.5 2.5"': MATRIX.replace("1.5", "1.5 2.5"),
    'holds "inf"': MATRIX.replace("1.5", "inf"),
    '"1,234", where the comma could mark': "id\tA\nS1\t1,234\nS2\t12\n",
    '"0,5", where the comma could mark': "id;A\nS1;0,5\nS2;1.234\n",
    "1-Mar, 2024-09-02 are dates": MATRIX.replace("EGFR,KRAS", "1-Mar,2024-09-02"),
    'label "EGFR" occurs 2 times': MATRIX.replace("KRAS", "EGFR"),
    'sample "S1" occurs 2 times': MATRIX.replace("S2", "s1"),
    'values but no name: the one after "S1"': MATRIX.replace("S2", ""),
    "no value for any sample.*T1": MATRIX.replace("S1", "T1")
    .replace("S2", "T2")
    .replace("S3", "T3"),
    "several sheets": workbook(a=[["id", "A"], ["S1", 1]], b=[["id", "A"], ["S1", 2]]),
    "cell of over": "x" * 200_000 + "\n1\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, cause):
    with pytest.raises(InputError, match=f"^x.csv: .*{cause}"):
        table_cohort(tmp_path, REFUSED[cause]).block("x")


def test_a_sheet_is_named_after_the_file_and_keeps_every_digit(tmp_path):
    rows = [["id", "A", "B"], ["S1", 1.234567890123e-12, 0.1234567890123456]]
    write(tmp_path, {"book.xlsx": workbook(a=[["id", "A"], ["S1", 1]], b=rows)})
    block = table_cohort(tmp_path, tmp_path / "book.xlsx#b").block("x")
    assert block.values.tolist() == [rows[1][1:]]
    with pytest.raises(InputError, match=r'no sheet "c"\. Its sheets are a, b'):
        table_cohort(tmp_path, tmp_path / "book.xlsx#c").block("x")


@given(
    arrays(float, (7, 3), elements=st.floats(allow_infinity=False)),
    st.sampled_from(",;\t"),
    st.integers(1, 200),
)
def test_numbers_survive_exactly_wherever_a_chunk_ends(tmp_path_factory, values, separator, size):
    values[:, 1] = 1
    ids = [f'S "{at}",\nb' if at == 5 else f"S{at}" for at in range(7)]
    content = pd.DataFrame(values, ids, list("ABC")).to_csv(sep=separator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "CHUNK_CHARACTERS", size)
        patch.setattr(text, "_HEAD_ROWS", 4)
        folder = tmp_path_factory.mktemp("chunks")
        patch.setenv("AUDITKIT_HOME", str(folder))
        source = table_cohort(folder, content, pl.DataFrame({"sample": ids})).source
        rules = ValueRules(real_values={"x": values.ravel().tolist()})
        block = CohortReader("lab", source, base=folder, measure="y", rules=rules).block("x")
    assert block.samples == ids
    np.testing.assert_array_equal(block.values, values)


def test_ids_stay_text(tmp_path):
    write(tmp_path, {"t.csv": 'id,note,\n007,None,\n1e3,"a,\nb",\n'})
    assert read_table(tmp_path / "t.csv")[:, :2].rows() == [("007", "None"), ("1e3", "a,\nb")]


def test_a_table_with_a_short_row_is_not_padded(tmp_path):
    with pytest.raises(InputError, match=r"samples\.csv: Line 4 has 2 cells"):
        _ = table_cohort(tmp_path, samples=SAMPLES.removesuffix(",Skin\n")).samples


def test_a_sample_without_any_value_lacks_the_block(tmp_path):
    block = table_cohort(tmp_path, "id,A,B\nS1,1,\nS2,,\n").block("x")
    assert_block(block, ["A", "B"], {"S1": [1, NAN]})


@pytest.mark.parametrize(
    ("limit", "size", "content", "what"),
    [
        ("FILE_BYTES", 100, MATRIX + "\n" * 100, "bytes,"),
        ("FILE_BYTES", 1000, gzip.compress(MATRIX.encode() + b"\n" * 9000), "bytes once unpacked"),
        ("LINE_CHARACTERS", 30, MATRIX.replace("EGFR", "E" * 50), "characters in one line"),
        ("MATRIX_CELLS", 5, MATRIX, "values"),
        ("MATRIX_CELLS", 5, saved(FRAME.write_ipc), "values"),
        ("WORKBOOK_BYTES", 1000, saved(FRAME.write_excel), "bytes once unpacked"),
        ("WORKBOOK_CELLS", 11, saved(FRAME.write_excel), "cells in a sheet"),
    ],
    ids=range(7),
)
def test_past_a_limit_a_file_is_refused(tmp_path, monkeypatch, limit, size, content, what):
    monkeypatch.setattr(limits, limit, size)
    with pytest.raises(InputError, match=f"x.csv: It has more than {size:,} {what}"):
        table_cohort(tmp_path, content).block("x")
