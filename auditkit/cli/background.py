"""Second processes, which use the core that a command would leave idle."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from auditkit.cli import precompile
from auditkit.threads import cores


def has_spare_core(workers: int | None) -> bool:
    return workers != 1 and cores() > 1


@contextmanager
def compiling_ahead(workers: int | None) -> Iterator[None]:
    """On an installation's first run, compiles kernels while the run reads its files."""
    with ExitStack() as stack:
        if has_spare_core(workers) and (stamp := precompile.stamp()) and not stamp.exists():
            with suppress(OSError):  # the run compiles whatever it finds missing
                stack.enter_context(in_background(precompile.__name__))
        yield


@contextmanager
def in_background(module: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a module in a silent process, which does not outlive the block."""
    silent: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    # With -P, no file in the user's folder can stand in for a library.
    with subprocess.Popen([sys.executable, "-P", "-m", module, *arguments], **silent) as process:
        try:
            yield process
        finally:
            process.terminate()
