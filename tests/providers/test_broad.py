import pytest
from support_providers import cohort, column, edit, outcomes, put, reconciliation, values

from auditkit.errors import InputError
from auditkit_plugins.sources.broad_nextgen import BroadNextGen


@pytest.fixture
def folder(tmp_path):
    put(
        tmp_path,
        "screen_metadata.csv",
        """
        ,ModelID,PassesQC,ScreenType,OncotreeLineage
        s1,ACH-1,True,3DO,Bowel
        s2,ACH-1,TRUE,3DO,Bowel
        s3,ACH-1,true,3DO,Bowel
        s4,ACH-1,False,3DO,Bowel
        s5,ACH-1,True,2DO,Bowel
        s6,ACH-2,True,3DO,Breast
        s7,ACH-3,False,3DO,Breast
        s8,ACH-4,True,3DN,CNS/Brain
        s9,ACH-5,True,2DS,Lung
        """,
    )
    effects = [-1, -2, -6, -9, -9, 0.5, 0.25, 0.125, 0.75]
    rows = "".join(f"s{number},{effect}\n" for number, effect in enumerate(effects, 1))
    put(tmp_path, "screen_gene_effect.csv", f",MYC (4609)\n{rows}")
    put(tmp_path, "next_gen_expression.csv", ",H3-3A (3020)\nACH-1,3\nACH-2,4\nACH-4,5\n")
    put(tmp_path, "traditional_expression.csv", ",H3F3A (3020)\nACH-1,9\nACH-5,6\n")
    return tmp_path


def test_the_cohort_is_the_models_with_a_passing_3d_organoid_screen(folder):
    broad = cohort(BroadNextGen, folder)
    assert column(broad, "excluded") == {
        "ACH-1": None,
        "ACH-2": None,
        "ACH-3": "failed screen quality control",
    }
    assert list(reconciliation(broad).values()) == [9, 6, 3, 1, 2, 0, 0]


def test_a_model_gets_the_median_of_its_passing_3d_screens_alone(folder):
    broad = cohort(BroadNextGen, folder)
    assert outcomes(broad, "MYC") == {"ACH-1": -2, "ACH-2": 0.5}
    assert broad.outcome_index(None).scale == "chronos"


def test_gene_effect_is_not_passed_off_as_another_measure(folder):
    assert not cohort(BroadNextGen, folder, measure="auc").has_outcomes


def test_donors_come_from_a_model_table_and_are_otherwise_unknown(folder):
    assert not any(column(cohort(BroadNextGen, folder), "group_known").values())
    put(folder, "Model.csv", "ModelID,PatientID,SangerModelID,HCMIID\nACH-2,PT-a,SIDM7,HCM-X-1\n")
    broad = cohort(BroadNextGen, folder)
    assert column(broad, "group") == {"ACH-1": "ACH-1", "ACH-2": "PT-a", "ACH-3": "ACH-3"}
    assert column(broad, "group_known") == {"ACH-1": False, "ACH-2": True, "ACH-3": False}
    assert column(broad, "xrefs")["ACH-2"] == "SIDM7;HCM-X-1"


def test_a_named_model_table_may_lie_elsewhere_but_must_exist(folder):
    with pytest.raises(InputError, match=r"Model\.csv"):
        column(cohort(BroadNextGen, folder, models="depmap/Model.csv"), "group")
    put(folder, "depmap/Model.csv", "ModelID,PatientID\nACH-1,PT-b\n")
    assert (
        column(cohort(BroadNextGen, folder, models="depmap/Model.csv"), "group")["ACH-1"] == "PT-b"
    )


def test_traditional_lines_join_by_entrez_id_and_the_next_gen_row_wins(folder):
    broad = cohort(BroadNextGen, folder, screen_types=["3DO", "2DS"])
    assert values(broad, "H3-3A (3020)") == {"ACH-1": 3, "ACH-2": 4, "ACH-5": 6}
    (folder / "traditional_expression.csv").unlink()
    with pytest.raises(InputError, match=r"traditional_expression\.csv was not found"):
        cohort(BroadNextGen, folder, screen_types=["3DO", "2DS"]).block("expression")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("s6,ACH-2,True", "s6,ACH-2,perhaps", "perhaps"),
        ("s6,ACH-2,True", "s6,ACH-2,", "blank for s6"),
        ("s6,ACH-2", "s6,", "blank for s6"),
        ("s6,", "s1,", "s1 more than once"),
        ("3DO,Breast", "3D0,Breast", "unknown ScreenType"),
        ("3DO", "2DN", "no 3DO screen"),
        ("PassesQC", "Quality", "PassesQC"),
    ],
)
def test_doubtful_screen_metadata_is_refused(folder, old, new, message):
    edit(folder / "screen_metadata.csv", old, new)
    with pytest.raises(InputError, match=message) as error:
        column(cohort(BroadNextGen, folder), "excluded")
    assert "screen_metadata.csv" in str(error.value)


def test_a_missing_file_is_named_with_where_to_get_it(folder):
    with pytest.raises(InputError, match=r"(?s)next_gen_hotspot\.csv.*NextGen Model Manuscript"):
        cohort(BroadNextGen, folder).block("hotspot_mutation")


def test_a_web_page_saved_as_the_metadata_is_refused(folder):
    put(folder, "screen_metadata.csv", "<!DOCTYPE html><html><body>Verify</body></html>")
    with pytest.raises(InputError, match="web page"):
        column(cohort(BroadNextGen, folder), "excluded")


def test_ids_in_another_case_lose_neither_a_screen_nor_a_donor(folder):
    edit(folder / "screen_gene_effect.csv", "s1,", "S1,")
    edit(folder / "screen_metadata.csv", "s3,ACH-1", "s3,ach-1")
    put(folder, "Model.csv", "ModelID,PatientID\nach-2,PT-a\n")
    broad = cohort(BroadNextGen, folder)
    assert outcomes(broad, "MYC") == {"ACH-1": -2, "ACH-2": 0.5}
    assert column(broad, "group")["ACH-2"] == "PT-a"
