"""A synthetic clinical table of any length, and the protocol that learns its two endpoints."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit

ENDPOINTS = {
    "binary": ("response", {"type": "binary"}),
    "survival": ("death", {"type": "survival", "time": "years", "status": "died", "horizon": 5}),
}


def write_clinical_study(
    folder: Path, rows: int, types: Sequence[str] = tuple(ENDPOINTS), features: int = 50
) -> Path:
    """Write the table and a protocol with every default into `folder`; return the protocol.

    A quarter of the rows are a second hospital's, and a fifth of the others are the holdout.
    """
    folder.mkdir(parents=True, exist_ok=True)
    table = _patients(rows, features)
    table.write_csv(folder / "synthetic-patients.csv")
    shared = {
        "source": "table",
        "samples": "synthetic-patients.csv",
        "outcomes": "synthetic-patients.csv",
        "covariates": table.columns[-features:],
    }
    endpoints = dict(ENDPOINTS[name] for name in types)
    keys = {
        "title": f"Synthetic: {rows:,} clinical records with {features} features",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "outcome", "targets": list(endpoints)},
        "endpoints": endpoints,
        "cohorts": {
            "north": {"role": "development", "where": {"site": "north"}, "holdout": 0.2} | shared,
            "south": {"role": "validation", "where": {"site": "south"}} | shared,
        },
        "candidates": {"clinical": {"blocks": ["covariates"]}},
    }
    protocol = folder / "protocol.toml"
    protocol.write_text(tomlkit.dumps(keys), encoding="utf-8")
    return protocol


def _patients(rows: int, features: int) -> pl.DataFrame:
    """Correlated laboratory values in mixed units with 2% gaps, and a fifth as yes or no."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1)) / 2
    score = x @ (rng.normal(size=features) * rng.exponential(0.1, features))
    death, leaving = rng.exponential(12 * np.exp(-0.7 * score)), rng.uniform(1, 12, rows)
    values = ((x + 6) * 10.0 ** (np.arange(features) % 4 - 1)).round(3)
    values[:, ::5] = x[:, ::5] > 0.8
    values[rng.random(values.shape) < 0.02] = np.nan
    patients = np.arange(rows) * 29 // 30
    records = {
        "sample": [f"S{at:06}" for at in range(rows)],
        "patient": [f"P{at:06}" for at in patients],
        "site": np.where(patients % 4 == 3, "south", "north"),
        "response": (rng.logistic(size=rows) < score - 1).astype(int),
        "years": np.minimum(death, leaving).round(3),
        "died": (death <= leaving).astype(int),
    }
    measured = {f"test_{at + 1:02}": column for at, column in enumerate(values.T)}
    return pl.DataFrame(records | measured).fill_nan(None)
