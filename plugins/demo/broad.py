"""Organoids in the layout of Broad's NextGen file set."""

from pathlib import Path

import polars as pl

from .depmap import write_models
from .files import write_matrix
from .people import People, Sample
from .world import World


def write(folder: Path, world: World, people: People) -> None:
    failed = people.broad[-1]
    next_gen = [
        *people.broad,
        Sample("ACH-920001", "flat", "Pancreas", "2DO"),
        Sample("ACH-920002", "neural", "CNS/Brain", "3DN"),
    ]
    models = [*next_gen, *people.lines[:4]]
    table = pl.DataFrame(
        {
            "ScreenID": _screen(model),
            "ModelID": model.id,
            "ScreenType": model.kind,
            "Library": "Humagne-CD",
            "PassesQC": str(model != failed),
            "IsNextGen": str(model.kind != "2DS"),
            "IsTraditional2D": str(model.kind == "2DS"),
            "OncotreeLineage": model.lineage,
        }
        for model in models
    )
    table.write_csv(folder / "screen_metadata.csv")
    table.select(
        "ModelID", "OncotreeLineage", "IsNextGen", "IsTraditional2D", CRISPRScreenType="ScreenType"
    ).write_csv(folder / "model_metadata.csv")
    write_models(folder, people)

    ids, genes = {"": [model.id for model in next_gen]}, world.size.genes
    for name, values in {
        "expression": world.expression(next_gen, "broad"),
        "copy_number": world.copy_number(next_gen, "broad"),
        "damaging": world.mutations(next_gen, "damaging", genes),
        "hotspot": world.mutations(next_gen, "hotspot", genes // 20),
    }.items():
        write_matrix(folder / f"next_gen_{name}.csv", ids, world.labels[: values.shape[1]], values)

    passed = [model for model in models if model != failed]
    write_matrix(
        folder / "screen_gene_effect.csv",
        {"": [_screen(model) for model in passed]},
        world.labels[: world.size.screened_genes],
        world.gene_effect(passed, "broad"),
    )


def _screen(model: Sample) -> str:
    return f"SC-{model.id[4:]}.CD01"
