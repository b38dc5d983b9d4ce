"""Each special learner in a whole study, on synthetic data that it should suit."""

import numpy as np
from support_study import Lab, overall, write_matrix

RIDGE = {"name": "ridge", "alpha": 10}


def with_learners(folder, learners, blocks=("expression",), **shape):
    lab = Lab(folder, n=200, genes=4, targets=1, **shape)
    del lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["model"] = {"screen": "none", "learner": RIDGE}
    lab.keys["candidates"] = {
        name: {"blocks": list(blocks), "learner": learner} for name, learner in learners.items()
    }
    lab.keys["references"] = {"plain": {"blocks": list(blocks)}}
    lab.keys["analyses"]["model-extensions"] = True
    return lab


def add_block(lab, name, values_of):
    for key, made in (("discovery", lab.discovery), ("other", lab.external)):
        values = values_of(made)
        columns = [f"{name}{column}" for column in range(values.shape[1])]
        write_matrix(made.folder / f"{name}.csv", made.samples["id"], columns, values)
        lab.keys["cohorts"][key]["features"][name] = f"{made.folder.name}/{name}.csv"


def row_of(study, extension):
    [row] = study.table("guardrails").filter(rule=f"extension-{extension}").to_dicts()
    return row


def test_trees_gain_on_a_curve_and_their_frozen_models_keep_it(tmp_path):
    names = ["random-forest", "gradient-boosting"]
    options = {"n_estimators": 20, "max_features": 1.0}
    lab = with_learners(tmp_path, {name: {"name": name} | options for name in names})
    for made in (lab.discovery, lab.external):
        made.y = (made.x[:, :1] - 5) ** 2 + 0.1 * made.y
        made.write()
    study = lab.run()
    for name in names:
        assert row_of(study, name)["permitted"] == "A cross-validated gain over plain."
    assert overall(study, "other", names[0])["estimate"] > 0.8
    assert overall(study, "other", "plain")["estimate"] < 0.4


def test_a_forest_loses_on_a_straight_line(tmp_path):
    lab = with_learners(
        tmp_path, {"forest": {"name": "random-forest", "n_estimators": 5}}, signal=9
    )
    del lab.keys["cohorts"]["other"]
    assert "loss against plain" in row_of(lab.run(), "random-forest")["permitted"]


def test_late_fusion_gains_where_one_block_is_noise(tmp_path):
    late = {"name": "late-fusion", "alpha": 10, "steps": 2}
    lab = with_learners(tmp_path, {"late": late}, ["expression", "noise"])
    rng = np.random.default_rng(7)
    add_block(lab, "noise", lambda made: rng.normal(size=(len(made.x), 100)))
    row = row_of(lab.run(), "late-fusion")
    assert "1.00 for expression and 0.00 for noise" in row["observed"]
    assert row["permitted"] == "A cross-validated gain over plain."


def test_indicators_gain_where_a_gap_tells_the_outcome(tmp_path):
    lab = with_learners(tmp_path, {"gaps": RIDGE | {"name": "missingness-indicators"}})
    for made in (lab.discovery, lab.external):
        made.x[::3, 3], made.y[::3] = np.nan, made.y[::3] + 4
        made.write()
    study = lab.run()
    assert "gain" in row_of(study, "missingness-indicators")["permitted"]
    gaps, plain = (overall(study, "other", name)["estimate"] for name in ("gaps", "plain"))
    assert gaps > plain + 0.2


def test_dropout_pays_in_a_cohort_that_often_lacks_the_better_block(tmp_path):
    dropout = {"name": "modality-dropout", "alpha": 0.1, "rate": 0.5}
    lab = with_learners(tmp_path, {"dropout": dropout}, ["expression", "copy"], signal=5)
    rng = np.random.default_rng(7)
    add_block(lab, "copy", lambda made: made.x + 0.4 * rng.normal(size=made.x.shape))
    lab.keys["model"]["learner"] = RIDGE | {"alpha": 0.1}
    lab.external.x[10:] = np.nan
    lab.external.write()
    lab.keys["require_blocks"], lab.keys["outcome"]["primary_metric"] = "any", "rmse"
    lab.keys["cohorts"]["other"]["min_coverage"] = 0.5
    for cohort in lab.keys["cohorts"].values():
        cohort["scale"] = "one assay"
    study = lab.run()
    assert "loss" in row_of(study, "modality-dropout")["permitted"]
    ours, plain = (overall(study, "other", name, "rmse") for name in ("dropout", "plain"))
    assert ours["estimate"] < 0.85 * plain["estimate"]
