"""An export that withholds outcomes must not hand them out as a baseline's predictions."""

import polars as pl
import pytest
from support_study import Lab

import auditkit
from auditkit.operations.disclosure import checked_disclosures
from auditkit.record.study import Record


def study_of(folder, learner, rare, **keys):
    lab = Lab(folder, n=36, genes=6, targets=1)
    tissue = pl.when(pl.int_range(pl.len()) < rare).then(pl.lit("Eye")).otherwise("tissue")
    lab.discovery.samples = lab.discovery.samples.with_columns(tissue=tissue)
    lab.discovery.write()
    lab.keys["cohorts"] = {"discovery": lab.discovery.keys("development")}
    lab.keys["model"] = {"screen": "none", "learner": "ridge"}
    lab.keys["references"]["lineage"]["learner"] = learner
    lab.keys |= keys
    return lab, lab.run()


def test_a_mean_of_one_patient_stops_an_export_until_it_is_accepted(tmp_path):
    lab, study = study_of(tmp_path, "stratum-mean", rare=2)
    pair = lab.discovery.samples["id"][:2].to_list()
    given = study.table("predictions").filter(pl.col("sample").is_in(pair), model="lineage")
    assert sorted(given["predicted"]) == pytest.approx(sorted(lab.discovery.y[:2, 0]))
    study.report()
    with pytest.raises(auditkit.RefusedError, match=r'"lineage".* 2 patients.*--accept-disclosure'):
        study.export(tmp_path / "sent")
    assert not (tmp_path / "sent").exists()
    result = study.export(tmp_path / "sent", accept_disclosure=True)
    assert (len(result.disclosed), bool(result.withheld)) == (1, True)


def test_leaving_one_out_gives_every_patient_away(tmp_path):
    lab, study = study_of(tmp_path, "ridge", rare=0, splits={"one": {"name": "leave-one-out"}})
    [found] = checked_disclosures(Record(study.folder), accepted=True)
    assert f"{lab.discovery.samples['patient'].n_unique()} patients" in found


@pytest.mark.parametrize(("learner", "rare"), [("stratum-mean", 0), ("ridge", 2)])
def test_means_of_many_and_shrunken_means_pass(tmp_path, learner, rare):
    _, study = study_of(tmp_path, learner, rare)
    assert checked_disclosures(Record(study.folder), accepted=False) == []
