"""How far a cross-validated score lies from the fold models' mean score in new samples.

Run `python -m benchmarks.fold_pooling [TARGETS [CASE...]]`. The data are synthetic and seeded: 80
samples, and new features for every 20 targets. Each line gives, on noise, the mean error and how
many intervals lay above chance (of single targets, and of means over 20), and then the mean error
with signal. For a reference, it also counts how often a candidate "beat" it that had the same
features and one of pure noise.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar

import numpy as np
import polars as pl

from auditkit.contracts.layer import out_of_fold
from auditkit.modelling.cross_validation import CrossValidation, FoldResult, training_table
from auditkit.modelling.dataset import Cells, Dataset, ModelRecipe, Profiles
from auditkit.modelling.features import FeatureSpace
from auditkit.modelling.folds import OuterFold
from auditkit.modelling.preprocessing import predict, prepare
from auditkit.modelling.workers import Workers, silent
from auditkit.sdk import (
    BINARY,
    CONTINUOUS,
    Features,
    Fit,
    Floats,
    Fold,
    Layer,
    Learner,
    OutcomeType,
    Resampling,
    Setting,
    Survival,
    Training,
    stats,
)
from auditkit.stats.lookup import installed_metric
from auditkit.stats.pooling import can_score_folds_apart
from auditkit_plugins.learners.ridge import Ridge
from auditkit_plugins.learners.ridge_blend import RidgeBlend
from auditkit_plugins.learners.risk_models import Cox, Logistic
from auditkit_plugins.screens import Correlation, KeepAll

Random = np.random.Generator
ROWS, NEW_ROWS, TOGETHER, SIGNAL = 80, 1000, 20, 0.5
KINDS = {"continuous": CONTINUOUS, "binary": BINARY, "survival": Survival(1.0)}


@dataclass
class NearestMean(Fit):
    """The mean outcome of the nearest training rows, with all that tie, drawn to the mean."""

    x: Floats
    y: Floats
    count: int
    weight: float

    def predict(self, features: Features) -> Floats:
        distance = np.square(features.x[:, None] - self.x).sum(axis=2)
        near = distance <= np.sort(distance, axis=1)[:, [self.count - 1]]
        return self.weight * (near @ self.y) / near.sum(axis=1) + (1 - self.weight) * self.y.mean()


class Neighbours(Learner):
    """With one neighbour and one feature, this is a tree with pure leaves."""

    outcome_types: ClassVar[frozenset[str]] = frozenset(KINDS)
    count: int = 1
    weight: float = 1.0

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[Fit]:
        y = training.outcome_type.as_numbers(training.y)
        return [NearestMean(training.x, y, self.count, self.weight)]


@dataclass(frozen=True)
class Case:
    """Some features and their learner. Any signal is in the first feature, or in all lineages."""

    markers: Sequence[float] = ()
    """The prevalence of each binary marker."""
    stages: int = 0
    lineages: int = 0
    continuous: int = 0
    learner: float | Learner = 0.01
    """A learner, or a linear model's penalty on the mean loss."""
    top: int = 0
    """How many features a screen by correlation keeps, if there is one."""

    def draw(self, random: Random, rows: int) -> tuple[Floats, Floats]:
        """Features, and the part of them that can be signal, with a variance of 1."""
        columns = [random.random(rows) < share for share in self.markers]
        if self.stages:
            columns.append(random.integers(self.stages, size=rows))
        if self.lineages:
            columns += list(random.integers(self.lineages, size=rows) == np.c_[: self.lineages])
        x = np.array([*columns, *random.normal(size=(self.continuous, rows))], float).T
        cause = x[:, : self.lineages] @ np.arange(self.lineages) if self.lineages else x[:, 0]
        return x, (cause - cause.mean()) / cause.std()

    def learner_for(self, kind: OutcomeType) -> Learner:
        if isinstance(self.learner, Learner):
            return self.learner.for_outcomes(kind)
        if kind == CONTINUOUS:
            return Ridge(alpha=[self.learner * ROWS])
        return (Logistic if kind == BINARY else Cox)(alpha=[self.learner], l1_ratio=[0.0])


CASES = {
    "binary-marker": Case([0.3]),
    "three-markers": Case([0.3, 0.5, 0.15]),
    "stage": Case(stages=4),
    "4-lineages": Case(lineages=4),
    "12-lineages": Case(lineages=12),
    "25-lineages": Case(lineages=25),
    "clinical": Case([0.4], stages=4, continuous=1),
    "tree-of-markers": Case([0.3, 0.5], learner=Neighbours()),
    "pure-tree": Case(continuous=1, learner=Neighbours()),
    "neighbours": Case(continuous=1, learner=Neighbours(count=5)),
    "weak-neighbours": Case(continuous=1, learner=Neighbours(count=5, weight=0.02)),
    "shrunken": Case(continuous=10, learner=1e3),
    "overfitted": Case(continuous=25, learner=1e-3),
    "best-of-300": Case(continuous=300, top=1),
    "ten-of-300": Case(continuous=300, top=10),
    "default": Case(continuous=10, learner=RidgeBlend()),
}
REFERENCES = ("binary-marker", "4-lineages", "12-lineages")


