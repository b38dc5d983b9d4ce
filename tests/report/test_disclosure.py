"""An export that withholds outcomes must not hand them out through predictions and scores."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from support_clinic import RESPONSE, SURVIVAL, Clinic, clinical_table
from support_stored import AMENDED, WAITING, copy_stored
from support_study import Lab, make_cohort

import auditkit
from auditkit.engine.disclosure import telling_folds
from auditkit.errors import RefusedError
from auditkit.record.coarseness import can_be_solved
from auditkit.record.files import WithheldError
from auditkit.record.singling_out import singled_out
from auditkit.record.study import Record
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
    assert export.table("metrics").equals(study.table("metrics").filter(pl.col("fold").is_null()))
    matrix = lab.external.folder / "expression.csv"
    assert export.predict(matrix).equals(study.predict(matrix))
    assert not export.verify().failures
    assert not export.replay(inputs=lab.protocol).differences


def test_a_plain_export_of_cell_lines_holds_every_prediction_verifies_and_replays(tmp_path):
    lab = Lab(tmp_path, n=90, genes=6, targets=1)
    study = lab.run()
    study.report()
    export = auditkit.Study(study.export(tmp_path / "sent").folder)
    for name in ("predictions", "training_fits", "models", "features"):
        assert export.table(name).equals(study.table(name))
    written = pl.read_csv(export.folder / "results/predictions.csv", infer_schema_length=None)
    assert written["predicted"].to_list() == study.table("predictions")["predicted"].to_list()
    assert "lineage" in written["model"] and export.table("metrics")["fold"].is_null().all()
    assert export.verify().ok and export.replay(inputs=lab.protocol).ok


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


def responders(export):
    """Solves n·Brier − Σp² = Σ y(1 − 2p) for the north's outcomes, by trying every set."""
    own = {"cohort": "north", "model": "clinical", "target": "response"}
    rows = export.table("predictions").filter(**own)
    p = rows["predicted"].to_numpy()
    brier = export.table("metrics").filter(**own, metric="brier")["estimate"].item()
    sums = np.zeros(1)
    for term in 1 - 2 * p:
        sums = np.append(sums, sums + term)
    best = np.abs(sums - len(p) * brier + p @ p).argmin()
    return set(rows["sample"].filter(best >> np.arange(len(p)) & 1 == 1))


def numbers_beside(folder, samples):
    """The names of the tables that give a fractional number for a named sample."""
    tables = [(path, pl.read_parquet(path)) for path in folder.rglob("*.parquet")]
    tables += [(p, pl.read_csv(p, infer_schema_length=None)) for p in folder.rglob("*.csv")]
    return {
        path.name.partition(".")[0]
        for path, table in tables
        if table.select(cs.float()).width
        and any(one.cast(pl.String).is_in(samples).any() for one in table.select(~cs.numeric()))
    }


def test_no_prediction_of_an_endpoint_is_exported_unasked_as_scores_would_give_outcomes(tmp_path):
    table = clinical_table((120, 22, 0))
    clinic = Clinic(tmp_path, {"response": RESPONSE, "death": SURVIVAL}, table=table)
    study = clinic.run()
    study.report()
    shared = auditkit.Study(study.export(tmp_path / "shared", with_predictions=True).folder)
    north = table.filter(site="north", best_response="Remission")
    assert responders(shared) == set(north["sample"])
    assert numbers_beside(shared.folder, table["sample"].to_list()) >= {"predictions"}
    assert shared.table("metrics").equals(study.table("metrics"))

    export = auditkit.Study(study.export(tmp_path / "sent").folder)
    assert not numbers_beside(export.folder, table["sample"].to_list())
    with pytest.raises(WithheldError, match="--with-predictions"):
        responders(export)
    assert export.verify().ok and export.replay(inputs=clinic.keys).ok


def graded_lab(folder, *cohorts):
    """Ten samples are validated. The `cohorts` record their outcome as a grade from 0 to 3."""
    lab = Lab(folder, n=400, genes=6, targets=1)
    lab.external = make_cohort(lab.external.folder, 5, n=10, genes=6, targets=1)
    for made in (getattr(lab, name) for name in cohorts):
        made.y = np.digitize(made.y, [-1, 0, 1]).astype(float)
        made.write()
    lab.keys["cohorts"] = {
        "discovery": lab.discovery.keys("development", scale="grade"),
        "other": lab.external.keys("validation", scale="grade"),
    }
    study = lab.run()
    study.report()
    return lab, study


