"""The leading features of a model, and whether they replicate. All data here are synthetic."""

import shutil

import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control, spearmanr
from support_clinic import RESPONSE, SURVIVAL, Clinic
from support_study import ONLY_METRICS, Lab, guardrail_rows, make_cohort

from auditkit.engine.sealed_layers import layers_of
from auditkit.modelling import leading
from auditkit.record.study import Record

ANALYSES = ONLY_METRICS | {"drivers": True, "replication": True}


def lab_in(folder, learner=None, **shape):
    lab = Lab(folder, **shape)
    lab.external = make_cohort(folder / "external_lab", 1000, **shape | {"n": 90})
    lab.keys["analyses"] = ANALYSES
    lab.keys["cohorts"]["other"] |= {"resamples": 20}
    del lab.keys["references"]
    if learner:
        lab.keys["model"] = {"screen": "none", "learner": learner}
    return lab


def first(study, count, **where):
    return study.table("features").filter(pl.col("rank") <= count, **where)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Target t follows gene t, and gene t + 1 the other way. Elsewhere, T2 runs backwards."""
    lab = lab_in(tmp_path_factory.mktemp("planted"))
    lab.external.y[:, 2] *= -1
    lab.external.write()
    return lab, lab.run()


def test_weights_are_the_final_coefficients_and_planted_drivers_lead(planted):
    study = planted[1]
    models = study.table("models").filter(pl.col("coefficient") != 0, cohort="external")
    expected = models.sort("target", -pl.col("coefficient").abs())
    features = study.table("features")
    assert features.select("target", "feature", "weight").rows() == (
        expected.select("target", "feature", "coefficient").rows()
    )
    for at in range(3):
        own = first(study, 2, target=f"T{at}")
        assert own["rank"].to_list() == [1, 2]
        assert dict(own.select("feature", "sign").rows()) == {f"G{at}": 1, f"G{at + 1}": -1}
        assert own["fold_share"].min() == own["sign_agreement"].min() == 1
    assert features["fold_share"].min() < 1
    [finding] = guardrail_rows(study, "drivers-leading")
    assert all(f"G{at}" in finding.observed for at in range(4))
    assert finding.values["unsteady"] == finding.values["unpredicted"] == []


def test_planted_drivers_replicate_unless_the_cohort_contradicts_them(planted):
    lab, study = planted
    table = study.table("replication")
    verdicts = table.filter(pl.col("rank") <= 2).select("target", "verdict", "within_verdict")
    assert set(verdicts.rows()) == {
        ("T0", "replicated", "replicated"),
        ("T1", "replicated", "replicated"),
        ("T2", "opposite", "opposite"),
    }
    assert table["q"].to_list() == pytest.approx(false_discovery_control(table["p"]))
    row = table.filter(target="T0", feature="G0").row(0, named=True)
    oracle = spearmanr(lab.external.x[:, 0], lab.external.y[:, 0]).statistic
    assert row["correlation"] == pytest.approx(oracle, abs=0.06)
    assert row["groups"] == lab.external.samples["patient"].n_unique() < 90
    [finding] = guardrail_rows(study, "drivers-replicated")
    assert finding.values["replicated"] == len(table.filter(verdict="replicated"))


def test_drivers_replay_from_the_inputs(planted):
    replayed = planted[1].replay()
    assert replayed.from_inputs and replayed.differences == []


def test_a_cohort_added_without_the_other_files_is_tested(planted, tmp_path):
    lab = lab_in(tmp_path)
    shutil.copytree(planted[0].out, lab.out, ignore=shutil.ignore_patterns("locations.json"))
    for made in (lab.discovery, lab.external):
        shutil.rmtree(made.folder)
    lab.keys["cohorts"]["third"] = make_cohort(tmp_path / "third", 5, n=90).keys("validation")
    study = lab.run(reason="A new cohort")
    added = study.table("replication").filter(pl.col("rank") <= 2, cohort="third")
    assert added["verdict"].to_list() == ["replicated"] * 6
    assert study.table("features").equals(planted[1].table("features"))


def test_drivers_found_in_noise_do_not_replicate(tmp_path):
    learner = {"name": "ridge", "alpha": 100}
    study = lab_in(tmp_path, learner, n=48, genes=300, targets=12, signal=0.0).run()
    table = study.table("replication")
    assert len(table) == 120 and table["training"].abs().mean() > 0.25
    assert set(table["verdict"]) == set(table["within_verdict"]) == {"not replicated"}
    assert guardrail_rows(study, "drivers-not-replicated")
    assert guardrail_rows(study, "drivers-leading")[0].values["unpredicted"]
    # This model has more features than samples, so an export must not hold enough to invert it.
    assert study.table("features")["rank"].max() == 48 // 4
    record = Record(study.folder)
    tallies = [name for name in record.ledger.files(record.stage("develop")) if "features" in name]
    assert tallies == ["outcomes/fold_features.parquet"]


def test_trees_find_a_driver_that_no_correlation_would(tmp_path):
    learner = {"name": "gradient-boosting", "n_estimators": 15, "learning_rate": 0.3}
    lab = lab_in(tmp_path, learner | {"max_features": 1.0}, n=150, genes=70, targets=2)
    x, noise = lab.discovery.x - 5, np.random.default_rng(0).normal(0, 0.3, (150, 2))
    lab.discovery.y = np.c_[np.abs(x[:, 65]), -x[:, 60]] * 2 + noise
    lab.discovery.write()
    study = lab.run()
    top = first(study, 1)
    assert top.select("feature", "basis", "fold_share").rows() == [
        ("G65", "permutation", 1),
        ("G60", "permutation", 1),
    ]
    assert top["weight"].min() > 0.5 and top.row(1, named=True)["sign"] == -1
    assert first(study, 20).filter(pl.col("rank") > 1)["weight"].max() < 0.1


@pytest.mark.parametrize("task", ["per-target", "pooled"])
def test_a_benchmark_ranks_the_mean_weights_of_its_folds(tmp_path, task):
    lab = lab_in(tmp_path, {"name": "ridge", "alpha": 5}, targets=1 + (task == "pooled"), genes=6)
    lab.keys["outcome"]["task"] = task
    lab.keys["cohorts"] = {"discovery": lab.discovery.keys("development")}
    lab.keys["splits"] = {"seeds": {"name": "group-shuffle", "seeds": [1, 2, 3]}}
    study = lab.run()
    assert Record(study.folder).stage("refit") is None
    features = study.table("features").sort("feature")
    if task == "pooled":  # T0 is G0 - G1, and T1 is G1 - G2
        assert dict(first(study, 2).select("feature", "sign").rows()) == {"G0": 1, "G2": -1}
        assert features["target"].count() == 0
        return
    weights = []
    for fold in layers_of(Record(study.folder), "development")[0].folds:
        x, y = lab.discovery.x[fold.train_rows], lab.discovery.y[fold.train_rows, 0]
        x = (x - x.mean(axis=0)) / x.std(axis=0)
        weights.append(np.linalg.solve(x.T @ x + 5 * np.eye(6), x.T @ y))
    mean = np.mean(weights, axis=0)
    assert features["weight"].to_list() == pytest.approx(mean)
    agreement = np.mean(np.sign(weights) == np.sign(mean), axis=0)
    assert features["sign_agreement"].to_list() == pytest.approx(agreement)


def test_learned_and_scored_endpoints_have_their_drivers(tmp_path):
    scored = {"score": "auc", "expect": "lower"}
    studies = {
        "learned": ({"response": RESPONSE, "death": SURVIVAL}, None),
        "scored": ({"response": RESPONSE | scored, "death": SURVIVAL | scored}, ["auc"]),
    }
    verdicts = {}
    for name, (endpoints, targets) in studies.items():
        clinic = Clinic(tmp_path / name, endpoints, targets)
        clinic.keys["analyses"] = ANALYSES
        study = clinic.run()
        assert set(first(study, 1)["feature"]) == {"marker"}
        rows = study.table("replication").filter(rank=1).select("target", "verdict")
        verdicts[name] = dict(rows.rows())
    assert verdicts["learned"] == {"response": "replicated", "death": "replicated"}
    # The marker raises the AUC and the hazard, so a lower prediction does not go with death.
    assert verdicts["scored"] == verdicts["learned"] | {"auc": "replicated", "death": "opposite"}


def test_rounding_decides_no_rank_and_no_choice():
    weights = np.array([1e-17, 0.3, 0.5, 0.1 + 0.2, 0.0])
    assert weights[3] > weights[1]
    assert leading.largest(weights, 2).tolist() == [2, 1]
    assert leading.largest(weights, 5).tolist() == [2, 1, 3]
    dense = leading.linear_choices(0, np.arange(300), -np.arange(300.0))
    assert sorted(dense["feature"]) == list(range(200, 300)) and set(dense["sign"]) == {-1}
