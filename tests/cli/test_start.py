"""What a command loads and starts, and how it shows progress."""

import contextlib
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
from support_data import table_cohort
from support_study import Lab

import auditkit
from auditkit.catalog import Catalog
from auditkit.cli import background, demo, display, precompile
from auditkit.data import folder


def test_check_loads_nothing_that_only_fitting_or_a_report_needs(tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "auditkit",
        "check",
        Lab(tmp_path).protocol,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"numba", "scipy", "sklearn", "matplotlib", "requests", "rich"}


def test_kernels_are_compiled_ahead_only_at_first_and_with_a_spare_core(tmp_path, monkeypatch):
    started = []
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(background, "cores", lambda: 2)
    monkeypatch.setattr(
        background, "in_background", lambda name: contextlib.nullcontext(started.append(name))
    )
    with background.compiling_ahead(workers=1):
        assert not started
    with background.compiling_ahead(workers=None):
        assert started == [precompile.__name__]
    precompile.stamp().touch()
    with background.compiling_ahead(workers=None):
        assert len(started) == 1


def test_a_second_process_ends_with_the_command():
    endless = background.in_background("timeit", "import time; time.sleep(60)")
    with pytest.raises(KeyboardInterrupt), endless as process:
        raise KeyboardInterrupt
    assert process.returncode not in (None, 0)


def test_large_files_show_their_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_LARGE_MEGABYTES", 0)
    titles = set()
    auditkit.check(Lab(tmp_path).protocol, progress=lambda title, *_: titles.add(title))
    assert {f"Reading discovery/{name}.csv (MB)" for name in ("expression", "outcomes")} <= titles


def test_a_log_gets_a_line_for_each_job_and_after_each_long_wait(monkeypatch, capsys):
    clock = iter([0, 0, 1, 2, 20, 21])
    monkeypatch.setattr(display, "monotonic", lambda: next(clock))
    with display.progress_bars() as progress:
        for done in range(5):
            progress("Fitting", done, 9)
    assert capsys.readouterr() == ("", "Fitting...\nFitting: 3 of 9; about 40 s to go\n")


def test_a_terminal_gets_bars(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with display.progress_bars() as progress:
        progress("Fitting", 3, 9)
    out, err = capsys.readouterr()
    assert not out and "3/9" in err


def test_the_demo_takes_over_a_study_that_failed_beside_it(tmp_path, monkeypatch, capsys):
    labs = [Lab(tmp_path / name, seed) for seed, name in enumerate(("first", "second"))]
    protocols = [labs[0].protocol, labs[1].protocol]
    protocols[1].write_text("title = ")
    offer = SimpleNamespace(value=lambda *_: protocols)
    monkeypatch.setattr(Catalog, "find", lambda *_: offer)
    monkeypatch.setattr(demo, "has_spare_core", lambda _: True)
    monkeypatch.setattr(demo, "compiling_ahead", contextlib.nullcontext)
    monkeypatch.setattr(demo, "show_summary", print)
    run, done = auditkit.run, mock.Mock(name="first done")
    monkeypatch.setattr(
        auditkit, "run", lambda p, *a, **k: done if p == protocols[0] else run(p, *a, **k)
    )
    with pytest.raises(auditkit.InputError, match=r"protocol\.toml"):
        demo.run_demo(tmp_path, False, None)
    assert "first done" in capsys.readouterr().out


def test_the_demo_starts_no_study_until_the_one_before_has_read_its_outcomes(tmp_path, monkeypatch):
    offer = SimpleNamespace(value=lambda *_: [tmp_path / "a.toml", tmp_path / "b.toml"])
    monkeypatch.setattr(Catalog, "find", lambda *_: offer)
    monkeypatch.setattr(demo, "has_spare_core", lambda _: True)
    monkeypatch.setattr(demo, "compiling_ahead", contextlib.nullcontext)
    monkeypatch.setattr(demo, "show_summary", print)
    calls = mock.MagicMock()
    monkeypatch.setattr(auditkit, "run", calls.here)
    monkeypatch.setattr(demo, "in_background", calls.beside)
    demo.run_demo(tmp_path, False, None)
    assert [name for name, *_ in calls.mock_calls[:2]] == ["here", "beside"]


def test_cohorts_of_one_file_share_a_block_only_if_it_is_the_same(tmp_path):
    first, same = table_cohort(tmp_path), table_cohort(tmp_path)
    block = first.block("x")
    assert same.block("x", [block]) is block
    other = replace(block, values=block.values + 1)
    assert table_cohort(tmp_path).block("x", [other]).values.tobytes() == block.values.tobytes()
