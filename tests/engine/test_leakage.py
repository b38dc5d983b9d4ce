"""Nothing is learned from test data, and no locked value is seen before its unlock."""

import io
import struct

import numpy as np
import polars as pl
import pytest
from support_study import Lab, events, overall

import auditkit
from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.engine.gate import Gate
from auditkit.record.study import Record
from auditkit.sdk import hookimpl


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def holdout_rows(lab, study):
    return lab.discovery.rows(study.table("samples").filter(part="holdout")["sample"])


def test_changing_locked_outcomes_changes_no_sealed_prediction(lab):
    first = lab.run("first")
    lab.external.y = -lab.external.y
    lab.external.write()
    assert lab.run("second").table("predictions").equals(first.table("predictions"))

    lab.discovery.y[holdout_rows(lab, first)] *= -3
    lab.discovery.write()
    third, internal = lab.run("third").table("predictions"), pl.col("cohort") != "other"
    assert third.filter(internal).equals(first.table("predictions").filter(internal))
    assert not third.equals(first.table("predictions")), "the refit does learn from the holdout"


def test_a_folds_own_outcomes_do_not_reach_its_predictions(lab):
    before = lab.run("first", unlock=False).table("predictions").filter(fold="1")
    lab.discovery.y[lab.discovery.rows(before["sample"].unique())] += 50
    lab.discovery.write()
    assert lab.run("second", unlock=False).table("predictions").filter(fold="1").equals(before)


def test_noise_scores_as_noise_and_beats_no_reference(tmp_path):
    lab = Lab(tmp_path, seed=2, n=150, genes=600, targets=12, signal=0.0)
    lab.keys["model"]["screen"]["top"] = 30
    del lab.keys["analyses"]["references"]
    study = lab.run()
    for cohort in ("development", "holdout", "other"):
        row = overall(study, cohort)
        assert abs(row["estimate"]) < 3 * (row["high"] - row["low"]) / 3.92
        assert overall(study, cohort, "mean")["estimate"] == 0
    verdicts = study.table("guardrails").filter(pl.col("rule").str.starts_with("reference-"))
    assert len(verdicts) >= 3 and "reference-better" not in verdicts["rule"]


@pytest.mark.parametrize(
    "split", [{"name": "group-kfold"}, {"name": "leave-one-out", "by": "lineage"}]
)
def test_no_patient_crosses_a_fold(lab, split):
    tissues = lab.discovery.samples["tissue"].scatter(5, "Skin")  # a patient of two lineages
    lab.discovery.samples = lab.discovery.samples.with_columns(tissue=tissues)
    lab.discovery.write()
    lab.keys["splits"] = {"only": split}
    study = lab.run(unlock=False)
    samples = study.table("samples")
    assert samples["group"].is_duplicated().any()
    assert samples.group_by("group").agg(pl.col("part").n_unique())["part"].max() == 1
    splits = study.table("splits").join(samples, left_on="unit", right_on="sample")
    assert set(splits["part_right"]) == {"development"}
    assert set(splits["inner_fold"]) == {None, 1, 2, 3, 4, 5}
    sides = splits.group_by("fold", "inner_fold", "group").agg(pl.col("part").n_unique())
    assert sides["part"].max() == 1
    tested = splits.filter(pl.col("inner_fold").is_null(), part="test")
    inner = splits.drop_nulls("inner_fold")
    assert inner.join(tested, on=["fold", "group"], how="semi").is_empty()


def holds(folders, values):
    """Whether any file holds one of the values: as text, as bytes, or in a Parquet column."""
    needles = [form for v in values for form in (f"{v:.12f}"[:-2].encode(), struct.pack("d", v))]
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        data = path.read_bytes()
        if data.startswith(b"PAR1"):
            data += (
                pl.read_parquet(io.BytesIO(data)).select(pl.col(pl.Float64)).to_numpy().tobytes()
            )
        if any(needle in data for needle in needles):
            return True
    return False


def test_no_locked_value_reaches_the_disk_before_its_unlock(lab, home):
    auditkit.check(lab.protocol)
    study = lab.run(unlock=False)
    holdout, external = lab.discovery.y[holdout_rows(lab, study)].ravel(), lab.external.y.ravel()
    places = [lab.out, home]
    assert not holds(places, holdout) and not holds(places, external)
    study.unlock("holdout", report=False)
    assert holds(places, holdout) and not holds(places, external)
    study.unlock("other", report=False)
    assert holds(places, external)


def test_the_gate_reads_nothing_without_an_unlock(lab):
    from auditkit.catalog import Catalog
    from auditkit.protocol.document import Document
    from auditkit.protocol.resolve import resolve

    lab.run(unlock=False)
    assembly = Assembly(resolve(Document.read(lab.protocol), Catalog()))
    for cohort in ("holdout", "other"):
        with pytest.raises(auditkit.RefusedError, match="locked"):
            Gate(assembly).open(Record(lab.out), cohort, assembly.rows("holdout"), ["T0"])
    with pytest.raises(auditkit.RefusedError, match="not sealed yet"):
        auditkit.Study(lab.out).unlock("other")


@pytest.mark.parametrize("swap", ["other values", "not a table"])
def test_an_outcome_file_swapped_after_the_seal_is_refused(lab, swap):
    study = lab.run(unlock=False).unlock("holdout")
    path, before = lab.external.folder / "outcomes.csv", events(study)
    sealed = path.read_bytes()
    lab.external.y = np.roll(lab.external.y, 1, axis=0)
    lab.external.write() if swap == "other values" else path.write_text("<html>")
    for attempt in (lambda: study.unlock("other"), lambda: lab.run(reason="a better file")):
        with pytest.raises(auditkit.RefusedError, match=r"outcomes\.csv has changed"):
            attempt()
    assert events(study) == before
    path.write_bytes(sealed)
    assert overall(study.unlock("other", report=False), "other")["evidence"] == "blinded validation"


def test_a_source_edited_after_the_seal_is_refused_or_lowers_the_label(lab, monkeypatch):
    class Lab(Catalog().find("source", "table").value):
        """Tables, through a stranger's code."""

    class Plugin:
        @hookimpl
        def register_sources(self, register):
            register("lab", Lab)

    lab.keys["cohorts"]["other"]["source"] = "lab"
    study = lab.run(unlock=False, plugins=[Plugin()]).unlock("holdout")
    with monkeypatch.context() as edited:
        edited.setattr("auditkit.catalog._code_digest", lambda path: "edited")
        with pytest.raises(auditkit.RefusedError, match='code of the source "lab" has changed'):
            study.unlock("other")
    assert overall(study.unlock("other", report=False), "other")["evidence"] == "blinded validation"
    monkeypatch.setattr("auditkit.catalog._code_digest", lambda path: "edited")
    study = lab.run(plugins=[Plugin()], reason="the sign was wrong")
    assert overall(study, "other")["evidence"] == "retrospective"


def test_edited_predictions_do_not_spend_the_unlock(lab):
    study = lab.run(unlock=False)
    path = next(lab.out.glob("entries/*seal-holdout/tables/predictions*"))
    pl.read_parquet(path).with_columns(pl.col("predicted") + 1).write_parquet(path)
    with pytest.raises(auditkit.RefusedError, match="damaged"):
        study.unlock("holdout")
    assert "unlock holdout" not in events(study)
