"""New keys, new options and changed defaults strand no stored study."""

import json
import subprocess
import sys
from pathlib import Path

from support_stored import STORED, WAITING

import auditkit
from auditkit.record.study import Record


def test_every_stored_study_unlocks_and_replays_under_a_later_release(tmp_path):
    names = sorted(path.parent.name for path in STORED.glob("*/study"))
    command = [sys.executable, Path(__file__).with_name("later_release.py"), tmp_path, *names]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    results = json.loads(ran.stdout)
    assert len(results) >= 3
    for name, found in results.items():
        folder = STORED / name / "study"
        sealed = Record(folder).protocol
        labels = {one.cohort: one.label for one in auditkit.Study(folder).status().cohorts}
        if name == WAITING:  # it gains a cohort by an amendment
            labels["later"] = "blinded validation"
        assert found == {
            "finished without an amendment": True,
            "differences": [],
            "labels": labels,
            "new keys": [7, False],
            "min_outcomes": sealed.outcome.min_outcomes,
            "learners": {model: keys.learner.name for model, keys in sealed.models.items()},
        }, name
