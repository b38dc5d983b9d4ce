import math

import polars as pl
import pytest
from support_providers import cohort, column, edit, outcomes, put, reconciliation, values

from auditkit.errors import InputError
from auditkit_plugins.sources.sanger import Sanger

TABLE_2, TABLE_6 = "supplementary_table_2.2.csv", "supplementary_table_6_revision.csv"
COVARIATES = "data_covariates_ALL-organoids.csv"
FITNESS = """
    model_name,,,N-1,N-2,N-2,N-3,N-4
    model_id,,,SIDM1,SIDM2,SIDM2,SIDM3,SIDM4
    source,,,Sanger,Broad,Sanger,Sanger,Broad
    qc_pass,,,TRUE,TRUE,TRUE,FALSE,TRUE
    gene_id,symbol,ensembl_gene_id,,,,,
    SIDG1,MYC,ENSG00000136997,-1,-2,-3,-4,-5
    """
MODEL_LIST = """
    model_id,model_name,synonyms,patient_id,model_type,tissue,BROAD_ID
    SIDM1,N-1,x|A,P1,Cell Line,Large Intestine,
    SIDM2,N-2,,P2,Cell Line,Stomach,ACH-000002;ACH-000020
    SIDM3,N-3,,P2,Cell Line,Stomach,
    SIDM4,N-4,,P4,Cell Line,Lung,ACH-000004
    SIDM5,N-5,HCM-SANG-0005-C18,P4,Organoid,Lung,
    """


@pytest.fixture
def biobank(tmp_path):
    put(
        tmp_path,
        TABLE_2,
        """
        sample_ID,sanger_ID,individual_ID,primary_tumour_type,CRISPR_available,RNAseq_available,overlap_Broad_DepMap
        A,N-1,1,Colorectal,Yes,Yes,No
        B,N-2,2,Gastric,Yes,Yes,Yes
        C,N-3,2,Gastric,Yes,Yes,No
        D,N-4,3,Oesophageal,No,Yes,Yes
        E,N-5,3,Oesophageal,Yes,Yes,No
        F,N-6,,Ovarian,Yes,No,Yes
        G,N-7,,Pancreatic,Yes,Yes,No
        ,a footnote,,,,,
        """,
    )
    put(
        tmp_path,
        TABLE_6,
        """
        sample_ID,gene,ensembl_id,HGNC_ID,library,LFC
        A,MYC,ENSG00000136997,HGNC:7553,minLib,-1
        A,MYC,ENSG00000136997,HGNC:7553,v1_1,-2
        B,MYC,ENSG00000136997,HGNC:7553,v1_1,-3
        """,
        separator=" ",
    )
    put(tmp_path, COVARIATES, "sample_ID,library\nA,1\nB,1\n")
    put(
        tmp_path,
        "supplementary_table_3.6.csv",
        "gene,ENSEMBL_ID,A,B\nMYC,ENSG00000136997,7,0\nTWO,ENSG1,1,5\nTWO,ENSG2,2,10\n",
    )
    return tmp_path


@pytest.fixture
def passports(tmp_path):
    put(tmp_path, "model_list_20990101.csv", MODEL_LIST)
    put(tmp_path, "Project_score_fitness_scores_fold_change_values_2099.tsv", FITNESS, "\t")
    return tmp_path


def test_overlap_covers_linked_organoids_and_their_donors_even_through_an_unscreened_one(biobank):
    sanger = cohort(Sanger, biobank)
    flagged = {sample: why for sample, why in column(sanger, "overlap").items() if why}
    assert set(flagged) == set("BCDEF")  # G and F both lack a donor, which does not link them
    assert "same donor" in flagged["C"]
    assert "same donor" in flagged["E"]
    assert list(reconciliation(sanger).values()) == [7, 6, 5, 4, 1, 2, 2, 2]


def test_organoids_need_a_screen_and_rna(biobank):
    def excluded(**options):
        reasons = column(cohort(Sanger, biobank, **options), "excluded")
        return {sample: why for sample, why in reasons.items() if why}

    assert excluded() == {"D": "no CRISPR screen", "F": "no RNA-seq"}
    assert excluded(screened_only=False) == {"F": "no RNA-seq"}


def test_strata_stay_the_providers_own_and_map_to_oncotree(biobank):
    sanger = cohort(Sanger, biobank)
    assert set(sanger.samples.select("stratum", "lineage").rows()) == {
        ("Colorectal", "Bowel"),
        ("Gastric", "Esophagus/Stomach"),
        ("Oesophageal", "Esophagus/Stomach"),
        ("Ovarian", "Ovary/Fallopian Tube"),
        ("Pancreatic", "Pancreas"),
    }


