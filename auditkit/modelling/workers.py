"""Runs pure tasks on threads or on a Dask cluster. Results do not depend on which."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from auditkit.errors import InputError
from auditkit.threads import cores, one_native_thread

D = TypeVar("D")
T = TypeVar("T")
R = TypeVar("R")
Progress: TypeAlias = Callable[[str, int, int], None]
"""Told what is being done, how many of its steps are finished, and how many it has."""
_LOSSES_IN_A_ROW = 3
_SECONDS_FOR_A_NEW_WORKER = 300


def silent(title: str, done: int, total: int) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class Workers:
    """Where tasks run: on `count` threads, or on the Dask cluster at the address `scheduler`."""

    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise InputError(f"The number of workers must be 1 or more, not {self.count}.")

    @property
    def threads(self) -> int:
        return self.count or cores()

    def map(self, function: Callable[[D, T], R], data: D, tasks: Sequence[T]) -> Iterator[R]:
        """`function(data, task)` for each task, in order. A cluster's workers get `data` once."""
        if self.scheduler and tasks:
            yield from _on_cluster(self.scheduler, function, data, tasks)
            return
        pool = ThreadPoolExecutor(self.threads)
        try:
            yield from pool.map(lambda task: function(data, task), tasks)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread: more would fight the workers for cores, and change last digits."""
    import scipy.linalg.cython_blas  # noqa: F401  (a library must be loaded to be limited)

    with one_native_thread():
        yield


_limited_for_good: list[Any] = []


def _on_worker(function: Callable[[D, T], R], data: D, task: T) -> R:
    # A worker's threads share one limit, so no task may lift it on leaving.
    if not _limited_for_good:
        _limited_for_good.append(limit := single_threaded_blas())
        limit.__enter__()
    return function(data, task)


def _on_cluster(
    address: str, function: Callable[[D, T], R], data: D, tasks: Sequence[T]
) -> Iterator[R]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('--scheduler needs Dask: install auditkit with "[cluster]".') from None
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        client.wait_for_workers(1)
        done = losses = 0
        while done < len(tasks):
            try:
                client.wait_for_workers(1, timeout=_SECONDS_FOR_A_NEW_WORKER)
                [shared] = client.scatter([data], broadcast=True, hash=False)
                futures = [
                    client.submit(_on_worker, function, shared, task, pure=False)
                    for task in tasks[done:]
                ]
                futures.reverse()
                while futures:
                    yield futures.pop().result()
                    done, losses = done + 1, 0
            except (CancelledError, KilledWorker, TimeoutError) as error:
                # Dask drops spare copies of `data`, so one lost worker can take the last. That
                # cancels the tasks, and they are sent again with a new copy.
                losses += 1
                if isinstance(error, CancelledError) and losses < _LOSSES_IN_A_ROW:
                    continue
                raise InputError(
                    f"The cluster at {address} lost its workers ({type(error).__name__}). Finished "
                    "tasks are kept: mend the cluster, and run the same command again."
                ) from None
