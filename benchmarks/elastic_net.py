"""The nine-setting Elastic Net grid beside scikit-learn, R's glmnet and adelie.

Times are CPU seconds on one thread. "Equal accuracy" means that all nine fits meet scikit-learn's
duality-gap rule at tol = 1e-4, as recomputed here; a peer's own threshold is tightened until they
do, and only its last attempt is counted. Set AUDITKIT_BENCHMARK_ADELIE to a Python with adelie.
"""

import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from operator import call
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, enet_path
from threadpoolctl import threadpool_limits

from auditkit.sdk import CONTINUOUS, Floats, OutcomeType, Training
from auditkit_plugins import learners

from .harness import DATA, Result, timed

RATIOS, ALPHAS, TOL, MAX_ITER = (0.1, 0.5, 0.9), (0.1, 0.01, 0.001), 1e-4, 20_000
GRID = [{"l1_ratio": ratio, "alpha": alpha} for ratio in RATIOS for alpha in ALPHAS]
THRESHOLDS = (1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12, 1e-14)
REAL_SHAPES = [(50, 50), (50, 2000), (100, 500), (500, 100), (700, 300), (250, 1000), (300, 2000)]
# Rows, columns and shared factors. Without factors, coordinate descent is at its best.
SYNTHETIC_SHAPES = [
    (5000, 50, 25),
    (1500, 600, 25),
    (5000, 500, 25),
    (5000, 2000, 25),
    (2000, 500, 0),
]


@dataclass(frozen=True)
class Attempt:
    seconds: float
    fits: Floats
    """A row of coefficients for each setting of GRID."""


@dataclass(frozen=True)
class Problem:
    x: Floats
    y: Floats

    def training(self, outcome_type: OutcomeType = CONTINUOUS) -> Training:
        rows, columns = self.x.shape
        return Training(
            x=self.x,
            y=self.y,
            weights=None,
            groups=np.arange(rows),
            blocks=np.zeros(columns, dtype=np.intp),
            centres=np.zeros(columns),
            scales=np.ones(columns),
            seed=0,
            outcome_type=outcome_type,
        )

    def passes(self, attempt: Attempt) -> int:
        """How many of the fits meet the duality-gap rule."""
        count = 0
        for setting, w in zip(GRID, attempt.fits, strict=True):
            l1 = len(self.y) * setting["alpha"] * setting["l1_ratio"]
            l2 = len(self.y) * setting["alpha"] - l1
            residual = self.y - self.x @ w
            scale = l1 / max(l1, np.abs(residual @ self.x - l2 * w).max())
            smooth = (residual @ residual + l2 * (w @ w)) / 2
            gap = (1 + scale**2) * smooth + l1 * np.abs(w).sum() - scale * (residual @ self.y)
            count += bool(gap <= TOL * (self.y @ self.y))
        return count

    def distance(self, one: Attempt, other: Attempt) -> float:
        """The largest difference in fitted values, in standard deviations of the outcome."""
        return float(np.abs(self.x @ (one.fits - other.fits).T).max() / self.y.std())


def standardised(x: Floats, y: Floats) -> Problem:
    return Problem(np.ascontiguousarray((x - x.mean(axis=0)) / x.std(axis=0)), y - y.mean())


@cache
def drug_data() -> tuple[Floats, Floats]:
    """Expression, and the responses to those GDSC2 drugs that were tried on 700 lines or more."""
    expression = pl.read_csv(DATA / "drugs/expression.csv.gz")
    drugs = pl.read_csv(DATA / "drugs/GDSC2.csv.gz", infer_schema_length=None)
    drugs = expression.select("ModelID").join(drugs, "ModelID", "left", maintain_order="left")
    responses = drugs[:, 1:].to_numpy()
    return expression[:, 1:].to_numpy(), responses[:, np.isfinite(responses).sum(axis=0) >= 700]


