"""An export that withholds outcomes must not hand them out as a baseline's predictions."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from support_study import Lab

import auditkit

pytestmark = pytest.mark.usefixtures("blank_figure_files")


def study_of(folder):
    lab = Lab(folder, n=60, genes=6, targets=1)
    tissue = pl.when(pl.int_range(pl.len()) < 2).then(pl.lit("Eye")).otherwise("tissue")
    lab.discovery.samples = lab.discovery.samples.with_columns(tissue=tissue)
    lab.discovery.write()
    lab.keys["model"] = {"screen": "none", "learner": "ridge"}
    lab.keys["references"]["lineage"]["learner"] = "stratum-mean"
    return lab, lab.run()


def files_that_hold(folder, values):
    tables = {path: pl.read_parquet(path).select(cs.float()) for path in folder.rglob("*.parquet")}
    return [
        path.relative_to(folder)
        for path, table in tables.items()
        if np.isclose(table.to_numpy().reshape(-1, 1), values, rtol=1e-12, atol=0).any()
    ]


def test_an_export_withholds_a_mean_of_one_patient_and_still_replays(tmp_path):
    lab, study = study_of(tmp_path)
    pair = lab.discovery.y[:2, 0]
    assert any("predictions" in path.name for path in files_that_hold(study.folder, pair))
    study.report()
    export = auditkit.Study(study.export(tmp_path / "sent").folder)
    assert not files_that_hold(export.folder, pair)
    assert export.table("predictions").equals(study.table("predictions").remove(model="lineage"))
    assert set(export.table("models")["model"]) == {"expression"}
    assert export.table("metrics").equals(study.table("metrics"))
    matrix = lab.external.folder / "expression.csv"
    assert export.predict(matrix).equals(study.predict(matrix))
    assert not export.verify().failures
    assert not export.replay(inputs=lab.protocol).differences


def test_only_the_folds_that_leave_one_patient_out_lie_among_the_outcomes(tmp_path):
    splits = {"five": {"name": "group-kfold"}, "one": {"name": "leave-one-out"}}
    lab = Lab(tmp_path, n=24, genes=6, targets=1)
    lab.keys["cohorts"] = {"discovery": lab.discovery.keys("development")}
    lab.keys |= {
        "model": {"screen": "none", "learner": "ridge"},
        "references": {},
        "splits": splits,
    }
    study = lab.run()
    means = study.table("predictions").filter(split="one", model="mean")["predicted"].to_numpy()
    assert {path.parts[2] for path in files_that_hold(study.folder, means)} == {"outcomes"}
    public = pl.concat(
        pl.read_parquet(path, columns=["split"])
        for path in study.folder.glob("entries/*/tables/predictions.*")
    )
    assert public["split"].unique().to_list() == ["five"]
