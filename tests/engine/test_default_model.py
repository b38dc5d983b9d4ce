"""The default model of continuous outcomes, in whole studies of synthetic data."""

import numpy as np
import polars as pl
import polars.testing
import pytest
from scipy.sparse import csr_array
from support_study import Lab, overall

import auditkit
from auditkit.modelling import fit_groups, joint
from auditkit.modelling.joint_fits import leading_coefficients
from auditkit.operations import tables
from auditkit.record.files import WithheldError
from auditkit.record.study import Record
from auditkit.sdk import BlockWeights, LinearFits

TARGETS, GENES = 60, 150


def default_lab(folder, **shape):
    lab = Lab(folder, **{"n": 40, "genes": GENES, "targets": TARGETS, "gaps": 0.02} | shape)
    del lab.keys["model"], lab.keys["references"]
    lab.keys["splits"]["nested"] = {"name": "group-kfold", "folds": 2}
    lab.keys["outcome"]["min_outcomes"] = 5
    return lab


def predictions(study):
    table = study.table("predictions").filter(model="expression")
    return table.sort("cohort", "fold", "sample", "target")["predicted"].to_numpy()


def assert_alike(one, other):
    pl.testing.assert_frame_equal(one, other, rel_tol=1e-7, abs_tol=1e-9)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = default_lab(tmp_path_factory.mktemp("default"), signal=2.0)
    lab.external.x[:, 5] = np.nan
    lab.external.write()
    return lab


@pytest.fixture(scope="module")
def tabulated(lab):
    return lab.run("tabulated", workers=1)


