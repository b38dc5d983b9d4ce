"""Results that are remembered on the object that they describe, and so are freed with it."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

A = ParamSpec("A")
S = TypeVar("S")
T = TypeVar("T")

MEMO = "_memo"
"""The attribute that holds the results. A shallow copy that is then changed must drop it."""


def remembered(function: Callable[Concatenate[S, A], T]) -> Callable[Concatenate[S, A], T]:
    """Cache a function's results on its first argument, by the other arguments."""

    @wraps(function)
    def recall(subject: S, /, *args: A.args, **options: A.kwargs) -> T:
        memo = vars(subject).setdefault(MEMO, {})
        key = (function.__module__, function.__qualname__, args, tuple(options.items()))
        if key not in memo:
            memo[key] = function(subject, *args, **options)
        return memo[key]

    return recall
