"""The nine-setting logistic and Cox grids beside R's glmnet at its default threshold.

Times are CPU seconds on one thread. Both sides' objectives are recomputed here from their
coefficients. glmnet 4 knows only Breslow's ties, so tied times are parted first.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit
from threadpoolctl import threadpool_limits

from auditkit.sdk import BINARY, Floats, Survival
from auditkit_plugins.learners.risk_models import Cox, Logistic

from .elastic_net import GRID, Attempt, Peer, Problem, attempt, standardised, start_peers
from .harness import DATA, Result

FAMILIES = {"binomial": (Logistic, BINARY), "cox": (Cox, Survival())}
REAL_SHAPES = [(60, 50), (245, 30), (100, 1000)]
# Rows, columns and shared factors. Without factors, coordinate descent is at its best.
SYNTHETIC_SHAPES = [
    (100_000, 50, 10),
    (5000, 50, 0),
    (2000, 500, 25),
    (2000, 500, 0),
    (200, 5000, 0),
]


@cache
def breast_patients() -> tuple[Floats, pl.DataFrame]:
    """Expression, and the outcomes of the patients who have both endpoints."""
    folder = DATA / "translation/breast-patients"
    expression = pl.read_csv(folder / "expression.csv.gz")
    outcomes = pl.read_csv(folder / "outcomes.csv").drop_nulls()
    joined = outcomes.join(
        expression, left_on="sample", right_on=expression.columns[0], maintain_order="left"
    )
    return joined[:, outcomes.width :].to_numpy(), joined[:, : outcomes.width]


def real(family: str, rows: int, columns: int) -> Problem:
    """The first so many patients, with the genes that pass the correlation screen."""
    expression, outcomes = breast_patients()
    x, outcomes = standardised(expression[:rows], np.zeros(rows)).x, outcomes[:rows]
    y = residuals = outcomes["pcr"].to_numpy().astype(float)
    if family == "cox":
        times = 1.0 + outcomes["drfs_years"].rank("ordinal").to_numpy()
        y = Survival.pack(times, outcomes["drfs_event"].to_numpy())
        residuals = Survival().martingale_residuals(y)
    top = np.sort(np.argsort(-np.abs(residuals @ x))[:columns])
    return Problem(np.ascontiguousarray(x[:, top]), y)


def synthetic(family: str, rows: int, columns: int, shared: int) -> Problem:
    """Twenty features carry the risk, and about a third of the rows have the event."""
    rng = np.random.default_rng([rows, columns])
    x = rng.normal(size=(rows, shared)) @ rng.normal(size=(shared, columns))
    x = standardised(x + 3 * rng.normal(size=(rows, columns)), np.zeros(rows)).x
    scores = x[:, :20] @ rng.normal(0, 0.25, 20) - 1
    if family == "binomial":
        return Problem(x, (rng.random(rows) < expit(scores)).astype(float))
    events, ends = rng.exponential(np.exp(-scores)), rng.exponential(1.0, rows)
    return Problem(x, Survival.pack(np.minimum(events, ends), events < ends))


def mean_loss(family: str, y: Floats, scores: Floats) -> float:
    if family == "binomial":
        intercept = brentq(lambda b: (expit(scores + b) - y).sum(), -1e3, 1e3)
        return float(np.mean(np.logaddexp(0, scores + intercept) - y * (scores + intercept)))
    order = np.argsort(-np.abs(y))
    return float((np.logaddexp.accumulate(scores[order]) - scores[order]) @ (y[order] > 0) / len(y))


def objectives(family: str, problem: Problem, tried: Attempt) -> Floats:
    """Infinite for a fit that was given up."""
    values = np.full(len(GRID), np.inf)
    for k, (setting, w) in enumerate(zip(GRID, tried.fits, strict=True)):
        if np.isfinite(w).all():
            ratio = setting["l1_ratio"]
            penalty = setting["alpha"] * (ratio * np.abs(w).sum() + (1 - ratio) / 2 * (w @ w))
            values[k] = mean_loss(family, problem.y, problem.x @ w) + penalty
    return values


def ours(family: str, problem: Problem) -> Attempt:
    learner, outcome_type = FAMILIES[family]
    training = problem.training(outcome_type)
    learner().fit(training, GRID[:1])  # loads the kernels
    return attempt(lambda: [fit.coefficients for fit in learner().fit(training, GRID)])


def compared(glmnet: Peer, family: str, problem: Problem, origin: str, goal: float) -> Result:
    mine, theirs = ours(family, problem), glmnet.solve(problem, family)
    excess = objectives(family, problem, mine) / objectives(family, problem, theirs) - 1
    accuracy = f"our objective less glmnet's is at most {excess.max():+.0e} of it"
    if given_up := np.isnan(theirs.fits).any(axis=1).sum():
        accuracy += f"; glmnet gave up {given_up} of {len(GRID)} fits"
    job = "{} grid, {:,} × {:,}, {}".format(FAMILIES[family][0].__name__, *problem.x.shape, origin)
    return Result(job, "glmnet", mine.seconds, theirs.seconds, goal, accuracy)


def run(quick: bool) -> Iterator[Result]:
    with ExitStack() as probe:
        installed = "glmnet" in start_peers(probe)
    if not installed:
        print(
            "The logistic and Cox benchmarks need R with glmnet, and were skipped.", file=sys.stderr
        )
        return
    with ExitStack() as stack, threadpool_limits(1):
        glmnet = Peer(stack, "Rscript", "risk_models.R")
        for family in FAMILIES:
            if (DATA / "translation").exists():
                yield compared(glmnet, family, real(family, 245, 300), "real", 10)
                for shape in [] if quick else REAL_SHAPES:
                    yield compared(glmnet, family, real(family, *shape), "real", 2)
            for shape in SYNTHETIC_SHAPES[1:2] if quick else SYNTHETIC_SHAPES:
                if family == "cox" and shape[1] > 10 * shape[0]:
                    continue  # glmnet had not finished after a minute
                origin = "synthetic" if shape[2] else "synthetic and uncorrelated"
                yield compared(glmnet, family, synthetic(family, *shape), origin, 2)
