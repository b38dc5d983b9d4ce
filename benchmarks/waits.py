"""The waits that matter most, as whole commands, beside version 0.1.0 or another peer."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import tomlkit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from auditkit.cohorts.splits import OuterFold
from auditkit.protocol.document import Document
from auditkit.sdk import Floats

from .clinical_table import ENDPOINTS, write_clinical_study
from .development import Job
from .harness import DATA, Result, command, timed, with_kernels
from .simulated import GENOME, write_study

BASELINE = "a9a4295"
TRANSFER = (DATA / "drugs/transfer.toml").resolve()
GOALS = {
    "`run` of `drugs/transfer.toml` to its PDFs": 2,
    "`check` of it": 2,
    "`report` after an edit to `authors.toml`": 3,
    "`export`": 3,
    "The first `demo` after installing": 2,
}
BASELINE_GENOME_SECONDS = 2_745
"""Measured once, on version 0.1.0 with its outcomes in memory. It is too long to repeat."""


def _install_baseline(folder: Path) -> dict[str, str]:
    """The variables under which commands run version 0.1.0, with today's libraries."""
    source = f"git+{Path(__file__).resolve().parents[1].as_uri()}@{BASELINE}"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*pip, folder, source], check=True, capture_output=True)
    return {"PYTHONPATH": str(folder)}


def _session(scratch: Path, variables: dict[str, str]) -> list[float]:
    """The seconds of each job in GOALS. Only the demo has to compile its kernels."""
    folder, fresh = (Path(mkdtemp(dir=scratch)) for _ in range(2))

    def seconds(*arguments: str | Path) -> float:
        return command(folder, *arguments, variables=variables).seconds

    check = seconds("check", TRANSFER)
    run = seconds("run", TRANSFER, "--out", "study", "--unlock")
    authors = folder / "study/authors.toml"
    edited = tomlkit.parse(authors.read_text(encoding="utf-8")) | {"license": "CC-BY-4.0"}
    authors.write_text(tomlkit.dumps(edited), encoding="utf-8")
    report, export = seconds("report", "study"), seconds("export", "study", "export")
    demo = command(fresh, "demo", "demo", variables=variables | with_kernels(fresh)).seconds
    return [run, check, report, export, demo]


def _beside_baseline(scratch: Path, repeats: int) -> Iterator[Result]:
    old = scratch / "baseline"
    versions = [with_kernels(scratch), _install_baseline(old) | with_kernels(old)]
    for variables in versions:
        warm_up = Path(mkdtemp(dir=scratch))
        command(warm_up, "run", TRANSFER, "--out", "study", "--unlock", variables=variables)
    sessions = [[_session(scratch, variables) for variables in versions] for _ in range(repeats)]
    for (job, goal), seconds, baseline in zip(
        GOALS.items(), *np.min(sessions, axis=0), strict=True
    ):
        yield Result(job, "version 0.1.0", seconds, baseline, goal)


def _all_of_gdsc2(sampled: int) -> Result:
    keys = tomlkit.parse(TRANSFER.read_text(encoding="utf-8")).unwrap()
    files = {name: str(TRANSFER.with_name(name)) for name in ("samples.csv", "GDSC2.csv.gz")}
    cohort = keys["cohorts"]["GDSC2"] | {
        "samples": files["samples.csv"],
        "outcomes": files["GDSC2.csv.gz"],
        "features": {"expression": str(TRANSFER.with_name("expression.csv.gz"))},
    }
    own = {name: keys[name] for name in ("title", "seed", "splits")} | {
        "outcome": {"measure": "auc", "targets": "all"},
        "cohorts": {"GDSC2": cohort},
        "candidates": {"expression": {"blocks": ["expression"]}},
        "references": {},
    }
    job = Job(Document.of_values(own))
    x = np.hstack(job.features(next(one for one in job.recipes if one.name == "expression")))
    count = len(job.assembly.targets)
    targets = np.linspace(0, count - 1, sampled).astype(int)

    def scaled(fold: OuterFold) -> tuple[Floats, Floats]:
        scaler = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
        return scaler.fit_transform(x[fold.train.rows]), scaler.transform(x[fold.test.rows])

    scaling, matrices = timed(lambda: [scaled(fold) for fold in job.folds], 1)

    def loop() -> None:
        for fold, (known, new) in zip(job.folds, matrices, strict=True):
            for y in job.data.observed[fold.train.rows][:, targets].T:
                ridge = RidgeCV(alphas=x.shape[1] * np.logspace(-2, 2, 9))
                ridge.fit(known[~np.isnan(y)], y[~np.isnan(y)]).predict(new)

    return Result(
        f"Default model, all {count} drugs of GDSC2",
        f"a loop over `RidgeCV` on the same folds, {sampled} drugs scaled up",
        min(job.develop() for _ in range(2)),
        scaling + timed(loop, 1)[0] * count / sampled,
        10,
    )


def _long_table(scratch: Path, outcome_type: str) -> Result:
    costs = []
    for rows in (300, 10_000, 100_000):  # the first compiles the kernels
        folder = scratch / f"{outcome_type}-{rows}"
        protocol = write_clinical_study(folder, rows, [outcome_type])
        arguments = ("run", protocol, "--out", "study", "--unlock")
        costs.append(command(folder, *arguments, variables=with_kernels(scratch)))
    _, short, long = costs
    return Result(
        f"A {outcome_type} endpoint in 100,000 rows × 50 features, to the report (synthetic)",
        "10,000 rows",
        long.seconds,
        short.seconds,
        1 / 12,
        f"{long.seconds / short.seconds:.1f} times the time, "
        f"{long.megabytes / short.megabytes:.1f} times the memory",
    )


def _genome_wide(scratch: Path) -> Result:
    protocol = write_study(folder := scratch / "genome", GENOME)
    arguments = ("run", protocol, "--out", "study", "--unlock")
    cost = command(folder, *arguments, variables=with_kernels(scratch))
    return Result(
        f"Default model, {' × '.join(f'{size:,}' for size in GENOME)}, from files to the report "
        "(synthetic)",
        "version 0.1.0, from an earlier run",
        cost.seconds,
        BASELINE_GENOME_SECONDS,
        6,
        f"{cost.megabytes / 1000:.1f} GB",
    )


def run(quick: bool) -> Iterator[Result]:
    with TemporaryDirectory() as name:
        scratch = Path(name)
        yield from _beside_baseline(scratch, 1 if quick else 2)
        yield _all_of_gdsc2(5 if quick else 20)
        yield from (_long_table(scratch, outcome_type) for outcome_type in ENDPOINTS)
        if not quick:
            yield _genome_wide(scratch)
