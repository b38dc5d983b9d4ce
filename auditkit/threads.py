"""Threads for work that lets go of the GIL, such as parsing files and multiplying matrices."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, TypeVar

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


def one_native_thread() -> AbstractContextManager[object]:
    """Holds each BLAS and OpenMP library that is loaded to one thread."""
    return _native_libraries(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _native_libraries(modules_loaded: int) -> Any:
    """The search reads the process's whole memory map, so it is repeated only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
