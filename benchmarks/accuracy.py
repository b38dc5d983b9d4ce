"""The default model against dense ridge and the organoid paper's recipe, on the same folds.

Each study has the three as its candidates, on expression. Dense ridge is scikit-learn's `RidgeCV`
on all features. The recipe is the Elastic Net on the 300 most correlated ones.
"""

import os
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from sklearn.linear_model import RidgeCV

import auditkit
from auditkit import sdk
from auditkit.catalog import Catalog

from .harness import DATA

EXPRESSION = {"blocks": ["expression"]}
CANDIDATES = {
    "default": EXPRESSION,
    "ridge": EXPRESSION | {"screen": "none", "learner": "ridge-cv"},
    "recipe": EXPRESSION | {"screen": "correlation", "learner": "elastic-net"},
}
MOST_LOST, MOST_LOST_ON_AVERAGE = 0.03, 0.01
OTHER_TARGETS = 24


class DenseRidge(sdk.Learner):
    """Ridge regression, tuned by leave-one-out."""

    def fit(self, training: sdk.Training, settings: Sequence[sdk.Setting]) -> list[sdk.LinearFit]:
        model = RidgeCV(training.x.shape[1] * np.logspace(-2, 2, 9)).fit(training.x, training.y)
        return [sdk.LinearFit(model.coef_, float(model.intercept_))]


@sdk.hookimpl
def register_learners(register: sdk.Register[sdk.Learner]) -> None:
    register("ridge-cv", DenseRidge)


@dataclass(frozen=True)
class Accuracy:
    """Mean Spearman correlations over the targets of one layer."""

    header = "| Targets | Layer | Default | Dense ridge | Paper's recipe | Gain | Goal |"

    targets: str
    layer: str
    default: float
    ridge: float
    recipe: float
    gain: float
    """Over the better of the other two."""
    most_lost: float = MOST_LOST

    def as_row(self) -> str:
        scores = " | ".join(f"{one:.3f}" for one in (self.default, self.ridge, self.recipe))
        goal = f"≥ −{self.most_lost}" + (" (missed)" if self.gain < -self.most_lost else "")
        return f"| {self.targets} | {self.layer} | {scores} | {self.gain:+.3f} | {goal} |"


def layers(title: str, keys: dict[str, Any]) -> Iterator[Accuracy]:
    """Run the study with the three candidates."""
    keys = {key: value for key, value in keys.items() if key not in ("model", "references")}
    keys["candidates"] = CANDIDATES
    keys["analyses"] = {name: False for name in Catalog().names("analysis") if name != "metrics"}
    with TemporaryDirectory() as folder, patch.dict(os.environ, AUDITKIT_HOME=f"{folder}/home"):
        plugins = [sys.modules[__name__]]
        study = auditkit.run(keys, f"{folder}/study", unlock=True, report=False, plugins=plugins)
        summary = study.summary()
    for (cohort,), rows in summary.group_by("cohort", maintain_order=True):
        score = dict(rows.select("model", "estimate").rows())
        default, *others = (score[name] for name in CANDIDATES)
        yield Accuracy(title, cohort, default, *others, default - max(others))


def real(folder: str, protocol: str, outcomes: str, noun: str, quick: bool) -> Iterator[Accuracy]:
    """The protocol's own targets, and then others of its file, evenly spaced by variance."""
    with chdir(DATA / folder), Path(protocol).open("rb") as file:
        keys = tomllib.load(file)
        for cohort in keys["cohorts"].values():
            if "features" in cohort:
                cohort["features"] = {"expression": cohort["features"]["expression"]}
        own = keys["outcome"]["targets"]
        rows = list(layers(f"The {len(own)} {noun} of {protocol}", keys))
        if not quick:
            table = pl.read_csv(outcomes, infer_schema_length=None)[:, 1:].drop(own)
            usable = [one for one in table if one.null_count() < 0.4 * len(one)]
            varying = sorted(usable, key=lambda one: -one.var())[: 6 * OTHER_TARGETS]
            keys["outcome"]["targets"] = [one.name for one in varying[4::6]]
            keys["cohorts"] = dict([next(iter(keys["cohorts"].items()))])
            rows += layers(f"{len(keys['outcome']['targets'])} other {noun}", keys)
    yield from rows


def sparse(carriers: int) -> Iterator[Accuracy]:
    """Targets of which so many of 2,000 correlated features explain from 15% to 70%."""
    rng, samples, features, targets = np.random.default_rng(carriers), 300, 2000, 16
    x = rng.normal(size=(samples, 20)) @ rng.normal(size=(20, features)) / 6
    x += rng.normal(size=x.shape)
    chosen = rng.choice(features, (targets, carriers), replace=False)
    signal = (x[:, chosen] * rng.choice([-1, -0.6, 0.6, 1], chosen.shape)).sum(axis=2)
    explained = np.linspace(0.15, 0.7, targets)
    y = signal / signal.std(axis=0) * np.sqrt(explained)
    y += rng.normal(size=y.shape) * np.sqrt(1 - explained)
    ids = [f"S{at}" for at in range(samples)]
    cohort = {
        "role": "development",
        "source": "table",
        "samples": pl.DataFrame({"sample": ids, "group": ids}),
        "features": {"expression": auditkit.Block(ids, [f"F{j}" for j in range(features)], x)},
        # The recipe's grid suits a standard deviation of a few tenths.
        "outcomes": auditkit.Block(ids, [f"T{j}" for j in range(targets)], 0.3 * y),
    }
    title = f"{targets} synthetic, each carried by {sdk.words.count(carriers, 'feature')}"
    keys = {"title": title, "seed": 1, "synthetic": True, "cohorts": {"simulated": cohort}}
    return layers(title, keys | {"outcome": {"measure": "response", "targets": "all"}})


def run(quick: bool) -> Iterator[Accuracy]:
    if DATA.exists():
        rows = [
            *real("drugs", "transfer.toml", "GDSC2.csv.gz", "drugs", quick),
            *real("dependency", "protocol.toml", "CRISPRGeneEffect.csv", "genes", quick),
        ]
        yield from rows
        means = np.mean([(one.default, one.ridge, one.recipe, one.gain) for one in rows], axis=0)
        yield Accuracy("All real targets", "mean of layers", *means, MOST_LOST_ON_AVERAGE)
    for carriers in (3,) if quick else (1, 2, 3):
        yield from sparse(carriers)
