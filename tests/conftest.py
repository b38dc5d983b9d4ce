import io
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from auditkit.cli.process import tune

# Any test of a command would apply these settings; with them from the start, all tests are quicker.
tune()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """Gives each of several test processes its own cores. Their threads would only take turns."""
    worker = getattr(config, "workerinput", None)
    if worker and hasattr(os, "sched_setaffinity"):
        place, cores = int(worker["workerid"].removeprefix("gw")), sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[place % len(cores) :: worker["workercount"]])


@pytest.fixture(scope="session", autouse=True)
def session_home(tmp_path_factory):
    """Keeps wider-scoped fixtures out of the user's own cache and exposure log."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_wait_for_the_disk():
    """Only a power cut needs it. A command that a test starts in a new process still waits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def module_home(tmp_path_factory):
    """Keeps one file's studies from counting as earlier looks at another's outcomes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def blank_figure_files(monkeypatch):
    """For a test of an export that does not look at its figures, whose pixels take a second."""
    blank = io.BytesIO()
    Image.new("L", (8, 8)).save(blank, "png")
    monkeypatch.setattr("auditkit.report.reader_files.png_of", lambda _: blank.getvalue())


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A new cache and exposure log for each test."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("AUDITKIT_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def shared():
    """Outside data and sample files, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside test files in ../shared")
    return folder


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def normal():
    """Draws seeded noise of any shape."""
    random = np.random.default_rng(1)
    return lambda *shape: random.normal(size=shape)
