"""A program that compiles the costliest kernels into the user's cache."""

import hashlib
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from auditkit.cli.process import tune
from auditkit.jit import Kernel, cache_folder
from auditkit.resources import registry


def listed_kernels() -> Iterator[tuple[Kernel, tuple[Any, ...]]]:
    from numba.core.sigutils import normalize_signature

    for name, arguments in registry("kernels").items():
        yield pkgutil.resolve_name(name), tuple(normalize_signature(f"({arguments},)")[0])


def stamp() -> Path | None:
    """The file that says that this installation has compiled them."""
    installation = f"{__file__} {Path(__file__).stat().st_mtime_ns} {sys.version}"
    name = hashlib.sha256(installation.encode(errors="replace")).hexdigest()[:16]
    return (folder := cache_folder()) and folder / f"{name}.done"


if __name__ == "__main__":
    tune()
    for kernel, types in listed_kernels():
        kernel.dispatcher().compile(types)
    if done := stamp():
        done.touch()
