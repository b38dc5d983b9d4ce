"""A grid that ends at its edge is named, with its line, while it can still be changed."""

import logging

import numpy as np
import pytest
from support_study import Lab, events, guardrail_rows, write_matrix

from auditkit.errors import COST_OF_A_CHANGE, RefusedError


def lab_with(tmp_path, alpha, unit=1.0):
    lab = Lab(tmp_path, signal=0.6)
    del lab.keys["references"], lab.keys["cohorts"]["other"]
    lab.keys["model"]["learner"] = {"name": "elastic-net", "l1_ratio": [0.5, 0.9], "alpha": alpha}
    lab.keys["model"]["screen"] = "none"
    lab.keys["outcome"]["primary_metric"] = "rmse"
    lab.discovery.y *= unit
    lab.discovery.write()
    return lab


@pytest.mark.parametrize(
    ("unit", "rule"), [(1.0, None), (100.0, "grid-edge"), (1e-5, "grid-edge-no-feature")]
)
def test_an_edge_is_said_before_the_first_unlock(tmp_path, caplog, unit, rule):
    lab, ledger_then = lab_with(tmp_path, [0.001, 0.2, 5.0], unit), []
    caplog.handler.addFilter(lambda _: ledger_then.append(events(lab.out)) or True)
    with caplog.at_level(logging.WARNING, "auditkit"):
        study = lab.run()
    caplog.handler.filters.clear()
    rows = guardrail_rows(study, "grid-edge") + guardrail_rows(study, "grid-edge-no-feature")
    assert [row.rule for row in rows] == ([rule] if rule else [])
    assert len(caplog.messages) == len(rows)
    if rule:
        expected = {"key": "alpha", "largest": True, "value": 5.0, "total": 3, "table": "model"}
        assert expected.items() <= rows[0].values.items()
        lines = lab.protocol.read_text().splitlines()
        line = next(at for at, text in enumerate(lines, 1) if text.startswith("alpha"))
        assert f"line {line}: model.learner.alpha" in caplog.messages[0]
        assert COST_OF_A_CHANGE in caplog.messages[0]
        assert "unlock holdout" in events(study) and "unlock holdout" not in ledger_then[0]


def test_the_default_grid_finds_a_signal_in_moles(tmp_path):
    lab = lab_with(tmp_path, None, unit=1e-7)
    lab.keys["model"] = {"screen": "correlation"}
    lab.discovery.y[:, 1:] = np.random.default_rng(0).normal(0, 1e-7, lab.discovery.y[:, 1:].shape)
    lab.discovery.y[:, 0] += 3e-7 * lab.discovery.x[:, 0]
    lab.discovery.write()
    study = lab.run()
    scores = study.table("metrics").filter(cohort="holdout", model="expression", metric="spearman")
    assert scores["estimate"].max() > 0.8
    assert not guardrail_rows(study, "grid-edge-no-feature")


def test_a_waiting_study_is_reminded_at_its_unlock(tmp_path, caplog):
    lab = lab_with(tmp_path, [0.2])
    lab.keys["candidates"]["expression"]["learner"] = {"name": "ridge", "alpha": [1e4, 1e5]}
    study = lab.run(unlock=False)
    study.unlock("holdout", report=False)
    (row,) = guardrail_rows(study, "grid-edge")
    assert (row.values["largest"], row.values["table"]) == (False, "candidates.expression")
    assert len(caplog.messages) == 2


def test_a_block_with_all_the_weight_is_no_edge(tmp_path):
    lab = lab_with(tmp_path, [0.2])
    lab.discovery.y += lab.discovery.x[:, :3] * 3
    lab.discovery.write()
    made, blocks = lab.discovery, ["expression", "noise"]
    noise = np.random.default_rng(1).normal(5, 1, made.x.shape)
    write_matrix(made.folder / "noise.csv", made.samples["id"], made.genes, noise)
    lab.keys["cohorts"]["discovery"]["features"]["noise"] = f"{made.folder.name}/noise.csv"
    fusion = {"name": "late-fusion", "blocks": blocks, "steps": 2, "alpha": 1e-3}
    lab.keys["candidates"] = {"fused": {"blocks": blocks, "learner": fusion}}
    study = lab.run(unlock=False)
    chosen = study.table("settings").filter(model="fused", parameter="weight.expression")
    assert (chosen["value"].cast(float) == 1).mean() > 0.5
    assert not guardrail_rows(study, "grid-edge")


def test_the_cost_that_an_amendment_is_told_is_the_one_that_it_pays(tmp_path):
    lab = lab_with(tmp_path, [0.2])
    lab.run(unlock=False)
    lab.keys["model"]["learner"]["alpha"] = [0.1]
    with pytest.raises(RefusedError) as refusal:
        lab.run(unlock=False)
    assert COST_OF_A_CHANGE in str(refusal.value)
    labels = dict(lab.run(reason="A weaker penalty.").summary()["cohort", "evidence"].rows())
    assert labels["development"] == "exploratory"
    assert labels["holdout"].startswith("internal confirmation")
