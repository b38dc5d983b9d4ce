"""One rule for the ids of samples, patients, drugs and genes."""

import polars as pl
import pytest

from auditkit.data.ids import as_before_r, match_features, target_candidates
from auditkit.data.patient_column import patient_column
from auditkit.data.sample_ids import counted, id_keys, respell
from auditkit.data.samples import standardise
from auditkit.errors import InputError

ALIQUOT = "TCGA-AB-0001-01A-11R-A000-07"


@pytest.mark.parametrize(
    ("listed", "written"),
    [
        ("NCI-H23", "nci h23"),
        ("NCI-H2369", "H2369_PLEURA"),
        ("RS4;11", "RS411"),
        ("Hs 578T", "Hs.578T"),
        ("22Rv1", "X22Rv1"),
        ("007", "7.0"),
        ("1000", "1e3"),
        ("100000", "X1e.05"),
        ("S_001", "S1"),
        ("A549", "A549_LUNG"),
        ("NCI-H929", "NCIH929_HAEMATOPOIETIC_AND_LYMPHOID_TISSUE"),
        ("TCGA-AB-0001-01", ALIQUOT),
        ("TCGA-AB-0001-01B", "TCGA.AB.0001.01A"),
        ("GTEX-1A2BC-0226", "GTEX-1A2BC-0226-SM-5ABCD"),
    ],
)
def test_spellings_of_one_id(listed, written):
    assert len(set(id_keys([listed, written]))) == 1
    assert respell([written, "other"], ["else", listed]) == [listed, None]
    assert respell([listed], [written]) == [written]


@pytest.mark.parametrize(
    "ids",
    [
        ("1.5", "15"),
        ("10", "100"),
        ("S1", "S10"),
        ("TCGA-AB-0001-01", "TCGA-AB-0001-11"),
        ("TCGA-AB-0001-01", "TCGA-AB-0101"),
        ("P1_T", "P1_N"),
        ("?", "#"),
    ],
)
def test_different_ids_stay_apart(ids):
    assert len(set(id_keys(ids))) == 2
    assert respell(ids[:1], ids[1:]) == [None]


@pytest.mark.parametrize(
    ("written", "listed", "expected"),
    [
        (["KMH-2", "KM-H2"], ["KM-H2", "KMH-2"], ["KMH-2", "KM-H2"]),
        (["KMH.2", "KM.H2"], ["KM-H2", "KMH-2"], ["KMH-2", "KM-H2"]),
        (["KMH2", "KM-H2"], ["KM-H2"], [None, "KM-H2"]),
        (["X1.10", "X1.1"], ["1-1", "1-10"], ["1-10", "1-1"]),
        (["KMH2"], ["KM-H2", "KMH-2"], [None]),
        (["KMH-2"], ["KM-H2"], [None]),
        (["CD4+"], ["CD4-"], [None]),
        (["TT_THYROID"], ["TT_OESOPHAGUS"], [None]),
        (["S1", "S1.1"], ["S1", "S11"], ["S1", None]),
        ([ALIQUOT, "TCGA-AB-0001-01B"], ["TCGA-AB-0001-01"], [None, None]),
        ([ALIQUOT, "TCGA-AB-0001-01B"], ["TCGA-AB-0001-01A"], ["TCGA-AB-0001-01A", None]),
        (["TCGA-AB-0001-11A", ALIQUOT], ["TCGA-AB-0001"], [None, "TCGA-AB-0001"]),
        (["TCGA-AB-0001-06A"], ["TCGA-AB-0001-01"], [None]),
    ],
)
def test_a_join_is_one_to_one_and_exact_first(written, listed, expected):
    assert respell(written, listed) == expected


def test_a_count_from_one_is_told_from_names():
    for ids in (["1", "2.0", "004"], ["S1", "S2", "S3"], ["Patient 01_T", "Patient 02_T"]):
        assert counted(ids).null_count() == 0
    for ids in (["ACH-000001", "ACH-000002"], ["905933", "905938"], ["A549", "A375"], ["101"]):
        assert counted(ids, after_any_word=True).count() == 0


def groups(samples, patients=None):
    table = standardise(
        pl.DataFrame({"sample": samples, "group": patients or [None] * len(samples)})
    )
    return sorted(map(sorted, table.group_by("group").agg("sample")["sample"].to_list()))


def test_one_patient_has_one_group():
    assert groups([*"abcd"], ["P-01", "p1", "7", "7.0"]) == [["a", "b"], ["c", "d"]]
    assert groups([*"ab"], ["1-11", "11-1"]) == [["a"], ["b"]]
    assert groups(["KM-H2", "KMH-2", "A549", "A-549"]) == [["A-549", "A549"], ["KM-H2"], ["KMH-2"]]
    barcodes = [ALIQUOT, "TCGA-AB-0001-11A", "TCGA-AB-0002-01A"]
    for patients in (None, barcodes, ["p", None, "q"]):
        assert groups(barcodes, patients) == [barcodes[:2], barcodes[2:]]


