"""Threads for work that lets go of the GIL, such as parsing files and multiplying matrices."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
MOST_AT_ONCE = 4
"""Each task may hold several copies of a matrix."""


def cores() -> int:
    """How many cores this process may use."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return len(allowed) or os.cpu_count() or 1


def side_by_side(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order."""
    with ThreadPoolExecutor(min(cores(), MOST_AT_ONCE)) as pool:
        return list(pool.map(function, items))
