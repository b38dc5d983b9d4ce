"""A small synthetic study, with awkward names, for the authors' file, checklists and export."""

import tempfile
from functools import cache
from pathlib import Path
from shutil import copytree

import numpy as np
import polars as pl
import pytest

import auditkit

TITLE = '=HYPERLINK("x") <b>{{ 7*7 }}</b>'
TARGETS = ["=1+1", "EGFR"]
GAPS = 3
PROTOCOL = """
title = '{title}'
seed = 1
synthetic = true

[outcome]
measure = "response"
targets = ["=1+1", "EGFR"]

[cohorts.lab]
role = "development"
source = "table"
samples = "{folder}/samples.csv"
columns = {{ sample = "id", group = "patient", stratum = "tissue" }}
features = {{ expression = "{folder}/expression.csv" }}
outcomes = "{folder}/outcomes.csv"
holdout = 0.25
resamples = 50
permutations = 50

[model]
screen = {{ name = "correlation", top = 3 }}
learner = {{ name = "ridge", alpha = 1.0 }}

[candidates]
expression = {{ blocks = ["expression"] }}

[splits.nested]
name = "group-kfold"
folds = 3
"""


def outcomes():
    random = np.random.default_rng(0)
    x = random.normal(size=(80, 6))
    y = x[:, :2] + random.normal(size=(80, 2))
    y[:GAPS, 1] = np.nan
    return x, y


def write_protocol(folder):
    """Its paths are absolute, so that an export has a local path to give away."""
    x, y = outcomes()
    ids = [f"@s{i}" for i in range(80)]
    patients = [f"p{i // 2}" for i in range(80)]
    pl.DataFrame({"id": ids, "patient": patients, "tissue": ["lung", "skin"] * 40}).write_csv(
        folder / "samples.csv"
    )
    for name, values, columns in (("expression", x, list("ABCDEF")), ("outcomes", y, TARGETS)):
        frame = pl.DataFrame(values, schema=columns).fill_nan(None)
        frame.insert_column(0, pl.Series("id", ids)).write_csv(folder / f"{name}.csv")
    path = folder / "protocol.toml"
    path.write_text(PROTOCOL.format(title=TITLE, folder=folder.as_posix()))
    return path


@cache
def _built():
    """The study stopped at its seal, and finished. It is made once, for all test modules."""
    scratch = tempfile.TemporaryDirectory()
    root = Path(scratch.name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(root / "home"))
        study = auditkit.run(write_protocol(root), root / "finished", workers=1)
        copytree(root / "finished", root / "locked")
        study.unlock("holdout", report=False, workers=1)
    return scratch, root


def inputs_folder():
    return _built()[1]


def copy_of(state, folder):
    """A copy of the "locked" or the "finished" study, which has no report yet."""
    return copytree(inputs_folder() / state, folder / "study")
