"""How numerical kernels are compiled."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

import platformdirs

F = TypeVar("F", bound=Callable[..., Any])
_SETTING_UP = threading.RLock()


def kernel(function: F) -> F:
    """Compile `function` on first use, without the GIL, and keep it in the user's cache folder.

    Sums may be reordered, for vector instructions, but NaN keeps its meaning. `NUMBA_CACHE_DIR`
    names another folder.
    """
    return cast(F, Kernel(function))


class Kernel:
    """Stands in for numba's dispatcher, so that a command that runs no kernel never loads numba."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self._from_python: Any = None
        self._from_kernels: Any = None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return (self._from_python or self.dispatcher())(*arguments, **named)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.py_func,)

    def dispatcher(self) -> Any:
        """What Python calls. Its cache entry holds the kernels that it calls, too."""
        with _SETTING_UP:
            if self._from_python is None:
                self._from_python = _cached(_jit(self.py_func))
        return self._from_python

    @property
    def _numba_type_(self) -> Any:
        """What another kernel calls. It needs no code to unpack Python's objects."""
        with _SETTING_UP:
            if self._from_kernels is None:
                self._from_kernels = _jit(self.py_func, no_cpython_wrapper=True)
        return self._from_kernels._numba_type_


def _jit(function: Callable[..., Any], **options: bool) -> Any:
    import numba

    flags = {"reassoc", "contract", "nsz"}
    return numba.njit(
        nogil=True, fastmath=flags, error_model="numpy", no_cfunc_wrapper=True, **options
    )(function)


def _cached(compiled: Any) -> Any:
    import numba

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
    return compiled
