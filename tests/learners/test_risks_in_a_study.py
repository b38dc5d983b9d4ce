"""Risk models behind the engine's own tuning and freezing, on synthetic patients."""

import numpy as np
import polars as pl
import pytest
from support_learners import events_for

import auditkit
from auditkit.sdk import RefusedError, Survival, inverse_link

RAW, TIMES = events_for(Survival(), 200, 3)
IDS = pl.Series("sample", [f"S{i:03}" for i in range(200)])
FEATURES = pl.DataFrame(RAW, schema=list("abc"), orient="row").insert_column(0, IDS)
ENDPOINTS = {
    "logistic": {"type": "binary", "column": "early"},
    "cox": {"type": "survival", "time": "years", "status": "died", "horizon": 5},
}


def run(out, learner, features=FEATURES):
    outcomes = {"years": np.abs(TIMES), "died": (TIMES > 0) * 1, "early": (TIMES == 1) * 1}
    cohort = {
        "role": "development",
        "source": "table",
        "samples": IDS.to_frame(),
        "features": {"clinical": features},
        "outcomes": IDS.to_frame().with_columns(**outcomes),
        "holdout": 0.2,
        "permutations": 100,
    }
    keys = {
        "title": "Synthetic",
        "seed": 1,
        "outcome": {"measure": "event", "targets": ["event"]},
        "endpoints": {"event": ENDPOINTS[learner["name"]]},
        "cohorts": {"synthetic": cohort},
        "candidates": {"tested": {"blocks": ["clinical"], "screen": "none", "learner": learner}},
        "splits": {"nested": {"name": "group-kfold", "folds": 3, "inner_folds": 3}},
    }
    return auditkit.run(keys, out, unlock=True, report=False, workers=1)


@pytest.mark.parametrize(("name", "link"), [("logistic", "logit"), ("cox", "cloglog")])
def test_tuning_sees_calibration_and_the_frozen_tables_give_the_risks(tmp_path, name, link):
    # On one feature every ridge ranks alike, and a tie would go to the far too strong penalty.
    features = FEATURES.select("sample", a=-np.abs(TIMES) + 2 * RAW[:, 0] / RAW[:, 0].std())
    study = run(tmp_path / "study", {"name": name, "alpha": [0.001, 100], "l1_ratio": 0}, features)
    chosen = study.table("settings").filter(model="tested", parameter="alpha")["value"]
    assert set(chosen.cast(float)) == {0.001}
    fit = (
        study.table("fits").filter(pl.col("link").is_not_null(), model="tested").row(-1, named=True)
    )
    term = study.table("models").filter(model="tested").row(-1, named=True)
    scaled = (features["a"].to_numpy() - term["centre"]) / term["scale"]
    assert fit["link"] == link
    risks = inverse_link(link, fit["intercept"] + term["coefficient"] * scaled)
    np.testing.assert_allclose(study.predict(features)[:, -1], risks, rtol=1e-6)


def test_a_separated_final_model_is_refused_with_its_remedy(tmp_path):
    spared = (TIMES < 0) & (np.arange(200) % 4 == 0)
    with pytest.raises(RefusedError, match=r"separation.*alpha = 0\.01"):
        run(tmp_path / "study", {"name": "cox", "alpha": 0}, FEATURES.with_columns(d=spared * 1))
