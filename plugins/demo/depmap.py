"""Cell lines in the layout of DepMap 26Q1, and drug responses as the portal exports them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .files import write_matrix
from .people import People, Sample
from .world import PANEL, World, random

DRUGS = {
    ("CTD^2", "CTRP"): ("AZD-8055", "LEPTOMYCIN B", "OUABAIN", "SR-II-138A", "VINCRISTINE"),
    ("Sanger_GDSC1", "GDSC1"): (
        *("ACY-1215", "AICA RIBONUCLEOTIDE", "DACOMITINIB", "GSK1059615", "TENOVIN-6"),
    ),
    ("Sanger_GDSC2", "GDSC2"): ("MG-132", "MK-2206", "NAVITOCLAX", "PICTILISIB", "STAUROSPORINE"),
}
REPEATED_RUNS = 3


def write(folder: Path, world: World, people: People) -> None:
    lines, size = people.lines, people.size
    write_models(folder, people)

    # Every partial line lacks copy number, and half of them lack expression too.
    hotspots = size.genes // 20
    expression = world.expression(lines[: size.lines + size.partial_lines // 2], "depmap")
    for name, values in {
        "OmicsExpressionTPMLogp1HumanProteinCodingGenes": expression,
        "OmicsCNGeneWGS": world.copy_number(lines[: size.lines], "depmap"),
        "OmicsSomaticMutationsMatrixDamaging": world.mutations(lines, "damaging", size.genes),
        "OmicsSomaticMutationsMatrixHotspot": world.mutations(lines, "hotspot", hotspots),
    }.items():
        _write_omics(folder / f"{name}.csv", lines[: len(values)], world.labels, values)

    screened = lines[: size.lines + size.partial_lines // 4]
    effect = world.gene_effect(screened, "depmap")
    gaps = random("gaps").random(effect.shape) < 0.01
    gaps[:, : len(PANEL) - 3] = False
    effect[gaps] = np.nan
    ids = {"": [line.id for line in screened]}
    write_matrix(folder / "CRISPRGeneEffect.csv", ids, world.labels[: effect.shape[1]], effect)

    for (title, source), named in DRUGS.items():
        drugs = [*named, "SYNTHETINIB"]
        write_matrix(
            folder / f"Drug_sensitivity_AUC_({title})_subsetted.csv",
            {"": [line.id for line in lines]},
            [f"{drug} ({source}:{990_001 + number})" for number, drug in enumerate(drugs)],
            np.column_stack([world.auc(lines, drug, source) for drug in drugs]),
        )


def write_models(folder: Path, people: People) -> None:
    """Model.csv, which lists the cell lines and only some of Broad's organoids."""
    organoids = people.broad[: people.size.broad_known_donors]
    pl.DataFrame(
        {
            "ModelID": model.id,
            "PatientID": model.donor,
            "CellLineName": f"SYNTHETIC-{model.id[4:]}",
            "StrippedCellLineName": f"SYNTHETIC{model.id[4:]}",
            "OncotreeLineage": model.lineage,
            "OncotreePrimaryDisease": "Synthetic tumour, NOS",
            "GrowthPattern": "Dome" if model.kind == "3DO" else "Adherent",
            "ModelType": "Organoid" if model.kind == "3DO" else "Cell Line",
            "HCMIID": None,
            "SangerModelID": None,
            "COSMICID": None,
        }
        for model in [*people.lines, *organoids]
    ).write_csv(folder / "Model.csv")


def _write_omics(
    path: Path, lines: Sequence[Sample], labels: Sequence[str], values: NDArray[np.number]
) -> None:
    """Write a row for each sequencing run. The first few models also have a non-default run."""
    models = [line.id for line in [*lines[:REPEATED_RUNS], *lines]]
    ids = {
        "": [str(row) for row in range(len(models))],
        "SequencingID": [f"CDS-sy{row:04}" for row in range(len(models))],
        "ModelConditionID": [
            f"MC-{model[4:]}-{'prev' if row < REPEATED_RUNS else 'main'}"
            for row, model in enumerate(models)
        ],
        "ModelID": models,
        "IsDefaultEntryForMC": ["Yes"] * len(models),
        "IsDefaultEntryForModel": ["No"] * REPEATED_RUNS + ["Yes"] * len(lines),
    }
    earlier = np.roll(values[:REPEATED_RUNS], 1, axis=1)
    write_matrix(path, ids, labels[: values.shape[1]], np.vstack([earlier, values]))
