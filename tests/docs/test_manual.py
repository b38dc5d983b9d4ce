"""The manual's examples run, its links lead somewhere, and its references are whole."""

import re
import tomllib
from pathlib import Path

import pytest
import typer
from support_manual import ROOT, blocks, call, text_of
from support_study import make_cohort

from auditkit.cli.app import app
from auditkit.protocol import schema

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands


def test_running_a_study_as_the_manual_says(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    make_cohort(tmp_path / "data/discovery", 1, targets=2)
    make_cohort(tmp_path / "data/clinic", 2, targets=2, n=40)
    drafting, *running = blocks("docs/running.md", "sh")
    assert call(drafting, monkeypatch) == 0, capfd.readouterr().err
    drafted = tomllib.loads(Path("protocol.toml").read_text(encoding="utf-8"))
    shown = blocks("docs/running.md", "toml")[0]
    for name, cohort in tomllib.loads(shown)["cohorts"].items():
        assert drafted["cohorts"][name]["role"] == cohort["role"]
    Path("protocol.toml").write_text(shown, encoding="utf-8")
    for line in "".join(running).splitlines():
        assert call(line, monkeypatch) == 0, capfd.readouterr().err
    assert "blinded validation" in capfd.readouterr().out
    names = {}
    exec(blocks("docs/running.md", "python")[0], names)
    assert set(names["per_target"]["target"]) == {None, "T0", "T1"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_exist(page, monkeypatch, capfd):
    for line in re.findall(r"(?:^ *|`)auditkit ([a-z][^`#\n]*)", "".join(blocks(page, "sh")), re.M):
        words, command = line.split(), COMMANDS.get(line.split()[0])
        assert command, line
        depth = 2 if hasattr(command, "commands") else 1
        assert call(f"auditkit {' '.join(words[:depth])} --help", monkeypatch) == 0
        said = capfd.readouterr().out
        assert all(option in said for option in re.findall(r"(?<= )--[a-z-]+", line)), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_command_and_key_is_documented():
    assert not [name for name in COMMANDS if f"`auditkit {name}" not in text_of("docs/commands.md")]
    tables = [one for name, one in vars(schema).items() if name.endswith(("Keys", "Defaults"))]
    keys = {key for table in tables for key in table.model_fields}
    page = text_of("docs/protocol.md")
    assert not [key for key in keys if f"`{key}`" not in page and f"`[{key}" not in page]
