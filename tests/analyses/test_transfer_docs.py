import re
from pathlib import Path

import pytest

from auditkit_plugins.analyses import (
    adaptation,
    controls,
    core,
    extensions,
    fusion,
    panel_optimism,
    transfer,
)

ROOT = Path(__file__).parents[2]
ANALYSES = {}
for package in (core, fusion, transfer, controls, extensions, panel_optimism, adaptation):
    package.register_analyses(ANALYSES.__setitem__)


@pytest.mark.parametrize("name", ANALYSES)
def test_each_analysis_and_option_is_documented(name):
    page = (ROOT / "docs/analyses.md").read_text(encoding="utf-8")
    assert [key for key in (name, *ANALYSES[name].model_fields) if f"`{key}`" not in page] == []


def test_the_map_of_the_papers_is_complete_and_names_what_exists():
    page = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| S(\d+) ", page, re.M) == [str(number) for number in range(1, 25)]
    files = [path for top in ("auditkit", "plugins") for path in (ROOT / top).rglob("*.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    rows = "".join(line for line in page.splitlines() if line.startswith("|"))
    names = set(re.findall(r"`(\w+)`", rows)) - {"domain_shift_expression"}
    assert [name for name in names if f'"{name}"' not in source] == []
