"""Studies that a release wrote must open and verify for ever. Never regenerate them."""

import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal
from support_study import overall

import auditkit

STORED = Path(__file__).parents[1] / "stored/format-1"
HEAD = "529b6c4b5b88e94efcab2b732fc8e6baadf25dc3a67d12520d6612505053d2e7"


@pytest.fixture
def study(tmp_path):
    return auditkit.Study(shutil.copytree(STORED / "study", tmp_path / "study"))


@pytest.mark.skipif(not all(map(shutil.which, ("openssl", "ssh-keygen"))), reason="needs both")
def test_it_verifies_whole_at_every_level(study):
    verdict = study.verify(
        HEAD,
        signers=STORED / "author.pub",
        tsa_roots=STORED / "roots.pem",
        custodians=STORED / "custodian.pub",
    )
    assert (verdict.failures, verdict.notes, verdict.withheld) == ([], [], [])
    assert (verdict.head, verdict.files) == (HEAD, 111)
    assert verdict.assurance.confirmed == ["signed", "timestamped", "custodian"]
    assert verdict.labels["other"] == "blinded validation"


def test_its_tables_open_and_its_models_predict(study):
    assert len({name: study.table(name) for name in study.tables()}) == 14
    assert overall(study, "other")["estimate"] == 0.7344590368980612
    sealed = study.table("predictions").filter(cohort="other", model="expression")
    expected = sealed.pivot("target", index="sample", values="predicted")
    assert_frame_equal(study.predict(STORED / "synthetic-expression.csv"), expected)


def test_it_takes_a_new_report(study):
    study.report()
    assert "0.734" in (study.folder / "report.html").read_text(encoding="utf-8")
    assert [entry["event"] for entry in study.verify(HEAD).later] == ["report"]
