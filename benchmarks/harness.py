"""What every benchmark shares: timing, the result row and where the real data lies."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

DATA = Path(os.environ.get("AUDITKIT_BENCHMARK_DATA", Path(__file__).parents[2] / "shared/data"))


@dataclass(frozen=True)
class Result:
    """One job, timed beside one peer in the same run."""

    job: str
    peer: str
    seconds: float
    peer_seconds: float
    goal: float
    """The least ratio of the peer's time to ours that the project aims for."""
    accuracy: str
    """How closely the two agreed, as measured."""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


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
