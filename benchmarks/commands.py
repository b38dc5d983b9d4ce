"""What users wait for at the command line, each as a whole process with warm compiled kernels."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit

from .harness import AUDITKIT, DATA, Result, timed

PROTOCOLS = ("dependency/protocol.toml", "drugs/transfer.toml", "drugs/fusion.toml")


def _with_all_targets(protocol: str, scratch: Path) -> Path:
    source = DATA / protocol
    (folder := scratch / source.parent.name).mkdir()
    for file in source.parent.iterdir():
        (folder / file.name).symlink_to(file.resolve())
    keys = tomlkit.parse(source.read_text(encoding="utf-8"))
    keys["outcome"]["targets"] = "all"
    (folder / "all.toml").write_text(tomlkit.dumps(keys), encoding="utf-8")
    return folder / "all.toml"


def run(quick: bool) -> Iterator[Result]:
    with TemporaryDirectory() as name:
        scratch = Path(name)
        environment = os.environ | {"AUDITKIT_HOME": str(scratch / "home")}

        def command(title: str, *arguments: str | Path, repeats: int = 1) -> Result:
            line = [*AUDITKIT, *arguments]
            options = {"cwd": scratch, "env": environment, "stdout": subprocess.DEVNULL}
            seconds, done = timed(
                lambda: subprocess.run(line, stderr=subprocess.PIPE, text=True, **options), repeats
            )
            if done.returncode:
                raise SystemExit(done.stderr)
            return Result(title, "", seconds)

        command("", "demo", "warm-up")
        yield command("`demo`", "demo", "demo")
        yield command("`--help`", "--help", repeats=5)
        yield command("`status`", "status", "demo/transfer", repeats=5)
        yield command("`table`", "table", "demo/transfer", "metrics", repeats=3)
        yield command("`check`, the demo's transfer study", "check", "demo/transfer.toml")
        yield command("`report`, the same", "report", "demo/transfer", "--paper", "Letter")
        yield command("`export`, the same", "export", "demo/transfer", "export")
        yield command("`replay`, the same", "replay", "demo/transfer")
        if quick:
            return
        yield command("`demo --full-size`, to both PDFs", "demo", "full", "--full-size")
        studies = {f"`run`, {protocol}": (DATA / protocol).resolve() for protocol in PROTOCOLS}
        studies["`run`, all 464 genes"] = _with_all_targets(PROTOCOLS[0], scratch)
        studies["`run`, all of GDSC2"] = _with_all_targets(PROTOCOLS[1], scratch)
        for number, (title, protocol) in enumerate(studies.items()):
            yield command(title, "run", protocol, "--out", f"study-{number}", "--unlock")
