"""Reads the manual's examples, and runs their commands."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from auditkit.cli import main

ROOT = Path(__file__).parents[1]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", text_of(page), re.MULTILINE | re.DOTALL)


def call(line, monkeypatch):
    monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
    with pytest.raises(SystemExit) as exited:
        main()
    return exited.value.code or 0
