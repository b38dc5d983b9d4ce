"""Files in the field's own formats, written here after their makers' documentation."""

import gzip
import io
import os
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support_data import (
    MATRIX,
    NAN,
    SAMPLES,
    VALUES,
    assert_block,
    assert_outcomes,
    table_cohort,
    write,
)

from auditkit.data import cache
from auditkit.data.cohort import CohortReader
from auditkit.data.readers import limits, packed, text
from auditkit.data.readers.file_names import ids_in_paths
from auditkit.errors import InputError
from auditkit_plugins.sources.table import Tables

GENES = ["EGFR", "KRAS"]
ENSEMBL = ["EGFR (ENSG00000146648.2)", "KRAS (ENSG00000133703)"]
LISTED = [("S1", "P1", "Lung"), ("S2", "P1", "Lung"), ("S3", "P2", "Skin")]


def tabbed(*lines):
    return "".join(line.replace("|", "\t") + "\n" for line in lines)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_workbook(content):
    import xlsxwriter

    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for at, line in enumerate(content.replace('"', "").splitlines()):
            sheet.write_row(at, 0, line.split("\t"))
    return buffer.getvalue()


CBIOPORTAL = tabbed(
    "Hugo_Symbol|Entrez_Gene_Id|S1|S2|S3", "EGFR|1956|1.5|NA|3", "KRAS|3845|-2|0.25|4"
)
GCT_12 = tabbed(
    *("#1.2", "2|3", "Name|Description|S1|S2|S3"),
    *("ENSG00000146648.2|EGFR|1.5||3", "ENSG00000133703|KRAS|-2|0.25|4"),
)
GCT_13 = tabbed(
    *("#1.3", "2|3|2|3", "id|chromosome|pathway|S1|S2|S3"),
    *("patient|na|na|P1|P1|P2", "tissue|-666|-666|Lung|Lung|Skin", "dose|na|na|1|2|-666"),
    *("EGFR|7|RTK|1.5|NaN|3", "KRAS|12|RAS|-2|0.25|4"),
)
GEO = tabbed(
    *('!Series_title|"A series, invented"', ""),
    '!Sample_title|"S1"|"S2"|"S3"',
    '!Sample_geo_accession|"GSM1"|"GSM2"|"GSM3"',
    '!Sample_characteristics_ch1|"patient: P1"|"patient: P1"|"tissue: Skin"',
    '!Sample_characteristics_ch1|"tissue: Lung"|"tissue: Lung"|"patient: P2"',
    '!Sample_characteristics_ch1|"ic50: 0.5"|""|"ic50: 2"',
    *("!series_matrix_table_begin", '"ID_REF"|"GSM1"|"GSM2"|"GSM3"'),
    *('"EGFR"|1.5|null|3', '"KRAS"|-2|0.25|4', "!series_matrix_table_end"),
)
FEATURECOUNTS = tabbed(
    '# Program:featureCounts v2.0.6; Command:"featureCounts" "-a" "genes.gtf"',
    "Geneid|Chr|Start|End|Strand|Length|bam/S1.sorted.bam|bam/S2.sorted.bam|bam/S3.sorted.bam",
    *("EGFR|7;7;7|1;50;90|9;60;99|+;+;+|30|1.5||3", "KRAS|12|5|80|-|76|-2|0.25|4"),
)
MERGED_SALMON = tabbed(
    "gene_id|gene_name|S1|S2|S3", "ENSG00000146648.2|EGFR|1.5||3", "ENSG00000133703|KRAS|-2|0.25|4"
)
MATRICES = {
    "cBioPortal": (CBIOPORTAL, ["EGFR (1956)", "KRAS (3845)"]),
    "cBioPortal's gaps": (
        CBIOPORTAL.replace("EGFR", "").replace("3845", "0"),
        ["1956", "KRAS"],
    ),
    "cBioPortal's dates": (CBIOPORTAL.replace("EGFR", "1-Mar"), ["1956", "KRAS (3845)"]),
    "generic assay": (
        CBIOPORTAL.replace("Hugo_Symbol\tEntrez_Gene_Id", "ENTITY_STABLE_ID\tNAME"),
        GENES,
    ),
    "GCT 1.2": (GCT_12, ENSEMBL),
    "GCT 1.3": (GCT_13, GENES),
    "GEO": (GEO, GENES),
    "featureCounts": (FEATURECOUNTS, GENES),
    "merged Salmon": (MERGED_SALMON, ENSEMBL),
}
SAVED = {
    "as it is": lambda content: content,
    "on Windows": lambda content: "\ufeff" + content.replace("\n", "\r\n"),
    "with empty rows and columns": lambda content: content.replace("\n", "\t\n") + "\t" * 9 + "\n",
    "gzipped, in a zip": lambda content: zipped({"a/x.gz": gzip.compress(content.encode())}),
    "as a workbook": as_workbook,
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix_gives_the_values_of_its_plain_twin(tmp_path, name, saved):
    content, labels = MATRICES[name]
    for _cached in (False, True):
        cohort = table_cohort(tmp_path, SAVED[saved](content))
        assert_block(cohort.block("x"), labels, VALUES)
        assert cohort.unlisted["x"] == []


def test_a_column_declared_an_annotation_stays_out_of_the_labels(tmp_path):
    block = table_cohort(tmp_path, GCT_12, annotations=["Description"]).block("x")
    assert block.features == ["ENSG00000146648.2", "ENSG00000133703"]


CLINICAL = tabbed(
    *("#Patient|Sample|Site", "#Who, by id|Which|Where", "#STRING|STRING|STRING", "#1|1|1"),
    *("PATIENT_ID|SAMPLE_ID|TISSUE", "P1|S1|Lung", "P1|S2|Lung", "P2|S3|Skin"),
)


@pytest.mark.parametrize(
    ("content", "columns"),
    [(CLINICAL, {}), (CLINICAL.replace("#", ""), {}), (GCT_13, {}), (GEO, {"sample": "title"})],
    ids=["cBioPortal", "without its marks", "GCT 1.3", "GEO"],
)
def test_a_format_lists_its_samples(tmp_path, content, columns):
    samples = table_cohort(tmp_path, samples=content, columns=columns).samples
    assert samples.select("sample", "group", "stratum").rows() == LISTED


def test_a_patients_outcome_goes_to_each_of_their_samples(tmp_path):
    patients = tabbed(
        *("#Patient|Months", "#Patient|Months", "#STRING|NUMBER", "#1|1", "PATIENT_ID|MONTHS"),
        *("P2|[Not Available]", "P9|1", "P1|17.5"),
    )
    cohort = table_cohort(tmp_path, samples=CLINICAL, outcomes=patients)
    assert_outcomes(cohort, ["MONTHS"], {"S1": [17.5], "S2": [17.5], "S3": [NAN]})
    long = table_cohort(
        tmp_path, samples=CLINICAL, outcomes="PATIENT_ID,drug,AUC\nP1,A,1\nP2,A,2\n"
    )
    assert_outcomes(long, ["A"], {"S1": [1], "S2": [1], "S3": [2]})
    unclear = table_cohort(tmp_path, samples=CLINICAL, outcomes=patients.replace("PATIENT_ID", "n"))
    with pytest.raises(InputError):
        unclear.outcome_index(None)


def test_one_series_matrix_gives_samples_features_and_outcomes(tmp_path):
    write(tmp_path, {"GSE1.txt.gz": gzip.compress(GEO.replace("invented", "µg").encode("latin-1"))})

    def cohort(**keys):
        files = {"samples": "GSE1.txt.gz", "outcomes": "GSE1.txt.gz#samples"}
        source = Tables(features={"x": "GSE1.txt.gz"}, annotations=["title"], **files, **keys)
        return CohortReader("geo", source, base=tmp_path, measure="ic50")

    assert_block(cohort().block("x"), GENES, {f"GSM{s[1]}": row for s, row in VALUES.items()})
    assert_outcomes(cohort(), ["ic50"], {"GSM1": [0.5], "GSM2": [NAN], "GSM3": [2]})
    long = {"sample": "geo_accession", "target": "tissue", "value": "ic50"}
    with pytest.raises(InputError, match="also read as facts"):
        cohort(columns={"stratum": "ic50"}, outcome_columns=long).outcome_index(None)


@pytest.mark.parametrize(
    "pattern",
    [
        "/data/run_1/{}.bam",
        "{}_Aligned.sortedByCoord.out.bam",
        "star/{}Aligned.out.bam",
        "star/{}/Aligned.out.bam",
        "quants/{}_quant/quant.sf",
        r"C:\reads\{}.markdup.sorted.bam",
    ],
)
@pytest.mark.parametrize("ids", [["S1", "S11", "S21"], ["a.1_T", "b.1_T"], ["only-one"]])
def test_samples_are_found_in_their_files_paths(pattern, ids):
    assert ids in ids_in_paths([pattern.format(one) for one in ids])


def quant(*rows):
    lines = (f"{name}|900|750.5|{tpm}|{reads}" for name, tpm, reads in rows)
    return tabbed("Name|Length|EffectiveLength|TPM|NumReads", *lines)


def test_a_pattern_joins_files_of_one_sample_each(tmp_path):
    files = {
        "quants/S1_quant/quant.sf": quant(("A", 1, 70), ("B", 3, 80)),
        "quants/S3_quant/quant.sf": quant(("B", 7, 90), ("A", 15, 60)),
        "counts/S1.txt": "Geneid\tChr\tStart\tEnd\tStrand\tLength\tx.bam\nA\t1\t1\t9\t+\t9\t5\n",
        "counts/S2.txt": "Geneid\tChr\tStart\tEnd\tStrand\tLength\ty.bam\nA\t1\t1\t9\t+\t9\t6\n",
        "bare/S1.txt": "A\t5\nB\t6\n",
        "bare/S2.txt": "A\t7\nB\t8\n",
    }
    write(tmp_path, files)

    def block(pattern, **options):
        return table_cohort(tmp_path, tmp_path / pattern, **options).block("x")

    salmon = block("quants/*/quant.sf", units={"x": "tpm"})
    assert_block(salmon, ["A", "B"], {"S1": [1, 2], "S3": [4, 3]})
    assert_block(block("quants/S3*/quant.sf"), ["B", "A"], {"S3": [7, 15]})
    assert_block(block("counts/*.txt"), ["A"], {"S1": [5], "S2": [6]})
    with pytest.raises(InputError, match="no header row"):
        block("bare/*.txt")
    with pytest.raises(InputError, match="3 columns of values"):
        write(tmp_path, {"counts/S3.txt": FEATURECOUNTS})
        block("counts/*.txt")


def test_a_zip_gives_its_only_table_or_the_one_named(tmp_path):
    litter = {"README.txt": "Read me", "__MACOSX/._x.csv": "\0", "d/.DS_Store": "\0"}
    assert_block(
        table_cohort(tmp_path, zipped({"d/x.csv": MATRIX} | litter)).block("x"), GENES, VALUES
    )
    write(tmp_path, {"all.zip": zipped({"d/s.csv": SAMPLES, "d/b.xlsx": as_workbook(GCT_13)})})
    cohort = table_cohort(
        tmp_path, tmp_path / "all.zip#b.xlsx#Sheet1", tmp_path / "all.zip#d/s.csv"
    )
    assert_block(cohort.block("x"), GENES, VALUES)
    assert [file.name for file in cohort.inputs] == ["all.zip"]
    with pytest.raises(InputError, match=r'no "y\.csv"\. It holds: d/s\.csv, d/b\.xlsx'):
        table_cohort(tmp_path, tmp_path / "all.zip#y.csv").block("x")


@pytest.fixture(scope="module")
def h5ad(tmp_path_factory):
    anndata = pytest.importorskip("anndata")
    from scipy import sparse

    values, path = np.array(list(VALUES.values())), tmp_path_factory.mktemp("h5ad") / "x.h5ad"
    obs = pd.DataFrame(LISTED, columns=["id", "patient", "tissue"]).set_index("id")
    var = pd.DataFrame({"gene_ids": [label[6:-1] for label in ENSEMBL]}, GENES)
    layers = {"counts": sparse.csr_matrix([[0, 1], [2, 0], [0, 0]])}
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(values, obs, var, layers=layers).write_h5ad(path, compression="gzip")
    return path


def test_anndata_gives_its_samples_its_matrix_and_its_layers(tmp_path, h5ad):
    cohort = table_cohort(tmp_path, h5ad, h5ad)
    assert cohort.samples.select("sample", "group", "stratum").rows() == LISTED
    assert_block(cohort.block("x"), ENSEMBL, VALUES)
    counts = table_cohort(tmp_path, h5ad.with_name("x.h5ad#counts")).block("x")
    assert_block(counts, ENSEMBL, {"S1": [0, 1], "S2": [2, 0], "S3": [0, 0]})
    with pytest.raises(InputError, match="Its matrices are: X, counts"):
        table_cohort(tmp_path, h5ad.with_name("x.h5ad#tpm")).block("x")


def test_an_hdf5_file_that_cannot_be_read_says_why(tmp_path, h5ad, monkeypatch):
    import h5py

    def refusal(content):
        with pytest.raises(InputError) as raised:
            table_cohort(tmp_path, content).block("x")
        return str(raised.value)

    with h5py.File(other := io.BytesIO(), "w") as file:
        file["X"] = np.eye(2)
    assert "not AnnData" in refusal(other.getvalue())
    with h5py.File(linked := io.BytesIO(h5ad.read_bytes()), "r+") as file:
        del file["X"]
        file.create_dataset("X", (3, 2), "f8", external=[(str(tmp_path / "values"), 0, 48)])
    assert "another file" in refusal(linked.getvalue())
    assert "cut short" in refusal(h5ad.read_bytes()[:2000])
    monkeypatch.setattr(limits, "MATRIX_CELLS", 5)
    assert "more than 5 values" in refusal(h5ad.with_name("x.h5ad#counts"))
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "[h5ad]" in refusal(h5ad)


REFUSED = {
    "gives 2 rows of values, but it has 1": GCT_12.rsplit("ENSG", 1)[0],
    "gives 4 samples, but it has 3": GCT_12.replace("2\t3", "2\t4"),
    "Line 8 has 5 cells": GCT_13.replace("0.25\t", ""),
    "lacks its last line": GEO.rsplit("!", 1)[0],
    "ends before its table begins": GEO[:200],
    "goes on after": GEO + GEO,
    "without values": GEO.split('"EGFR"')[0] + "!series_matrix_table_end\n",
    "one cell for each": GEO.replace('\t"patient: P2"', ""),
    "MAF": "#version 2.4\nHugo_Symbol\tEntrez_Gene_Id\tTumor_Sample_Barcode\nKRAS\t3845\tS1\n",
    "set off thousands": FEATURECOUNTS.replace("1.5", "1.500").replace("0.25", "25.000"),
    "with a pattern": quant(("A", 1, 2)),
    "several files": zipped({"a.csv": MATRIX, "b.csv": MATRIX}),
    "within another": zipped({"a.zip": zipped({"a.csv": MATRIX})}),
    "cut short": zipped({"a.csv": MATRIX})[:-30],
    "must come first": GCT_12.replace("Name", "S0").replace("S3", "Name"),
    "OpenDocument": zipped({"mimetype": "", "content.xml": ""}),
    r"\.rds.*write\.csv": gzip.compress(b"X\n\0\0\0\3\0\4\3\1\0\3\5\0"),
    r"\.RData": gzip.compress(b"RDX3\nX\n\0\0\0\3"),
    "pickle": pickle.dumps(VALUES),
    "SOFT": "^DATABASE = GeoMiame\n!Database_name = GEO\n^SERIES = GSE1\n",
    "Matrix Market": "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5\n",
    "VCF": "##fileformat=VCFv4.2\n#CHROM\tPOS\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_format_or_the_fault(tmp_path, cause):
    with pytest.raises(InputError, match=f"^x.csv: .*{cause}"):
        table_cohort(tmp_path, REFUSED[cause]).block("x")


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"x.csv": content})])
@pytest.mark.parametrize(
    ("limit", "size"), [("MATRIX_CELLS", 2_000_000), ("FILE_BYTES", 6_000_000)]
)
def test_a_packed_file_past_a_limit_is_refused_before_it_is_parsed(
    tmp_path, monkeypatch, pack, limit, size
):
    monkeypatch.setattr(packed, "_BYTES_BETWEEN_ESTIMATES", 2**19)
    monkeypatch.setattr(limits, limit, size)
    monkeypatch.setattr(text.TextSheet, "_plain_matrix", None)
    rows = "".join(f"S{n * n % 997},1,2\n" for n in range(10_000)).encode()
    with pytest.raises(InputError, match=f"more than {size:,}"):
        table_cohort(tmp_path, pack(b"id,A,B\n" + rows * 150)).block("x")