@pytest.mark.parametrize(("code", "expected"), [("1", -1), ("0", -2), ("0.0", -2)])
def test_the_covariate_picks_a_library_only_where_there_are_two(biobank, code, expected):
    edit(biobank / COVARIATES, "A,1", f"A,{code}")
    assert outcomes(cohort(Sanger, biobank), "MYC") == {"A": expected, "B": -3}


def test_without_the_covariate_the_providers_list_decides(biobank):
    (biobank / COVARIATES).unlink()
    edit(biobank / TABLE_2, "\nA,", "\nWTSI-COLO_278,")
    edit(biobank / TABLE_6, "\nA ", "\nWTSI-COLO_278 ")
    assert outcomes(cohort(Sanger, biobank), "MYC")["WTSI-COLO_278"] == -2


def test_two_screens_with_no_rule_are_refused_until_the_protocol_picks(biobank):
    (biobank / COVARIATES).unlink()
    with pytest.raises(InputError, match="two screens of A"):
        cohort(Sanger, biobank).outcome_index(["MYC"])
    assert outcomes(cohort(Sanger, biobank, library="minLib"), "MYC") == {"A": -1, "B": -3}


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (COVARIATES, "A,1", "A,2", 'library of A is "2"'),
        (TABLE_2, "Colorectal,Yes,Yes,No", "Colorectal,Yes,Yes,", "blank for A"),
        (TABLE_2, "Colorectal,Yes,Yes,No", "Colorectal,Yes,Yes,maybe", "maybe"),
        (TABLE_2, "\nC,", "\nA,", "A more than once"),
        (TABLE_6, "LFC", "is_depleted", "calls of 0 or 1"),
        (TABLE_6, "v1_1 -3", "v1_1 -3\nB MYC ENSG00000136997 x v1_1 -4", '"B" occurs 2 times'),
        (TABLE_6, "v1_1 -2", "minLib -2", "MYC"),
    ],
)
def test_doubtful_biobank_tables_are_refused(biobank, file, old, new, message):
    edit(biobank / file, old, new)
    with pytest.raises(InputError, match=message) as error:
        outcomes(cohort(Sanger, biobank), "MYC")
    assert file in str(error.value)


def test_tpm_is_summed_by_symbol_and_then_logged(biobank):
    sanger = cohort(Sanger, biobank)
    assert values(sanger, "MYC (ENSG00000136997)") == {"A": 3, "B": 0}
    assert values(sanger, "TWO") == {"A": 2, "B": 4}


def test_the_figshare_file_is_not_logged_again(biobank):
    put(biobank, "logged.csv", "MYC_exp,sample_ID\n3,A\n0,B\n")
    assert values(cohort(Sanger, biobank, expression="logged.csv"), "MYC") == {"A": 3, "B": 0}


def test_a_sample_in_the_first_column_is_not_lost_in_silence(biobank):
    put(biobank, "moved.csv", "A,B,gene,ENSEMBL_ID\n7,0,MYC,ENSG00000136997\n")
    with pytest.raises(InputError, match='starts with the column "A"'):
        cohort(Sanger, biobank, expression="moved.csv").block("expression")


def test_a_trailing_separator_adds_no_screen(passports):
    name = put(passports, "saved.tsv", FITNESS.rstrip().replace("\n", ",\n") + ",\n", "\t").name
    assert outcomes(cohort(Sanger, passports, outcomes=name), "MYC") == {"SIDM1": -1, "SIDM2": -3}


def test_a_model_list_beside_the_biobank_adds_links_to_broad(biobank):
    put(biobank, "model_list_1.csv", MODEL_LIST.replace("Intestine,", "Intestine,ACH-000001"))
    sanger = cohort(Sanger, biobank)
    assert column(sanger, "xrefs")["A"] == "SIDM1;ACH-000001"
    assert column(sanger, "overlap")["A"]
    assert column(sanger, "overlap")["G"] is None


def test_the_organoid_fitness_matrix_joins_the_biobank_by_sanger_id(biobank):
    (biobank / TABLE_6).unlink()
    put(biobank, "Organoids_fitness_scores_fold_change_values_2099.tsv", FITNESS, "\t")
    assert outcomes(cohort(Sanger, biobank), "MYC") == {"A": -1, "B": -3}


def test_passports_flags_models_that_broad_holds_and_their_donors(passports):
    lines = cohort(Sanger, passports)
    assert [model for model, why in column(lines, "overlap").items() if not why] == ["SIDM1"]
    assert column(lines, "xrefs")["SIDM2"] == "ACH-000002;ACH-000020"
    assert lines.provider.name == "Cell Model Passports"
    organoids = cohort(Sanger, passports, model_type="Organoid")
    assert column(organoids, "xrefs") == {"SIDM5": "HCM-SANG-0005-C18"}
    assert "same donor" in column(organoids, "overlap")["SIDM5"]


