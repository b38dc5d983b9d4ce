"""Organoids in the layout of the Sanger biobank's tables."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from xlsxwriter import Workbook

from .files import write_matrix
from .people import People
from .world import World

LIBRARIES = ("v1_1", "minLib")  # in the order of the covariate's codes
SCREENED_TWICE_EVERY = 11


def write(folder: Path, world: World, people: People) -> None:
    organoids = people.sanger
    ids = [organoid.id for organoid in organoids]
    _write_availability(folder, people)

    genes = world.measured_by("sanger")
    write_matrix(
        folder / "data_RNAseq_ALL-organoids.csv",
        {"sample_ID": ids},
        [f"{world.symbols[gene]}_exp" for gene in genes],
        world.expression(organoids, "sanger")[:, genes],
    )

    codes = [number % 2 for number in range(len(ids))]
    covariates = {"sample_ID": ids, "ploidy": 2.0, "msStatus": 0, "library": codes}
    pl.DataFrame(covariates).write_csv(folder / "data_covariates_ALL-organoids.csv")

    screens = list(zip(organoids, codes, strict=True))
    screens += [(organoid, 1 - code) for organoid, code in screens[::SCREENED_TWICE_EVERY]]
    # Fold changes are on a scale of their own.
    lfc = 1.6 * world.gene_effect([organoid for organoid, _ in screens], "sanger") + 0.1
    count = lfc.shape[1]
    screen, gene = np.divmod(np.arange(lfc.size), count)
    pl.DataFrame(
        {
            "sample_ID": pl.Series([organoid.id for organoid, _ in screens]).gather(screen),
            "gene": pl.Series(world.symbols).gather(gene),
            "ensembl_id": pl.Series(world.ensembl).gather(gene),
            "HGNC_ID": pl.Series([f"HGNC:99{number:05}" for number in range(count)]).gather(gene),
            "library": pl.Series([LIBRARIES[code] for _, code in screens]).gather(screen),
            "LFC": lfc.ravel().round(4),
        }
    ).write_csv(folder / "supplementary_table_6_revision.csv", separator=" ")


def _write_availability(folder: Path, people: People) -> None:
    donors = list(dict.fromkeys(organoid.donor for organoid in people.sanger))
    table = pl.DataFrame(
        {
            "sample_ID": organoid.id,
            "sanger_ID": f"SYNT-{number:03}",
            "individual_ID": str(9001 + donors.index(organoid.donor)),
            "primary_tumour_type": organoid.kind,
            "CRISPR_available": "Yes",
            "WGS_available": "No",
            "RNAseq_available": "Yes",
            "overlap_Broad_DepMap": "Yes" if organoid in people.linked else "No",
        }
        for number, organoid in enumerate(people.sanger, 1)
    )
    with Workbook(folder / "supplementary_table_2_revision.xlsx") as workbook:
        workbook.set_properties({"created": datetime(2000, 1, 1)})  # the same bytes on every run
        table.write_excel(workbook, "data_availability")
