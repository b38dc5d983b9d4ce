"""Synthetic cohorts of any size, as in-memory protocols. Run it to time one whole study:

python -m benchmarks.simulated OUT [SAMPLES FEATURES TARGETS]
"""

import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import auditkit
from auditkit.cli.display import progress_bars
from auditkit.record.study import Record

from .harness import Result, timed

GENOME = (1_100, 19_000, 18_000)
BASE = (300, 2_000, 16)


def protocol(samples: int, features: int, targets: int, gaps: float = 0.02) -> dict[str, Any]:
    """The organoid paper's nested design, on features and outcomes that share 40 factors."""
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


def _names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(count)]


def _seconds(keys: dict[str, Any], workers: int) -> float:
    def job() -> None:
        with TemporaryDirectory() as out:
            auditkit.run(keys, out, unlock=True, report=False, workers=workers)

    return timed(job, 1)[0]


def run(quick: bool) -> Iterator[Result]:
    """Ten times the size may take twelve times as long, so the goal is 1/12."""
    _seconds(protocol(60, 50, 2), 2)
    base = _seconds(protocol(*BASE), 2)
    for axis, name in enumerate(("samples", "features", "targets")):
        shape = [size * (10 if place == axis else 1) for place, size in enumerate(BASE)]
        job = f"Ten times the {name} ({' × '.join(f'{size:,}' for size in shape)})"
        yield Result(job, "the base size", _seconds(protocol(*shape), 2), base, 1 / 12, "")


if __name__ == "__main__":
    keys, started = protocol(*map(int, sys.argv[2:] or GENOME)), time.perf_counter()
    with progress_bars() as progress:
        study = auditkit.run(keys, Path(sys.argv[1]), unlock=True, progress=progress)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(study.summary())
    print({entry["stage"]: entry["seconds"] for entry in Record(study.folder).current[1:]})
    print(
        f"{time.perf_counter() - started:.0f} s of wall time, {usage.ru_utime + usage.ru_stime:.0f}"
        f" s of processor time, {usage.ru_maxrss / 2**20:.2f} GiB at the peak"
    )