def test_passports_uses_passing_screens_and_broads_only_on_request(passports):
    assert outcomes(cohort(Sanger, passports), "MYC") == {"SIDM1": -1, "SIDM2": -3}
    both = outcomes(cohort(Sanger, passports, broad_data=True), "MYC")
    assert both == {"SIDM1": -1, "SIDM2": -3, "SIDM4": -5}


def test_bayes_factors_need_their_sign_declared(passports):
    name = put(passports, "x_scaled_bayesian_factors.tsv", FITNESS, "\t").name
    with pytest.raises(InputError, match="sign is not documented"):
        cohort(Sanger, passports, outcomes=name).outcome_index(None)
    for dependent, expected in [("higher", 1), ("lower", -1)]:
        declared = cohort(Sanger, passports, outcomes=name, dependent=dependent)
        assert outcomes(declared, "MYC")["SIDM1"] == expected


def write_merged(folder, first, genes=1, date="20250117"):
    head = "model_id,,,SIDM1\nmodel_name,,,N-1\ndata_source,,,Sanger\n"
    head += "gene_symbol,ensembl_gene_id,gene_id,\n"
    rows = [f"G{n},ENSG{n},SIDG{n},{first if n == 0 else 1}\n" for n in range(genes)]
    put(folder, f"rnaseq_merged_rsem_tpm_{date}.csv", head + "".join(rows))


@pytest.mark.parametrize(
    ("first", "genes", "options", "expected"),
    [(255, 1, {}, 8), (7, 1000, {}, 7), (7, 1, {"expression_unit": "tpm"}, 3)],
)
def test_an_undocumented_unit_is_told_from_the_values(passports, first, genes, options, expected):
    write_merged(passports, first, genes)
    assert values(cohort(Sanger, passports, **options), "G0 (ENSG0)") == {"SIDM1": expected}


def test_a_published_cell_with_two_numbers_is_a_counted_gap(passports):
    write_merged(passports, "1.5 2.5", genes=2)
    for _cached in (False, True):
        lines = cohort(Sanger, passports, expression_unit="log2_tpm")
        assert str(lines.block("expression").values.tolist()) == "[[nan, 1.0]]"
        assert "(1)" in lines.units["expression"]


@pytest.mark.parametrize(
    ("first", "date", "message"),
    [
        (7, "20250117", "too few genes"),
        (255, "20260323", "out of range"),
        ("1 234.5", "20260323", "1 234.5"),
    ],
)
def test_doubtful_passports_expression_is_refused(passports, first, date, message):
    write_merged(passports, first, date=date)
    with pytest.raises(InputError, match=message):
        cohort(Sanger, passports).block("expression")


def test_the_text_nan_is_a_gap(passports):
    write_merged(passports, "nan", genes=2, date="20260323")
    assert math.isnan(values(cohort(Sanger, passports), "G0 (ENSG0)")["SIDM1"])


def test_a_workbook_reads_like_its_csv(biobank):
    expected = cohort(Sanger, biobank).samples
    table = pl.read_csv(biobank / TABLE_2)  # the donors become numbers, as in a spreadsheet
    table.write_excel(biobank / "supplementary_table_2_revision.xlsx", "data_availability")
    (biobank / TABLE_2).unlink()
    assert cohort(Sanger, biobank).samples.equals(expected)


def test_an_empty_folder_names_both_file_sets(tmp_path):
    with pytest.raises(InputError, match=r"(?s)supplementary_table_2.*MOESM3.*model_list"):
        column(cohort(Sanger, tmp_path), "group")


@pytest.mark.parametrize("separator", [" ", ",", ";", "\t"])
def test_table_6_is_read_under_a_title_with_any_separator(biobank, separator):
    table = (biobank / TABLE_6).read_text().replace(" ", separator)
    (biobank / TABLE_6).write_text(f"Table 6. Fold changes, by gene and library\n\n{table}")
    assert outcomes(cohort(Sanger, biobank), "MYC") == {"A": -1, "B": -3}


def test_ids_in_another_case_still_pick_the_library_and_add_up(biobank):
    edit(biobank / COVARIATES, "A,1", "a,0")
    edit(biobank / "supplementary_table_3.6.csv", "TWO,ENSG2", "two,ENSG2")
    assert outcomes(cohort(Sanger, biobank), "MYC") == {"A": -2, "B": -3}
    assert values(cohort(Sanger, biobank), "TWO") == {"A": 2, "B": 4}


def test_ids_in_another_case_do_not_hide_overlap(passports):
    edit(passports / "model_list_20990101.csv", "ACH-", "ach-")
    edit(passports / "model_list_20990101.csv", "N-3,,P2", "N-3,,p 2")
    overlap = column(cohort(Sanger, passports), "overlap")
    assert [model for model, why in overlap.items() if not why] == ["SIDM1"]