def real(rows: int, columns: int, draw: int) -> Problem:
    """A drug and lines drawn at random, with the genes that correlate most."""
    expression, responses = drug_data()
    rng = np.random.default_rng([rows, columns, draw])
    y = responses[:, rng.integers(responses.shape[1])]
    lines = rng.choice(np.flatnonzero(np.isfinite(y)), rows, replace=False)
    whole = standardised(expression[lines], y[lines])
    top = np.sort(np.argsort(-np.abs(whole.y @ whole.x))[:columns])
    return standardised(whole.x[:, top], whole.y)


def synthetic(rows: int, columns: int, shared: int) -> Problem:
    """With 25 shared factors, features owe them three quarters of their variance."""
    rng = np.random.default_rng([rows, columns])
    factors = rng.normal(size=(rows, shared))
    x = factors @ rng.normal(size=(shared, columns)) + 3 * rng.normal(size=(rows, columns))
    signal = 0.05 * factors[:, :6].sum(axis=1) if shared else 0.01 * x[:, :20].sum(axis=1)
    return standardised(x, signal + 0.25 * rng.normal(size=rows))


def attempt(job: Callable[[], list[Floats]]) -> Attempt:
    """The quickest call in a fifth of a second."""
    seconds: list[float] = []
    while sum(seconds) < 0.2:
        start = time.process_time()
        fits = job()
        seconds.append(time.process_time() - start)
    return Attempt(min(seconds), np.vstack(fits))


def our_job(problem: Problem) -> Callable[[], list[Floats]]:
    training = problem.training()
    learner = learners.ElasticNet()
    return lambda: [fit.coefficients for fit in learner.fit(training, GRID)]


def ours(problem: Problem) -> Attempt:
    return attempt(our_job(problem))


def two_threads(problem: Problem) -> Result:
    """Wall time, unlike the other rows."""
    job, seconds, fits = our_job(problem), {}, {}
    for count in (1, 2):
        with ThreadPoolExecutor(count) as pool:
            seconds[count], fits[count] = timed(lambda: list(pool.map(call, [job] * 100)))
    accuracy = "identical" if np.array_equal(fits[1], fits[2]) else "DIFFERENT"
    name = "100 Elastic Net grids, {:,} × {:,}, on two threads".format(*problem.x.shape)
    return Result(name, "one thread", seconds[2], seconds[1], 1.8, accuracy)


def plain(problem: Problem) -> Attempt:
    x, y = np.asfortranarray(problem.x), problem.y
    models = [ElasticNet(**setting, tol=TOL, max_iter=MAX_ITER) for setting in GRID]
    return attempt(lambda: [model.fit(x, y).coef_ for model in models])


def path(problem: Problem) -> Attempt:
    """Warm starts, no input checks and, unless the problem is wide, one shared Gram matrix."""
    x, y = np.asfortranarray(problem.x), problem.y
    options = {"alphas": np.array(ALPHAS), "tol": TOL, "max_iter": MAX_ITER, "check_input": False}

    def job() -> list[Floats]:
        wide = x.shape[1] > 2 * len(x)
        shared = {"precompute": False} if wide else {"precompute": x.T @ x, "Xy": y @ x}
        return [enet_path(x, y, l1_ratio=r, **shared, **options)[1].T for r in RATIOS]

    return attempt(job)


