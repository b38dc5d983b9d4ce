"""How numerical kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on first use, without the GIL, and keep the result on disk.

    Sums may be reordered, for vector instructions, but NaN keeps its meaning. Beside a
    read-only install, numba falls back on the user's cache folder.
    """
    flags = {"reassoc", "contract", "nsz"}
    return cast(
        F, numba.njit(cache=True, nogil=True, fastmath=flags, error_model="numpy")(function)
    )
