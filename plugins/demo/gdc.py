"""Pancreatic organoids as GDC's client saves them: a sample sheet, and a folder for each file."""

from pathlib import Path

import numpy as np
import polars as pl

from .people import People
from .world import World

SUMMARY_ROWS = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")


def write(folder: Path, world: World, people: People) -> None:
    kept = world.measured_by("gdc")
    tpm = np.exp2(world.expression(people.gdc, "gdc")[:, kept]) - 1
    ids = [f"{world.ensembl[gene]}.1" for gene in kept]
    names = [world.symbols[gene] for gene in kept]
    # The last gene is split over two Ensembl ids, and the one before has a copy on chromosome Y.
    genes = pl.DataFrame(
        {
            "gene_id": [*ids, "ENSG98000000001.1", f"{ids[-2]}_PAR_Y"],
            "gene_name": [*names, names[-1], names[-2]],
            "gene_type": "protein_coding",
        }
    )
    tpm[:, -1] /= 2
    tpm = np.column_stack([tpm, tpm[:, -1], np.zeros(len(tpm))])

    sheet = pl.DataFrame(
        {
            "File ID": f"00000000-0000-4000-8000-{number:012}",
            "File Name": f"synthetic-{number}.rna_seq.augmented_star_gene_counts.tsv",
            "Data Category": "Transcriptome Profiling",
            "Data Type": "Gene Expression Quantification",
            "Project ID": "ORGANOID-PANCREATIC",
            "Case ID": sample.donor,
            "Sample ID": sample.id,
            "Tissue Type": sample.kind,
            "Tumor Descriptor": "Primary" if sample.kind == "Tumor" else "Not Applicable",
            "Specimen Type": "3D Organoid",
            "Preservation Method": "Unknown",
        }
        for number, sample in enumerate(people.gdc, 1)
    )
    sheet.write_csv(folder / "gdc_sample_sheet.2000-01-01.tsv", separator="\t")
    for file_id, name, values in zip(sheet["File ID"], sheet["File Name"], tpm, strict=True):
        (folder / file_id).mkdir(exist_ok=True)
        _write_counts(folder / file_id / name, genes.with_columns(tpm_unstranded=values))


def _write_counts(path: Path, genes: pl.DataFrame) -> None:
    tpm = pl.col("tpm_unstranded")
    reads = (40 * tpm).cast(pl.Int64)
    table = genes.select(
        pl.exclude("tpm_unstranded"),
        unstranded=reads,
        stranded_first=reads // 40,
        stranded_second=reads - reads // 40,
        tpm_unstranded=tpm,
        fpkm_unstranded=0.3 * tpm,
        fpkm_uq_unstranded=0.33 * tpm,
    )
    head = ["# gene-model: GENCODE v36", "\t".join(table.columns)]
    head += [f"{row}\t\t\t500000\t500000\t500000\t\t\t" for row in SUMMARY_ROWS]
    body = table.write_csv(separator="\t", include_header=False, float_precision=4)
    path.write_text("\n".join([*head, body]), encoding="utf-8", newline="")
