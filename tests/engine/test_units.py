"""A default study gives the same ranks, labels and verdicts whatever the units of its data."""

import numpy as np
import polars as pl
import polars.testing
import pytest
from support_clinic import RESPONSE, SURVIVAL, Clinic, clinical_table, labels
from support_study import ONLY_METRICS, Lab, overall

from auditkit.cohorts.scale_shift import scale_shifts
from auditkit.engine.guards.failed_samples import _is_flat
from auditkit.record.study import Record
from auditkit.report.tables import set_table
from auditkit.sdk import Block, Guardrail

FACTORS, SHIFTS = {0: 1e-5, 1: 1e5}, {2: -1e4}
"""By column. The first three genes carry the targets."""


def in_other_units(values):
    values = values.copy()
    for column, factor in FACTORS.items():
        values[:, column] *= factor
    for column, shift in SHIFTS.items():
        values[:, column] += shift
    return values


def lab_study(folder, outcome_unit=1.0, features=np.asarray):
    """With the default model, screened and lineage references, and every default analysis."""
    lab = Lab(folder, n=60, genes=110, targets=2, gaps=0.02)
    del lab.keys["model"], lab.keys["analyses"]
    lab.keys["splits"]["nested"] = {"name": "group-kfold", "folds": 2, "inner_folds": 2}
    lab.keys["references"] = {
        "lineage": {"blocks": ["stratum"]},
        "screened": {"blocks": ["expression"], "learner": "ridge"},
    }
    lab.keys["hypotheses"] = {
        "ranks": {"cohort": "other", "versus": "lineage"},
        "errors": {"cohort": "holdout", "versus": "mean", "metric": "rmse"},
    }
    for made in (lab.discovery, lab.external):
        made.x, made.y = features(made.x), made.y * outcome_unit
        made.write()
    study = lab.run(workers=1)
    return study, study.predict(lab.external.folder / "expression.csv")


def conclusions(study):
    found = (sealed.finding for sealed in Record(study.folder).findings)
    rules = [row.rule for row in found if isinstance(row, Guardrail)]
    return (
        labels(study),
        rules,
        study.table("features").select("model", "target", "feature", "rank"),
    )


def assert_same_study(first, second, unit=1.0):
    (*ours, drivers), (*theirs, other_drivers) = conclusions(first), conclusions(second)
    assert ours == theirs
    pl.testing.assert_frame_equal(drivers, other_drivers)
    predicted = (study.table("predictions")["predicted"].to_numpy() for study in (first, second))
    assert next(predicted) == pytest.approx(next(predicted) / unit, abs=1e-6)
    free = pl.col("metric").is_in(["spearman", "r2", "auroc", "c_index", "calibration_slope"])
    tables = (study.table("metrics").filter(free) for study in (first, second))
    pl.testing.assert_frame_equal(*tables, abs_tol=1e-5)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(tmp_path_factory.mktemp("home")))
        return lab_study(tmp_path_factory.mktemp("units"))


@pytest.mark.parametrize(
    ("unit", "features"), [(1e-5, in_other_units), (100.0, lambda values: values * 1e-5)]
)
def test_measurements_in_other_units(original, tmp_path, unit, features):
    (first, before), (second, after) = original, lab_study(tmp_path, unit, features)
    assert_same_study(first, second, unit)
    pl.testing.assert_frame_equal(
        *(study.table("hypotheses").select("verdict", "p_adjusted") for study in (first, second))
    )
    assert overall(first, "other")["low"] > 0
    after = after.with_columns(pl.col("T0", "T1") / unit)
    pl.testing.assert_frame_equal(before, after, abs_tol=1e-6)


def test_endpoints_in_other_units(tmp_path, monkeypatch):
    table, studies = clinical_table((70, 40, 0)), []
    noise = np.random.default_rng(1).normal(size=(110, 10))
    table = table.hstack(pl.DataFrame(noise, schema=[f"test{at}" for at in range(10)]))
    other = table.with_columns(
        pl.col("marker") * 1e-5,
        pl.col("age") * 1e5,
        pl.col("test0") + 1e4,
        pl.col("OS_MONTHS") * 30,
    )
    for name, own, horizon in (("months", table, 24), ("days", other, 720)):
        monkeypatch.setenv("AUDITKIT_HOME", str(tmp_path / f"home-{name}"))
        endpoints = {"response": RESPONSE, "death": SURVIVAL | {"horizon": horizon}}
        clinic = Clinic(tmp_path / name, endpoints, table=own)
        del clinic.keys["model"]
        for cohort in clinic.keys["cohorts"].values():
            cohort["covariates"] += table.columns[-10:]
        studies.append(clinic.run())
    assert Record(studies[0].folder).protocol.candidates["clinical"].learner.name == "ridge-blend"
    assert_same_study(*studies)


def test_endpoints_of_noise_stay_at_chance_with_repeated_patients(tmp_path):
    table = clinical_table((80, 0, 0)).drop("marker")
    noise = np.random.default_rng(2).normal(size=(80, 60))
    table = pl.concat([table.hstack(pl.DataFrame(noise))] * 3)
    table = table.with_columns(sample=pl.format("S{}", pl.int_range(pl.len())))
    clinic = Clinic(tmp_path, {"response": RESPONSE, "death": SURVIVAL}, sites=(), table=table)
    del clinic.keys["model"]
    clinic.keys["cohorts"]["lab"]["covariates"] = table.columns[-60:]
    clinic.keys["analyses"] = dict.fromkeys(ONLY_METRICS, False)
    scores = clinic.run().table("metrics").filter(pl.col("fold").is_null(), model="clinical")
    ranks = scores.filter(pl.col("metric").is_in(["auroc", "c_index"]))
    assert len(ranks) and (ranks["low"] < 0.5).all()
    assert (scores.filter(metric="scaled_brier")["estimate"] > -0.15).all()


@pytest.mark.parametrize("width", [5, 40, 400])
def test_the_gate_on_scale_ignores_a_features_unit(width):
    random = np.random.default_rng(3)
    known, new = random.normal(size=(2, 60, width)) + random.uniform(3, 9, width)
    new[:, 1] += 0.9 * (new[:, 1].mean() - new[:, 1])  # one narrow feature is no other platform

    def shifted(*sides):
        names = [f"S{at}" for at in range(60)], [f"G{at}" for at in range(width)]
        return any(scale_shifts(*({"x": Block(*names, side)} for side in sides)))

    for change in (np.asarray, in_other_units):
        assert not shifted(change(new), change(known))
        assert shifted(change(2**new), change(known))


def test_a_sample_is_not_flat_for_lacking_one_large_feature():
    profiles = np.random.default_rng(4).normal(size=(40, 30))
    profiles[:, 0], profiles[0] = 1e5 * (np.arange(40) % 2), 0.0
    assert np.flatnonzero(_is_flat(profiles)).tolist() == [0]


def test_a_table_shows_the_digits_of_a_small_unit():
    rows = {"estimate": [0.5, 1.44e-6], "low": [0.4, 1.2e-6], "high": [0.6, 1.7e-6]}
    cells = set_table(pl.DataFrame(rows), {}).columns[0].cells
    assert [cell.text for cell in cells] == ["0.500", "0.0000014"]
