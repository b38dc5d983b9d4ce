"""The development stage beside plain scikit-learn with joblib, on the same folds and cores.

The peer is timed on a sample of targets, or of folds, and scaled up; each row says so.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import spearmanr
from sklearn.feature_selection import r_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.splits import OuterFold, folds_of
from auditkit.contracts.layer import out_of_fold
from auditkit.engine.context import Context
from auditkit.engine.gate import Gate
from auditkit.engine.runner import Runner, computing
from auditkit.engine.stages.register import register
from auditkit.ledger.writer import Ledger
from auditkit.modelling.cross_validation import FoldResult
from auditkit.modelling.dataset import POOLED, Dataset, ModelRecipe
from auditkit.modelling.workers import Workers, silent
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import resolve
from auditkit.record.study import Record

from .harness import DATA, Result, timed
from .simulated import protocol as simulated

CORES = 2


class Job:
    """A protocol's inputs, loaded once for both sides."""

    def __init__(self, document: Document) -> None:
        self.assembly = assembly = Assembly(resolve(document, Catalog()))
        self.context = Context(assembly, Workers(CORES), silent)
        self.rows = assembly.rows("development")
        self.data = self.context.dataset(self.rows, Gate(assembly).development(), assembly.targets)
        self.recipes = self.context.recipes(assembly.protocol.models)
        self.folds = [
            fold
            for table, keys in zip(assembly.splits, assembly.keys.splits.values(), strict=True)
            for fold in folds_of(table, keys.by, self.rows, assembly.targets)
        ]

    def develop(self, workers: int = CORES) -> float:
        """Seconds for the whole stage: reading outcomes, fitting, selecting and sealing."""
        context = Context(self.assembly, Workers(workers), silent)
        with (
            TemporaryDirectory() as out,
            Ledger(out).locked() as ledger,
            computing(context.workers),
        ):
            register(ledger, self.assembly)
            runner = Runner(context, ledger)
            runner.run_stage("split", Record(ledger))
            return timed(lambda: runner.run_stage("develop", Record(ledger)), 1)[0]

    def results(self, folds: list[OuterFold]) -> list[FoldResult]:
        with computing(self.context.workers):
            validation = self.context.cross_validation()
            return validation.run("", self.data, self.assembly.targets, folds, self.recipes)

    def features(self, recipe: ModelRecipe) -> list[np.ndarray]:
        return [self.data.values[self.data.space.spans[name]].T for name in recipe.blocks]


def _prepared(x: np.ndarray, y: np.ndarray, train: Any, test: Any, top: int | None) -> Any:
    fitted, kept = x[train], np.arange(x.shape[1])
    if top:
        gaps = np.isnan(fitted)
        filled = np.where(gaps, np.nanmean(fitted, axis=0), fitted) if gaps.any() else fitted
        eligible = (gaps.mean(axis=0) <= 0.2) & (filled.var(axis=0) > 1e-8)
        scores = np.where(eligible, np.abs(r_regression(filled, y[train])), -1)
        kept = np.sort(np.argpartition(scores, -top)[-top:])
    scaler = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return scaler.fit_transform(fitted[:, kept]), scaler.transform(x[np.ix_(test, kept)])


def _nested(x: np.ndarray, y: np.ndarray, fold: OuterFold, grid: Any, top: int | None) -> Any:
    """One outer fold. Screening and scaling are shared by the grid, as a skilled user has it."""
    warnings.simplefilter("ignore")
    models = [ElasticNet(**s, max_iter=20_000) if "l1_ratio" in s else Ridge(**s) for s in grid]
    rows, scores = fold.train.rows[~np.isnan(y[fold.train.rows])], np.zeros(len(grid))
    for part in fold.inner:
        train, test = np.setdiff1d(rows, part.rows), np.intersect1d(rows, part.rows)
        known, new = _prepared(x, y, train, test, top)
        predicted = [model.fit(known, y[train]).predict(new) for model in models]
        scores += np.nan_to_num([spearmanr(one, y[test])[0] for one in predicted])
    known, new = _prepared(x, y, rows, fold.test.rows, top)
    best = int(np.argmax(scores))
    return best, models[best].fit(known, y[rows]).predict(new)


