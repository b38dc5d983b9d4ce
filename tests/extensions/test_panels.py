"""Panels on synthetic noise, where every true correlation is zero."""

import numpy as np
import pytest
from support_study import ONLY_METRICS, Lab, overall

from auditkit.sdk import stats
from auditkit_plugins.panels.rules import MostPredictable, MostVariable


def lab_of(folder, choose, **shape):
    lab = Lab(folder, **shape)
    del lab.keys["cohorts"]["other"], lab.keys["references"]
    lab.keys["outcome"] |= {"targets": "all", "choose": choose}
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 100}}
    lab.keys["splits"] = {"nested": {"name": "group-kfold", "folds": 3}}
    lab.keys["analyses"]["panel-optimism"] = True
    return lab


def rules(study):
    return set(study.table("guardrails")["rule"])


def test_on_noise_only_a_panel_chosen_on_all_rows_flatters_the_holdout(tmp_path):
    shape = {"n": 120, "genes": 401, "targets": 400, "signal": 0.0}
    lab = lab_of(tmp_path, {"name": "most-predictable", "top": 20}, **shape)
    lab.keys["cohorts"]["discovery"]["holdout"] = 0.5
    lab.keys["analyses"] |= {"references": True, "power": True, "residual-performance": True}
    study = lab.run()
    honest = overall(study, "holdout")
    assert honest["low"] < 0 < honest["high"]
    assert honest["evidence"] == "internal confirmation"
    [found] = study.table("panel_optimism").to_dicts()
    assert found["low"] > 0.1
    assert found["estimate"] == pytest.approx(
        overall(study, "development")["estimate"] - honest["estimate"]
    )
    assert {"panel-chosen-by-score", "optimism-shown", "power-inflated"} <= rules(study)
    assert not {"finding-better", "residual-signal"} & rules(study)

    # The same rule on all rows, whose choice is then handed to a study with a holdout.
    del lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["analyses"] = ONLY_METRICS
    chosen = lab.run("all-rows").table("panel").drop_nulls("rank")["target"].to_list()
    lab.keys["cohorts"]["discovery"]["holdout"] = 0.5
    lab.keys["outcome"] = {"measure": "response", "targets": chosen}
    assert overall(lab.run("preselected"), "holdout")["low"] > 0


def test_the_choice_ignores_the_holdout_and_a_listed_pool_stays_conditional(tmp_path):
    lab = lab_of(tmp_path, {"name": "most-variable", "top": 2}, targets=6)
    lab.keys["outcome"]["targets"] = lab.discovery.targets
    samples = lab.run("draft", unlock=False).table("samples")
    held = lab.discovery.rows(samples.filter(part="holdout")["sample"])
    lab.discovery.y[:, [1, 4]] *= [3, 5]
    lab.discovery.y[held, 0] *= 100
    lab.discovery.write()
    lab.keys["analyses"]["scope"] = True
    study = lab.run()
    assert study.table("panel").drop_nulls("rank")["target"].to_list() == ["T4", "T1"]
    assert "conditional" in overall(study, "holdout")["evidence"]
    assert {"panel-chosen", "optimism-not-shown", "pool-preselected"} <= rules(study)
    assert "panel-preselected" not in rules(study)


def test_optimism_in_an_error_is_the_holdouts_excess(tmp_path):
    lab = lab_of(tmp_path, {"name": "most-variable", "top": 2})
    lab.keys["outcome"]["primary_metric"] = "rmse"
    study = lab.run()
    after, before = (overall(study, one, metric="rmse") for one in ("holdout", "development"))
    [found] = study.table("panel_optimism").to_dicts()
    assert found["estimate"] == pytest.approx(after["estimate"] - before["estimate"])
    assert found["low"] < found["estimate"] < found["high"]


def test_a_target_with_few_outcomes_cannot_win_by_chance():
    rng = np.random.default_rng(0)
    observed, predicted = rng.normal(size=(2, 40, 3))
    observed[:, 0] = 10 * predicted[:, 0]
    observed[5:, 0] = np.nan
    best = 1 + stats.score("spearman", observed, predicted)[1:].argmax()
    assert MostPredictable(top=1).choose(observed, predicted).tolist() == [best]
    assert sorted(MostVariable(top=5).choose(observed, None)) == [1, 2]
    assert MostVariable(top=1, min_measured=0.1).choose(observed, None).tolist() == [0]
