"""Every command and its Python call, for each type of outcome, on a small and a large study."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import polars as pl

import auditkit

from .clinical_table import ENDPOINTS, write_clinical_study
from .harness import command, timed, with_kernels
from .simulated import write_study

STEPS = ("check", "run", "status", "table", "predict", "report", "export", "verify", "replay")
NEW_SAMPLES = "synthetic-expression.csv"


@dataclass(frozen=True)
class Session:
    """The seconds of each step on one study, at the command line and then in Python."""

    header = f"| Study (synthetic) | {' | '.join(f'`{step}`' for step in STEPS)} |"

    study: str
    commands: list[float]
    calls: list[float]

    def as_row(self) -> str:
        pairs = zip(self.commands, self.calls, strict=True)
        return f"| {self.study} | {' | '.join(f'{one:.1f} / {two:.1f}' for one, two in pairs)} |"


def _commands(protocol: Path, scratch: Path) -> list[float]:
    arguments: dict[str, list[str | Path]] = {
        "check": [protocol],
        "run": [protocol, "--out", "study", "--unlock"],
        "table": ["study", "metrics"],
        "predict": ["study", NEW_SAMPLES],
        "report": ["study", "--paper", "Letter"],
        "export": ["study", "export"],
    }
    run_in_folder = partial(command, protocol.parent, variables=with_kernels(scratch))
    return [run_in_folder(step, *arguments.get(step, ["study"])).seconds for step in STEPS]


def _calls(protocol: Path) -> list[float]:
    folder = protocol.with_name("python")
    study = partial(auditkit.Study, folder / "study")
    calls: dict[str, Callable[[], object]] = {
        "check": lambda: auditkit.check(protocol),
        "run": lambda: auditkit.run(protocol, folder / "study", unlock=True),
        "status": lambda: study().status(),
        "table": lambda: study().table("metrics"),
        "predict": lambda: study().predict(protocol.with_name(NEW_SAMPLES)),
        "report": lambda: study().report(paper="Letter"),
        "export": lambda: study().export(folder / "export"),
        "verify": lambda: study().verify(),
        "replay": lambda: study().replay(),
    }
    with mock.patch.dict(os.environ, AUDITKIT_HOME=str(folder / "home")):
        return [timed(calls[step], 1)[0] for step in STEPS]


def _clinical(folder: Path, rows: int, outcome_type: str) -> Path:
    protocol = write_clinical_study(folder, rows, [outcome_type])
    patients = pl.read_csv(folder / "synthetic-patients.csv")
    patients.select("sample", "^test_.*$").write_csv(folder / NEW_SAMPLES)
    return protocol


def run(quick: bool) -> Iterator[Session]:
    shapes = [(200, 2_000, 10), (1_000, 19_000, 200)][: 1 if quick else 2]
    writers: dict[str, Callable[[Path], Path]] = {
        f"Continuous, {' × '.join(f'{size:,}' for size in shape)}": partial(
            write_study, shape=shape
        )
        for shape in shapes
    }
    for name in ENDPOINTS:
        for rows in (500,) if quick else (500, 30_000):
            writers[f"{name.capitalize()}, {rows:,} × 50"] = partial(
                _clinical, rows=rows, outcome_type=name
            )
    with TemporaryDirectory() as scratch_name:
        scratch = Path(scratch_name)
        for number, (title, write) in enumerate(writers.items()):
            if number % len(shapes) == 0:  # compiles the kernels, and loads this process's modules
                warm_up = write(scratch / f"warm-up-{number}")
                command(
                    warm_up.parent,
                    "run",
                    warm_up,
                    "--out",
                    "study",
                    "--unlock",
                    variables=with_kernels(scratch),
                )
                with mock.patch.dict(os.environ, AUDITKIT_HOME=str(warm_up.with_name("python"))):
                    auditkit.run(warm_up, warm_up.with_name("again"), unlock=True)
            protocol = write(scratch / f"study-{number}")
            yield Session(title, _commands(protocol, scratch), _calls(protocol))