def grades(export):
    """Tries every set of grades against the validation cohort's RMSE."""
    own = {"cohort": "other", "model": "expression", "target": "T0"}
    p = export.table("predictions").filter(**own).sort("sample")["predicted"].to_numpy()
    rmse = export.table("metrics").filter(**own, metric="rmse")["estimate"].item()
    sums = np.zeros(1)
    for one in p:
        sums = np.add.outer(sums, (np.arange(4) - one) ** 2).ravel()
    return np.unravel_index(np.abs(sums - len(p) * rmse**2).argmin(), [4] * len(p))


def test_a_small_cohort_of_grades_has_its_predictions_withheld_and_a_large_one_has_not(tmp_path):
    lab, study = graded_lab(tmp_path, "discovery", "external")
    shared = auditkit.Study(study.export(tmp_path / "shared", with_predictions=True).folder)
    assert list(grades(shared)) == lab.external.y[:, 0].tolist()
    export = auditkit.Study(study.export(tmp_path / "sent").folder)
    assert set(export.table("predictions")["cohort"]) == {"development"}
    assert export.verify().ok and export.replay(inputs=lab.protocol).ok


def test_grades_that_development_did_not_foretell_stop_a_plain_export(tmp_path):
    lab, study = graded_lab(tmp_path, "external")
    with pytest.raises(RefusedError, match=r"outcomes of other .*coarsely.*--with-predictions"):
        study.export(tmp_path / "sent")
    assert not (tmp_path / "sent").exists()
    assert list(grades(study)) == lab.external.y[:, 0].tolist()


@pytest.mark.parametrize(
    ("decimals", "samples", "solvable"),
    [(0, 15, True), (0, 40, False), (4, 15, False), (12, 10, False)],
)
def test_whole_percentages_can_be_solved_for_only_in_a_few_samples(decimals, samples, solvable):
    recorded = np.random.default_rng(0).uniform(0, 100, (50, 1)).round(decimals)
    scored = ["mean", "one", "another"]
    assert can_be_solved(recorded, np.array([samples]), scored, 10) is solvable


def test_the_scores_of_repeated_folds_would_give_every_outcome_and_are_withheld(tmp_path):
    table = clinical_table((40, 0, 0))
    clinic = Clinic(tmp_path, {"response": RESPONSE}, sites=(), table=table)
    clinic.keys["splits"]["nested"] |= {"folds": 5, "repeats": 11}
    clinic.keys["model"]["learner"] = {"name": "logistic", "alpha": 1, "l1_ratio": 0}
    study, events = clinic.run(), (table["best_response"] == "Remission").to_numpy()
    own = {"model": "mean", "target": "response", "metric": "observed_expected"}
    folds = study.table("metrics").filter(**own).drop_nulls(["fold", "estimate"])
    tests = study.table("splits").filter(pl.col("inner_fold").is_null(), part="test")
    members = [table["sample"].is_in(tests.filter(fold=f)["unit"].to_list()) for f in folds["fold"]]
    # A fold of 8 with e events, out of E in all, has the ratio (e / 8) / ((E − e) / 32).
    counts = folds["estimate"] * int(events.sum()) / (4 + folds["estimate"])
    solved = np.linalg.lstsq(np.array(members, dtype=float), counts)[0]
    assert solved == pytest.approx(events * 1.0, abs=1e-6)
    assert public_table(Record(study.folder), "metrics").collect()["fold"].is_null().all()
    assert public_table(Record(study.folder), "training_fits") is None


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


def test_with_an_endpoint_the_weights_of_lineages_alone_are_withheld_as_predictions(tmp_path):
    table = clinical_table((120, 0, 0)).with_columns(lineage=pl.Series(["Lung", "Skin"] * 60))
    clinic = Clinic(tmp_path, {"response": RESPONSE}, sites=(), table=table)
    clinic.keys["references"] = {"lineage": {"blocks": ["stratum"]}}
    study = clinic.run()
    for name in ("models", "features"):
        assert set(study.table(name)["model"]) == {"clinical", "lineage"}
        assert public_models(study, name) == {"clinical"}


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


def test_a_study_of_0_1_0_that_gives_one_patient_away_is_refused(tmp_path, monkeypatch):
    stored = copy_stored(AMENDED, tmp_path)
    record = Record(stored.out)
    patients = record.table("samples").select("sample", "group").unique()
    predictions = public_table(record, "predictions").join(patients.lazy(), "sample")
    patient = predictions.filter(cohort="development").collect()["group"][0]
    alone = predictions.filter(group=patient).with_columns(fold="group")
    monkeypatch.setattr("auditkit.report.open_outcomes.public_table", lambda *_: alone)
    with pytest.raises(RefusedError, match=rf"1 of its 56 .*{patient}.*add --with-predictions"):
        stored.study.export(tmp_path / "sent")
    assert [path.name for path in tmp_path.iterdir()] == [AMENDED]
    assert stored.study.export(tmp_path / "sent", with_predictions=True).withheld
