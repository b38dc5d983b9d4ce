"""An export that withholds outcomes must not hand them out as a baseline's predictions."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from support_stored import AMENDED, WAITING, copy_stored
from support_study import Lab

import auditkit
from auditkit.engine.disclosure import telling_folds
from auditkit.errors import RefusedError
from auditkit.record.singling_out import singled_out
from auditkit.record.study import Record
from auditkit.report.open_outcomes import open_outcomes
from auditkit.report.target_scores import public_table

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


def lab_with(folder, rare, blocks):
    """Ridge on a lineage or a stage, of which "Eye" is that of the first `rare` samples."""
    lab = Lab(folder, n=90, genes=4, targets=1)
    level = pl.when(pl.int_range(pl.len()) < rare).then(pl.lit("Eye")).otherwise("tissue")
    made, column = lab.discovery, "tissue" if "stratum" in blocks else "stage"
    made.samples = made.samples.with_columns(level.alias(column))
    made.y[:rare] += 9
    made.write()
    covariates = {"covariates": ["stage"]} if column == "stage" else {}
    lab.keys["cohorts"] = {"discovery": made.keys("development", holdout=0.25, **covariates)}
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 3}}
    lab.keys |= {"candidates": {"main": {"blocks": blocks}}, "references": {}}
    return lab


def public_models(study, name):
    return set(public_table(Record(study.folder), name).collect()["model"])


@pytest.mark.parametrize("blocks", [["stratum"], ["expression", "covariates"]])
def test_a_level_of_one_patient_stays_out_of_an_export(tmp_path, blocks):
    lab = lab_with(tmp_path, 1, blocks)
    study = lab.run()
    weights = study.table("models").filter(model="main", cohort="external")
    eye = weights.filter(pl.col("feature").str.contains("Eye")).row(0, named=True)
    if blocks == ["stratum"]:  # ridge's normal equation for that level
        held = (weights["feature"] == "Eye").cast(float)
        terms = (held - weights["centre"]) / weights["scale"] * weights["coefficient"]
        outcome = lab.discovery.y.mean() + terms.sum() + 3 * eye["coefficient"] * eye["scale"]
        assert outcome == pytest.approx(lab.discovery.y[0, 0])
    study.report()
    export = auditkit.Study(study.export(tmp_path / "sent").folder)
    assert not files_that_hold(export.folder, [eye["coefficient"]])
    assert "main" not in {*export.table("models")["model"], *export.table("predictions")["model"]}
    # One more level goes unlisted, or the rare one would follow by subtraction.
    listed = export.table("features").filter(pl.col("block") != "expression", model="main")
    assert len(listed) == 2 and not listed["feature"].str.contains("Eye").any()
    assert "where s =" not in (export.folder / "report.html").read_text("utf-8")
    assert not export.replay(inputs=lab.protocol).differences


def test_common_levels_are_exported(tmp_path):
    study = lab_with(tmp_path, 0, ["expression", "covariates"]).run()
    assert "main" in public_models(study, "models") & public_models(study, "predictions")
    assert len(study.table("features").filter(model="main", block="covariates")) == 3


def test_a_patient_is_singled_out_when_least_squares_recovers_the_outcome():
    random = np.random.default_rng(0)
    for fits in (1, 3, 5, 12):
        trained, y = random.random((7, fits)) < 0.7, random.normal(size=7)
        solved = np.linalg.lstsq(trained.T * 1.0, trained.T @ y)[0]
        assert (singled_out(trained, np.ones(7, bool)) == np.isclose(solved, y)).all()


def test_many_repeats_give_outcomes_away_through_their_training_means():
    random, rows = np.random.default_rng(0), pl.DataFrame({"group": list("abcdefghijkl")})
    parts = [random.permutation(12) % 3 for _ in range(10)]
    folds = [SimpleNamespace(train_rows=part != at) for part in parts for at in range(3)]
    assert telling_folds(rows, folds).all() and not telling_folds(rows, folds[:3]).any()


def test_a_study_of_0_1_0_withholds_what_is_sealed_from_now_on(tmp_path, monkeypatch):
    monkeypatch.setattr("auditkit.engine.disclosure.FEWEST_HOLDERS", 99)
    stored = copy_stored(WAITING, tmp_path)
    study = stored.study.unlock("holdout", report=False)
    public = public_table(Record(stored.out), "predictions").filter(cohort="organoids").collect()
    assert "lineage" in study.table("predictions").filter(cohort="organoids")["model"]
    assert "lineage" not in public["model"]
    assert study.verify().ok and not study.replay(inputs=stored.folder).differences


def test_a_study_of_0_1_0_that_left_each_patient_out_is_refused(tmp_path, monkeypatch):
    stored = copy_stored(AMENDED, tmp_path)
    record = Record(stored.out)
    assert len(open_outcomes(record).patients) < 3
    patients = record.table("samples").select("sample", "group").unique().lazy()
    one_each = (
        public_table(record, "predictions").join(patients, "sample").with_columns(fold="group")
    )
    monkeypatch.setattr("auditkit.report.open_outcomes.public_table", lambda *_: one_each)
    with pytest.raises(RefusedError, match="56 of its 56 development patients"):
        stored.study.export(tmp_path / "sent")
