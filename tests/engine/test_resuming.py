"""Interrupted runs resume to the same results, however the work is shared out."""

import errno
import itertools
import os
import shutil
import threading

import pytest
from support_study import Lab, events

import auditkit
from auditkit.modelling import cross_validation

TABLES = ("predictions", "settings", "metrics", "models", "splits")


def same(first, second):
    return all(first.table(name).equals(second.table(name)) for name in TABLES)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, gaps=0.05)


def test_results_are_bit_identical_for_any_number_of_workers(lab):
    one = lab.run("one", workers=1)
    assert same(one, lab.run("two", workers=2)) and same(one, lab.run("five", workers=5))


class Killed(BaseException):
    pass


def test_a_run_stopped_at_every_write_resumes_to_the_same_results(lab, monkeypatch):
    """Each attempt gets one rename further than the last, so every commit point is hit."""
    whole, replace, rename = lab.run("whole"), os.replace, os.rename
    seen, stops = set(), 0

    def failing(real):
        def move(source, target):
            nonlocal stops
            done = len(events(lab.out)) if (lab.out / "ledger.jsonl").exists() else 0
            if str(target).startswith(str(lab.out)) and (place := (str(target), done)) not in seen:
                seen.add(place)
                stops += 1
                raise Killed if stops % 2 else OSError(errno.ENOSPC, "No space left on device")
            real(source, target)

        return move

    monkeypatch.setattr(os, "replace", failing(replace))
    monkeypatch.setattr(os, "rename", failing(rename))
    sealed = b""
    for _ in itertools.count():
        try:
            study = lab.run()
            break
        except (Killed, auditkit.InputError, OSError):
            ledger = lab.out / "ledger.jsonl"
            now = ledger.read_bytes() if ledger.exists() else b""
            assert now.startswith(sealed) and stops < 200
            sealed = now
    assert stops > 2 * len(events(whole))
    assert events(study) == events(whole) and same(study, whole) and study.verify().ok


def test_finished_chunks_are_not_fitted_again(lab, monkeypatch):
    whole, fitted, run_fold = lab.run("whole"), [], cross_validation.run_any_fold

    def stop_at_four(title, done, total):
        if title.startswith("Cross") and done == 3:  # the lineage's task is no step
            raise Killed

    with pytest.raises(Killed):
        lab.run(progress=stop_at_four)
    monkeypatch.setattr(
        cross_validation, "run_any_fold", lambda *a: fitted.append(1) or run_fold(*a)
    )
    # Each of three folds has two chunks of targets, and a task for the lineage reference.
    assert same(lab.run(), whole) and len(fitted) == 9 - 4


def test_a_torn_last_line_is_mended(lab):
    whole = lab.run("whole")
    lab.run(unlock=False)
    ledger = lab.out / "ledger.jsonl"
    ledger.write_bytes(ledger.read_bytes()[:-40])
    assert same(study := lab.run(), whole) and events(study) == events(whole)


def test_a_second_run_at_the_same_time_is_turned_away(lab):
    refused = []

    def rival():
        try:
            lab.run()
        except auditkit.RefusedError as error:
            refused.append(str(error))

    def start_rival(title, done, total):
        if title.startswith("Cross") and done == 1:
            (thread := threading.Thread(target=rival)).start()
            thread.join()

    assert lab.run(progress=start_rival).verify().ok
    assert "in use by another run" in refused[0]


def test_a_users_own_report_is_not_overwritten(lab):
    lab.out.mkdir()
    shutil.copy(lab.protocol, lab.out / "report.html")
    with pytest.raises(auditkit.InputError, match="would be overwritten"):
        lab.run()
