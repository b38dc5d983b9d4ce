"""A grid that ends at its edge is named, with its line, while it can still be changed."""

import logging

import pytest
from support_study import Lab, events, guardrail_rows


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
        assert "unlock holdout" in events(study) and "unlock holdout" not in ledger_then[0]


def test_a_waiting_study_is_reminded_at_its_unlock(tmp_path, caplog):
    lab = lab_with(tmp_path, [0.2])
    lab.keys["candidates"]["expression"]["learner"] = {"name": "ridge", "alpha": [1e4, 1e5]}
    study = lab.run(unlock=False)
    study.unlock("holdout", report=False)
    (row,) = guardrail_rows(study, "grid-edge")
    assert (row.values["largest"], row.values["table"]) == (False, "candidates.expression")
    assert len(caplog.messages) == 2
