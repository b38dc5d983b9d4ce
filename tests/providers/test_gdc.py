import gzip

import pytest
from support_providers import cohort, column, edit, put, reconciliation, values

from auditkit.errors import InputError
from auditkit_plugins.sources.gdc import Gdc

SHEET = "gdc_sample_sheet.2099-01-01.tsv"
COUNTS = """
    # gene-model: GENCODE v36
    gene_id,gene_name,gene_type,unstranded,tpm_unstranded
    N_unmapped,,,1000000,
    N_multimapping,,,5,
    N_noFeature,,,5,
    N_ambiguous,,,5,
    ENSG00000136997.21,MYC,protein_coding,10,{}
    ENSG00000182378.14,PLCXD1,protein_coding,10,3
    ENSG00000182378.14_PAR_Y,PLCXD1,protein_coding,10,100
    ENSG00000000001.1,TWO,protein_coding,10,3
    ENSG00000000002.1,TWO,lncRNA,10,4
    """
MYC = "MYC (ENSG00000136997)"


def name(number):
    return f"n{number}.rna_seq.augmented_star_gene_counts.tsv"


def project(folder, *rows, kind="Tissue Type"):
    """One count file for each (case, sample, tissue type, TPM of MYC)."""
    lines = [f"File ID\tFile Name\tProject ID\tCase ID\tSample ID\t{kind}"]
    for number, (*cells, tpm) in enumerate(rows):
        put(folder, f"f{number}/{name(number)}", COUNTS.format(tpm), "\t")
        lines.append("\t".join([f"f{number}", name(number), "ORGANOID-PANCREATIC", *cells]))
    (folder / SHEET).write_text("\n".join(lines) + "\n")
    return cohort(Gdc, folder)


@pytest.fixture
def folder(tmp_path):
    project(tmp_path, ("042", "a", "Tumor", 1), ("042", "b", "Tumor", 3), ("42", "c", "Normal", 7))
    return tmp_path


def test_only_genes_are_kept_and_symbols_are_summed_before_the_log(folder):
    block = cohort(Gdc, folder).block("expression")
    assert dict(zip(block.features, block.values[0], strict=True)) == {
        MYC: 1,
        "PLCXD1 (ENSG00000182378)": 2,
        "TWO": 3,
    }


def test_the_gene_model_is_reported(folder):
    gdc = cohort(Gdc, folder)
    gdc.block("expression")
    assert "The gene model is GENCODE v36." in gdc.units["expression"]


def test_cases_stay_text_and_tissue_type_is_carried_through(folder):
    gdc = cohort(Gdc, folder)
    assert gdc.samples.select("sample", "group", "condition", "lineage").rows() == [
        ("a", "042", "Tumor", "Pancreas"),
        ("b", "042", "Tumor", "Pancreas"),
        ("c", "042", "Normal", "Pancreas"),  # written "42": one number, so one patient
    ]
    assert list(reconciliation(gdc).values()) == [3, 3, 2, 1, 1, 2, 1]
    assert not gdc.has_outcomes


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("Sample Type", "Primary Tumor", "Tumor"),
        ("Sample Type", "Metastatic", "Tumor"),
        ("Sample Type", "Solid Tissue Normal", "Normal"),
        ("Sample Type", "Next Generation Cancer Model", None),
        ("Tissue Type", "NORMAL", "Normal"),
        ("Tissue Type", "Abnormal", "Abnormal"),
        ("Tissue Type", "Peritumoral", "Peritumoral"),
        ("Tissue Type", "Not Reported", None),
        ("Tissue Type", "", None),
    ],
)
def test_an_unstated_tissue_type_is_never_filled_in(tmp_path, kind, text, expected):
    gdc = project(tmp_path, ("1", "a", text, 1), kind=kind)
    assert (column(gdc, "condition")["a"] or None) == expected


def test_files_of_one_sample_are_averaged_as_tpm(tmp_path):
    gdc = project(tmp_path, ("1", "a", "Tumor", 2), ("1", "a", "Tumor", 12))
    assert values(gdc, MYC) == {"a": 3}


def test_a_file_of_several_samples_is_kept_only_for_one_case_and_tissue(tmp_path):
    gdc = project(
        tmp_path,
        ("1, 1", "b, a", "Tumor, Tumor", 1),
        ("2, 2", "c, d", "Tumor, Normal", 1),
        ("3, 4", "e, f", "Tumor, Tumor", 1),
    )
    assert column(gdc, "excluded") == {
        "a+b": None,
        "c+d": "one file for several tissue types",
        "e+f": "one file for several cases",
    }


def test_files_may_be_flat_nested_or_compressed(folder):
    (folder / "f0" / name(0)).rename(folder / name(0))
    (folder / "download").mkdir()
    (folder / "f1").rename(folder / "download/f1")
    plain = folder / "f2" / name(2)
    plain.with_suffix(".tsv.gz").write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    assert values(cohort(Gdc, folder), MYC) == {"a": 1, "b": 2, "c": 3}


def test_an_unfinished_download_is_refused(folder):
    (folder / "f1" / name(1)).rename(folder / "f1" / f"{name(1)}.partial")
    with pytest.raises(InputError, match=r"1 of the sample sheet's 3 count files are missing: n1"):
        cohort(Gdc, folder).block("expression")


def test_a_count_file_that_is_cut_off_is_refused(folder):
    path = folder / "f1" / name(1)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=name(1)):
        cohort(Gdc, folder).block("expression")


def test_two_versions_of_one_gene_are_refused(tmp_path):
    gdc = project(tmp_path, ("1", "a", "Tumor", 1))
    edit(tmp_path / "f0" / name(0), "14_PAR_Y", "15")
    with pytest.raises(InputError, match="ENSG00000182378 more than once"):
        gdc.block("expression")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("f1\t", "f0\t", "f0 more than once"),
        ("\tc\t", "\ta\t", "sample a disagree"),
        ("\t42\t", "\t\t", '"Case ID" is blank'),
        ("star_gene_counts", "vcf", "no STAR count file"),
        ("Project ID", "md5", "is a manifest"),
    ],
)
def test_a_doubtful_sheet_is_refused(folder, old, new, message):
    edit(folder / SHEET, old, new)
    with pytest.raises(InputError, match=message) as error:
        column(cohort(Gdc, folder), "group")
    assert SHEET in str(error.value)


def test_of_two_sheets_the_protocol_must_name_one(folder):
    (folder / "gdc_sample_sheet.2000-01-01.tsv").write_text((folder / SHEET).read_text())
    with pytest.raises(InputError, match="sample_sheet = "):
        column(cohort(Gdc, folder), "group")
    assert len(cohort(Gdc, folder, sample_sheet=SHEET).samples) == 3


def test_an_unknown_project_has_no_lineage_unless_given_one(folder):
    edit(folder / SHEET, "ORGANOID-PANCREATIC", "HCMI-CMDC")
    assert column(cohort(Gdc, folder), "stratum")["a"] == ""
    assert column(cohort(Gdc, folder, lineage="colon"), "lineage")["a"] == "Bowel"
