"""Errors give the key, the line and the nearest valid name."""

import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from auditkit import InputError, PluginError, hookimpl
from auditkit.catalog import Catalog
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import resolve
from auditkit.sdk import Screen

TEXT = """\
title = "A synthetic study"
seed = 1

[outcome]
measure = "response"
targets = [
  "A", "B",
]

[cohorts.own]
role = "development"
source = "table"
samples = "samples.csv"
columns = { sample = "id", group = "patient" }
holdout = 0.2

[model]
screen = { name = "correlation", top = 50 }
learner = { name = "elastic-net", alpha = [0.01, 0.1] }

[candidates]
expression = { blocks = ["expression"] }

[splits.nested]
name = "group-kfold"
folds = 5
"""


def load(tmp_path, text, encoding="utf-8", catalog=None):
    (tmp_path / "p.toml").write_bytes(text.encode(encoding))
    return resolve(Document.read(tmp_path / "p.toml"), catalog or Catalog())


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        (
            "measure =",
            "mesure =",
            5,
            'outcome.mesure: unknown key "mesure". Did you mean "measure"?',
        ),
        ("alpha = [0.01, 0.1]", "alpha = 0", 19, "learner.alpha: should be greater than 0."),
        ("holdout", "hold_out", 15, 'Did you mean "holdout"?'),
        ("samples =", "sample =", 13, 'Did you mean "samples"?'),
        (
            "group =",
            "grup =",
            14,
            'cohorts.own.columns.grup: unknown key "grup". Did you mean "group"?',
        ),
        ("top =", "tops =", 18, 'Did you mean "top"?'),
        ("alpha", "alfa", 19, 'Did you mean "alpha"?'),
        ("elastic-net", "elasticnet", 19, 'Did you mean "elastic-net"?'),
        ('"table"', '"tabel"', 12, 'Did you mean "table"?'),
        ('"development"', '"Development"', 11, 'Did you mean "development"?'),
        ("folds = 5", "inner_fold = 5", 26, 'Did you mean "inner_folds"?'),
        ("folds = 5", "folds = 1", 26, "greater than or equal to 2"),
        ("holdout = 0.2", "holdout = 20", 15, "less than 1"),
        ('"B"', '"A"', 6, '"A" is listed twice'),
        ("expression = {", "mean = {", 22, 'the name "mean" is taken'),
        ("folds = 5", 'by = "target"', 26, 'task = "pooled"'),
        ("[candidates]", "[candidate]", 21, 'Did you mean "candidates"?'),
        ("folds = 5", "[analyses]\npermutations = true", 27, 'Did you mean "permutation"?'),
    ],
)
def test_a_mistake_is_placed_and_mended(tmp_path, old, new, line, said):
    with pytest.raises(InputError) as raised:
        load(tmp_path, TEXT.replace(old, new))
    [message] = [one for one in str(raised.value).splitlines() if said in one]
    assert f"p.toml, line {line}: " in message


def test_all_problems_are_shown_at_once(tmp_path):
    text = TEXT.replace("top =", "tops =").replace("alpha", "alfa").replace("holdout", "hold")
    with pytest.raises(InputError) as raised:
        load(tmp_path, text.replace("[outcome]", "[outcome]\ntask = 'pool'\nmetric = 'mae'"))
    assert len(str(raised.value).splitlines()) == 5


def test_numpy_values_and_paths_are_sealed_as_a_file_would_give_them(tmp_path):
    keys = tomllib.loads(TEXT) | {"seed": np.int64(1)}
    keys["model"]["learner"]["alpha"] = np.array([0.01, 0.1])
    keys["outcome"]["targets"] = pl.Series(["A", "B"])
    keys["cohorts"]["own"]["samples"] = Path("samples.csv")
    document = Document.of_values(keys)
    assert tomllib.loads(document.text) == tomllib.loads(TEXT)
    assert resolve(document, Catalog()).as_json() == load(tmp_path, TEXT).as_json()


def test_a_protocol_saved_on_windows_is_the_same(tmp_path):
    saved = load(tmp_path, TEXT.replace("\n", "\r\n"), "utf-8-sig")
    assert saved.as_json() == load(tmp_path, TEXT).as_json()


@pytest.mark.parametrize(
    ("text", "encoding", "said"),
    [
        (TEXT.replace('"response"', "“response”"), "utf-8", "line 5.*curly quotes"),
        (TEXT, "utf-16", "not UTF-8"),
        (TEXT + "#" * 1_000_000, "utf-8", "1 MB"),
        ("a = " + "[" * 5000 + "]" * 5000, "utf-8", "nests|not valid TOML"),
    ],
    ids=["curly", "utf-16", "huge", "deep"],
)
def test_an_unreadable_protocol_names_the_cause(tmp_path, text, encoding, said):
    with pytest.raises(InputError, match=said):
        load(tmp_path, text, encoding)


@pytest.mark.parametrize("name", ["transfer", "fusion", "own-tables"])
def test_the_contracts_protocols_are_valid(shared, name):
    protocol = resolve(Document.read(shared / f"protocols/{name}.toml"), Catalog())
    assert list(protocol.references)[-1] == "mean" and "metrics" in protocol.analyses


class Rival(Screen):
    def select(self, blocks):
        return []


class Clashing:
    @hookimpl
    def register_screens(self, register):
        register("correlation", Rival)


def test_a_name_registered_twice_is_an_error(tmp_path):
    catalog = Catalog([Clashing()])
    with pytest.raises(PluginError, match="more than once, by auditkit-studies and not installed"):
        catalog.find("screen", "correlation")
    with pytest.raises(InputError, match=r"line 18.*more than once"):
        load(tmp_path, TEXT, catalog=catalog)


def test_a_broken_plugin_stops_only_the_studies_that_use_it(tmp_path, monkeypatch):
    info = tmp_path / "lab_cohort-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: lab-cohort\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[auditkit.plugins.v1]\nlab = lab_cohort_missing\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert load(tmp_path, TEXT).development == ["own"]
    with pytest.raises(InputError, match=r"lab \(lab-cohort\) failed to load: ModuleNotFoundError"):
        load(tmp_path, TEXT.replace('"table"', '"lab"'))
