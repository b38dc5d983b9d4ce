"""How often a false hypothesis is supported or noise wins, and whether the forecast comes true.

Targets are independent, so each target of a whole synthetic study stands for a study of its own.
"""

from collections.abc import Iterator
from functools import partial
from statistics import fmean, median
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import norm

from auditkit.sdk import BINARY, LEVEL, Layer, Question, Resampling, stats
from benchmarks.coverage import Rate, rates
from benchmarks.coverage_studies import (
    CORRELATION,
    FAITHFULNESS,
    Hits,
    Random,
    cohort_of,
    run_study,
    spearman_of,
)

FALSE_SUPPORT: tuple[float, float] = (0, 3.5)
FAMILY = 5
TRUTH, RIVAL = spearman_of(CORRELATION), spearman_of(CORRELATION * FAITHFULNESS)
_MODELS: dict[str, Any] = {
    "model": {
        "screen": {"name": "correlation", "top": 1},
        "learner": {"name": "ridge", "alpha": 1},
    },
    "candidates": {"model": {"blocks": ["gene"]}},
    "references": {"rival": {"blocks": ["blurred"]}},
    "splits": {"nested": {"name": "group-kfold", "folds": 5, "inner_folds": 2}},
}


def _cohort(random: Random, role: str, size: int, targets: int, signal: float) -> dict[str, Any]:
    gene, error, blur = random.normal(size=(3, size, targets))
    outcomes = signal * gene + np.sqrt(1 - signal**2) * error
    blurred = FAITHFULNESS * gene + np.sqrt(1 - FAITHFULNESS**2) * blur
    keys = cohort_of(role, range(size), outcomes, gene=gene, blurred=blurred)
    return keys if role == "development" else keys | {"allow_shift": True}


