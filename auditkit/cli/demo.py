"""Writes the demo's data and runs its studies."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

import auditkit
from auditkit.cli.background import compiling_ahead, has_spare_core, in_background
from auditkit.cli.display import progress_bars, say, show_summary, warn


def run_demo(folder: Path, full_size: bool, workers: int | None) -> None:
    """The first study runs here and, where there is room, the others beside it."""
    with ExitStack() as stack:
        stack.enter_context(compiling_ahead(workers))
        from auditkit.catalog import Catalog

        warn("Writing synthetic data...")
        protocols = Catalog().find("demo", "papers").value(folder, full_size)
        beside = {}
        # At full size, two studies at once would need twice the memory.
        for protocol in protocols[1:] if has_spare_core(workers) and not full_size else ():
            out = f"--out={folder / protocol.stem}"
            command = ("run", "--unlock", "--workers=1", out, "--", str(protocol))
            with suppress(OSError):
                beside[protocol] = stack.enter_context(in_background("auditkit", *command))
                if hasattr(os, "setpriority"):  # the first is the longest, so it must not wait
                    lower = os.getpriority(os.PRIO_PROCESS, 0) + 5
                    os.setpriority(os.PRIO_PROCESS, beside[protocol].pid, lower)
        for protocol in protocols:
            if protocol in beside and beside[protocol].wait() == 0:
                study = auditkit.Study(folder / protocol.stem)
            else:  # after a failure there, this resumes the study or says what is wrong
                with progress_bars() as progress:
                    study = auditkit.run(
                        protocol,
                        folder / protocol.stem,
                        unlock=True,
                        workers=workers,
                        progress=progress,
                    )
            show_summary(study)
            say("")
