"""The estimate scales a sample of the work up to all of it. The clock here counts fits."""

from types import SimpleNamespace

import pytest
from support_study import Lab

import auditkit
from auditkit.modelling import cross_validation
from auditkit.operations import check, check_duration


@pytest.mark.parametrize("workers", [1, 2])
def test_the_estimate_is_the_work_of_a_whole_run(tmp_path, monkeypatch, workers):
    lab, fitted, run_fold = Lab(tmp_path, targets=4), [], cross_validation.run_any_fold
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": 1}

    def counted(data, task):
        fitted.extend(task.targets)
        return run_fold(data, task)

    monkeypatch.setattr(cross_validation, "run_any_fold", counted)
    monkeypatch.setattr(
        check_duration, "time", SimpleNamespace(perf_counter=lambda: len(fitted) / workers)
    )
    monkeypatch.setattr(check, "_WORTH_TIMING", 0)
    estimate = auditkit.check(lab.protocol, workers=workers).seconds
    fitted.clear()
    lab.run(unlock=False)
    assert estimate == len(fitted) / workers
