"""What every benchmark shares: timing, the result row and where the real data lies."""

import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

DATA = Path(os.environ.get("AUDITKIT_BENCHMARK_DATA", Path(__file__).parents[2] / "shared/data"))
AUDITKIT = [sys.executable, "-c", "from auditkit.cli import main; main()"]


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


def peak_megabytes() -> float:
    """From Linux's own count; getrusage would inherit the parent's peak."""
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(peak[1]) / 1000 if peak else float("nan")
