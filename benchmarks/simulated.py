"""Synthetic cohorts of any size, and how a study's cost grows with them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import tomlkit

import auditkit

from .harness import Result, peak_megabytes, timed

GENOME = (1_100, 19_000, 18_000)
BASE = (300, 2_000, 16)


def protocol(samples: int, features: int, targets: int, gaps: float = 0.02) -> dict[str, Any]:
    """The default model and a lineage reference, on features and outcomes with 40 factors."""
    rng = np.random.default_rng(0)
    lineages = rng.integers(25, size=samples)
    factors = rng.normal(size=(samples, 40)) + rng.normal(size=(25, 40))[lineages]
    x = factors @ rng.normal(size=(40, features)) / 9 + rng.normal(4, 1, (samples, features))
    loadings = rng.normal(size=(40, targets)) * rng.exponential(0.008, targets)
    y = factors @ loadings + rng.normal(-0.2, 0.15, (samples, targets))
    y[rng.random(y.shape) < gaps] = np.nan
    ids = [f"S{i:05}" for i in range(samples)]
    table = {"sample": ids, "group": [f"P{i * 29 // 30}" for i in range(samples)]}
    return {
        "title": f"Synthetic: {samples:,} samples, {features:,} features, {targets:,} targets",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "gene_effect", "targets": "all"},
        "cohorts": {
            "simulated": {
                "role": "development",
                "source": "table",
                "samples": pl.DataFrame(table | {"stratum": [f"L{i}" for i in lineages]}),
                "features": {"expression": auditkit.Block(ids, _names("F", features), x)},
                "outcomes": auditkit.Block(ids, _names("T", targets), y),
                "holdout": 0.2,
            }
        },
        "candidates": {"expression": {"blocks": ["expression"]}},
        "references": {
            "lineage": {
                "blocks": ["stratum"],
                "screen": "none",
                "learner": {"name": "ridge", "alpha": [0.1, 1, 10, 100]},
            }
        },
    }


def write_study(folder: Path, shape: tuple[int, int, int]) -> Path:
    """Write that study as CSV files with six decimals into `folder`; return its protocol."""
    folder.mkdir(parents=True)
    keys = protocol(*shape)
    cohort = keys["cohorts"]["simulated"]

    def saved(name: str, table: pl.DataFrame | auditkit.Block) -> str:
        if isinstance(table, auditkit.Block):
            values = pl.DataFrame(table.values, list(table.features), orient="row").fill_nan(None)
            table = values.insert_column(0, pl.Series("sample", table.samples))
        table.write_csv(folder / f"synthetic-{name}.csv", float_precision=6)
        return f"synthetic-{name}.csv"

    cohort["features"] = {name: saved(name, block) for name, block in cohort["features"].items()}
    cohort |= {name: saved(name, cohort[name]) for name in ("samples", "outcomes")}
    (folder / "protocol.toml").write_text(tomlkit.dumps(keys), encoding="utf-8")
    return folder / "protocol.toml"


def _names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(count)]


def _cost(shape: Sequence[int]) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole study, in a warmed-up process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_measure, (60, 50, 2)).result()
        return pool.submit(_measure, shape).result()


def _measure(shape: Sequence[int]) -> tuple[float, float]:
    keys = protocol(*shape)
    with TemporaryDirectory() as out:
        seconds, _ = timed(lambda: auditkit.run(keys, out, unlock=True, report=False, workers=2), 1)
    return seconds, peak_megabytes()


def run(quick: bool) -> Iterator[Result]:
    """Ten times the size may take twelve times as long, so the goal is 1/12."""
    base, base_peak = _cost(BASE)
    for axis, name in enumerate(("samples", "features", "targets")):
        shape = [size * (10 if place == axis else 1) for place, size in enumerate(BASE)]
        job = f"Ten times the {name} ({' × '.join(f'{size:,}' for size in shape)})"
        seconds, peak = _cost(shape)
        memory = f"{seconds / base:.1f} times the time, {peak / base_peak:.1f} times the memory"
        yield Result(job, "the base size", seconds, base, 1 / 12, memory)
