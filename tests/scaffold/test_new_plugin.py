"""A new plugin works as written; a broken one is named, and stops only its own studies."""

import runpy
import shutil
from pathlib import Path

import pytest

import auditkit
from auditkit.record.study import Record
from auditkit.scaffold.plugin import KINDS, new_plugin

EARLIER = Path(__file__).parent / "plugins-0.1.0"


def run_its_tests(folder, kind, tmp_path, monkeypatch):
    tests = runpy.run_path(str(folder / "tests/test_plugin.py"))
    contract = tests["test_it_keeps_its_contract"]
    cases = contract.pytestmark[0].args[1]
    assert cases
    for case in cases:
        contract(*case.values)
    fixtures = [tmp_path] if kind == "source" else [tmp_path, monkeypatch]
    tests["test_the_example_study"](*fixtures)


@pytest.mark.parametrize("kind", KINDS)
def test_its_own_tests_pass(kind, call, install, tmp_path, monkeypatch):
    call(f"auditkit new plugin {kind} my-own")
    install(folder := tmp_path / "auditkit-my-own")
    assert f"{kind} my-own (auditkit-my-own 0.1.0)" in call("auditkit plugins my-own")
    assert '"my-own"' in call("auditkit schema")
    run_its_tests(folder, kind, tmp_path, monkeypatch)


@pytest.mark.parametrize("kind", ["source", "learner", "split", "analysis"])
def test_a_plugin_from_0_1_0_passes_its_own_tests_unchanged(kind, install, tmp_path, monkeypatch):
    name = f"auditkit-early-{kind}"
    folder = shutil.copytree(EARLIER / name, tmp_path / name)
    shutil.copytree(EARLIER / "example", folder / "example", dirs_exist_ok=True)
    install(folder)
    run_its_tests(folder, kind, tmp_path, monkeypatch)


def test_a_sources_tests_pass_on_other_genes_and_unlock_nothing(install, tmp_path):
    install(folder := new_plugin("source", "other-genes", tmp_path / "auditkit-other-genes"))
    files = {
        "models.csv": "model_id,donor,tissue\nA,1,Gut\nB,2,Gut\nC,3,Lung\n",
        "tpm.csv": "id,EGFR,KRAS\nA,10,200\nB,35,120\nC,80,41\n",
        "lfc.csv": "id,BRAF\nA,-1\nB,0.2\nC,-0.4\n",
    }
    for name, text in files.items():
        (folder / "example/biobank" / name).write_text(text)
    runpy.run_path(str(folder / "tests/test_plugin.py"))["test_the_example_study"](tmp_path)
    assert Record(tmp_path / "study").state("rehearsed") == "sealed"


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("sorce mine", 'Did you mean "source"'),
        ("source My_Biobank", "lower-case letters"),
        ("source table", "is taken"),
        ("source studies", "is taken"),
        ("source mine --out full", "exists already"),
    ],
)
def test_refusals_write_nothing(arguments, remedy, call):
    Path("full").mkdir()
    Path("full/README.md").write_text("mine")
    assert remedy in call(f"auditkit new plugin {arguments}", 2)
    assert sorted(map(str, Path().rglob("*"))) == ["full", "full/README.md"]


def test_plugins_are_listed_with_their_options(call):
    rows = [line.split(maxsplit=2) for line in call("auditkit plugins split").splitlines()]
    assert ["split", "group-kfold", "built in  folds, rare_below, repeats"] in rows
    assert "[0.1, 0.5, 0.9]" in call("auditkit plugins elastic-net")
    assert 'Did you mean "ridge"' in call("auditkit plugins rigde", 2)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("import numpy as np", "import absent_library", "No module named 'absent_library'"),
        ("def register_splits", "def register_split", "unknown hook 'register_split'"),
        ("def split(", "def divide(", "must define: split"),
    ],
)
def test_a_broken_plugin_stops_only_its_own_studies(right, wrong, cause, call, install):
    folder = new_plugin("split", "broken")
    code = folder / "auditkit_broken/__init__.py"
    code.write_text(code.read_text().replace(right, wrong))
    install(folder)
    listed = call("auditkit plugins", 1)
    assert "auditkit-broken" in listed
    assert cause in listed
    assert "group-kfold" in listed
    with pytest.raises((auditkit.InputError, auditkit.PluginError), match="auditkit-broken"):
        auditkit.check(folder / "example/protocol.toml")
    call(f"auditkit new study --from {folder}/example")
    assert "Plan:" in call("auditkit check protocol.toml")


def test_options_that_cannot_be_compiled_are_named(call, install):
    folder = new_plugin("split", "odd")
    code = folder / "auditkit_odd/__init__.py"
    code.write_text(code.read_text().replace("int = Field(4, ge=2)", "np.ndarray = 4"))
    install(folder)
    assert "numpy.ndarray" in call("auditkit plugins", 1)
    call(f"auditkit new study --from {folder}/example")


def test_a_clash_is_named(call, install):
    folder = new_plugin("learner", "twin")
    code = folder / "auditkit_twin/__init__.py"
    code.write_text(code.read_text().replace('register("twin"', 'register("ridge"'))
    install(folder)
    assert '"ridge" is registered more than once' in call("auditkit plugins", 1)
