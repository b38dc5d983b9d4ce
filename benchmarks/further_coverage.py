"""How often the intervals and tests of the further analyses are right, on synthetic arrays.

Run `python -m benchmarks.further_coverage [STUDIES] [NAME ...]`. Each figure is the percentage of
95% intervals that held the truth or, for a test, of true null hypotheses that it kept at p = 0.05.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from auditkit.contracts.layer import Fold, out_of_fold
from auditkit.sdk import BINARY, Floats, Layer, Resampling, Survival, stats
from auditkit_plugins.analyses.controls.residual import TARGETS, residual_correlation
from auditkit_plugins.analyses.controls.signal import chance_error, signal
from auditkit_plugins.analyses.core.events.scored import cut_groups
from auditkit_plugins.analyses.transfer.contrasts import mann_whitney, median_difference
from auditkit_plugins.analyses.transfer.evidence import Evidence
from auditkit_plugins.analyses.transfer.pooling import pool
from benchmarks import event_coverage

Random = np.random.Generator
Results = Iterator[tuple[str, Any]]
"""What was tested, and whether each of its intervals or tests was right."""


def cohort(random: Random, rows: int, targets: int, pearson: float, shared: float) -> Layer:
    """`shared` is the share of each target's variance that all targets have in common."""

    def noise() -> Floats:
        common, own = random.normal(size=(rows, 1)), random.normal(size=(rows, targets))
        return np.sqrt(shared) * common + np.sqrt(1 - shared) * own

    predicted, ids = noise(), np.arange(rows)
    return Layer(
        cohort="synthetic",
        role="validation",
        samples=pl.DataFrame({"sample": ids, "group": ids, "stratum": ""}).cast(pl.String),
        targets=[f"t{at}" for at in range(targets)],
        predicted={"model": predicted},
        observed=pearson * predicted + np.sqrt(1 - pearson**2) * noise(),
        resampling=Resampling(seed=1),
    )


def spearman(pearson: float) -> float:
    return 6 / np.pi * np.arcsin(pearson / 2)


def held(interval: Any, truth: float) -> list[bool]:
    return [] if interval.low is None else [interval.low <= truth <= interval.high]


def synthesis(
    random: Random, sizes: tuple[int, ...], targets: int, pearson: float, shared: float
) -> Results:
    layers = [cohort(random, rows, targets, pearson, shared) for rows in sizes]
    evidence, truth = Evidence.of(layers, "model", 2), spearman(pearson)
    assert evidence is not None
    fixed = pool(evidence.correlations, evidence.errors)[0]
    yield "Synthesis: combined", held(evidence.combined(fixed.estimate, None, 1), truth)
    yield "Synthesis: one target", (fixed.low <= truth) & (truth <= fixed.high)
    inside = cohort(random, 60, targets, 0.6, shared)
    change = stats.compare_layers(layers[0], inside, "model", "spearman").difference
    yield "Attenuation", held(change, truth - spearman(0.6))
    yield "Residual correlation", held(residual_correlation(layers[0], "model", TARGETS), truth)


def projection(random: Random, pairs: int, cases: int, controls: int, alike: float) -> Results:
    """`cases` and `controls` are the unpaired ones. `alike` is the correlation within a pair."""
    first, second = (random.normal(size=(pairs + rows, 5)) for rows in (cases, controls))
    second[:pairs] = alike * first[:pairs] + np.sqrt(1 - alike**2) * second[:pairs]
    rows = np.tile(np.arange(pairs), (2, 1)).T
    _, low, high = median_difference(first, second, 1000, 1, rows)
    yield "Projection: interval", (low <= 0) & (high >= 0)
    yield "Projection: test", mann_whitney(first, second, rows)[0] >= 0.05


