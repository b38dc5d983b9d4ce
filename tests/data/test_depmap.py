import numpy as np
import pytest
from support_data import NAN, assert_block, assert_outcomes, depmap_cohort, write

from auditkit.errors import InputError
from auditkit_plugins.sources.depmap.release import _scale_of

MODELS = """ModelID,PatientID,OncotreeLineage,ModelType,SangerModelID,COSMICID
ACH-1,PT-a,Bowel,Cell Line,SIDM1,905933.0
ACH-2,PT-a,Bowel,Cell Line,SIDM2,
ACH-3,PT-b,Pancreas,Organoid,,
"""
EXPRESSION = "OmicsExpressionTPMLogp1HumanProteinCodingGenes.csv"
EXPORT = "Drug_sensitivity_AUC_(Sanger_GDSC1)_subsetted.csv"
FITTED = "GDSC1_fitted_dose_response_27Oct23.csv"
CURVES = """DATASET,SANGER_MODEL_ID,DRUG_ID,DRUG_NAME,LN_IC50,AUC
GDSC1,SIDM1,163,JQ1,-1,0.25
GDSC1,SIDM1,1218,JQ1,2,0.75
GDSC1,SIDM2,163,JQ1,1,0.5
GDSC1,SIDM9,163,JQ1,1,0.5
"""


def release(folder, files, *measure, **options):
    write(folder, {"Model.csv": MODELS, **files})
    return depmap_cohort(folder, *measure, **options)


@pytest.mark.parametrize(
    "content",
    [
        ",A (1)\nACH-1,1\nACH-2,2\n",
        "V1,A (1)\nACH-1,1\nACH-2,2\n",
        "ProfileID,is_default_entry,ModelID,A (1)\n"
        "p,False,ACH-1,9\nq,True,ACH-1,1\nr,True,ACH-2,2\n",
        *(
            f"{first},SequencingID,IsDefaultEntryForMC,ModelID,IsDefaultEntryForModel,A (1)\n"
            "0,p,Yes,ACH-1,No,9\n1,q,Yes,ACH-1,Yes,1\n2,r,No,ACH-2,Yes,2\n"
            for first in ("", "Unnamed: 0")
        ),
    ],
)
def test_every_layout_gives_the_default_profiles(tmp_path, content):
    block = release(tmp_path, {EXPRESSION: content}).block("expression")
    assert_block(block, ["A (1)"], {"ACH-1": [1], "ACH-2": [2]})


@pytest.mark.parametrize(
    ("flag", "cause"), [("Maybe", 'holds "Maybe"'), ("", "is blank"), ("Yes", "occurs 2 times")]
)
def test_an_unclear_default_is_refused(tmp_path, flag, cause):
    content = f"ModelID,IsDefaultEntryForModel,A\nACH-1,Yes,1\nACH-1,{flag},2\n"
    with pytest.raises(InputError, match=f"{EXPRESSION}: .*{cause}"):
        release(tmp_path, {EXPRESSION: content}).block("expression")


def test_a_lookalike_file_is_not_taken(tmp_path):
    cohort = release(tmp_path, {EXPRESSION.replace(".csv", "Stranded.csv"): ",A\nACH-1,1\n"})
    with pytest.raises(InputError, match=r"was not found.*DepMap portal"):
        cohort.block("expression")


@pytest.mark.parametrize("column", ["ModelType", "GrowthPattern"])
def test_organoids_stay_out_unless_asked_for(tmp_path, column):
    def excluded(**options):
        files = {"Model.csv": MODELS.replace("ModelType", column)}
        return release(tmp_path, files, **options).samples["excluded"].to_list()

    assert excluded() == [None, None, "an organoid, not a cell line"]
    assert excluded(organoids="include") == [None] * 3
    assert excluded(organoids="only") == ["not an organoid", "not an organoid", None]


