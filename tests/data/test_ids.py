import pytest

from auditkit.data.ids import compound_key, match_features
from auditkit.errors import InputError


@pytest.mark.parametrize(
    ("wanted", "available", "position"),
    [
        ("H3F3A (3020)", ["H3F3A (1)", "H3-3A (3020)"], 1),
        ("EGFR (1956)", ["EGFR (1)"], -1),
        ("EGFR (1956)", ["KRAS", " egfr"], 1),
        ("EGFR (1956)", ["1956"], 0),
        ("EGFR", ["EGFR（1956）"], 0),
        ("EGFR", ["EGFR (Unknown)"], 0),
        ("H3-3A (3020)", ["H3.3A..1.", "H3.3A..3020."], 1),
        ("H3-3A", ["H3\u20113A\u200b (3020)"], 0),
        ("GDSC1:163", ["JQ1..GDSC1.1218.", "JQ1..GDSC1.163."], 1),
        ("EGFR (1956)", ["EGFR (ENSG00000146648)"], 0),
        ("ENSG00000146648.19", ["OLD (ENSG00000146648)"], 0),
        ("EGFR", ["EGFR (1)", "EGFR (2)"], -1),
        ("MTTP", ["MT-TP (4571)"], -1),
        ("AZD-8055", ["azd8055 (CTRP:1)"], 0),
        ("(+)-JQ1", ["(-)-JQ1 (CTRP:1)", "(+)-JQ1 (CTRP:2)"], 1),
        ("GDSC1:163", ["JQ1 (GDSC1:1218)", "JQ1 (GDSC1:163)"], 1),
        ("JQ1 (GDSC1:163)", ["JQ1 (GDSC1:1218)"], -1),
        ("JQ1 (GDSC1:163)", ["JQ1 (GDSC2:2172)"], 0),
        ("Bleomycin (10 uM)", ["Bleomycin (50 uM)"], -1),
    ],
)
def test_labels_match_by_their_surest_id(wanted, available, position):
    assert match_features([wanted], available).tolist() == [position]


@pytest.mark.parametrize(
    "header",
    [
        "symbol\tprev_symbol\tentrez_id\tensembl_gene_id",
        "Approved symbol\tPrevious symbols\tNCBI Gene ID\tEnsembl gene ID",
    ],
)
def test_an_hgnc_table_links_renamed_genes(tmp_path, header):
    table = tmp_path / "hgnc.txt"
    table.write_text(
        f'{header}\nH3-3A\t"H3F3A|H3F3"\t3020\tENSG01\nA\tOLD, B\t1\t\nB\tOLD\t2\tENSG02\n'
    )
    wanted = ["H3F3A", "H3-3A (3020)", "B (2)", "OLD", "A"]
    assert match_features(wanted, ["ENSG01", "ENSG02"]).tolist() == [-1] * 5
    assert match_features(wanted, ["ENSG01", "ENSG02"], table).tolist() == [0, 0, 1, -1, -1]


def test_another_table_is_not_taken_for_hgnc(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\nx,y\n")
    with pytest.raises(InputError, match="no HGNC table"):
        match_features(["A"], ["B"], tmp_path / "t.csv")


def test_an_hgnc_table_saved_by_a_spreadsheet_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("symbol,entrez_id\n2-Sep,4735\n")
    with pytest.raises(InputError, match="2-Sep are dates"):
        match_features(["A"], ["B"], tmp_path / "t.csv")


def test_one_compound_has_one_key():
    assert len(set(map(compound_key, ["MK-2206", "mk2206 (CTRP:1)", "MK 2206 (GDSC1:2)"]))) == 1
    assert compound_key("MK.2206..CTRP.1.") == compound_key("MK-2206")
    assert compound_key("NKX2-1") != compound_key("NKX21")
