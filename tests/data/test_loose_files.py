"""Files that no cohort's keys describe: a custodian's table, new samples and side files."""

import io
import re
import shlex
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from support_ledger import make_key
from support_manual import call
from support_study import Lab, write_matrix

from auditkit import InputError
from auditkit.catalog import Catalog
from auditkit.cohorts.side_files import SideFiles
from auditkit.ledger import custodian

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


def following_advice(line, monkeypatch, capfd):
    """Runs a command that is refused, and again with the first key that the refusal names."""
    assert call(line, monkeypatch) == 2
    refusal = capfd.readouterr().err
    assert "--set" in refusal
    key = re.search(r"`(\w+ = [^`]+)`", refusal)[1]
    assert call(f"{line} --set {shlex.quote(key)}", monkeypatch) == 0, capfd.readouterr().err
    return capfd.readouterr().out


def test_a_custodians_spellings_and_replicates_and_a_code_among_new_samples(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    lab, key = Lab(tmp_path), make_key(tmp_path / "key")
    other = lab.external
    ids = other.samples["id"].str.to_uppercase().str.replace("-", ".").to_list()
    write_matrix("held.csv", ids * 2, ["t-0", "Other name", "T2"], np.r_[other.y - 1, other.y + 1])
    following_advice(
        "auditkit custodian commit held.csv --key key.pub --out vault", monkeypatch, capfd
    )
    cohort = lab.keys["cohorts"]["other"]
    del cohort["outcomes"], lab.keys["cohorts"]["discovery"]["holdout"]
    cohort |= {"commitment": "vault/commitment.json", "synonyms": {"Other name": "T1"}}
    study = lab.run()
    custodian.release(tmp_path / "vault", lab.out, "other", key, tmp_path / "release")
    study.unlock("other", release=tmp_path / "release", report=False)
    own = {"cohort": "other", "model": "expression"}
    for at, target in enumerate(other.targets):
        sealed = study.table("predictions").filter(**own, target=target)
        score = study.table("metrics").filter(**own, target=target, metric="spearman")
        assert len(sealed) == len(ids)
        assert score["estimate"].item() == pytest.approx(
            spearmanr(sealed["predicted"], other.y[other.rows(sealed["sample"]), at])[0]
        )
    assert study.verify(custodians=f"{key}.pub").assurance.level == "custodian"

    for name, value in (("coded.csv", -999), ("blank.csv", np.nan)):
        other.x[0, 1] = value
        write_matrix(name, ids, other.genes, other.x)
    printed = following_advice("auditkit predict study coded.csv", monkeypatch, capfd)
    assert pl.read_csv(io.StringIO(printed)).equals(study.predict("blank.csv"))
    for wrong in ("replicate = 'mean'", "replicates = mean", "samples = 'x.csv'"):
        assert call(f'auditkit predict study blank.csv --set "{wrong}"', monkeypatch) == 2


@pytest.mark.parametrize("rows", ["A,1\nA,2\nB,3", "A,>8\nB,3", "A,-999\nB,3\nC,4\nD,2\nE,1"])
def test_a_side_file_is_not_advised_a_key(tmp_path, rows):
    (tmp_path / "drugs.csv").write_text(f"target,weight\n{rows}\n")
    targets = sorted({row[0] for row in rows.splitlines()})
    with pytest.raises(InputError, match=r"drugs\.csv.*one row for each target") as refused:
        SideFiles(tmp_path, Catalog()).target_features("drugs.csv", targets)
    assert "keys" not in str(refused.value) and "`" not in str(refused.value)
