"""The studies that version 0.2.0 wrote must open, verify and go on for ever. Never remake them."""

import shutil

import pytest
from support_stored import copy_stored

HEAD = "bd79e05e8d5341182d5f77a6c079c405126b6b62c5ac0ffab4efcaa19d3e4dda"
WAITING_HEAD = "d92d1c7cadd62e93f9a87b7c04d030871a688b7e93ad177050a26d03fb66b4b7"
EVENTS = {
    *("register", "amend", "split", "develop", "evaluate", "seal", "forecast", "unlock", "open"),
    *("refit", "timestamp", "receipt", "synthesise", "report", "sign"),
}


@pytest.fixture
def finished(tmp_path):
    return copy_stored("format-2", tmp_path, located=False)


@pytest.mark.skipif(not all(map(shutil.which, ("openssl", "ssh-keygen"))), reason="needs both")
def test_it_verifies_whole_with_every_kind_of_entry(finished):
    verdict = finished.study.verify(
        HEAD,
        signers=finished.folder / "author.pub",
        tsa_roots=finished.folder / "roots.pem",
        custodians=finished.folder / "custodian.pub",
    )
    assert (verdict.head, verdict.failures, verdict.notes, verdict.withheld) == (HEAD, [], [], [])
    assert verdict.assurance.confirmed == ["signed", "timestamped", "custodian"]
    assert verdict.labels["organoids"] == "blinded validation"
    assert {path.name.split("-")[1] for path in finished.out.glob("entries/*")} == EVENTS


def test_its_tables_open_and_its_default_model_predicts(finished):
    tables = {name: finished.study.table(name) for name in finished.study.tables()}
    claim = tables["hypotheses"].select("name", "verdict", "evidence").rows()
    assert claim == [("beats_lineage", "supported", "blinded validation")]
    sealed = tables["predictions"].filter(cohort="organoids", model="expression")
    again = finished.study.predict(finished.folder / "data/synthetic-organoids-expression.csv")
    again = again.unpivot(index="sample", variable_name="target", value_name="again")
    both = sealed.join(again.drop_nulls(), on=["sample", "target"])
    assert both.height == sealed.height - 2  # two lack the genes that carry their target
    assert both["again"].to_list() == pytest.approx(both["predicted"].to_list(), abs=1e-9)


def test_it_replays_and_takes_a_new_report(finished):
    replayed = finished.study.replay(inputs=finished.folder)
    assert (replayed.ok, replayed.from_inputs) == (True, True)
    finished.study.report(paper="Letter")
    assert [entry["event"] for entry in finished.study.verify(HEAD).later] == ["report"]


def test_the_waiting_study_goes_on_with_its_seal(tmp_path):
    verdict = (
        copy_stored("format-2-waiting", tmp_path, located=False)
        .run(unlock=True)
        .verify(WAITING_HEAD)
    )
    assert (verdict.failures, verdict.labels["south"]) == ([], "blinded validation")
    assert not {"amend", "develop"} & {entry["event"] for entry in verdict.later}
