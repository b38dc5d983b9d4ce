"""Learned and imported endpoints, from one clinical table to the report."""

import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from support_clinic import RESPONSE, SURVIVAL, Clinic, clinical_table, estimate, labels

import auditkit
from auditkit.cohorts.committed import valid_as
from auditkit.errors import InputError
from auditkit.ledger import custodian
from auditkit.operations.commit import commit_table
from auditkit.record.study import Record
from auditkit.report.checklists.study_facts import StudyFacts
from auditkit.report.evidence import list_layers

BOTH = {"response": RESPONSE, "death": SURVIVAL}
BLINDED = "blinded validation"


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("both"), BOTH, sites=("north", "south"))
    return clinic, clinic.run()


def harrell(times, events, risks):
    earlier = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    return (earlier * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / earlier.sum()


def test_each_type_is_judged_by_its_own_metric(both):
    clinic, study = both
    rows = clinic.with_predictions(study, "north", "response")
    expected = roc_auc_score(rows["best_response"] == "Remission", rows["predicted"])
    assert estimate(study, "north", "response", "auroc") == pytest.approx(expected)
    rows = clinic.with_predictions(study, "north", "death")
    times = rows["OS_MONTHS"].to_numpy()
    events = (rows["OS_STATUS"] == "1:DECEASED").to_numpy() & (times <= 24)
    expected = harrell(np.minimum(times, 24), events, rows["predicted"].to_numpy())
    assert estimate(study, "north", "death", "c_index") == pytest.approx(expected)
    assert expected > 0.7
    summary = study.summary().filter(cohort="north", model="clinical")
    assert summary.select("target", "metric").rows() == [
        ("response", "auroc"),
        ("death", "c_index"),
    ]
    overall = study.table("metrics").filter(pl.col("target").is_null())
    assert not overall.select("cohort", "fold", "model", "metric").is_duplicated().any()


def test_cohorts_of_one_file_are_blinded_and_replay(both, tmp_path):
    clinic, study = both
    assert (labels(study)["north"], labels(study)["south"]) == (BLINDED, BLINDED)
    assert study.replay().ok
    risks = study.predict(clinic.table.select("sample", "marker", "age", "stage", "arm"))
    rows = clinic.with_predictions(study, "south", "death").join(risks, on="sample")
    assert rows["death"].to_numpy() == pytest.approx(rows["predicted"].to_numpy())


def test_the_report_has_a_section_for_each_type_and_counts_events(both):
    clinic, study = both
    record = Record(study.folder)
    north = [layer for layer in list_layers(record) if layer.cohort == "north"]
    assert [layer.metric.name for layer in north] == ["auroc", "c_index"]
    assert north[1].score("clinical")["estimate"] == estimate(study, "north", "death", "c_index")
    events = (clinic.table.filter(site="north")["best_response"] == "Remission").sum()
    summary = StudyFacts(record).outcome_summary()
    assert f"north (response): {events} events in 80" in summary
    assert "Mean" not in summary


def test_locked_endpoints_change_nothing_sealed_and_are_stored_nowhere(tmp_path, home):
    clinic = Clinic(tmp_path, BOTH)
    clinic.keys["cohorts"]["lab"]["holdout"] = 0.25
    first = clinic.run(unlock=False)
    known = first.table("samples").filter(part="development")["sample"].implode()
    locked = clinic.table.filter(~pl.col("sample").is_in(known))
    stored = b"".join(
        str(pl.read_parquet(path).rows()).encode()
        if path.suffix == ".parquet"
        else path.read_bytes()
        for folder in (clinic.out, home)
        for path in folder.rglob("*")
        if path.is_file()
    )

    def found(time):
        return any(form in stored for form in (str(time).encode(), np.float64(time).tobytes()))

    assert found(clinic.table.filter(pl.col("sample").is_in(known))["OS_MONTHS"][0])
    assert not any(map(found, locked["OS_MONTHS"]))
    assert not any(label in stored for label in (b"Refractory", b"DECEASED"))

    outcomes, other = ["best_response", "OS_MONTHS", "OS_STATUS"], clinical_table(seed=9)
    kept = pl.when(pl.col("sample").is_in(known))
    clinic.write(clinic.table.with_columns(kept.then(c).otherwise(other[c]) for c in outcomes))
    second = clinic.run(tmp_path / "again", unlock=False)
    for table in ("predictions", "splits", "samples"):
        assert second.table(table).equals(first.table(table))


def test_a_later_cohort_of_the_file_is_blinded_and_a_renamed_one_is_not(tmp_path):
    clinic = Clinic(tmp_path, {"response": RESPONSE})
    cohorts = clinic.keys["cohorts"]
    clinic.run()
    cohorts["south"] = clinic.cohort("south")
    assert labels(clinic.run(reason="A second site")) == {
        "development": "cross-validated",
        "north": BLINDED,
        "south": BLINDED,
    }
    cohorts["fresh"] = cohorts.pop("north")
    study = clinic.run(reason="A new name")
    assert (labels(study)["fresh"], labels(study)["south"]) == ("retrospective", BLINDED)
    assert study.verify().ok


def test_another_horizon_after_the_unlock_is_retrospective(tmp_path):
    clinic = Clinic(tmp_path, {"death": SURVIVAL})
    risks = clinic.table.select("sample", death=1 / (1 + (-pl.col("marker")).exp()))
    risks.write_csv(tmp_path / "risks.csv")
    for key in ("model", "candidates", "splits"):
        del clinic.keys[key]
    del clinic.keys["cohorts"]["lab"]
    clinic.keys["cohorts"]["north"]["predictions"] = str(tmp_path / "risks.csv")
    study = clinic.run()
    assert labels(study)["north"] == BLINDED
    assert 0 < estimate(study, "north", "death", "brier", "imported") < 0.25
    clinic.keys["endpoints"]["death"]["horizon"] = 12
    assert labels(clinic.run(reason="It looks better"))["north"] == "retrospective"

    risks.with_columns(pl.col("death") * 100).write_csv(tmp_path / "risks.csv")
    with pytest.raises(InputError, match="probability"):
        clinic.check()


def test_rare_events_survive_folds_without_one(tmp_path):
    events = pl.col("sample").is_in(["S1", "S2", "S3", "S130"])
    response = pl.when(events).then(pl.lit("Remission")).otherwise(pl.lit("Refractory"))
    table = clinical_table().with_columns(best_response=response)
    clinic = Clinic(tmp_path, {"response": RESPONSE}, table=table)
    with pytest.raises(InputError, match="has 3 in its rarer class"):
        clinic.check()
    clinic.keys["outcome"]["min_outcomes"] = 3
    study = clinic.run()
    assert study.table("predictions")["predicted"].is_between(0, 1, closed="none").all()
    assert estimate(study, "north", "response", "auroc") is None


@pytest.mark.parametrize(
    ("targets", "line"),
    [(["OS_MONTHS"], 'status = "OS_STATUS"'), (["responded"], r'\[endpoints."responded"\]')],
)
def test_an_endpoint_never_passes_for_a_measurement(tmp_path, targets, line):
    responded = (pl.col("best_response") == "Remission").cast(int)
    clinic = Clinic(tmp_path, {}, targets, table=clinical_table().with_columns(responded=responded))
    with pytest.raises(InputError, match=line):
        clinic.check()
    clinic.keys["outcome"]["continuous"] = True
    assert not clinic.check().refusals


def test_locked_yes_and_no_is_refused_only_after_the_unlock(tmp_path):
    auc = pl.when(site="north").then((pl.col("auc") > 0).cast(float)).otherwise("auc")
    clinic = Clinic(tmp_path, {}, ["auc"], table=clinical_table().with_columns(auc=auc))
    clinic.run(unlock=False)
    with pytest.raises(InputError, match="two values"):
        clinic.run()
    clinic.keys["outcome"]["continuous"] = True
    assert labels(clinic.run(reason="They are measurements"))["north"] == BLINDED


def test_an_endpoint_is_never_a_feature(tmp_path, home):
    clinic = Clinic(tmp_path, {"death": SURVIVAL})
    clinic.keys["cohorts"]["lab"]["covariates"].append("os months")
    with pytest.raises(InputError, match=r"OS_MONTHS|os months"):
        clinic.check()
    clinic.keys["cohorts"]["lab"]["covariates"].pop()
    clinic.table.select("sample", "age", "OS_MONTHS").write_csv(tmp_path / "copy.csv")
    clinic.keys["candidates"]["clinical"]["blocks"] = ["copy"]
    for cohort in clinic.keys["cohorts"].values():
        cohort["features"] = {"copy": str(tmp_path / "copy.csv")}
    with pytest.raises(InputError, match="given its answers"):
        clinic.check()
    assert not list(home.glob("cache/*"))


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH")
@pytest.mark.parametrize("with_protocol", [True, False])
def test_a_custodian_holds_survival(both, tmp_path, with_protocol):
    clinic, key, held = Clinic(tmp_path, BOTH), tmp_path / "key", tmp_path / "held.csv"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    table, protocol = clinic.table.filter(site="north"), None
    if with_protocol:
        protocol = both[0].out / "entries/0000-register/protocol.toml"
    else:
        table = table.select("sample", "OS_MONTHS", pl.col("OS_STATUS").str.head(1))
    table.write_csv(held)
    commitment = commit_table(held, key.with_suffix(".pub"), tmp_path / "vault", None, protocol)
    del clinic.keys["cohorts"]["north"]["outcomes"]
    clinic.keys["cohorts"]["north"]["commitment"] = str(commitment)
    clinic.run(unlock=False)
    custodian.release(tmp_path / "vault", clinic.out, "north", key, tmp_path / "release")
    study = auditkit.Study(clinic.out)
    study.unlock("north", release=tmp_path / "release", report=False, protocol=clinic.keys)
    wanted = ("north", "death", "c_index")
    assert estimate(study, *wanted) == pytest.approx(estimate(both[1], *wanted))
    if with_protocol:
        clinic.keys["endpoints"]["response"]["event"] = ["Refractory"]
        with pytest.raises(InputError, match="committed to"):
            clinic.check()


STATUS, TIME, ROW = pl.col("OS_STATUS"), pl.col("OS_MONTHS"), pl.int_range(pl.len())


@pytest.mark.parametrize(
    ("change", "keys", "cause"),
    [
        (STATUS, {}, None),
        (STATUS, {"event": [0]}, None),
        (pl.when(ROW > 1).then(TIME), {}, None),
        (STATUS + 1, {}, "only 0 and 1"),
        (STATUS, {"event": ["Dead"]}, "do not explain"),
        (STATUS, {"missing": [999]}, "a code from `missing`"),
        (TIME - 5, {}, "negative times"),
        (pl.when(ROW > 0).then(STATUS), {}, "no status for S120"),
        (pl.when(STATUS == 1).then(TIME), {}, "a status but no time"),
    ],
)
def test_no_release_is_spent_on_columns_that_nobody_checked(tmp_path, change, keys, cause):
    clinic, held, key = Clinic(tmp_path, {"death": SURVIVAL | keys}), "held.csv", "key.pub"
    table = clinic.table.with_columns(STATUS.str.head(1).cast(int))
    table.filter(site="north").select("sample", TIME, STATUS).with_columns(change).write_csv(
        tmp_path / held
    )
    (tmp_path / key).write_text("ssh-ed25519 AAAAsynthetic")
    north = clinic.keys["cohorts"]["north"]
    del north["outcomes"]
    north["commitment"] = str(commit_table(tmp_path / held, tmp_path / key, tmp_path / "vault"))
    if cause:
        with pytest.raises(InputError, match=f"{cause}.*--protocol"):
            clinic.check()
    else:
        assert not clinic.check().refusals


def test_a_commitment_says_nothing_of_measurements():
    assert valid_as(["auc", "effect"], np.array([[0.5, -1.0], [1.0, 0.0]])) == {}
