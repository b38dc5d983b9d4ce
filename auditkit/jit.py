"""How numerical kernels are compiled."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial, update_wrapper
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

import platformdirs

F = TypeVar("F", bound=Callable[..., Any])
_SETTING_UP = threading.RLock()
_LONGEST_WAIT_SECONDS = 30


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
    njit: Any = numba.njit  # its stubs lack some of its options
    return njit(nogil=True, fastmath=flags, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )


def cache_folder() -> Path | None:
    """Where kernels are kept; None if it cannot be written to, as in some containers."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(chosen or platformdirs.user_cache_path("auditkit") / "kernels")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


def _cached(compiled: Any) -> Any:
    import numba

    # Without a folder, numba would write into the installed package, and leave files behind there.
    if not (folder := cache_folder()):
        return compiled
    config: Any = numba.config  # its settings are made at run time
    chosen, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    with suppress(OSError, RuntimeError, AttributeError):  # the last under NUMBA_DISABLE_JIT
        compiled.enable_caching()
        lock = folder / f"{compiled.__module__}.{compiled.__name__}.lock"
        compiled.compile = partial(_compile_once, compiled.compile, lock)
    config.CACHE_DIR = chosen
    return compiled


def _compile_once(compile_or_load: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Wait for any process that is compiling this kernel, and then load what it has made."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # too long a wait, or a disk without locks
            stack.enter_context(FileLock(lock, timeout=_LONGEST_WAIT_SECONDS))
        return compile_or_load(signature)
