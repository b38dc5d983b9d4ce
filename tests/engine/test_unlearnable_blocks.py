"""A model whose screen would drop its features for their gaps is refused before anything is fit."""

import numpy as np
import pytest
from support_study import Lab, overall, write_matrix

import auditkit


def lab_with_proteins(folder, lacking, blocks):
    """The proteins alone tell the outcomes, and some samples have none."""
    lab = Lab(folder, signal=0.0)
    made = lab.discovery
    proteins = made.y + np.random.default_rng(1).normal(0, 0.5, made.y.shape)
    write_matrix(folder / "p.csv", made.samples["id"][lacking:], "ABC", proteins[lacking:])
    keys = made.keys("development")
    keys["features"]["protein"] = "p.csv"
    lab.keys |= {"require_blocks": "any", "cohorts": {"discovery": keys}, "references": {}}
    lab.keys["candidates"] = {"model": {"blocks": blocks}}
    return lab


def test_a_block_that_many_samples_lack_is_not_dropped_in_silence(tmp_path):
    lab = lab_with_proteins(tmp_path, 24, ["expression", "protein"])
    with pytest.raises(auditkit.RefusedError, match=r"nothing of .?protein.*`max_missing = 1`"):
        lab.run()
    lab.keys["model"]["screen"]["max_missing"] = 1
    assert overall(lab.run(), "development", "model")["estimate"] > 0.5


def test_a_block_that_few_samples_lack_is_used(tmp_path):
    lab = lab_with_proteins(tmp_path, 8, ["expression", "protein"])
    assert overall(lab.run(), "development", "model")["estimate"] > 0.5


def test_a_model_whose_features_all_have_many_gaps_has_nothing_to_learn_from(tmp_path):
    lab = lab_with_proteins(tmp_path, 24, ["expression"])
    lab.discovery.x[np.random.default_rng(0).random(lab.discovery.x.shape) < 0.5] = np.nan
    lab.discovery.write()
    with pytest.raises(auditkit.RefusedError, match="nothing to learn from: no feature"):
        lab.run()
