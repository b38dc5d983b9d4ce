"""An honest researcher's week on one machine costs no label."""

import polars as pl
import pytest
from support_study import Lab, make_cohort

import auditkit
from auditkit.engine.exposure import ExposureLog

EARNED = ["cross-validated", "internal confirmation", "blinded validation"]


def labels(study):
    return [one.label.partition(",")[0] for one in study.status().cohorts]


def numbered_lab(folder, seed):
    """Both of its cohorts number their patients 1, 2, 3."""
    lab = Lab(folder, seed, n=48, genes=8)
    lab.keys["outcome"]["targets"] = ["T0"]
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 1}}
    lab.keys["cohorts"]["other"]["numbering"] = "own"
    del lab.keys["references"]
    for made in (lab.discovery, lab.external):
        number = pl.int_range(1, pl.len() + 1).cast(pl.String)
        made.samples = made.samples.with_columns(id=number, patient=number)
        made.write()
    return lab


def test_checking_predicting_retitling_and_other_work_keep_every_label(tmp_path):
    lab = numbered_lab(tmp_path / "first", seed=0)
    assert not auditkit.check(lab.protocol).refusals
    lab.run().predict(lab.external.folder / "expression.csv")

    lab.keys["title"] = "A better title"
    assert labels(lab.run(reason="A typo")) == labels(lab.run("again")) == EARNED

    lab.keys["cohorts"]["third"] = make_cohort(lab.folder / "third", 5, genes=8).keys("validation")
    assert labels(lab.run(reason="A new cohort")) == [*EARNED, EARNED[-1]]

    lab.keys["outcome"]["targets"] = ["T2"]  # which shares no gene with T0
    assert labels(lab.run("another drug")) == [*EARNED, EARNED[-1]]
    assert labels(numbered_lab(tmp_path / "unrelated", seed=1).run()) == EARNED


@pytest.mark.parametrize("out", [None, "afresh"])
def test_a_run_that_died_as_it_opened_the_holdout_keeps_its_labels(tmp_path, monkeypatch, out):
    lab, note = numbered_lab(tmp_path, seed=0), ExposureLog.note

    def dies_after_noting(log, reading, look):
        note(log, reading, look)
        if look.locked:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ExposureLog, "note", dies_after_noting)
        lab.run()
    assert labels(lab.run(out)) == EARNED