def _for_each_target(targets: int, kinds: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {
        f"{kind}/{target}": keys | {"target": f"T{target:03}"}
        for kind, keys in kinds.items()
        for target in range(targets)
    }


def _results(table: pl.DataFrame, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """For each target: whether the hypothesis would be supported if it were primary, and its p."""
    rows = table.filter(pl.col("name").str.starts_with(f"{kind}/"))
    return (rows["low"] > rows["margin"]).fill_null(False).to_numpy(), rows["p"].to_numpy()


def barely_false(random: Random, size: int, targets: int = 40) -> Hits:
    """Each bar is the true value, where a false hypothesis is likeliest to be supported."""
    kinds: dict[str, dict[str, Any]] = {
        "a number": {"cohort": "test", "versus": TRUTH},
        "non-inferiority": {
            "cohort": "test",
            "model": "rival",
            "versus": "model",
            "margin": RIVAL - TRUTH,
        },
        "an error": {"cohort": "test", "metric": "rmse", "versus": np.sqrt(1 - CORRELATION**2)},
    }
    cohorts = {
        "training": _cohort(random, "development", 600, targets, CORRELATION),
        "test": _cohort(random, "validation", size, targets, CORRELATION),
    }
    stated = _for_each_target(targets, kinds)
    with run_study([], cohorts=cohorts, hypotheses=stated, **_MODELS) as study:
        table = study.table("hypotheses")
    found = {kind: _results(table, kind) for kind in kinds}
    above, p = (
        np.concatenate(part).reshape(-1, FAMILY) for part in zip(*found.values(), strict=True)
    )
    decided = np.array([stats.holm(family) < LEVEL for family in p])[:, 1:]
    return {kind: supported.tolist() for kind, (supported, _) in found.items()} | {
        "some secondary of five supported": (decided & above[:, 1:]).any(axis=1).tolist(),
        "some secondary of five decided": decided.any(axis=1).tolist(),
    }


def _samples(size: int) -> pl.DataFrame:
    ids = [f"s{row}" for row in range(size)]
    return pl.DataFrame({"sample": ids, "group": ids}).with_columns(stratum=pl.lit(""))


def false_numbers(random: Random, size: int, targets: int = 4000) -> Hits:
    """The same bars for one fixed model, which is quick enough to try at several sizes."""
    gene, noise = random.normal(size=(2, size, targets))
    error = np.sqrt(1 - CORRELATION**2)
    layer = Layer(
        cohort="test",
        role="validation",
        samples=_samples(size),
        targets=[f"T{target}" for target in range(targets)],
        predicted={"model": CORRELATION * gene},
        observed=CORRELATION * gene + error * noise,
        resampling=Resampling(1),
    )
    return {
        "a number": (stats.estimate(layer, "model", "spearman").target_low > TRUTH).tolist(),
        "an error": (stats.estimate(layer, "model", "rmse").target_high < error).tolist(),
    }


def _by_size() -> Iterator[Rate]:
    goals = dict.fromkeys(["a number", "an error"], FALSE_SUPPORT)
    for size in (20, 40, 100, 200):
        yield from rates(
            f"A fixed model, {size} samples", partial(false_numbers, size=size), 1, goals
        )


def false_auroc(random: Random, size: int, cohorts: int = 100) -> Hits:
    """A quarter have the event. The bar is the true AUROC, or an equally good model."""
    hits: Hits = {"a number": [], "a model": []}
    for _ in range(cohorts):
        events = (random.random((size, 1)) < 0.25).astype(float)
        layer = Layer(
            cohort="test",
            role="validation",
            samples=_samples(size),
            targets=["response"],
            predicted={name: events + random.normal(size=(size, 1)) for name in ("model", "rival")},
            observed=events,
            resampling=Resampling(1),
            outcome_type=BINARY,
            metric="auroc",
        )
        for kind, versus in (("a number", float(norm.cdf(0.5**0.5))), ("a model", "rival")):
            found = Question(kind, "model", versus, None, "auroc", 0.0).compare(layer)
            hits[kind].append(found.verdict in ("better", "artefact"))
    return hits


def noise(random: Random, targets: int = 40) -> Hits:
    """Cross-validation, a holdout and three external cohorts, none of which holds any signal."""
    cohorts = {"training": _cohort(random, "development", 100, targets, 0) | {"holdout": 0.3}}
    cohorts |= {name: _cohort(random, "validation", 40, targets, 0) for name in "ABC"}
    layers = ["A", "B", "C", "holdout", "development"]
    stated = _for_each_target(
        targets, {name: {"cohort": name, "versus": "mean"} for name in layers}
    )
    with run_study([], cohorts=cohorts, hypotheses=stated, **_MODELS) as study:
        table = study.table("hypotheses")
    won, p = map(np.array, zip(*(_results(table, name) for name in layers), strict=True))
    claimed = won[0] | (won & (p * len(layers) < LEVEL)).any(axis=0)
    return {
        "some layer claims a win": claimed.tolist(),
        "the same, were none adjusted": won.any(axis=0).tolist(),
        "cross-validation supports a win": won[-1].tolist(),
    }


def forecast(random: Random, size: int, targets: int, versus: str | float) -> pl.DataFrame:
    """Each hypothesis's forecast without attenuation, and whether it came true at that level."""
    cohorts = {
        "training": _cohort(random, "development", 600, targets, CORRELATION),
        "test": _cohort(random, "validation", size, targets, CORRELATION),
    }
    stated = _for_each_target(targets, {"claim": {"cohort": "test", "versus": versus}})
    analyses = {"hypothesis-power": {"attenuation": 0, "alternatives": []}}
    with run_study([], options=analyses, cohorts=cohorts, hypotheses=stated, **_MODELS) as study:
        power = study.table("hypothesis_power")
        table = study.table("hypotheses").join(power, left_on="name", right_on="hypothesis")
    level = pl.when("primary").then(LEVEL).otherwise(LEVEL / targets)
    return table.with_columns(came_true=(pl.col("low") > 0) & (pl.col("p") < level))


def _forecasts(studies: int) -> Iterator[Rate]:
    random, targets = np.random.default_rng(15), 30
    for against, versus, size in (("a number", 0.1, 60), ("a model", "rival", 400)):
        first = pl.concat(forecast(random, size, targets, versus) for _ in range(studies))
        said = round(100 * fmean(first["chance"]))
        setting = f"Forecast against {against}"
        counted = f"supported, where {said}% was forecast"
        yield Rate(setting, counted, first["came_true"].to_list(), (said - 7, said + 7))
        needed = round(median(first["samples_if_exact"].drop_nulls()))
        second = pl.concat(forecast(random, needed, targets, versus) for _ in range(studies))
        counted = f"supported with the {needed} samples that 80% was to take"
        yield Rate(setting, counted, second["came_true"].to_list(), (73, 87))


def _false_hypotheses(size: int, studies: int) -> Iterator[Rate]:
    goals = dict.fromkeys(["a number", "non-inferiority", "an error"], FALSE_SUPPORT)
    goals["some secondary of five supported"] = FALSE_SUPPORT
    goals["some secondary of five decided"] = (0, 5)
    study = partial(barely_false, size=size)
    return rates(f"False hypotheses, {size} samples", study, studies, goals)


def _false_aurocs(batches: int) -> Iterator[Rate]:
    goals = dict.fromkeys(["a number", "a model"], FALSE_SUPPORT)
    return rates("False AUROCs, 80 samples", partial(false_auroc, size=80), batches, goals)


def _noise(studies: int) -> Iterator[Rate]:
    goals = {
        "some layer claims a win": (0, 5),
        "the same, were none adjusted": (0, 100),
        "cross-validation supports a win": FALSE_SUPPORT,
    }
    return rates("Noise, three external cohorts", noise, studies, goals)


def run(quick: bool) -> Iterator[Rate]:
    scale = 5 if quick else 1
    yield from _false_hypotheses(20, 60 // scale)
    yield from _by_size()
    yield from _false_aurocs(20 // scale)
    yield from _noise(100 // scale)
    yield from _forecasts(16 // scale)
