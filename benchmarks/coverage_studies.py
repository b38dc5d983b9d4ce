"""Tiny synthetic studies whose true scores are known. Each gives lists of hits, by what they count.

Features and errors are normal, so a linear model's true score in new samples has a closed form.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias
from unittest import mock

import numpy as np
import polars as pl

import auditkit
from auditkit.catalog import Catalog
from auditkit.sdk import Floats

Hits: TypeAlias = dict[str, list[bool]]
Random: TypeAlias = np.random.Generator

CORRELATION = 0.5
"""Of each target with its own gene, in the studies with external cohorts."""
FAITHFULNESS = 0.7
"""The correlation of the reference's features with the model's."""
FEATURES = 8
"""Fewer than a fold's rows, so that its sealed predictions give away its model's weights."""
_cohort_numbers = count()


def spearman_of(pearson: Any) -> Any:
    return 6 / np.pi * np.arcsin(pearson / 2)


def cohort_of(role: str, donors: Any, outcomes: Floats, **blocks: Floats) -> dict[str, Any]:
    number = next(_cohort_numbers)
    ids = pl.Series("id", [f"c{number}-{row:04}" for row in range(len(donors))])

    def table(prefix: str, values: Floats) -> pl.DataFrame:
        names = [f"{prefix}{column:03}" for column in range(values.shape[1])]
        return pl.DataFrame(values, names, orient="row").fill_nan(None).insert_column(0, ids)

    return {
        "role": role,
        "source": "table",
        "scale": "synthetic",
        "samples": pl.DataFrame({"id": ids, "patient": [f"c{number}-p{one}" for one in donors]}),
        "columns": {"sample": "id", "group": "patient"},
        "features": {name: table(name, values) for name, values in blocks.items()},
        "outcomes": table("T", outcomes),
    }


@contextmanager
def run_study(analyses: list[str], options: Any = None, **keys: Any) -> Iterator[auditkit.Study]:
    protocol = {
        "title": "Synthetic coverage study",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "response", "targets": "all"},
        "analyses": {name: name in ["metrics", *analyses] for name in Catalog().names("analysis")},
    }
    protocol["analyses"] |= options or {}
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ, AUDITKIT_HOME=folder):
        yield auditkit.run(
            protocol | keys, Path(folder, "study"), unlock=True, report=False, workers=1
        )


def _covered(table: pl.DataFrame, truth: Any, prefix: str = "") -> list[bool]:
    """An interval that is missing counts as one that missed."""
    low, high = (table[f"{prefix}{end}"].to_numpy() for end in ("low", "high"))
    return ((low - 1e-9 <= truth) & (truth <= high + 1e-9)).tolist()


def external_cohorts(random: Random, groups: int, targets: int, messy: bool, cohorts: int) -> Hits:
    """One fixed model in many cohorts. `messy` repeats a third of the donors, and leaves gaps."""

    def cohort(role: str, size: int, messy: bool) -> dict[str, Any]:
        donors = np.r_[np.arange(size), np.arange(size // 3 if messy else 0)]
        shared, own = (random.normal(size=(3, rows, targets)) for rows in (size, len(donors)))
        gene, error, blur = np.sqrt(0.8) * shared[:, donors] + np.sqrt(0.2) * own
        outcomes = CORRELATION * gene + np.sqrt(1 - CORRELATION**2) * error
        if messy:
            outcomes[random.random(outcomes.shape) < 0.1] = np.nan
        blurred = FAITHFULNESS * gene + np.sqrt(1 - FAITHFULNESS**2) * blur
        return cohort_of(role, donors, outcomes, gene=gene, blurred=blurred)

    names = [f"external{number}" for number in range(cohorts)]
    with run_study(
        ["references"],
        cohorts={"training": cohort("development", 600, False)}
        | {name: cohort("validation", groups, messy) | {"allow_shift": True} for name in names},
        model={
            "screen": {"name": "correlation", "top": 1},
            "learner": {"name": "ridge", "alpha": 1},
        },
        candidates={"model": {"blocks": ["gene"]}},
        references={"other": {"blocks": ["blurred"]}},
        splits={"nested": {"name": "group-kfold", "folds": 2, "inner_folds": 2}},
    ) as study:
        external = pl.col("cohort").is_in(names)
        scores = study.table("metrics").filter(external, model="model")
        paired = study.table("references").filter(external, model="other")
    truth, others = spearman_of(CORRELATION), spearman_of(CORRELATION * FAITHFULNESS)
    whole, each = (scores.filter(pl.col("target").is_null() == flag) for flag in (True, False))
    # The fitted line is so near the true one that its own error adds under 0.3% to these.
    error = np.sqrt(1 - CORRELATION**2)
    errors = {"rmse": error, "mae": error * np.sqrt(2 / np.pi), "r2": CORRELATION**2}
    return {
        "spearman": _covered(whole.filter(metric="spearman"), truth),
        "pearson": _covered(whole.filter(metric="pearson"), CORRELATION),
        "difference": _covered(paired, truth - others, "difference_"),
        "one target": _covered(each.filter(metric="spearman"), truth),
        **{name: _covered(whole.filter(metric=name), value) for name, value in errors.items()},
    }


def cross_validation(
    random: Random, targets: int, signal: float, candidates: int, default_model: bool = False
) -> Hits:
    """Five folds of 60 samples. Only the first candidate's features can hold any `signal`."""
    rows, names = 60, [f"m{number}" for number in range(candidates)]
    blocks = {f"block_{name}": random.normal(size=(rows, FEATURES)) for name in names}
    weights = random.normal(size=(FEATURES, targets))
    weights *= signal / np.linalg.norm(weights, axis=0)
    features = blocks["block_m0"]
    outcomes = features @ weights + np.sqrt(1 - signal**2) * random.normal(size=(rows, targets))
    recipes = [
        {} if default_model else {"screen": "none", "learner": {"name": "ridge", "alpha": alpha}}
        for alpha in (10, 1e5, 1, 100, 1000)
    ]
    with run_study(
        ["references", "candidates"],
        cohorts={"training": cohort_of("development", range(rows), outcomes, **blocks)},
        candidates={
            name: {"blocks": [f"block_{name}"]} | recipe
            for name, recipe in zip(names, recipes, strict=False)
        },
    ) as study:
        scores = study.table("metrics").filter(pl.col("fold").is_null(), metric="spearman")
        compared, rules = study.table("candidates"), set(study.table("guardrails")["rule"])
        truths = np.zeros(targets)
        if signal:
            truths = _true_scores(study.table("predictions").filter(model="m0"), features, weights)
    first, others = compared.head(1), compared.slice(1)
    each = scores.filter(model="m0").drop_nulls("target").sort("target")
    return {
        "spearman": _covered(first, truths.mean()) + _covered(others, 0),
        "first": _covered(first, truths.mean()),
        "difference": _covered(others, -truths.mean(), "difference_"),
        "one target": _covered(each, truths),
        "one beats the mean": (compared["low"] > 0).to_list(),
        "selected beats the mean": ["finding-better" in rules],
        "some beat the first": ["candidate-better" in rules],
    }


def _true_scores(predictions: pl.DataFrame, features: Floats, weights: Floats) -> Floats:
    """For each target, the mean over fold models of their Spearman correlation in new samples."""
    scores = []
    for fold in predictions.partition_by("fold"):
        wide = fold.sort("target").pivot("target", index="sample", values="predicted")
        tested = features[wide["sample"].str.slice(-4).cast(int).to_numpy()]
        design = np.c_[tested, np.ones(len(tested))]
        fitted = np.linalg.lstsq(design, wide.drop("sample").to_numpy())[0][:-1]
        scores.append(spearman_of((fitted * weights).sum(axis=0) / np.linalg.norm(fitted, axis=0)))
    return np.mean(scores, axis=0)
