"""Each special learner in a whole study, on synthetic data that it should suit."""

import numpy as np
from support_study import Lab, guardrail_rows, overall, write_matrix

RIDGE = {"name": "ridge", "alpha": 10}
GAIN, LOSS = ("comparison-gain", "plain"), ("comparison-loss", "plain")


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


def values_of_row(study, extension):
    [row] = guardrail_rows(study, f"extension-{extension}")
    return row.values


def conclusion(study, extension):
    """The rule of the row's conclusion, and the counterpart that it names."""
    drawn = values_of_row(study, extension)["conclusion"]
    return drawn.rule, drawn.values["other"]


def test_trees_gain_on_a_curve_and_their_frozen_models_keep_it(tmp_path):
    names = ["random-forest", "gradient-boosting"]
    options = {"n_estimators": 20, "max_features": 1.0}
    lab = with_learners(tmp_path, {name: {"name": name} | options for name in names})
    for made in (lab.discovery, lab.external):
        made.y = (made.x[:, :1] - 5) ** 2 + 0.1 * made.y
        made.write()
    study = lab.run()
    for name in names:
        assert conclusion(study, name) == GAIN
    assert overall(study, "other", names[0])["estimate"] > 0.8
    assert overall(study, "other", "plain")["estimate"] < 0.4


def test_a_forest_loses_on_a_straight_line(tmp_path):
    lab = with_learners(
        tmp_path, {"forest": {"name": "random-forest", "n_estimators": 5}}, signal=9
    )
    del lab.keys["cohorts"]["other"]
    assert conclusion(lab.run(), "random-forest") == LOSS


def test_late_fusion_gains_where_one_block_is_noise(tmp_path):
    late = {"name": "late-fusion", "alpha": 10, "steps": 2}
    lab = with_learners(tmp_path, {"late": late}, ["expression", "noise"])
    rng = np.random.default_rng(7)
    add_block(lab, "noise", lambda made: rng.normal(size=(len(made.x), 100)))
    study = lab.run()
    weights = [one.values for one in values_of_row(study, "late-fusion")["weights"]]
    assert weights == [{"block": "expression", "weight": 1}, {"block": "noise", "weight": 0}]
    assert conclusion(study, "late-fusion") == GAIN


def test_indicators_gain_where_a_gap_tells_the_outcome(tmp_path):
    lab = with_learners(tmp_path, {"gaps": RIDGE | {"name": "missingness-indicators"}})
    for made in (lab.discovery, lab.external):
        made.x[::3, 3], made.y[::3] = np.nan, made.y[::3] + 4
        made.write()
    lab.keys["cohorts"]["other"]["min_coverage"] = 0.6  # a third lack the gene that matters
    study = lab.run()
    assert conclusion(study, "missingness-indicators") == GAIN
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
    lab.keys["cohorts"]["other"]["min_coverage"] = 0.2
    for cohort in lab.keys["cohorts"].values():
        cohort["scale"] = "one assay"
    study = lab.run()
    assert conclusion(study, "modality-dropout") == LOSS
    ours, plain = (overall(study, "other", name, "rmse") for name in ("dropout", "plain"))
    assert ours["estimate"] < 0.85 * plain["estimate"]