def test_cross_references(tmp_path):
    assert release(tmp_path, {}).samples["xrefs"].to_list() == ["SIDM1;COSMIC:905933", "SIDM2", ""]


def test_a_verification_page_is_named_as_such(tmp_path):
    with pytest.raises(InputError, match=r"Model\.csv: It is a web page.*by hand"):
        _ = release(tmp_path, {"Model.csv": "<html><body>Checking your browser"}).samples


@pytest.mark.parametrize(
    ("name", "options", "ratio"),
    [
        ("OmicsCNGene.csv", {"release": "23Q4"}, 3),
        ("OmicsCNGene.csv", {"release": "24Q2"}, 2),
        ("OmicsCNGene.csv", {"copy_number_scale": "log2"}, 3),
        ("PortalOmicsCNGeneLog2.csv", {"release": "26Q1"}, 3),
        ("OmicsCNGeneWGS.csv", {}, 2),
    ],
)
def test_copy_number_comes_out_linear(tmp_path, name, options, ratio):
    cohort = release(tmp_path, {name: ",A\nACH-1,2.0\n"}, **options)
    assert_block(cohort.block("copy_number"), ["A"], {"ACH-1": [ratio]})
    assert ("converted" in cohort.units["copy_number"]) == (ratio == 3)


def test_the_scale_of_copy_number_is_not_guessed_on_a_small_file(tmp_path):
    with pytest.raises(InputError, match=r'OmicsCNGene\.csv: .*release = "24Q4"'):
        release(tmp_path, {"OmicsCNGene.csv": ",A\nACH-1,2.0\n"}).block("copy_number")
    assert _scale_of(np.broadcast_to(2.0, (1000, 19_000))) == "log2_copy_ratio"
    assert _scale_of(np.array([[232.0]])) == "copy_ratio"


def test_exomes_fill_in_only_when_asked_to(tmp_path):
    files = {"OmicsCNGeneWGS.csv": ",A\nACH-1,1\n", "OmicsCNGeneWES.csv": ",A\nACH-1,9\nACH-2,2\n"}
    assert release(tmp_path, files).block("copy_number").samples == ["ACH-1"]
    both = release(tmp_path, files, copy_number_wes=True).block("copy_number")
    assert_block(both, ["A"], {"ACH-1": [1], "ACH-2": [2]})


def test_exomes_by_model_condition_are_joined_and_never_silently_absent(tmp_path):
    def block(files):
        return release(tmp_path, files, copy_number_wes=True).block("copy_number")

    with pytest.raises(InputError, match=r"OmicsCNGeneMC_WES\.csv.*copy_number_wes"):
        block({"OmicsCNGeneWGS.csv": ",A\nACH-1,1\n"})
    exomes = "ModelConditionID,IsDefaultEntryForMC,A\n"
    exomes += "MC-1,Yes,9\nMC-2,No_CDS-x,50\nMC-2,Yes,2\nMC-3,Yes,4\nMC-4,Yes,7\n"
    with pytest.raises(InputError, match=r"ModelCondition\.csv was not found"):
        block({"OmicsCNGeneMC_WES.csv": exomes})
    conditions = "ModelConditionID,ModelID\nMC-1,ACH-1\nMC-2,ACH-2\nMC-3,ACH-2\n"
    assert_block(block({"ModelCondition.csv": conditions}), ["A"], {"ACH-1": [1], "ACH-2": [3]})


@pytest.mark.parametrize(
    "files",
    [
        {FITTED: CURVES},
        {EXPORT: ",JQ1 (GDSC1:163),JQ1 (GDSC1:1218)\nACH-1,0.25,0.75\nACH-2,0.5,\n"},
    ],
)
def test_one_name_under_two_ids_is_two_targets_and_one_compound(tmp_path, files):
    cohort = release(tmp_path, files, "auc", dataset="GDSC1")
    targets = ["JQ1 (GDSC1:163)", "GDSC1:1218"]
    index = assert_outcomes(cohort, targets, {"ACH-1": [0.25, 0.75], "ACH-2": [0.5, NAN]})
    assert (index.compounds, index.scale) == (["jq1", "jq1"], "auc:GDSC1")
    with pytest.raises(InputError, match=r'"jq1" could be "JQ1 \(GDSC1:163\)", "JQ1 \(GDSC1:1218'):
        cohort.outcome_index(["jq1"])