@pytest.fixture(scope="module")
def dual(lab):
    """Frozen as a study of thousands of targets is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit_groups, "MOST_TABULATED", 0)
        study = lab.run("dual", workers=3)
        assert not study.replay().differences
    return study


def test_a_model_that_names_nothing_is_the_blend(tabulated):
    model = Record(tabulated.folder).protocol.candidates["expression"]
    assert (model.screen.name, model.learner.name) == ("none", "ridge-blend")
    assert overall(tabulated, "other")["low"] > 0.3


def test_every_fold_has_all_features_so_their_sets_agree(tabulated):
    assert tabulated.table("stability")["jaccard"].to_list() == [1.0] * TARGETS


def test_the_dual_form_serves_all_that_the_table_does(lab, tabulated, dual):
    assert len(tabulated.table("models")) == 2 * TARGETS * GENES
    assert len(Record(dual.folder).table("models")) == 2 * GENES
    for table in ("predictions", "coverage", "features", "fits", "models"):
        assert_alike(dual.table(table), tabulated.table(table))
    matrix = lab.external.folder / "expression.csv"
    assert_alike(dual.predict(matrix), tabulated.predict(matrix))


def test_weights_that_would_fill_the_memory_are_not_written_out(dual, monkeypatch):
    monkeypatch.setattr(tables, "MOST_WRITTEN_OUT", TARGETS * GENES - 1)
    assert_alike(dual.table("models"), Record(dual.folder).table("models"))


def test_the_gate_weighs_the_features_that_a_cohort_lacks(lab, tabulated, dual):
    terms = tabulated.table("models").filter(model="expression", cohort="holdout")
    squares = terms["coefficient"].to_numpy().reshape(TARGETS, GENES) ** 2
    expected = squares @ np.isfinite(lab.external.x).mean(axis=0) / squares.sum(axis=1)
    gate = dual.table("coverage").filter(model="expression")
    np.testing.assert_allclose(gate["weighted"], expected)
    assert gate["passed"].to_list() == list(expected >= 0.8) and not gate["passed"].all()


def test_the_drivers_are_the_genes_that_carry_a_target(dual):
    first = dual.table("features").filter(pl.col("rank") == 1, model="expression")
    shifts = [int(gene[1:]) - int(target[1:]) for target, gene in first["target", "feature"].rows()]
    assert np.isin(shifts, [0, 1]).mean() > 0.8


def test_an_export_withholds_the_dual_form(lab, dual, tmp_path):
    assert list(dual.folder.rglob("outcomes/joint_weights.parquet"))
    dual.report()
    assert "Akaike weights" in (dual.folder / "report.html").read_text(encoding="utf-8")
    export = auditkit.Study(dual.export(tmp_path / "export").folder)
    assert not list(export.folder.rglob("joint_weights*")) and not export.verify().failures
    with pytest.raises(WithheldError):
        export.predict(lab.external.folder / "expression.csv")


def test_targets_fit_alike_together_in_chunks_and_one_by_one(tmp_path, monkeypatch):
    lab = default_lab(tmp_path, targets=5, gaps=0.0)
    lab.keys["model"] = {"features": [f"G{at}" for at in range(120)], "keep": ["G140"]}
    lab.external.x[0, 1] = 60.0  # which must be clipped
    lab.external.write()
    lab.keys["cohorts"]["discovery"]["holdout"] = 0
    together = lab.run("together", unlock=False)
    assert "other" in together.table("predictions")["cohort"]
    assert set(together.table("fits").filter(model="expression")["features"]) == {121}
    monkeypatch.setattr(joint, "_chunks", lambda data: [[0, 1], [2, 3, 4]])
    np.testing.assert_allclose(
        predictions(lab.run("chunks", unlock=False)), predictions(together), atol=1e-9
    )
    monkeypatch.setattr(joint, "is_joint", lambda data, recipe: False)
    np.testing.assert_allclose(
        predictions(lab.run("apart", unlock=False)), predictions(together), atol=1e-9
    )


def test_no_unit_changes_a_prediction(tmp_path):
    lab = default_lab(tmp_path, targets=4)
    plain = predictions(lab.run("plain", unlock=False))
    units = 10.0 ** np.random.default_rng(0).integers(-7, 5, GENES)
    for cohort in (lab.discovery, lab.external):
        cohort.x, cohort.y = (cohort.x + 3) * units, 100 * cohort.y + 7
        cohort.write()
    changed = predictions(lab.run("changed", unlock=False))
    np.testing.assert_allclose((changed - 7) / 100, plain, atol=1e-8)


def test_a_pooled_task_and_a_targets_own_gene_are_served(tmp_path):
    lab = default_lab(tmp_path, targets=3, genes=20, signal=2.0)
    for cohort in (lab.discovery, lab.external):
        cohort.targets = cohort.genes[:3]
        cohort.write()
    lab.keys["outcome"]["targets"] = lab.discovery.targets
    lab.keys["model"] = {"features": ["{target}"]}
    own = lab.run("own", unlock=False).table("models").filter(model="expression")
    assert (own["feature"] == own["target"]).all() and (own["coefficient"] > 0).all()
    del lab.keys["model"]
    lab.keys["outcome"]["task"] = "pooled"
    weights = lab.run("pooled").table("models").filter(model="expression", cohort="external")
    # The targets' mean follows the first gene less the fourth.
    assert weights.sort("coefficient")["feature"].gather([0, -1]).to_list() == ["G3", "G0"]


def test_the_leading_coefficients_of_the_dual_form_are_exact():
    rng = np.random.default_rng(0)
    dual = BlockWeights(slice(0, 500), rng.normal(size=(9, 6)), rng.normal(size=(6, 500)))
    primal = BlockWeights(slice(500, 510), 5 * rng.normal(size=(9, 10)))
    sparse = csr_array(9.0 * (rng.random((9, 510)) < 0.01))
    fits = LinearFits(np.zeros(9), [dual, primal], sparse)
    every = np.c_[dual.loadings @ dual.basis, primal.loadings] + sparse.toarray()
    for row, (columns, weights) in zip(every, leading_coefficients(fits, 20), strict=True):
        assert set(np.argsort(-abs(row))[:20]) <= set(columns) and len(columns) < 30
        np.testing.assert_allclose(weights, row[columns], rtol=1e-12)


def test_a_pooled_task_learns_from_the_targets_features(tmp_path):
    lab = default_lab(tmp_path, targets=6, genes=10, signal=0.0)
    lab.discovery.y += 3 * np.arange(6)
    lab.discovery.write()
    pl.DataFrame({"drug": lab.discovery.targets, "potency": range(6)}).write_csv(tmp_path / "d.csv")
    lab.keys["outcome"] |= {"task": "pooled", "target_features": "d.csv"}
    lab.keys["candidates"]["expression"]["blocks"].append("target_features")
    terms = lab.run(unlock=False).table("models").filter(feature="potency")
    assert (terms["coefficient"] / terms["scale"]).item() == pytest.approx(3, abs=0.15)


def test_target_features_leave_a_pooled_default_model_its_order_of_samples(tmp_path):
    """A screen on the outcome would make it overfit, and differ for that reason alone."""
    lab = default_lab(tmp_path, targets=4, genes=400, gaps=0.0)
    lab.discovery.y += 3 * np.arange(4) + lab.discovery.x[:, [9]]
    lab.discovery.write()
    pl.DataFrame({"drug": lab.discovery.targets, "potency": range(4)}).write_csv(tmp_path / "d.csv")
    lab.keys["outcome"] |= {"task": "pooled", "target_features": "d.csv"}
    lab.keys["candidates"]["both"] = {"blocks": ["expression", "target_features"]}
    study = lab.run(unlock=False)
    assert set(study.table("fits").filter(model="both")["features"]) == {401}
    predicted = study.table("predictions").filter(cohort="holdout")
    wide = predicted.pivot("model", index=["sample", "target"], values="predicted")
    shift = wide.group_by("target").agg(shift=pl.col("both") - pl.col("expression")).sort("target")
    assert shift["shift"].list.std().max() < 0.05 * wide["expression"].std()
    assert np.diff(shift["shift"].list.mean()) == pytest.approx([3] * 3, abs=0.5)
