"""What every benchmark shares: timing, the result row and where the real data lies."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

T = TypeVar("T")

DATA = Path(os.environ.get("AUDITKIT_BENCHMARK_DATA", Path(__file__).parents[2] / "shared/data"))
AUDITKIT = [sys.executable, "-P", "-c", "from auditkit.cli import main; main()"]


@dataclass(frozen=True)
class Result:
    """One job, timed beside its peer, if it has one, in the same run."""

    header = "| Job | Against | auditkit (s) | Peer (s) | Ratio | Goal | Accuracy |"

    job: str
    peer: str
    seconds: float
    peer_seconds: float = 0
    goal: float = 0
    """The least ratio of the peer's time to ours that the project aims for."""
    accuracy: str = ""
    """How closely the two agreed, as measured."""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    def as_row(self) -> str:
        cells = [self.job, self.peer, f"{self.seconds:.3g}", "", "", "", self.accuracy]
        if self.peer:
            goal = f"{self.goal:.3g}×" + (" (missed)" if self.ratio < self.goal else "")
            cells[3:6] = f"{self.peer_seconds:.4g}", f"{self.ratio:.3g}×", goal
        return f"| {' | '.join(cells)} |"


def timed(job: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The shortest wall time of `repeats` calls, and what the last one returned."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def peak_megabytes(process: int | str = "self") -> float:
    """From Linux's own count; getrusage would inherit the parent's peak."""
    status = Path(f"/proc/{process}/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(peak[1]) / 1000 if peak else float("nan")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def command(folder: Path, *arguments: str | Path, variables: Mapping[str, str] = {}) -> Cost:
    """One whole `auditkit` command, run in `folder` with the home and caches that lie there."""
    places = {"AUDITKIT_HOME": str(folder / "home"), "XDG_CACHE_HOME": str(folder / "cache")}
    with TemporaryFile("w+") as said:
        start, peak = time.perf_counter(), 0.0
        process = subprocess.Popen(
            [*AUDITKIT, *arguments],
            cwd=folder,
            env=os.environ | places | dict(variables),
            stdout=subprocess.DEVNULL,
            stderr=said,
        )
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.02)
        if process.returncode:
            said.seek(0)
            raise SystemExit(said.read())
    return Cost(time.perf_counter() - start, peak)


def with_kernels(folder: Path) -> dict[str, str]:
    """The variable that keeps compiled kernels in `folder`, when the other caches are emptied."""
    return {"NUMBA_CACHE_DIR": str(folder / "kernels")}
