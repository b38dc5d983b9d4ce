"""An export withholds the weights of a model with more features than training samples."""

import polars as pl
import pytest
from support_study import Lab

import auditkit
from auditkit.record.files import WithheldError
from auditkit.record.study import Record
from auditkit.report.target_scores import public_table

pytestmark = pytest.mark.usefixtures("blank_figure_files")

WIDE = {"blocks": ["expression"], "screen": "none", "learner": {"name": "ridge", "alpha": 10}}
NARROW = WIDE | {"screen": {"name": "correlation", "top": 5}}
FOREST = WIDE | {"learner": {"name": "random-forest", "n_estimators": [2]}}


def exported(folder, candidate, reference):
    lab = Lab(folder, genes=90, targets=1)
    lab.keys |= {"candidates": {"main": candidate}, "references": {"other": reference}}
    study = lab.run()
    study.report()
    result = study.export(folder / "export")
    return lab, study, auditkit.Study(result.folder), result


def models_in(study):
    return set(study.table("models")["model"])


def test_wide_weights_stay_at_home(tmp_path):
    lab, study, export, result = exported(tmp_path, WIDE, NARROW)
    assert (models_in(study), models_in(export)) == ({"main", "other"}, {"other"})
    assert set(public_table(Record(study.folder), "models").collect()["model"]) == {"other"}
    assert not result.open_weights
    assert not export.verify().failures
    matrix = lab.external.folder / "expression.csv"
    with pytest.raises(WithheldError, match="more features than training"):
        export.predict(matrix)
    assert not export.replay(inputs=lab.protocol).differences
    whole = auditkit.Study(study.export(tmp_path / "whole", with_outcomes=True).folder)
    assert whole.predict(matrix).equals(study.predict(matrix))
    assert (whole.folder / "figures" / "every-sample.pdf").exists()
    assert not list(export.folder.rglob("every-sample*"))


def test_a_narrow_model_predicts_beside_a_withheld_forest(tmp_path):
    lab, study, export, result = exported(tmp_path, NARROW, FOREST)
    assert models_in(export) == {"main"}
    dumps = [pl.read_parquet(path) for path in result.folder.rglob("estimators.parquet")]
    assert [one["frozen"].count() for one in dumps] == [0, 0]
    matrix = lab.external.folder / "expression.csv"
    assert export.predict(matrix).equals(study.predict(matrix))
    assert not export.replay(inputs=lab.protocol).differences