def test_fitted_curves(tmp_path):
    cohort = release(tmp_path, {FITTED: CURVES}, "ln_ic50", dataset="GDSC1")
    assert_outcomes(cohort, ["GDSC1:163"], {"ACH-1": [-1], "ACH-2": [1]})
    assert cohort.unlisted["outcomes"] == ["SIDM9"]
    renamed = {FITTED: CURVES.replace("JQ1,-1", "JQ-1,-1")}
    with pytest.raises(InputError, match="id 163 has two names"):
        release(tmp_path / "b", renamed, "auc", dataset="GDSC1").outcome_index(None)
    with pytest.raises(InputError, match="holds GDSC1, not GDSC2"):
        depmap_cohort(tmp_path, "auc", dataset="GDSC2", outcomes=FITTED).outcome_index(None)


def test_a_curve_that_two_models_claim_goes_to_neither(tmp_path):
    files = {FITTED: CURVES, "Model.csv": MODELS + "ACH-4,PT-c,Skin,Cell Line,SIDM2,\n"}
    cohort = release(tmp_path, files, "auc", dataset="GDSC1")
    assert cohort.outcome_index(None).samples == ["ACH-1"]
    assert cohort.notes["ambiguous_links"]["sample"].to_list() == ["ACH-2", "ACH-4"]


def test_old_ctd2_areas_keep_their_own_scale(tmp_path):
    files = {"Drug_sensitivity_AUC_(CTD^2).csv": ",X (CTRP:1)\nACH-1,13.8\n"}
    old = assert_outcomes(
        release(tmp_path / "a", files, "auc", dataset="CTD2"), ["X"], {"ACH-1": [13.8]}
    )
    files = {
        "CTRPAUCMatrix.csv": ",DPC-1\nACH-1,0.9\n",
        "PortalCompounds.csv": "CompoundID,CompoundName\nDPC-1,X\n",
    }
    new = assert_outcomes(
        release(tmp_path / "b", files, "auc", dataset="CTD2"), ["X"], {"ACH-1": [0.9]}
    )
    assert old.scale != new.scale
    assert old.compounds == new.compounds


def test_a_merged_export_gives_one_dataset_and_synonyms_one_compound(tmp_path):
    files = {
        EXPORT: "depmap_id,cell_line_name,lineage_1,"
        "Drug sensitivity AUC (Sanger GDSC1) ACY-1215 (GDSC1:1),"
        "Drug sensitivity AUC (Sanger GDSC2) ACY-1215 (GDSC2:1)\nACH-1,One,Bowel,0.25,0.75\n",
        "PortalCompounds.csv": "CompoundID,CompoundName,SampleIDs\n"
        "DPC-1,RICOLINOSTAT,CTRP:7;GDSC1:1\n",
    }
    cohort = release(tmp_path, files, "auc", dataset="GDSC1")
    assert assert_outcomes(cohort, ["ACY-1215"], {"ACH-1": [0.25]}).compounds == ["ricolinostat"]


@pytest.mark.parametrize(
    ("measure", "options", "cause"),
    [
        ("auc", {}, "without a dataset"),
        ("gene_effect", {"dataset": "CTD2"}, "for CTD2"),
        ("gene_effect", {"outcomes": "CRISPRGeneDependency.csv"}, "run the other way"),
    ],
)
def test_a_measure_that_the_files_do_not_hold_is_refused(tmp_path, measure, options, cause):
    with pytest.raises(InputError, match=cause):
        release(tmp_path, {}, measure, **options).outcome_index(None)
