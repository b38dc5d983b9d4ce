import shlex
import sys
import tomllib

import pytest

from auditkit.cli import main
from auditkit.hookspecs import ENTRY_POINT_GROUP

collect_ignore = ["plugins-0.1.0"]  # test_new_plugin.py installs each one, then runs its tests


@pytest.fixture
def call(tmp_path, monkeypatch, capfd):
    """Runs a command line in a new folder, expects an exit status, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AUDITKIT_TRACEBACK", raising=False)

    def call(line, status=0):
        monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
        with pytest.raises(SystemExit) as exited:
            main()
        sys.stdout.flush()
        printed = "".join(capfd.readouterr())
        assert (exited.value.code or 0) == status, printed
        return printed

    return call


@pytest.fixture
def install(monkeypatch):
    """Does for one test what `pip install -e` would, from the package's pyproject.toml."""
    modules = []

    def install(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        [(name, module)] = project["entry-points"][ENTRY_POINT_GROUP].items()
        info = folder / f"{module}-{project['version']}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        (info / "entry_points.txt").write_text(f"[{ENTRY_POINT_GROUP}]\n{name} = {module}\n")
        monkeypatch.syspath_prepend(folder.resolve())
        modules.append(module)

    yield install
    for module in modules:
        sys.modules.pop(module, None)
