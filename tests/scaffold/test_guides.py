"""The examples of docs/cohorts.md and docs/hooks.md run, and the reference is whole."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import auditkit
from auditkit.catalog import KINDS, Catalog
from auditkit.data.cohort import CohortReader
from auditkit.record.study import Record
from auditkit.testing import TRIALS, check_plugin, write_example

DOCS = Path(__file__).parents[2] / "docs"
COHORTS, HOOKS = ((DOCS / f"{name}.md").read_text("utf-8") for name in ("cohorts", "hooks"))


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page)


def test_from_a_folder_to_a_blinded_validation(call, install, monkeypatch):
    monkeypatch.setattr(auditkit.Study, "report", lambda study: None)  # slow, and tested apart
    (write_example("data/discovery") / "copy_number.csv").unlink()
    validating, packaging = (block.splitlines() for block in blocks(COHORTS, "sh"))
    call("auditkit new study --from data --measure gene_effect")
    call("auditkit check protocol.toml")
    call("auditkit run protocol.toml --out study --unlock")
    study = auditkit.Study("study")
    models, earlier = study.table("models"), len(Record("study").entries)

    for line in packaging:
        if line.startswith("pip"):
            install(Path("auditkit-my-biobank"))
        elif not line.startswith("pytest"):
            call(line)
    code = Path("auditkit-my-biobank/auditkit_my_biobank/__init__.py").read_text()
    assert blocks(COHORTS, "python") == [code]

    with Path("protocol.toml").open("a") as protocol:
        protocol.write(blocks(COHORTS, "toml")[-1])
    for line in validating:
        call(line)
    [row] = study.summary().filter(cohort="biobank", model="expression").to_dicts()
    assert row["evidence"].startswith("blinded validation")
    assert row["low"] > 0.5
    assert study.table("models").equals(models)
    assert not {"develop", "refit"} & {one["event"] for one in Record("study").entries[earlier:]}


def test_the_examples_of_hooks(tmp_path, monkeypatch):
    files = {
        "hook_examples.py": "\n".join(blocks(HOOKS, "python")),
        "models.csv": "model,donor\nA,1\nB,2\n",
        "genes.csv": "symbol,entrez,A,B\nEGFR,1956,1,3\nKRAS,3845,7,15\n",
        "screens.csv": "screen,model,qc\ns1,A,pass\ns2,A,pass\ns3,B,fail\ns4,B,pass\n",
        "lfc.csv": "screen,gene,lfc\ns1,EGFR,-1\ns2,EGFR,-2\ns3,EGFR,9\ns4,EGFR,0.5\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    examples = importlib.import_module("hook_examples")
    assert Catalog([examples]).find("split", "dealt").value is examples.Dealt
    check_plugin(source := examples.Screens(path=tmp_path))
    cohort = CohortReader("example", source, base=tmp_path, measure="gene_effect")
    assert list(cohort.block("expression").features) == ["EGFR (1956)", "KRAS (3845)"]
    assert np.allclose(cohort.block("expression").values, [[1, 3], [2, 4]])
    assert cohort.read_outcomes(cohort.outcome_index(None), ["A", "B"]).tolist() == [[-1.5], [0.5]]


@pytest.mark.parametrize("kind", KINDS)
def test_every_hook_member_and_check_is_documented(kind):
    hook, base = KINDS[kind]
    members = [name for name in vars(base) if not name.startswith(("_", "model_"))]
    names = [hook, *members, *(TRIALS[base].promises() if base in TRIALS else ())]
    assert not [name for name in names if not re.search(rf"[`.]{name}[`(]", HOOKS)]
