"""`auditkit verify` on a small study, and on 2 GB of synthetic artifacts, as a whole process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from auditkit.ledger.writer import Ledger

from .harness import AUDITKIT, Result, timed

VERIFY = [*AUDITKIT, "verify", "."]


def write_study(folder: Path, files: int, size: int) -> None:
    """A register and twenty reports, each with `files` files of `size` random bytes."""
    ledger, block = Ledger(folder), os.urandom(size)
    with ledger.append(
        "register", plan={"stages": {}, "panel": "all", "analyses": {}, "cohorts": {}}
    ):
        pass
    for _ in range(20):
        with ledger.append("report") as draft:
            for number in range(files):
                (draft.folder / f"{number}.bin").write_bytes(block)


def _seconds(command: list[str], folder: Path, repeats: int) -> float:
    return timed(
        lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True), repeats
    )[0]


def run(quick: bool) -> Iterator[Result]:
    repeats = 2 if quick else 5
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        write_study(small, files=10, size=20_000)
        imports = [sys.executable, "-c", "import numpy, polars, sklearn"]
        yield Result(
            job="Verify 21 entries, 4 MB",
            peer="importing numpy, Polars and scikit-learn",
            seconds=_seconds(VERIFY, small, repeats),
            peer_seconds=_seconds(imports, small, repeats),
            goal=3,
            accuracy="verified",
        )
        size = 5_000_000 if quick else 25_000_000
        write_study(large, files=4, size=size)
        sha256sum = ["sha256sum", "-c", *map(str, large.glob("entries/*/MANIFEST.sha256"))]
        yield Result(
            job=f"Verify 21 entries, {80 * size / 1e9:g} GB",
            peer="sha256sum -c",
            seconds=_seconds(VERIFY, large, 2),
            peer_seconds=_seconds(sha256sum, large, 2),
            goal=round(1 / 1.2, 2),
            accuracy="both verified",
        )
