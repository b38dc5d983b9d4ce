"""Writes a plugin as a package of its own, with an example study and tests."""

import os
import re
from pathlib import Path

from auditkit.catalog import Catalog
from auditkit.errors import InputError, suggest
from auditkit.hookspecs import ENTRY_POINT_GROUP
from auditkit.report.plain_text import render_text
from auditkit.testing.example import write_example

KINDS = ("source", "learner", "split", "analysis")
_NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_LONGEST_NAME = 30
_HOST_NAMES = ("plugins", "studies")
"""Names that a plugin cannot take: auditkit_plugins and auditkit-studies are auditkit's own."""


def new_plugin(kind: str, name: str, folder: Path | None = None) -> Path:
    """Write the package into `folder`, by default auditkit-NAME, and return that folder."""
    if kind not in KINDS:
        raise InputError(f'There is no scaffold for "{kind}". {suggest(kind, KINDS)}')
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f'"{name}" cannot name a plugin. Use up to {_LONGEST_NAME} lower-case letters, digits '
            'and single hyphens, starting with a letter, as in "my-biobank".'
        )
    offers = Catalog().offers
    if name in _HOST_NAMES or any(
        (offer.kind, offer.name) == (kind, name) or offer.distribution == f"auditkit-{name}"
        for offer in offers
    ):
        raise InputError(f'The name "{name}" is taken; see `auditkit plugins`. Choose another.')
    folder = folder or Path(f"auditkit-{name}")
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Name a new folder with --out.")
    words = name.split("-")
    values = {
        "kind": kind,
        "name": name,
        "snake": "_".join(words),
        "package": "_".join(["auditkit", *words]),
        "cls": "".join(map(str.capitalize, [*words, kind])),
        "group": ENTRY_POINT_GROUP,
    }
    templates = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{values['package']}/__init__.py": f"{kind}.py",
        "tests/test_plugin.py": "test_plugin.py",
    }
    if kind != "source":  # a source's tests make a development cohort to suit its files
        templates["example/protocol.toml"] = "protocol.toml"
        write_example(folder / "example/discovery", 80)
    for path, template in templates.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(render_text(f"plugin/{template}", **values), encoding="utf-8")
    write_example(folder / "example/biobank", 40)
    return folder
