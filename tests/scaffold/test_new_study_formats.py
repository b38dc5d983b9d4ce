"""`new study` drafts a protocol that passes `check` from each of the field's formats."""

import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest

import auditkit
from auditkit.scaffold import study

IDS, GENES = [f"S{at}" for at in range(20)], [f"G{at}" for at in range(8)]
X = np.random.default_rng(0).integers(30, 900, (len(GENES), len(IDS)))
PATIENTS = [f"P{at // 2}" for at in range(len(IDS))]


def lines(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def rows(*leading):
    return [[*start, *values] for *start, values in zip(*leading, X, strict=True)]


SAMPLES = {"samples.tsv": lines(["id", "patient"], *zip(IDS, PATIENTS, strict=True))}
OUTCOMES = lines(["id", "DrugA"], *((one, 0.5 + at / 99) for at, one in enumerate(IDS)))
GSM, PLACES = [f"GSM{at}" for at in range(len(IDS))], [[1] * len(GENES)] * 5
COMMENTS = [["#a", "b"], ["#a", "b"], ["#STRING", "STRING"], ["#1", 1]]
COUNTED = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
QUANT = ["Name", "Length", "EffectiveLength", "TPM", "NumReads"]
FOLDERS = {
    "data_mrna_seq.txt": {
        "meta_study.txt": "type_of_cancer: brca\n",
        "data_clinical_patient.txt": lines(
            *COMMENTS, ["PATIENT_ID", "TISSUE"], *([one, "Lung"] for one in PATIENTS[::2])
        ),
        "data_clinical_sample.txt": lines(
            *COMMENTS, ["PATIENT_ID", "SAMPLE_ID"], *zip(PATIENTS, IDS, strict=True)
        ),
        "data_mrna_seq.txt": lines(
            ["Hugo_Symbol", "Entrez_Gene_Id", *IDS],
            *rows(["", *GENES[2:], "G7"], [*range(1, 8), 7]),
        ),
        "data_mutations.txt": lines(["Hugo_Symbol", "Tumor_Sample_Barcode"], ["G1", "S1"]),
    },
    "GSE1_series_matrix.txt": {
        "GSE1_series_matrix.txt": lines(
            ["!Sample_title", *IDS],
            ["!Sample_geo_accession", *GSM],
            ["!Sample_characteristics_ch1", *(f"patient: {one}" for one in PATIENTS)],
            *(["!series_matrix_table_begin"], ["ID_REF", *GSM], *rows(GENES)),
            ["!series_matrix_table_end"],
        )
    },
    "a.gct": SAMPLES
    | {"a.gct": lines(["#1.2"], X.shape, ["Name", "Description", *IDS], *rows(GENES, GENES))},
    "counts.txt": SAMPLES
    | {"counts.txt": lines([*COUNTED, *(f"bam/{one}.bam" for one in IDS)], *rows(GENES, *PLACES))},
    "*.counts.txt": SAMPLES
    | {
        f"{one}.counts.txt": lines([*COUNTED, "a.bam"], *zip(GENES, *PLACES, X[:, at], strict=True))
        for at, one in enumerate(IDS)
    },
    "quants/*/quant.sf": SAMPLES
    | {
        f"quants/{one}/quant.sf": lines(
            QUANT, *zip(GENES, *PLACES[:2], *[X[:, at]] * 2, strict=True)
        )
        for at, one in enumerate(IDS)
    },
}


def drafted(call, files):
    for name, content in (files | {"outcomes.tsv": OUTCOMES}).items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(content)
    said = call("auditkit new study --from data")
    checked = auditkit.check("protocol.toml", workers=1)
    assert not checked.refusals
    [cohort] = tomllib.loads(Path("protocol.toml").read_text(encoding="utf-8"))["cohorts"].values()
    assert cohort["outcomes"] == "outcomes.tsv" and "group" in cohort["columns"]
    return cohort, said


@pytest.mark.parametrize("matrix", FOLDERS)
def test_a_download_is_drafted(call, matrix):
    cohort, _ = drafted(call, FOLDERS[matrix])
    assert list(cohort["features"].values()) == [matrix]
    assert (cohort.get("units") == {"expression": "tpm"}) == matrix.endswith(".sf")


def test_tables_in_a_zip_are_drafted_and_an_unread_format_is_named(call):
    Path("data").mkdir()
    with zipfile.ZipFile("data/all.zip", "w") as archive:
        for name, content in FOLDERS["a.gct"].items():
            archive.writestr(name, content)
    cohort, said = drafted(call, {"old.rds": "X\n\0\0\0\3"})
    assert cohort["features"] == {"features": "all.zip#a.gct"} and "write.csv" in said


def test_anndata_is_drafted(call):
    anndata = pytest.importorskip("anndata")
    Path("data").mkdir()
    data = anndata.AnnData(X.T, {"obs_names": IDS, "donor": PATIENTS}, {"var_names": GENES})
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad("data/rna.h5ad")
    cohort, _ = drafted(call, {})
    assert cohort["samples"] == cohort["features"]["expression"] == "rna.h5ad"


def test_data_on_another_drive_is_named_in_full(call, monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr(study.os.path, "relpath", across_drives)
        cohort, _ = drafted(call, FOLDERS["a.gct"])
    assert cohort["path"] == Path("data").resolve().as_posix()
