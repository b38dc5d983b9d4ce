"""How numerical kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on first use, without the GIL, and keep the result on disk.

    Sums may be reordered, for vector instructions, but NaN keeps its meaning. Beside a
    read-only install, numba falls back on the user's cache folder.
    """
    flags = {"reassoc", "contract", "nsz"}
    compiled = numba.njit(nogil=True, fastmath=flags, error_model="numpy")(function)
    # With no folder to write to, as in some containers, each process compiles for itself.
    with suppress(RuntimeError, AttributeError):  # the latter under NUMBA_DISABLE_JIT
        compiled.enable_caching()
    return cast(F, compiled)
