"""Settings that make a command's process faster. The Python interface leaves them to its caller."""

import atexit
import ctypes
import gc
import os
import sys
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


def tune() -> None:
    # Our own workers use the cores, and a BLAS thread pool takes time just to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Libraries make a million lasting objects as they load. By default Python searches them for
    # garbage again and again, and once more on leaving.
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)
    if sys.platform == "linux":
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """glibc hands each freed array back to the system, which must then clear it for the next."""
    with suppress(AttributeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # what one thread frees, another can use
        mallopt(_M_MMAP_THRESHOLD, 64 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
        mallopt(_M_TOP_PAD, 64 * 2**20)
