"""Small synthetic studies from plain tables."""

import copy
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit

import auditkit
from auditkit.catalog import Catalog
from auditkit.record.study import Record
from auditkit.sdk import Guardrail

TISSUES = ["Lung", "Bowel", "Skin"]
ONLY_METRICS = {name: False for name in Catalog().names("analysis") if name != "metrics"}


@dataclass
class Made:
    """A cohort's files, and the arrays in them."""

    folder: Path
    samples: pl.DataFrame
    x: np.ndarray
    y: np.ndarray
    genes: list[str]
    targets: list[str]

    def write(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.samples.write_csv(self.folder / "samples.csv")
        write_matrix(self.folder / "expression.csv", self.samples["id"], self.genes, self.x)
        write_matrix(self.folder / "outcomes.csv", self.samples["id"], self.targets, self.y)
        return self

    def rows(self, ids):
        return np.array([self.samples["id"].index_of(one) for one in ids])

    def keys(self, role, **more):
        name = self.folder.name
        return {
            "role": role,
            "source": "table",
            "samples": f"{name}/samples.csv",
            "columns": {"sample": "id", "group": "patient", "stratum": "tissue"},
            "features": {"expression": f"{name}/expression.csv"},
            "outcomes": f"{name}/outcomes.csv",
            "resamples": 200,
            "permutations": 200,
        } | more


def write_matrix(path, ids, columns, values):
    frame = pl.DataFrame(values, schema=list(columns), orient="row").fill_nan(None)
    frame.insert_column(0, pl.Series("id", ids)).write_csv(path)


def make_cohort(folder, seed, *, n=80, genes=30, targets=3, signal=1.0, gaps=0.0):
    """Target t follows genes t and t + 1. Every fifth patient has two samples."""
    rng, name = np.random.default_rng(seed), folder.name
    patients = np.arange(n) - np.arange(n) // 6 - (np.arange(n) % 6 == 5)
    samples = pl.DataFrame(
        {
            "id": [f"{name}-{i:03}" for i in range(n)],
            "patient": [f"{name}-p{i:03}" for i in patients],
            "tissue": [TISSUES[i % 3] for i in patients],
        }
    )
    x = rng.normal(5, 1, (n, genes))
    y = signal * (x[:, :targets] - x[:, 1 : targets + 1]) + rng.normal(size=(n, targets))
    x[rng.random(x.shape) < gaps] = np.nan
    y[:, 1:][rng.random((n, targets - 1)) < gaps] = np.nan
    labels = [f"G{i}" for i in range(genes)], [f"T{i}" for i in range(targets)]
    return Made(folder, samples, x, y, *labels).write()


class Lab:
    """A development cohort with a holdout, a validation cohort, and their protocol."""

    def __init__(self, folder, seed=0, **shape):
        self.folder, self.out = folder, folder / "study"
        self.discovery = make_cohort(folder / "discovery", seed, **shape)
        self.external = make_cohort(folder / "external_lab", seed + 1000, **shape | {"n": 40})
        self.keys = {
            "title": "A synthetic study",
            "seed": 1,
            "synthetic": True,
            "outcome": {"measure": "response", "targets": list(self.discovery.targets)},
            "cohorts": {
                "discovery": self.discovery.keys("development", holdout=0.25),
                "other": self.external.keys("validation"),
            },
            "model": {
                "screen": {"name": "correlation", "top": 8},
                "learner": {"name": "elastic-net", "l1_ratio": [0.1, 0.9], "alpha": [0.01, 0.1]},
            },
            "candidates": {"expression": {"blocks": ["expression"]}},
            "references": {
                "lineage": {
                    "blocks": ["stratum"],
                    "screen": "none",
                    "learner": {"name": "ridge", "alpha": [1, 100]},
                }
            },
            "splits": {"nested": {"name": "group-kfold", "folds": 3, "inner_folds": 3}},
            "analyses": copy.copy(ONLY_METRICS),
        }

    @property
    def protocol(self):
        path = self.folder / "protocol.toml"
        path.write_text(tomlkit.dumps(self.keys), encoding="utf-8")
        return path

    def copy_to(self, folder):
        """The same lab in another folder, with all that it has run."""
        lab = copy.deepcopy(self)
        lab.folder = shutil.copytree(self.folder, folder)
        lab.out = lab.folder / "study"
        for made in (lab.discovery, lab.external):
            made.folder = lab.folder / made.folder.name
        return lab

    def run(self, out=None, **options):
        options = {"unlock": True, "report": False} | options
        return auditkit.run(self.protocol, self.folder / out if out else self.out, **options)


def overall(study, cohort, model="expression", metric="spearman"):
    """The row of `metrics` over all targets and folds."""
    whole = pl.col("target").is_null() & pl.col("fold").is_null()
    rows = study.table("metrics").filter(whole, cohort=cohort, model=model, metric=metric)
    return rows.row(0, named=True)


def guardrail_rows(study, rule):
    """The sealed guardrails of one rule, with their `values`."""
    found = (sealed.finding for sealed in Record(study.folder).findings)
    return [row for row in found if isinstance(row, Guardrail) and row.rule == rule]


def events(study):
    from auditkit.ledger.writer import Ledger

    entries = Ledger(getattr(study, "folder", study)).entries
    return [" ".join(filter(None, (entry["event"], entry.get("cohort")))) for entry in entries]