def test_an_estimate_alone_refuses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "_BYTES_BETWEEN_ESTIMATES", 2**19)
    monkeypatch.setattr(limits, "FILE_BYTES", 3_000_000)
    noise = np.random.default_rng(0).bytes(50_000).hex()
    content = MATRIX + ("#" + " " * 999 + "\n") * 2000 + f"#{noise}\n"
    assert_block(table_cohort(tmp_path, gzip.compress(content.encode())).block("x"), GENES, VALUES)


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, home, monkeypatch):
    def entry_after_reading(value):
        before = set(home.glob("cache/*"))
        table_cohort(tmp_path, MATRIX.replace("1.5", value)).block("x")
        return next(iter(set(home.glob("cache/*")) - before), None)

    first, second = entry_after_reading("1"), entry_after_reading("2")
    (abandoned := home / "cache" / "draft").mkdir()
    for age, path in enumerate((first, second, abandoned)):
        os.utime(path, (age, age))
    assert entry_after_reading("1") is None
    monkeypatch.setattr(cache, "LIMIT_BYTES", 2.5 * first.stat().st_size)
    third = entry_after_reading("3")
    assert set(home.glob("cache/*")) == {first, third}


def test_a_published_screen_gives_its_medians(shared):
    folder = shared / "data/translation/colorectal-organoids"
    source = Tables(
        samples="samples.csv",
        outcomes="published-screen.xlsx#Supplemental Table S2b",
        outcome_columns={"sample": "Organoid", "target": "Drug Name", "value": "AUC"},
        replicates="median",
    )
    drugs, medians = pl.read_csv(folder / "drugs.csv"), pl.read_csv(folder / "outcomes.csv")
    rows = dict(zip(medians["sample"], medians[drugs["column"].to_list()].to_numpy(), strict=True))
    cohort = CohortReader("screen", source, base=folder, measure="auc")
    index = cohort.outcome_index(drugs["published_name"].to_list())
    assert sorted(index.samples) == sorted(rows) and len(index.targets) == 83
    np.testing.assert_allclose(
        cohort.read_outcomes(index, list(rows)), list(rows.values()), atol=1e-6
    )
