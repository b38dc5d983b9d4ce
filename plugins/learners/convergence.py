"""Noticing scikit-learn's `ConvergenceWarning` in the thread that caused it.

`warnings.catch_warnings` swaps process-wide state, so threads would take or lose each other's
warnings. Python builds a warning in the caller's thread before it consults any filter, so the
warning's constructor is the one place that sees every one of them.
"""

import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from sklearn.exceptions import ConvergenceWarning

_noticed: ContextVar[list[Warning] | None] = ContextVar("noticed", default=None)


def _notice(warning: Warning, *arguments: Any) -> None:
    UserWarning.__init__(warning, *arguments)
    if (noticed := _noticed.get()) is not None:
        noticed.append(warning)


class _WhileWatching(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _noticed.get() is not None and issubclass(category, ConvergenceWarning)


class _Watched(Warning, metaclass=_WhileWatching):
    """As a filter's category, it matches the warnings that `converges` reports, and no others."""


ConvergenceWarning.__init__ = _notice


def converges(fit: Callable[[], object]) -> bool:
    """Call `fit`, and say whether it did without a `ConvergenceWarning`."""
    if not warnings.filters or warnings.filters[0][2] is not _Watched:
        warnings.simplefilter("ignore", _Watched)
    noticed: list[Warning] = []
    token = _noticed.set(noticed)
    try:
        fit()
    finally:
        _noticed.reset(token)
    return not noticed
