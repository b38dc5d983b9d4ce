"""Notices scikit-learn's `ConvergenceWarning` in the thread whose fit caused it.

`warnings.catch_warnings` swaps process-wide state, and scikit-learn calls it too, so threads would
take or lose each other's warnings. Python builds a warning in the caller's thread before it
consults any filter, so the constructor is the one place that sees every one. It is overridden only
while a fit is running, and the last fit to end restores it.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sklearn.exceptions import ConvergenceWarning

_noticed: ContextVar[list[Warning] | None] = ContextVar("noticed", default=None)
_lock = threading.Lock()
_fits_running = 0


def _notice(warning: Warning, *arguments: Any) -> None:
    UserWarning.__init__(warning, *arguments)
    if (noticed := _noticed.get()) is not None:
        noticed.append(warning)


class _WhileWatching(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _noticed.get() is not None and issubclass(category, ConvergenceWarning)


class _Watched(Warning, metaclass=_WhileWatching):
    """As a filter's category, it matches the warnings that `converges` reports, and no others."""


@contextmanager
def _watching() -> Iterator[list[Warning]]:
    """Collect the convergence warnings of this thread, in place of printing them."""
    global _fits_running
    with _lock:
        if not warnings.filters or warnings.filters[0][2] is not _Watched:
            warnings.simplefilter("ignore", _Watched)
        if not _fits_running:
            ConvergenceWarning.__init__ = _notice
        _fits_running += 1
    noticed: list[Warning] = []
    token = _noticed.set(noticed)
    try:
        yield noticed
    finally:
        _noticed.reset(token)
        with _lock:
            _fits_running -= 1
            if not _fits_running:
                del ConvergenceWarning.__init__


def converges(fit: Callable[[], object]) -> bool:
    """Call `fit`, and say whether it ended without a `ConvergenceWarning`."""
    with _watching() as noticed:
        fit()
    return not noticed