def _per_target(name: str, job: Job, sampled: int) -> Iterator[Result]:
    """The peer does `sampled` of the (target, outer fold) pairs, for every model."""
    data, count = job.data, len(job.assembly.targets)
    pairs = [(i * count // sampled, i % len(job.folds)) for i in range(sampled)]
    recipes = [recipe for recipe in job.recipes if "alpha" in recipe.learner.settings()[0]]
    matrices = {recipe.name: np.hstack(job.features(recipe)) for recipe in recipes}
    calls = [(recipe, target, fold) for recipe in recipes for target, fold in pairs]
    with Parallel(CORES) as parallel:
        parallel(delayed(Ridge)() for _ in range(CORES))  # starts the workers
        peer, theirs = timed(
            lambda: parallel(
                delayed(_nested)(
                    matrices[recipe.name],
                    data.observed[:, target],
                    job.folds[fold],
                    recipe.learner.settings(),
                    getattr(recipe.screen, "top", None),
                )
                for recipe, target, fold in calls
            ),
            1,
        )
    ours = job.results(job.folds)
    errors = [
        np.abs(ours[fold].fold.predicted[recipe.name][:, target] - predicted).max()
        / np.nanstd(data.observed[:, target])
        for (recipe, target, fold), (best, predicted) in zip(calls, theirs, strict=True)
        if best == ours[fold].fits[recipe.name]["setting"][target]
    ]
    total = count * len(job.folds)
    seconds, alone = np.min([[job.develop(), job.develop(1)] for _ in range(3)], axis=0)
    yield Result(
        f"Development, {name}",
        f"scikit-learn with joblib, {sampled} of {total} target-folds scaled up",
        seconds,
        peer * total / sampled,
        100,
        f"the same setting in {len(errors)} of {len(calls)} fits, "
        f"and then predictions within {max(errors):.0e} SD",
    )
    yield Result(f"Two workers, {name}", "one", seconds, alone, 1.8)


def _pooled_ridge(data: Dataset, blocks: list[np.ndarray], fold: OuterFold) -> np.ndarray:
    train, test = data.cells(fold.train, POOLED), data.cells(fold.test, POOLED)
    rows = data.column[train.rows]
    variances = [np.nan_to_num(np.nanvar(block[rows], axis=0)) for block in blocks]
    kept = [np.argsort(-variance.round(12), kind="stable")[:2000] for variance in variances]
    x = np.hstack([block[:, columns] for block, columns in zip(blocks, kept, strict=True)])
    model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), Ridge(1.0))
    return model.fit(x[rows], data.outcomes(train)).predict(x[data.column[test.rows]])


def _fusion(job: Job) -> Result:
    fold, recipes = job.folds[0], [recipe for recipe in job.recipes if recipe.blocks]
    peer, theirs = timed(
        lambda: [_pooled_ridge(job.data, job.features(r), fold) for r in recipes], 1
    )
    ours, test = out_of_fold([job.results([fold])[0].fold]), job.data.cells(fold.test, POOLED)
    error = max(
        np.abs(ours[recipe.name][test.rows, test.targets] - one).max()
        for recipe, one in zip(recipes, theirs, strict=True)
    )
    rows = [len(job.data.cells(one.train, POOLED).rows) for one in job.folds]
    return Result(
        "Development, drugs/fusion.toml",
        f"scikit-learn, 1 of {len(rows)} folds scaled up by rows",
        min(job.develop() for _ in range(3)),
        peer * sum(rows) / rows[0],
        30,
        f"predictions differ by at most {error:.0e}",
    )


def run(quick: bool) -> Iterator[Result]:
    sampled = 2 if quick else 10
    transfer = Job(Document.read(DATA / "drugs/transfer.toml"))
    yield from _per_target("drugs/transfer.toml", transfer, sampled)
    with TemporaryDirectory() as folder:
        paper = Job(Document.read(Catalog().find("demo", "papers").value(Path(folder), True)[0]))
        yield from _per_target("the full-size demo (synthetic)", paper, sampled)
    weak = Job(Document.of_values(simulated(852, 19_215, 20, gaps=0)))
    yield from _per_target("852 × 19,215 × 20, weakly correlated (synthetic)", weak, sampled)
    yield _fusion(Job(Document.read(DATA / "drugs/fusion.toml")))
