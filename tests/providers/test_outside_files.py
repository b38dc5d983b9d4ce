"""Sample files in the providers' layouts, and the few real files that could be had."""

import csv
import gzip
import math
import shutil

import pytest
from support_providers import cohort, column, outcomes, put, values

from auditkit.errors import InputError
from auditkit_plugins.sources.broad_nextgen import BroadNextGen
from auditkit_plugins.sources.gdc import Gdc
from auditkit_plugins.sources.sanger import Sanger

EGFR = "EGFR (ENSG00000146648)"


@pytest.fixture
def samples(shared):
    return shared / "formats/samples"


@pytest.fixture
def real(shared):
    return shared / "data/provider-files"


def test_broad_samples(samples):
    broad = cohort(BroadNextGen, samples / "broad_nextgen")
    assert [model for model, why in column(broad, "excluded").items() if not why] == ["ACH-900004"]
    assert outcomes(broad, "KRAS") == {"ACH-900004": -1.8}
    assert values(broad, "EGFR (1956)")["ACH-900004"] == 6.1
    assert values(broad, "KRAS (3845)", "copy_number")["ACH-900004"] == 3
    assert values(broad, "H3-3A (3020)", "damaging_mutation")["ACH-900004"] == 1
    wider = cohort(BroadNextGen, samples / "broad_nextgen", screen_types=["3DO", "2DS"])
    assert outcomes(wider, "KRAS")["ACH-900001"] == pytest.approx(-1.3)
    assert values(wider, "H3-3A (3020)")["ACH-900001"] == 8.4


def test_biobank_samples(samples):
    folder = samples / "sanger_biobank"
    sanger = cohort(Sanger, folder)
    assert [bool(why) for why in column(sanger, "overlap").values()] == [False, True, True, False]
    assert list(outcomes(sanger, "KRAS").values()) == [-0.95, -0.2, 0.03, -1.1]
    logged = cohort(Sanger, folder, expression="data_RNAseq_ALL-organoids.csv")
    assert values(sanger, EGFR) == values(logged, "EGFR")
    assert list(values(sanger, EGFR).values()) == [5, 7, 6, 4]
    with pytest.raises(InputError, match="calls of 0 or 1"):
        outcomes(cohort(Sanger, folder, outcomes="supplementary_table_5_revision.csv"), "KRAS")


def test_passports_samples(samples):
    folder = samples / "cell_model_passports"
    organoids = cohort(Sanger, folder)
    assert outcomes(organoids, "KRAS") == {"SIDM90011": -2.4}
    assert values(organoids, EGFR) == {"SIDM90011": 5}

    lines = {"model_type": "Cell Line", "broad_data": True}
    older = cohort(Sanger, folder, expression="rnaseq_tpm_20220624.csv", **lines)
    assert values(older, "EGFR") == values(cohort(Sanger, folder, **lines), EGFR)
    assert values(older, "DEMOG1") == {"SIDM90001": 2, "SIDM90003": 2}
    assert math.isnan(values(older, "KRAS")["SIDM90003"])
    bayes = cohort(Sanger, folder, dependent="higher", **lines)
    assert outcomes(bayes, "KRAS") == {"SIDM90001": -7.5}


@pytest.mark.parametrize(
    ("date", "conditions"),
    [("2026-01-15", ["Tumor", "Tumor", "Normal"]), ("2024-06-01", [None, None, None])],
)
def test_gdc_samples(samples, date, conditions):
    gdc = cohort(Gdc, samples / "gdc", sample_sheet=f"gdc_sample_sheet.{date}.tsv")
    assert column(gdc, "group") == {"S901": "901", "S902": "901", "S903": "902"}
    assert [kind or None for kind in column(gdc, "condition").values()] == conditions
    assert len(gdc.block("expression").features) == 4
    assert (values(gdc, EGFR)["S901"], values(gdc, "DEMOG1")["S901"]) == (5, 2)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("formats/samples/gdc/gdc_manifest.2026-01-15.txt", "is a manifest"),
        ("data/provider-files/ORGANOID-PANCREATIC.GCv36_manifest.tsv", "is a manifest"),
        ("data/provider-files/sample_sheet_new_header_TCGA-COAD_slides.tsv", "Slide Image"),
        ("data/provider-files/sample_sheet_old_header_TCGA-LIHC_vcf.tsv", "Somatic Mutation"),
    ],
)
def test_lists_of_other_files_are_refused(shared, file, cause):
    path = shared / file
    with pytest.raises(InputError, match=cause):
        column(cohort(Gdc, path.parent, sample_sheet=path.name), "group")


def test_the_gdcs_own_count_file(real, tmp_path):
    source = real / "gdc_rnaseq_tool_test_set_1.final.tsv.gz"
    shutil.copy(source, tmp_path / "a.star_gene_counts.tsv.gz")
    sheet = "File ID,File Name,Case ID,Sample ID\nf,a.star_gene_counts.tsv,1,s\n"
    put(tmp_path, "gdc_sample_sheet.tsv", sheet, "\t")
    rows = [line.split("\t") for line in gzip.decompress(source.read_bytes()).decode().splitlines()]
    expected = {f"{r[1]} ({r[0].split('.')[0]})": math.log2(float(r[6]) + 1) for r in rows[6:]}
    block = cohort(Gdc, tmp_path).block("expression")
    assert dict(zip(block.features, block.values[0], strict=True)) == pytest.approx(expected)


def test_a_real_passports_model_list(real):
    with (real / "model_list_20200204.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    linked = {row["patient_id"] for row in rows if row["BROAD_ID"]}
    models = cohort(Sanger, real)
    assert column(models, "group") == {row["model_id"]: row["patient_id"] for row in rows}
    flagged = {model for model, why in column(models, "overlap").items() if why}
    assert flagged == {row["model_id"] for row in rows if row["patient_id"] in linked}
    assert len(cohort(Sanger, real, model_type="Organoid").samples) == 49


def test_a_real_model_table_gives_the_papers_same_donor_pair(real, tmp_path):
    shutil.copy(real / "depmap-Model-with-organoids.csv", tmp_path / "Model.csv")
    screens = "ScreenID,ModelID,ScreenType,PassesQC\na,ACH-002883,3DO,True\nb,ACH-002884,3DO,True\n"
    put(tmp_path, "screen_metadata.csv", screens)
    found = cohort(BroadNextGen, tmp_path).samples
    assert found.select("group", "stratum").rows() == [("PT-N65Hvq", "Breast")] * 2
