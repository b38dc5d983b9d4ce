"""The assurance commands and the exposure log, around studies that the engine runs."""

import json
import random
import shutil

import polars as pl
import pytest
from support_ledger import Authority, failures, rebuild
from support_study import Lab, overall
from typer.testing import CliRunner

from auditkit import Study
from auditkit.cli.app import app
from auditkit.errors import RefusedError
from auditkit.ledger import verifier


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_custodian_study_from_commitment_to_audit(tmp_path, keys, monkeypatch, capsys):
    lab, authority = Lab(tmp_path / "lab", gaps=0.05), Authority(tmp_path)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("AUDITKIT_HOME", str(tmp_path / "another user"))
        expected = overall(lab.run("with outcomes in hand"), "other")
    monkeypatch.chdir(tmp_path)
    shutil.move(lab.external.folder / "outcomes.csv", "held.csv")
    public, private = keys / "custodian.pub", keys / "custodian"
    published = command("custodian", "commit", "held.csv", "--key", public, "--out", "vault")
    shutil.copy("vault/commitment.json", lab.folder)
    del lab.keys["cohorts"]["other"]["outcomes"]
    lab.keys["cohorts"]["other"]["commitment"] = "commitment.json"

    study = lab.run(unlock=False)
    study.unlock("holdout", report=False)
    assert published.strip() in (lab.out / "ledger.jsonl").read_text()
    with pytest.raises(RefusedError, match="--release"):
        study.unlock("other", report=False)
    command("timestamp", lab.out, "--query", "request")
    command("timestamp", lab.out, "--reply", authority.reply((tmp_path / "request").read_bytes()))
    command("custodian", "release", "vault", lab.out, "other", "--key", private, "--out", "release")
    study.unlock("other", release=tmp_path / "release", report=False)
    command("sign", lab.out, "--key", keys / "author")

    assert overall(Study(lab.out), "other") == expected
    trust = [
        "--signers",
        keys / "author.pub",
        "--tsa-roots",
        authority.roots,
        "--custodians",
        public,
    ]
    capsys.readouterr()
    assert verifier.main(list(map(str, [lab.out, "--json", *trust]))) == 0
    verdict = json.loads(capsys.readouterr().out)
    assert verdict["assurance"]["confirmed"] == ["signed", "timestamped", "custodian"]
    assert verdict["labels"]["other"] == "blinded validation"


def test_look_delete_adjust_and_run_again_is_exploratory(tmp_path):
    lab = Lab(tmp_path)
    shutil.rmtree(lab.run().folder)
    path = lab.external.folder / "outcomes.csv"
    pl.read_csv(path).reverse().write_csv(path, float_precision=2)
    lab.keys["model"]["screen"]["top"] = 4
    verdict = verifier.verify(lab.run().folder)
    assert verdict.ok and verdict.labels["other"] == verdict.labels["holdout"] == "exploratory"
    rebuild(lab.out, lambda e: "labels" in e and e["labels"].update(metrics=verifier.BLINDED))
    assert '(evaluate other) claims "blinded validation"' in failures(lab.out)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A finished study with one candidate under two names."""
    lab = Lab(tmp_path_factory.mktemp("twins"), seed=7)
    lab.keys["candidates"]["twin"] = lab.keys["candidates"]["expression"]
    return lab.run()


def test_a_split_is_the_same_on_its_second_use(twins):
    predictions = twins.table("predictions").filter(cohort="development")
    first, second = (predictions.filter(model=n).drop("model") for n in ("expression", "twin"))
    assert first.height == second.height > 100 and first.equals(second)


def test_one_bit_changed_in_any_file_of_a_real_study_is_found(twins):
    rng = random.Random(0)
    paths = sorted(path for path in twins.folder.glob("entries/**/*") if path.is_file())
    assert len(paths) > 40
    for path in [*paths, *[twins.folder / "ledger.jsonl"] * 20]:
        before = path.read_bytes()
        changed = bytearray(before)
        changed[rng.randrange(len(before))] ^= 1 << rng.randrange(8)
        path.write_bytes(changed)
        found = failures(twins.folder)
        path.write_bytes(before)
        assert found and (path.name in found or path.name == "ledger.jsonl")
    assert verifier.verify(twins.folder).ok