def outcomes(kind: OutcomeType, cause: Floats, signal: float, random: Random, count: int) -> Floats:
    """Rows by targets. About a quarter of the rows have a binary outcome's event."""
    shape = len(cause), count
    hidden = signal * cause[:, None] + np.sqrt(1 - signal**2) * random.normal(size=shape)
    if kind == CONTINUOUS:
        return hidden
    if kind == BINARY:
        return (hidden > 0.7).astype(float)
    times, leaving = np.exp(0.3 - hidden), random.uniform(0, 4, shape)
    return kind.censored(Survival.pack(np.minimum(times, leaving), times <= leaving))


def profiles(x: Floats, targets: int) -> Profiles:
    """The last feature is a block of its own."""
    space = FeatureSpace({"own": [str(at) for at in range(x.shape[1] - 1)], "noise": ["noise"]})
    nothing = np.empty((0, targets))
    return Profiles(space=space, values=x.T, column=np.arange(len(x)), target_values=nothing)


def cross_validated(
    case: Case,
    kind: OutcomeType,
    count: int,
    signal: float,
    seed: int,
    *,
    targets: int = TOGETHER,
    rival: bool = False,
) -> tuple[Layer, Callable[[], Floats]]:
    """A layer of `count` folds, and a function for each target's true score."""
    random, names = np.random.default_rng(seed), [str(at) for at in range(targets)]
    x, cause = case.draw(random, ROWS + NEW_ROWS)
    x, y = np.c_[x, random.normal(size=len(x))], outcomes(kind, cause, signal, random, targets)
    ids, every, metric = (
        np.arange(ROWS),
        np.ones(targets, bool),
        installed_metric(kind.metrics[0], kind),
    )
    data = Dataset(
        **vars(profiles(x[:ROWS], targets)),
        observed=y[:ROWS],
        groups=ids,
        pooled=False,
        ranks_folds=True,
        targets=names,
        target_features=[],
        outcome_types=[kind] * targets,
    )
    screen = Correlation(top=case.top).for_outcomes(kind) if case.top else KeepAll()
    model = ModelRecipe("model", ("own",), screen, case.learner_for(kind))
    recipes = [model, replace(model, name="rival", blocks=("own", "noise"))] if rival else [model]
    tests = enumerate(ids % count == np.c_[:count])
    outer = [OuterFold(Fold(str(at), ~test, test, every, every), ()) for at, test in tests]
    validation = CrossValidation(seed, metric, Workers(1), silent)
    results = validation.run("", data, names, outer, recipes)
    folds = [result.fold for result in results]

    def true_score(result: FoldResult, target: int) -> float:
        cells = data.cells(OuterFold(result.fold, ()).train, target)
        own = result.features["model"][target] if case.top else np.arange(x.shape[1] - 1)
        training, scaling = prepare(data, model, own, cells, seed)
        fits = model.learner.fit(training, model.learner.settings())
        new = Cells(np.arange(NEW_ROWS), np.full(NEW_ROWS, target))
        predicted = predict(profiles(x[ROWS:], targets), scaling, fits, new)
        return float(stats.score(metric, y[ROWS:, [target]], predicted)[0])

    def truths() -> Floats:  # fold models are alike on average, so three stand for all
        return np.mean([[true_score(one, at) for at in range(targets)] for one in results[:3]], 0)

    layer = Layer(
        cohort="development",
        role="development",
        samples=pl.DataFrame({"sample": ids, "group": ids, "stratum": ""}).cast(pl.String),
        targets=names,
        predicted=out_of_fold(folds),
        observed=data.observed,
        resampling=Resampling(seed=seed),
        outcome_type=kind,
        metric=metric.name,
        by="group",
        folds=folds,
        training_fits=training_table(results, names),
    )
    return layer, truths


def _mean_error(errors: Sequence[Floats]) -> str:
    means = np.nanmean(errors, axis=1)
    return f"{means.mean():+.3f} ± {means.std(ddof=1) / np.sqrt(len(means)):.3f}"


def measured(name: str, kind: OutcomeType, count: int, batches: int) -> str:
    case, chance, rival = CASES[name], 0.0 if kind == CONTINUOUS else 0.5, name in REFERENCES
    on_noise, with_signal, single, together, beaten = [], [], 0, 0, 0
    for batch in range(batches):
        seed = 1000 * count + 2 * batch
        layer, _ = cross_validated(case, kind, count, 0.0, seed)
        found = stats.estimate(layer, "model", layer.metric)
        on_noise.append(found.targets - chance)
        single += int((found.target_low > chance).sum())
        together += found.low is not None and found.low > chance
        layer, truths = cross_validated(case, kind, count, SIGNAL, seed + 1, rival=rival)
        scores = stats.estimate(layer, "model", layer.metric, intervals=False).targets
        with_signal.append(scores - truths())
        beaten += rival and stats.compare(layer, "rival", "model").verdict == "better"
    wins = f"{single}/{batches * TOGETHER}  {together}/{batches}"
    line = f"noise {_mean_error(on_noise)}  {wins}  signal {_mean_error(with_signal)}"
    return f"{line}  beaten {beaten}/{batches}" if rival else line


def main(targets: int, names: list[str]) -> None:
    for name, (outcome, kind), count in product(names, KINDS.items(), (5, 10, ROWS)):
        bends = isinstance(CASES[name].learner, Neighbours) and CASES[name].continuous
        if bends and not can_score_folds_apart(ROWS, count):
            continue  # a study calls this score understated, and lets it lose no comparison
        line = measured(name, kind, count, targets // TOGETHER)
        print(f"{name:16}{outcome:11}{count:3} folds  {line}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400, sys.argv[2:] or list(CASES))