class Peer:
    """A solver in a process of its own, which times itself."""

    def __init__(self, stack: ExitStack, program: str, script: str) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.process = stack.enter_context(
            subprocess.Popen(
                [program, Path(__file__).with_name(script)],
                cwd=self.folder,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )

    def solve(self, problem: Problem, option: float | str) -> Attempt:
        problem.x.tofile(self.folder / "x")
        problem.y.tofile(self.folder / "y")
        print(*problem.x.shape, option, file=self.process.stdin, flush=True)
        seconds = float(self.process.stdout.readline())
        return Attempt(seconds, np.fromfile(self.folder / "w").reshape(len(GRID), -1))

    def accurate(self, problem: Problem, within: float) -> Attempt | None:
        """The loosest run that meets the rule, or None once it is too slow to matter."""
        for threshold in THRESHOLDS:
            tried = self.solve(problem, threshold)
            if tried.seconds > within:
                break
            if problem.passes(tried) == len(GRID):
                return tried
        return None


def start_peers(stack: ExitStack) -> dict[str, Peer]:
    """Those of glmnet and adelie that are installed."""
    python = os.environ.get("AUDITKIT_BENCHMARK_ADELIE", sys.executable)
    peers = {}
    for name, program, probe, script in (
        ("glmnet", "Rscript", ["-e", "library(glmnet)"], "elastic_net.R"),
        ("adelie", python, ["-c", "import adelie"], "elastic_net.adelie.py"),
    ):
        found = shutil.which(program)
        if found and subprocess.run([found, *probe], capture_output=True).returncode == 0:
            peers[name] = Peer(stack, str(Path(found).absolute()), script)
    return peers


def paper_shape(peers: dict[str, Peer], drugs: int) -> Iterator[Result]:
    job = f"Elastic Net grid, 436 × 300 (mean of {drugs} drugs)"
    problems = [real(436, 300, draw) for draw in range(drugs)]
    mine = [ours(problem) for problem in problems]
    seconds = statistics.mean(one.seconds for one in mine)
    rivals = [("`ElasticNet`", plain, 150), ("`enet_path`", path, 40)]
    if "glmnet" in peers:
        rivals.append(("glmnet at its default", lambda p: peers["glmnet"].solve(p, 1e-7), 12))
    for name, solve, goal in rivals:
        theirs = [solve(problem) for problem in problems]
        accuracy = (
            f"of {drugs * len(GRID)} fits, {sum(map(Problem.passes, problems, mine))} of ours and "
            f"{sum(map(Problem.passes, problems, theirs))} of theirs meet the gap rule; "
            f"fitted values within {max(map(Problem.distance, problems, mine, theirs)):.0e} SD"
        )
        yield Result(job, name, seconds, statistics.mean(t.seconds for t in theirs), goal, accuracy)
    if "glmnet" not in peers:
        yield Result(job, "glmnet", seconds, math.nan, 12, "not measured: glmnet is missing")


def against_fastest(peers: dict[str, Peer], problem: Problem, kind: str) -> Result:
    mine, name, best = ours(problem), "`enet_path`", path(problem)
    # If `enet_path` ran out of iterations, its time is less than equal accuracy would take.
    for other, peer in peers.items():
        if tried := peer.accurate(problem, within=best.seconds):
            name, best = other, tried
    missing = "".join(f"; {peer} is missing" for peer in ("glmnet", "adelie") if peer not in peers)
    accuracy = (
        f"{problem.passes(mine)} of ours and {problem.passes(best)} of theirs meet the gap rule; "
        f"fitted values within {problem.distance(mine, best):.0e} SD{missing}"
    )
    job = "Elastic Net grid, {:,} × {:,}, ".format(*problem.x.shape) + kind
    return Result(job, f"the fastest: {name}", mine.seconds, best.seconds, 2, accuracy)


def run(quick: bool) -> Iterator[Result]:
    ours(synthetic(20, 10, 2))  # compiles, and loads the BLAS that is limited next
    with ExitStack() as stack, threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        peers = start_peers(stack)
        problems = [
            (synthetic(*s), f"synthetic, {s[2]} factors")
            for s in SYNTHETIC_SHAPES[: 2 if quick else None]
        ]
        if (DATA / "drugs").is_dir():
            yield from paper_shape(peers, drugs=2 if quick else 8)
            problems[:0] = [(real(*s, 0), "real") for s in REAL_SHAPES[: 4 if quick else None]]
        else:
            print(f"No real data in {DATA}; only synthetic shapes are timed.", file=sys.stderr)
        yield two_threads(synthetic(700, 300, 25))
        results = []
        for problem, kind in problems:
            results.append(against_fastest(peers, problem, kind))
            yield results[-1]
        middle = sorted(results, key=lambda result: result.ratio)[(len(results) - 1) // 2]
        job = f"Elastic Net grid, the median of those {len(results)} shapes"
        yield Result(job, middle.peer, middle.seconds, middle.peer_seconds, 5, middle.accuracy)
