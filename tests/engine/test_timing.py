"""The estimate scales a sample of the work up to all of it. The clock here counts fits."""

from types import SimpleNamespace

import pytest
from support_study import Lab

import auditkit
from auditkit.engine import checking, crossvalidation, timing


@pytest.mark.parametrize("workers", [1, 2])
def test_the_estimate_is_the_work_of_a_whole_run(tmp_path, monkeypatch, workers):
    lab, fitted, run_fold = Lab(tmp_path, targets=4), [], crossvalidation.run_fold
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": 1}

    def counted(data, task):
        fitted.extend(task.targets)
        return run_fold(data, task)

    monkeypatch.setattr(crossvalidation, "run_fold", counted)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: len(fitted) / workers))
    monkeypatch.setattr(checking, "_WORTH_TIMING", 0)
    estimate = auditkit.check(lab.protocol, workers=workers).seconds
    fitted.clear()
    lab.run(unlock=False)
    assert estimate == len(fitted) / workers
