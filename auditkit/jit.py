"""How numerical kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on first use, without the GIL, and keep it in the user's cache folder.

    Sums may be reordered, for vector instructions, but NaN keeps its meaning. `NUMBA_CACHE_DIR`
    names another folder.
    """
    flags = {"reassoc", "contract", "nsz"}
    compiled = numba.njit(nogil=True, fastmath=flags, error_model="numpy")(function)
    config: Any = numba.config  # its settings are made at run time
    chosen = config.CACHE_DIR
    folder = Path(chosen or platformdirs.user_cache_path("auditkit") / "kernels")
    # With no folder to write to, as in some containers, each process compiles for itself.
    with suppress(OSError, RuntimeError, AttributeError):  # the last under NUMBA_DISABLE_JIT
        folder.mkdir(parents=True, exist_ok=True)
        # numba would fall back on the installed package, whose leftovers outlive an uninstall.
        TemporaryFile(dir=folder).close()
        config.CACHE_DIR = str(folder)
        compiled.enable_caching()
    config.CACHE_DIR = chosen
    return cast(F, compiled)
