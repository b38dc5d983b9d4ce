"""The page "From cell lines to organoids and patients" runs as written, on synthetic files."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from support_manual import blocks, call

import auditkit

PAGE = "docs/translation.md"
GENES = np.array([f"G{at}" for at in range(40)])
LOADINGS = np.random.default_rng(0).normal(size=len(GENES))


def synthetic_cohort(name, size, genes, platform):
    """Writes the expression, and returns the samples with their true resistance to the drug."""
    random = np.random.default_rng(size)
    resistance = random.normal(size=size)
    values = 6 + 0.5 * np.outer(resistance, LOADINGS) + random.normal(size=(size, len(GENES)))
    ids = [f"{name}-{at}" for at in range(size)]
    samples = pl.DataFrame({"sample": ids, "patient": [f"donor-{one}" for one in ids]})
    Path(name).mkdir()
    Path(name, "SYNTHETIC.txt").touch()
    matrix = pl.DataFrame(platform(values[:, genes]), list(GENES[genes]), orient="row")
    samples.select("sample").hstack(matrix).write_csv(f"{name}/expression.csv")
    return samples, resistance, random


def write_screen(name, *design):
    samples, resistance, random = synthetic_cohort(name, *design)
    samples.write_csv(f"{name}/samples.csv")
    auc = 0.6 + 0.1 * resistance + random.normal(0, 0.04, len(samples))
    samples.select("sample", PACLITAXEL=auc).write_csv(f"{name}/auc.csv")


def write_patients(size=140):
    samples, resistance, random = synthetic_cohort("patients", size, slice(35), lambda x: 3 * x - 9)
    relapse, leaving = random.exponential(5 * np.exp(-resistance)), random.uniform(3, 9, size)
    responds = random.logistic(size=size) > 2 * resistance
    table = samples.with_columns(
        site=np.resize(["north", "south"], size),
        er_status=random.choice(["P", "N"], size),
        best_response=np.where(responds, random.choice(["CR", "PR"], size), "PD"),
        years=np.minimum(relapse, leaving),
        relapsed=(relapse <= leaving).astype(int),
    )
    table.write_csv("patients/clinical.csv")
    return table.with_columns(responds=responds)


def test_the_page_leads_from_cell_lines_to_patients(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write_screen("lines", 60, slice(None), lambda x: x)
    write_screen("organoids", 30, slice(5, None), np.exp2)
    patients = write_patients()
    for name, text in zip(("protocol.toml", "learned.toml"), blocks(PAGE, "toml"), strict=True):
        Path(name).write_text(text, encoding="utf-8")
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        assert call(line, monkeypatch) == 0, capfd.readouterr().err

    def result(study, cohort, target, metric):
        rows = study.table("metrics").filter(cohort=cohort, model="expression", target=target)
        return rows.filter(metric=metric).row(0, named=True)

    study = auditkit.Study("study")
    expected = [
        ("organoids", "PACLITAXEL", "spearman", 0),
        ("patients", "response", "auroc", 0.5),
        ("patients", "relapse", "c_index", 0.5),
        ("patients", "relapse", "hazard_ratio", 1),
    ]
    for *where, chance in expected:
        assert result(study, *where)["low"] > chance
        assert result(study, *where)["evidence"] == "blinded validation"
    assert result(study, "patients", "response", "adjusted_odds_ratio")["high"] < 1
    assert set(study.table("models")["feature"].drop_nulls()) == set(GENES[5:35])
    sealed = study.table("predictions").filter(cohort="patients", model="expression")
    sealed = sealed.filter(target="PACLITAXEL").join(patients, on="sample")
    assert np.isclose(
        result(study, "patients", "response", "auroc")["estimate"],
        roc_auc_score(sealed["responds"], -sealed["predicted"]),
    )
    learned = result(auditkit.Study("learned"), "south", "relapse", "c_index")
    assert learned["low"] > 0.5
    assert learned["evidence"] == "exploratory"
