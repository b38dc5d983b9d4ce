"""Writes the demo's data and runs its studies."""

from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import Popen

import auditkit
from auditkit.cli.background import compiling_ahead, has_spare_core, in_background
from auditkit.cli.display import progress_bars, say, show_summary, warn


def run_demo(folder: Path, full_size: bool, workers: int | None) -> None:
    """The studies share samples and the exposure log, so they read their outcomes in turn. Where
    there is room, one starts while the report of the one before is written."""
    with ExitStack() as stack:
        stack.enter_context(compiling_ahead(workers))
        from auditkit.catalog import Catalog

        warn("Writing synthetic data...")
        protocols = Catalog().find("demo", "papers").value(folder, full_size)
        # At full size, two studies at once would need twice the memory.
        has_room = has_spare_core(workers) and not full_size
        beside: dict[Path, Popen[bytes]] = {}
        for protocol, following in zip(protocols, [*protocols[1:], None], strict=True):
            out = folder / protocol.stem
            with progress_bars() as progress:
                if protocol in beside and beside[protocol].wait() == 0:
                    study = auditkit.Study(out)
                else:  # after a failure there, this resumes the study or says what is wrong
                    study = auditkit.run(
                        protocol, out, unlock=True, workers=workers, progress=progress, report=False
                    )
                if following and has_room:
                    to = f"--out={folder / following.stem}"
                    command = ("run", "--unlock", "--workers=1", to, "--", str(following))
                    with suppress(OSError):
                        beside[following] = stack.enter_context(in_background("auditkit", *command))
                study._finish(True, progress)
            show_summary(study)
            say("")
