"""Where the registries, the templates and the user's own folder are."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

REGISTRIES = Path(__file__).with_name("registries")
TEMPLATES = Path(__file__).with_name("templates")


@cache
def registry(name: str) -> dict[str, Any]:
    """The registry `name`: one TOML file, or a folder of them merged."""
    folder = REGISTRIES / name
    paths = sorted(folder.glob("*.toml")) if folder.is_dir() else [REGISTRIES / f"{name}.toml"]
    return {
        key: value
        for path in paths
        for key, value in tomllib.loads(path.read_text(encoding="utf-8")).items()
    }


def home() -> Path:
    """The folder of the parse cache and the exposure log; `AUDITKIT_HOME` moves it."""
    return Path(os.environ.get("AUDITKIT_HOME") or platformdirs.user_data_dir("auditkit"))