@pytest.mark.parametrize("word", ["not reported", "[Unknown]", "'--", "N.A.", "-999", "None", "."])
def test_a_word_for_unknown_is_no_patient(word):
    assert groups([*"ab"], [word, word]) == [["a"], ["b"]]


PAIRS, ARMS = [f"p{n // 2}" for n in range(40)], ["treated", "control"] * 20
FAMILIES, EACH = [f"f{n // 4}" for n in range(40)], [f"s{n}" for n in range(40)]


def column_of(table):
    frame = pl.DataFrame({"sample": EACH} | table)
    return patient_column(frame.columns, frame.select)


@pytest.mark.parametrize(
    "name",
    ["subject_id", "Patient No.", "individual_ID", "bcr_patient_barcode", "USUBJID", "Case ID"],
)
def test_a_patient_column_is_found_beside_an_arm(name):
    assert column_of({"group": ARMS, name: PAIRS, "patient_age": FAMILIES}) == name


def test_columns_that_leave_no_doubt():
    assert column_of({"group": PAIRS}) == "group"
    assert column_of({"case": ARMS, "donor": PAIRS}) == "donor"
    assert column_of({"case_id": PAIRS, "patient": [f"x{one}" for one in PAIRS]}) == "case_id"
    assert column_of({"patient_sex": ARMS, "batch": FAMILIES}) is None


@pytest.mark.parametrize(
    "table",
    [
        {"group": ARMS},
        {"case": ARMS},
        {"patient": PAIRS, "donor": FAMILIES},
        {"patient": PAIRS, "group": FAMILIES},
        {"mouse": PAIRS},
        {"patient (anonymised)": PAIRS},
    ],
)
def test_an_unclear_patient_column_is_refused_with_the_line_to_write(table):
    with pytest.raises(InputError, match=r"columns = \{ group = ") as refused:
        column_of(table)
    assert all(f'"{name}"' in str(refused.value) for name in table)


@pytest.mark.parametrize(
    ("wanted", "available", "position"),
    [
        ("TP53", ["TP63|8626", "TP53|7157"], 1),
        ("TP53 (7157)", ["?|1", "?|7157"], 1),
        ("?|1", ["?|2"], -1),
        ("TP53|7157", ["TP53|1"], -1),
        ("TP53 (7157)", [" (7157)"], 0),
        ("TP53", ["ENSG00000141510.16|TP53"], 0),
        ("ENSG00000141510", ["TP53_ENSG00000141510.3"], 0),
        ("ENSG00000141510.9", ["ENSG00000141510.16_4"], 0),
        ("ENSG00000002586", ["ENSG00000002586.20_PAR_Y", "ENSG00000002586.20"], 1),
        ("AKT", ["AKT|pS473"], -1),
    ],
)
def test_spellings_of_a_gene(wanted, available, position):
    assert match_features([wanted], available).tolist() == [position]


def test_features_that_r_rewrote_get_their_names_back():
    known = ["HLA-A", "1007_s_at", "XIST", "a-b", "a b"]
    assert as_before_r(["HLA.A", "X1007_s_at", "XIST", "a.b"], known) == [*known[:3], "a.b"]


def test_spellings_of_a_drug():
    wanted = ["MLN4924", "5-Fluorouracil", "(+)-JQ1", "MTTP", "AB-12", "SN38"]
    held = ["MLN-4924", "X5.Fluorouracil", "(-)-JQ1", "MT-TP", "AB12", "AB-12", "Irinotecan M1"]
    assert target_candidates(wanted, held) == [[0], [1], [], [], [5], []]
    for synonyms in ({"irinotecan m1": "SN-38"}, {"SN38": "Irinotecan M1"}):
        assert target_candidates(wanted, held, synonyms=synonyms)[-1] == [6]


def test_the_lines_that_two_providers_share_are_found_by_name(shared):
    folder = shared / "data/provider-files"
    sanger = pl.read_csv(folder / "model_list_20200204.csv", infer_schema=False)
    broad = pl.read_csv(shared / "data/dependency/Model.csv", infer_schema=False)
    both = sanger.join(broad, left_on="model_id", right_on="SangerModelID")
    names = zip(id_keys(both["model_name"]), id_keys(both["CCLEName"].fill_null("")), strict=True)
    assert sum(a == b for a, b in names) > 0.9 * len(both)


@pytest.mark.parametrize("word", ["Unknown", "NA", "Not reported", "[Not Available]", "'--"])
def test_unknown_is_no_patient_batch_or_other_id(word):
    given = pl.Series([word, word, "B7", "B7"])
    listed = pl.DataFrame({"sample": list("abcd"), "group": given, "batch": given})
    found = standardise(listed.with_columns(xrefs=given + ";" + pl.Series(["", "X1", "", word])))
    assert found["group"].to_list() == ["a", "b", "B7", "B7"]
    assert found["batch"].to_list() == [None, None, "B7", "B7"]
    assert found["xrefs"].to_list() == ["", "X1", "B7", "B7"]