def replication(random: Random, rows: int, lineages: int) -> Results:
    """Skewed features and outcomes, which share nothing but their lineages' means."""
    codes = np.arange(rows) % lineages
    features, observed = (random.lognormal(size=(rows, 5)) + codes[:, None] for _ in range(2))
    scores = stats.outcome_scores(Layer.outcome_type, observed)
    groups, strata = (pl.Series(one).cast(pl.String) for one in (np.arange(rows), codes))
    found = stats.associations(features, scores, (np.arange(5), np.arange(5)), groups, strata)
    yield "Replication: test", found.p >= 0.05


def trial(random: Random, survival: bool, scenario: str, rows: int) -> Results:
    """A marker that is prognostic or useless, with arms and covariates that change nothing."""
    kind = Survival(horizon=1.0) if survival else BINARY
    layer = event_coverage.cohort(kind, scenario, rows, int(random.integers(2**31)))
    assert layer.scored is not None
    arms = replace(layer.scored, treatment="arm", treated=random.integers(2, size=rows) * 1.0)
    interaction = stats.effects_by_arm(replace(layer, scored=arms), "model")[2]
    yield "Treatment interaction", held(interaction.ratio, 1)
    if scenario == "no signal":
        above = list(cut_groups(layer, "model").values())[1]
        yield "Groups at a cut", held(stats.effect_in(layer, above[:, None] * 1.0).ratio, 1)


def control(random: Random, rows: int, targets: int) -> Results:
    """A ridge regression of noise, in five folds. The alarm is one-sided, here at p = 0.05."""
    layer, x = cohort(random, rows, targets, 0.0, 0.5), random.normal(size=(rows, 10))
    y, every, folds = stats.outcomes(layer), np.ones(targets, bool), []
    for at, tested in enumerate(np.arange(rows) % 5 == np.arange(5)[:, None]):
        own, mean = x - x[~tested].mean(axis=0), y[~tested].mean(axis=0)
        gram = own[~tested].T @ own[~tested] + rows * np.eye(10)
        predicted = mean + own[tested] @ np.linalg.solve(gram, own[~tested].T @ y[~tested])
        folds.append(Fold(str(at), ~tested, tested, every, every, {"model": predicted}))
    layer = replace(layer, role="development", folds=folds, predicted=out_of_fold(folds))
    excess = signal(layer, "model").excess
    yield "Negative control", [excess.sum() <= 1.645 * chance_error(layer, excess)]


SETTINGS: dict[Callable[..., Results], list[tuple[Any, ...]]] = {
    synthesis: [
        ((15, 15), 20, 0.0, 0.5),
        ((15, 15, 15, 15), 100, 0.5, 0.0),
        ((15, 100), 3, 0.5, 0.5),
        ((40, 40), 20, 0.5, 0.5),
        ((40, 40, 40), 300, 0.5, 0.0),
        ((20, 60), 100, 0.8, 0.1),
    ],
    projection: [
        (0, 5, 5, 0.0),
        (0, 40, 10, 0.0),
        *((pairs, 0, 0, alike) for pairs in (5, 12, 60) for alike in (-0.6, 0.0, 0.9)),
        (10, 60, 0, 0.6),
        (4, 10, 10, 0.6),
    ],
    replication: [(15, 1), (40, 1), (20, 4), (60, 12)],
    control: [(30, 1), (60, 1), (60, 50)],
    trial: [
        (survival, scenario, rows)
        for survival in (False, True)
        for scenario in ("no signal", "strong")
        for rows in (120, 300)
    ],
}


def main(studies: int = 600, *names: str) -> None:
    print("| Figure | Setting | Studies | Right, with its simulation error |\n|---|---|---|---|")
    for simulate, settings in SETTINGS.items():
        for at, setting in enumerate(settings if simulate.__name__ in names or not names else ()):
            shares = defaultdict(list)
            for study in range(studies):
                for name, right in simulate(np.random.default_rng([at, study]), *setting):
                    if len(right):
                        shares[name].append(100 * np.mean(right))
            for name, own in shares.items():
                figure = f"{np.mean(own):.1f} ± {np.std(own) / np.sqrt(len(own)):.1f}"
                print(f"| {name} | {setting} | {len(own)} | {figure} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
