"""Learners behind the engine's own screen, tuning and freezing, on synthetic data."""

import numpy as np
import polars as pl
import pytest

import auditkit
from auditkit.sdk import InputError


def protocol(learner, **references):
    """One block decides the outcome; the other is wide noise, in which a screen finds plenty."""
    rng = np.random.default_rng(0)
    ids = pl.Series("sample", [f"line-{i}" for i in range(200)])
    signal, noise = rng.normal(size=(200, 20)), rng.normal(size=(200, 1500))
    y = signal.sum(axis=1, keepdims=True) / np.sqrt(20) + 0.7 * rng.normal(size=(200, 1))

    def table(values, prefix):
        names = [f"{prefix}{j}" for j in range(values.shape[1])]
        return pl.DataFrame(values, schema=names, orient="row").insert_column(0, ids)

    blocks = {"blocks": ["signal", "noise"]}
    return {
        "title": "Synthetic",
        "seed": 1,
        "outcome": {"measure": "response", "targets": ["y0"], "primary_metric": "spearman"},
        "cohorts": {
            "synthetic": {
                "role": "development",
                "source": "table",
                "samples": ids.to_frame(),
                "columns": {"sample": "sample"},
                "features": {"signal": table(signal, "s"), "noise": table(noise, "n")},
                "outcomes": table(y, "y"),
                "holdout": 0.2,
            }
        },
        "model": {"screen": {"name": "correlation", "top": 30, "per_block": True}},
        "candidates": {"tested": blocks | {"learner": learner}},
        "references": {name: blocks | {"learner": one} for name, one in references.items()},
        "splits": {"nested": {"name": "group-kfold", "folds": 3, "inner_folds": 4}},
    }


def test_late_fusion_drops_a_screened_block_of_noise(tmp_path):
    early = {"name": "ridge", "alpha": [1, 10, 100, 1000]}
    keys = protocol({"name": "late-fusion"}, early=early)
    study = auditkit.run(keys, tmp_path / "study", report=False, workers=1)
    weights = study.table("settings").filter(parameter="weight.noise")["value"].cast(float)
    assert weights.mean() < 0.15
    errors = study.table("metrics").filter(cohort="development", metric="rmse")
    rmse = dict(errors.filter(pl.col("fold").is_null()).select("model", "estimate").rows())
    assert rmse["tested"] < 0.85 * rmse["early"]


def test_a_classifier_is_refused_before_anything_is_sealed(tmp_path):
    keys = protocol({"name": "sklearn", "estimator": "sklearn.svm.SVC"})
    with pytest.raises(InputError, match="not a regressor"):
        auditkit.run(keys, tmp_path / "study", report=False, workers=1)
    assert not (tmp_path / "study/ledger.jsonl").exists()
