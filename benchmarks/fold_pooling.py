"""Whether any kind of learner scores above chance when it is cross-validated on noise.

Run `python -m benchmarks.fold_pooling [TARGETS [LEARNER...]]`. The data are synthetic and seeded:
80 samples, outcomes that owe nothing to the features, and folds that ignore the outcomes. Each
line gives the mean lead over chance with its simulation error, and how many intervals lay above
chance: those of single targets, and those of means over 20 targets.
"""

import sys
from itertools import product

import numpy as np
import polars as pl

from auditkit.sdk import (
    BINARY,
    CONTINUOUS,
    Features,
    Floats,
    Fold,
    Layer,
    Learner,
    OutcomeType,
    Resampling,
    Survival,
    Training,
    stats,
)
from plugins.learners.ridge import Ridge
from plugins.learners.ridge_blend import RidgeBlend
from plugins.learners.risk_models import Cox, Logistic

ROWS, TOGETHER = 80, 20
KINDS = {"continuous": CONTINUOUS, "binary": BINARY, "survival": Survival(1.0)}
NEIGHBOURS = {"pure-tree": 1, "neighbours": 5}
"""On one marker, a tree with pure leaves predicts the outcome of the nearest training row."""
LINEAR = {"binary-marker": (1, 0.01), "shrunken": (10, 1e3), "overfitted": (25, 1e-3)}
"""The number of features, and the penalty on the mean loss."""
LEARNERS = (*NEIGHBOURS, *LINEAR, "default")


def noise(kind: OutcomeType, random: np.random.Generator) -> Floats:
    if kind == CONTINUOUS:
        return random.normal(size=ROWS)
    if kind == BINARY:
        return (random.permutation(ROWS) < 0.22 * ROWS).astype(float)
    times, leaving = random.exponential(2, ROWS), random.uniform(0, 4, ROWS)
    return kind.censored(Survival.pack(np.minimum(times, leaving), times <= leaving))


def predictions(name: str, kind: OutcomeType, x: Floats, y: Floats, train: np.ndarray) -> Floats:
    """For every row, from a model of the `train` rows."""
    if name in NEIGHBOURS:
        nearest = np.argsort(np.abs(x - x[train].T), axis=1)[:, : NEIGHBOURS[name]]
        return kind.as_numbers(y[train])[nearest].mean(axis=1)
    learner: Learner
    if name == "default":
        learner = RidgeBlend().for_outcomes(kind)
    elif kind == CONTINUOUS:
        learner = Ridge(alpha=[LINEAR[name][1] * ROWS])
    else:
        learner = (Logistic if kind == BINARY else Cox)(alpha=[LINEAR[name][1]], l1_ratio=[0.0])
    centres, scales = x[train].mean(axis=0), x[train].std(axis=0)
    x = (x - centres) / scales
    training = Training(
        x[train],
        y=y[train],
        weights=None,
        groups=np.arange(train.sum()),
        blocks=np.zeros(x.shape[1], np.intp),
        centres=centres,
        scales=scales,
        seed=0,
        outcome_type=kind,
    )
    return learner.fit(training, learner.settings()[:1])[0].predict(Features(x))


def cross_validated(name: str, kind: OutcomeType, count: int, targets: int, seed: int) -> Layer:
    """A layer of `count` folds, in which each target has features of its own."""
    random, tests = np.random.default_rng(seed), np.arange(ROWS) % count == np.c_[:count]
    observed, predicted, fits = np.empty((ROWS, targets)), np.empty((ROWS, targets)), []
    for target in range(targets):
        y = observed[:, target] = noise(kind, random)
        x = random.normal(size=(ROWS, 1 if name in NEIGHBOURS else LINEAR.get(name, (10,))[0]))
        x = (x > 0.5).astype(float) if name == "binary-marker" else x
        for fold, test in enumerate(tests):
            every = predictions(name, kind, x, y, ~test)
            predicted[test, target], own = every[test], every[~test]
            spread = own.std() if np.ptp(own) else 0.0
            fit = np.corrcoef(own, kind.as_numbers(y[~test]))[0, 1] if spread else 0.0
            mean = np.nan if name in NEIGHBOURS else own.mean()
            fits.append((str(fold), "model", str(target), mean, spread, fit))
    ids, all_targets = np.arange(ROWS), np.ones(targets, dtype=bool)
    columns = ["fold", "model", "target", "mean", "spread", "correlation"]
    return Layer(
        cohort="development",
        role="development",
        samples=pl.DataFrame({"sample": ids, "group": ids, "stratum": ""}).cast(pl.String),
        targets=[str(target) for target in range(targets)],
        predicted={"model": predicted},
        observed=observed,
        resampling=Resampling(seed=seed),
        outcome_type=kind,
        metric=kind.metrics[0],
        by="group",
        folds=[
            Fold(str(fold), ~test, test, all_targets, all_targets, {"model": predicted[test]})
            for fold, test in enumerate(tests)
        ],
        training_fits=pl.DataFrame(fits, schema=columns, orient="row"),
    )


def main(targets: int, learners: list[str]) -> None:
    for name, (outcome, kind), count in product(learners, KINDS.items(), (5, 10, ROWS)):
        seeds = range(targets // TOGETHER)
        layers = (cross_validated(name, kind, count, TOGETHER, seed) for seed in seeds)
        found = [stats.estimate(layer, "model", layer.metric) for layer in layers]
        chance = 0.0 if kind == CONTINUOUS else 0.5
        leads = np.concatenate([one.targets for one in found]) - chance
        single = sum(int((one.target_low > chance).sum()) for one in found)
        together = sum(one.low is not None and one.low > chance for one in found)
        print(
            f"{name:14}{outcome:11}{count:3} folds  {np.nanmean(leads):+.3f} ± "
            f"{np.nanstd(leads) / np.sqrt(len(leads)):.3f}  {single}/{len(leads)}  "
            f"{together}/{len(found)}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400, sys.argv[2:] or list(LEARNERS))
