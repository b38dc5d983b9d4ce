"""Loading a matrix of DepMap's size, hash included, beside pandas.read_csv.

Each load runs in a new process, so that its peak memory is its own. The matrix is synthetic.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .harness import DATA, Result, peak_megabytes


class Load(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    sample: np.ndarray


def run(quick: bool) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        matrix = Path(scratch, "expression.csv")
        _write(matrix, 200 if quick else 1750, 19_215)
        yield from _compare(matrix, f"a {matrix.stat().st_size / 1e6:.0f} MB matrix", (2, 10))
    if (real := DATA / "drugs/expression.csv.gz").exists():
        yield from _compare(real, "real gzipped expression, 967 × 5,778", (1, 1))


def _compare(matrix: Path, title: str, goals: tuple[int, int]) -> Iterator[Result]:
    import polars as pl

    with tempfile.TemporaryDirectory() as scratch:
        ids = pl.read_csv(matrix, columns=[0], infer_schema=False)
        ids.rename({ids.columns[0]: "sample"}).write_csv(Path(scratch, "samples.csv"))
        peer = _apart(_with_pandas, matrix, Path(scratch))
        for job, goal in zip((f"First load of {title}", "Loading it again"), goals, strict=True):
            ours = _apart(_with_auditkit, matrix, Path(scratch))
            accuracy = (
                f"largest difference {np.abs(ours.sample - peer.sample).max():.0e}; "
                f"peak memory {ours.megabytes:.0f} MB against {peer.megabytes:.0f} MB; "
                f"CPU {ours.cpu_seconds:.2f} s against {peer.cpu_seconds:.2f} s"
            )
            yield Result(job, "pandas.read_csv", ours.seconds, peer.seconds, goal, accuracy)


def _write(path: Path, rows: int, genes: int) -> None:
    """log2(TPM + 1) at full precision, as DepMap writes it, with some of it zero."""
    import polars as pl

    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("".join(f",G{gene} ({gene + 1})" for gene in range(genes)) + "\n")
        for row in range(rows):
            tpm = random.lognormal(2, 2, genes).round(2) * (random.random(genes) > 1 / 14)
            cells = pl.Series(np.log2(tpm + 1)).cast(pl.String).str.join(",").item()
            file.write(f"ACH-{row:06},{cells}\n")


def _apart(job: Callable[[Path, Path], Load], matrix: Path, scratch: Path) -> Load:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, matrix, scratch).result()


def _with_pandas(matrix: Path, _scratch: Path) -> Load:
    import pandas as pd

    return _measure(lambda: pd.read_csv(matrix, index_col=0).iloc[::50].to_numpy())


def _with_auditkit(matrix: Path, scratch: Path) -> Load:
    from auditkit.data.cohort import CohortReader
    from auditkit_plugins.sources.table import Tables

    os.environ["AUDITKIT_HOME"] = str(scratch)
    source = Tables(samples="samples.csv", features={"expression": matrix})
    cohort = CohortReader("timed", source, base=scratch, measure="none")
    return _measure(lambda: cohort.block("expression").values[::50])


def _measure(load: Callable[[], np.ndarray]) -> Load:
    wall, cpu = time.perf_counter(), time.process_time()
    sample = load()
    return Load(time.perf_counter() - wall, time.process_time() - cpu, peak_megabytes(), sample)
